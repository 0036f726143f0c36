"""Which URL each of the proxy's paths stands for. It comes from options, variables and presets, never a cassette."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from yarl import URL

from tapecheck.dialects.presets import PRESETS, Preset
from tapecheck.errors import ConfigError


@dataclass(frozen=True, slots=True, repr=False)
class Route:
    name: str  # empty for the proxy's root
    url: URL  # may hold a user and a password
    source: Literal["option", "variable", "default"]

    @property
    def prefix(self) -> str:
        return f"/{self.name}" if self.name else ""

    @property
    def origin(self) -> str:
        return str(self.url.origin())

    @property
    def base(self) -> str:
        """Safe to print, and without a closing slash."""
        return self.origin + self.url.raw_path.rstrip("/")

    def url_for(self, target: str) -> URL:
        """The target's bytes stay as they came: `%2F` and `/` are different paths."""
        rest = target[len(self.prefix) :]
        return URL(self.base + rest, encoded=True)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def parse_upstream(text: str) -> tuple[str, URL]:
    """Reads `URL` or `NAME=URL`. The errors leave the text out, since it may hold a password."""
    named = re.fullmatch(r"/?([\w.-]+)=(.*)", text.strip(), re.ASCII | re.S)
    name, address = (named[1], named[2]) if named else ("", text.strip())
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("an upstream is a URL that starts with http:// or https://, or NAME=URL")
    if url.query_string or url.fragment:
        raise ValueError("an upstream URL cannot have a query; the app sends that with each request")
    if name == "__tapecheck":
        raise ValueError("/__tapecheck is the proxy's own path")
    return name, url


class Routes:
    def __init__(self, upstreams: Iterable[str], environment: Mapping[str, str], own_port: int | None = None) -> None:
        given = {name: Route(name, url, "option") for name, url in map(parse_upstream, upstreams)}
        for route in given.values():
            if _is_own(route.url, own_port):
                raise ConfigError(f"the upstream {route.base} is this proxy itself; give the provider's URL")
        presets = [] if "" in given else [p for p in PRESETS.values() if p.name not in given]
        routes = filter(None, (_preset_route(preset, environment, own_port) for preset in presets))
        self.by_name = {route.name: route for route in routes} | given

    def route_of(self, target: str) -> Route | None:
        return self.by_name.get(first_segment(target)) or self.by_name.get("")


def first_segment(target: str) -> str:
    return target[1:].partition("?")[0].partition("/")[0]


def _is_own(url: URL, own_port: int | None) -> bool:
    return url.port == own_port and (is_loopback(url.host or "") or url.host == "0.0.0.0")


def _preset_route(preset: Preset, environment: Mapping[str, str], own_port: int | None) -> Route | None:
    if address := environment.get(preset.url_variable or "", "").strip():
        if preset.name == "ollama" and "://" not in address:  # its variable also takes `host` and `host:port`
            address = f"http://{address}" + ("" if re.search(r":\d+(/|$)", address) else ":11434")
        try:
            url = parse_upstream(address)[1]
        except ValueError as error:
            raise ConfigError(f"{preset.url_variable}: {error}") from None
        # A shell that is set up for the proxy starts the proxy too.
        if not _is_own(url, own_port):
            return Route(preset.name, url, "variable")
    if preset.url is None:
        return None
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION") or "us-east-1"
    return Route(preset.name, URL(preset.url.format(region=region)), "default")
