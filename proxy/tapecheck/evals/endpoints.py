"""Where the calls of an eval go, and with which key."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from tapecheck.client.keys import Keys
from tapecheck.client.signing import SCHEME
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import Route, Routes, parse_upstream
from tapecheck.dialects import dialect_of
from tapecheck.dialects.presets import PRESETS, USUAL_PRESET
from tapecheck.errors import ConfigError
from tapecheck.redact import REDACTED
from tapecheck.wire.exact_json import Json


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    target: str  # as the proxy receives it
    headers: dict[str, str]
    origin: str | None = None  # None in replay
    is_default: bool = False  # nobody has said where this preset leads
    is_keyless: bool = False  # nobody has said where its key is


class Endpoints:
    """A call's path starts with the name of the suite's upstream, whatever URL stands in for that today.

    So what was recorded with `--upstream URL` replays without it.
    """

    def __init__(self, settings: Settings, environment: Mapping[str, str], *, is_live: bool) -> None:
        self._settings = settings
        self._environment = environment
        self._is_live = is_live
        self._routes: dict[str, Route] = {}
        self._for_the_app: list[str] = []
        self.missing_keys: set[str] = set()  # the variables to set

    def add(self, upstream: str, path: str, headers: Mapping[str, str], request: Json) -> Endpoint:
        """`upstream` is a name or a URL."""
        name = upstream
        if "://" in upstream:
            name = re.sub(r"[^\w.-]", "-", parse_upstream(upstream)[1].raw_host or "")
        dialect = dialect_of(path.partition("?")[0], request)
        sent = {"content-type": "application/json", **dict(dialect.required_headers), **headers}
        target = f"/{name}{path}" if name else path
        if not self._is_live:
            return Endpoint(target, sent)

        given = self._settings.upstream
        if name != upstream and not {"", name} & {parse_upstream(text)[0] for text in given}:
            given = [*given, f"{name}={upstream}"]
        routes = Routes(given, self._environment)
        route = routes.by_name.get(name) or routes.by_name.get("")
        if route is None:
            hint = f"--upstream {name}=URL, or name a preset: {', '.join(PRESETS)}" if name else "--upstream URL"
            raise ConfigError(f"the upstream {name or 'of the recordings'} has no URL; give {hint}")
        if self._routes.setdefault(name, route).url != route.url:
            raise ConfigError(f"two upstreams are on {name}; give each a name of its own with --upstream NAME=URL")
        preset, keys = PRESETS.get(route.name), Keys(routes, self._settings.key_env, self._environment)
        # An upstream that is no preset takes its key where the API that it imitates does.
        key = keys.for_route(route, None if preset else dialect.key_header)
        if key.missing and preset and preset.is_signed:
            sent["authorization"] = f"{SCHEME} {REDACTED}"  # the proxy signs such a request anew
        elif key.missing and (preset is None or preset.needs_key):
            self.missing_keys.add(key.missing)
        return Endpoint(target, sent | key.headers, route.origin, route.source == "default", not key.variables)

    def add_all(self, upstream: str) -> None:
        """For an app, which may call any of them. A URL stands in for the suite's upstream, as for a request."""
        if not self._is_live:
            return
        given = {parse_upstream(text)[0]: text for text in self._settings.upstream}
        named = [text for name, text in given.items() if name]
        url, name = given.get(""), upstream
        if "://" in upstream:
            url, name = url or upstream, USUAL_PRESET
        self._for_the_app = named
        if url:
            # An upstream at the root would otherwise switch the presets off, and the app's calls to them would pass by.
            routes = Routes([*named, *([] if name in given else [f"{name}={url}"])], self._environment)
            self._for_the_app = [url, *(f"{name}={route.url}" for name, route in routes.by_name.items())]

    def proxy_settings(self) -> Settings:
        """For a proxy that only the eval talks to. It checks the contracts itself, and not on a grader's calls."""
        upstreams = [f"{name}={route.url}" if name else str(route.url) for name, route in self._routes.items()]
        upstreams += [text for text in self._for_the_app if parse_upstream(text)[0] not in self._routes]
        own: dict[str, Json] = {
            "host": "127.0.0.1",
            "name": None,
            "contract": [],
            "fault": None,
            "pace": None,
            "replace": False,
            "strict": True,
        }
        return self._settings.model_copy(update=own | {"upstream": upstreams or self._settings.upstream})
