"""Which URL each of the proxy's paths stands for. It comes from options, variables and presets, never a cassette."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from yarl import URL

from tapecheck.dialects.presets import PRESETS, Preset, Strays, UrlVariable
from tapecheck.errors import ConfigError
from tapecheck.model.exchange import Site
from tapecheck.model.lazy import lazy

_ENDS_IN_A_VERSION = re.compile(r"/v[0-9]\w*/?$")


@dataclass(frozen=True, repr=False)
class Route:
    name: str  # empty for the proxy's root
    url: URL  # may hold a user and a password
    source: Literal["option", "variable", "default", "captured"]
    lacks: str = ""  # the path that a variable usually ends in, if the user's value does not
    arrives_at: str | None = None  # where its calls come in, if not below its name

    @lazy
    def prefix(self) -> str:
        return self.arrives_at or (f"/{self.name}" if self.name else "")

    @lazy
    def origin(self) -> str:
        return str(self.url.origin())

    @lazy
    def base(self) -> str:
        """Safe to print, and without a closing slash."""
        return self.origin + self.url.raw_path.rstrip("/")

    @lazy
    def is_signed(self) -> bool:
        """Whether its provider takes AWS's signatures, and so has a host in each region."""
        return self.name in PRESETS and PRESETS[self.name].is_signed

    def url_for(self, target: str) -> URL:
        """The target's bytes stay as they came: `%2F` and `/` are different paths."""
        rest = target[len(self.prefix) :]
        preset = PRESETS.get(self.name)
        if preset is None:
            return URL(self.base + rest, encoded=True)
        path, mark, query = rest.partition("?")
        path = self.url.raw_path.rstrip("/") + self._as_the_client_meant(path, preset)
        if preset.surplus:
            path = re.sub(preset.surplus, "", path, count=1)
        return URL(self.origin + path + mark + query, encoded=True)

    def target_for(self, url: str) -> str | None:
        """The path on the proxy that leads to this URL, if any does."""
        rest = url.removeprefix(self.base)
        if rest == url or rest[:1] not in ("", "/", "?"):
            return None
        return "/" + (self.prefix + rest).removeprefix("/")

    def in_region(self, region: str | None) -> Route:
        """For a provider that has a host in each region. An upstream that the user gave stays as it is."""
        if region is None or self.source != "default":
            return self
        return replace(self, url=URL(PRESETS[self.name].url_in(region)))

    def _as_the_client_meant(self, path: str, preset: Preset) -> str:
        """The path below the upstream's URL that the client would have asked for without the proxy."""
        first = first_segment(path)
        if self.base == preset.url and first in preset.below_v1:
            return "/v1" + path
        for variable in preset.url_variables:
            is_lacking = bool(self.lacks) and variable.path == self.lacks
            if first in variable.added_before and not (is_lacking or _ENDS_IN_A_VERSION.search(self.url.raw_path)):
                return variable.path + path
            if is_lacking and not variable.added_before and f"{path}/".startswith(f"{variable.path}/"):
                return path.removeprefix(variable.path)
        return path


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
    def __init__(
        self,
        upstreams: Iterable[str],
        environment: Mapping[str, str],
        own_port: int | None = None,
        *,
        captures: bool = False,
    ) -> None:
        given = {name: Route(name, url, "option") for name, url in map(parse_upstream, upstreams)}
        for route in given.values():
            if is_own(route.url, own_port):
                raise ConfigError(f"the upstream {route.base} is this proxy itself; give the provider's URL")
        presets = [] if "" in given else [p for p in PRESETS.values() if p.name not in given]
        routes = filter(None, (_preset_route(preset, environment, own_port) for preset in presets))
        self.by_name = {route.name: route for route in routes} | given
        self.captures = captures
        self._by_host = {name.lower(): route.url for name, route in given.items() if captures and "." in name}
        for route in list(self.by_name.values()):
            if route.name not in given and (url := self._in_place_of(route.url)):
                self.by_name[route.name] = Route(route.name, url, "option")
        self._set_variables = {name for name, value in environment.items() if value.strip()}

    def route_of(self, target: str, headers: Mapping[str, str] | None = None) -> Route | None:
        route = self.by_name.get(first_segment(target)) or self.by_name.get("")
        if route is None:
            return None
        if strays := _as_a_stray(route.name, target, headers or {}):
            return self._for_strays(route, strays)
        regions = PRESETS[route.name].regions if route.name in PRESETS else None
        named = re.search(regions.in_path, target) if regions and regions.in_path else None
        return route.in_region(named[1]) if named else route

    def captured(self, site: Site) -> Route:
        """The call goes where the app sent it, so that its key reaches no other host, unless an option says otherwise.

        A preset's own upstream may be another company's, and counts only if it is a stand-in on this machine.
        """
        name, url = site.prefix[1:], URL(site.base)
        if elsewhere := self._in_place_of(url):
            return Route(name, elsewhere, "captured")
        own = self.by_name.get(name) if site.is_of_a_preset else None
        is_stand_in = own and own.source == "option" and is_loopback(own.url.host or "")
        return Route(name, own.url if own and is_stand_in else url, "captured")

    def is_named(self, site: Site) -> bool:
        """Whether the proxy would reach that place without capture too."""
        return self.captured(site).origin in {route.origin for route in self.by_name.values()}

    def _for_strays(self, route: Route, strays: Strays) -> Route | None:
        """Their key is the other provider's, and goes to this upstream only where the user has put that one there."""
        is_users = route.source == "variable" and PRESETS[route.name].url_variables[0].name in self._set_variables
        if is_users or re.fullmatch(PRESETS[strays.preset].hosts or "", route.url.host or ""):
            return route
        if meant := self.by_name.get(strays.preset):
            url = meant.url.with_path(meant.url.raw_path.rstrip("/") + strays.path, encoded=True)
            return replace(meant, url=url, arrives_at=route.prefix)
        return route if route.source == "option" else None

    def _in_place_of(self, url: URL) -> URL | None:
        given = self._by_host.get(url.raw_host or "")
        return given and given.with_path(given.raw_path.rstrip("/") + url.raw_path.rstrip("/"), encoded=True)


def first_segment(target: str) -> str:
    return target[1:].partition("?")[0].partition("/")[0]


def provider_of(target: str, headers: Mapping[str, str]) -> str:
    """The name of the upstream that a call is meant for."""
    name = first_segment(target)
    return strays.preset if (strays := _as_a_stray(name, target, headers)) else name


def _as_a_stray(name: str, target: str, headers: Mapping[str, str]) -> Strays | None:
    strays = PRESETS[name].strays if name in PRESETS else None
    return strays if strays and strays.recognise(target, headers) else None


def is_own(url: URL, own_port: int | None) -> bool:
    return url.port == own_port and is_this_machine(url.host or "")


def is_this_machine(host: str) -> bool:
    return is_loopback(host) or host == "0.0.0.0"


def path_for_the_app(variable: UrlVariable, environment: Mapping[str, str]) -> str:
    """What follows the preset's path on the proxy, in the value that the app is given."""
    if variable.added_before or (variable.is_only_changed and not _ends_in_its_path(variable, environment)):
        return ""
    return variable.path


def _ends_in_its_path(variable: UrlVariable, environment: Mapping[str, str]) -> bool:
    return environment[variable.name].strip().rstrip("/").endswith(variable.path)


def _preset_route(preset: Preset, environment: Mapping[str, str], own_port: int | None) -> Route | None:
    def are_set(variables: Iterable[UrlVariable | None]) -> list[UrlVariable]:
        return [variable for variable in variables if variable and environment.get(variable.name, "").strip()]

    variables = are_set(preset.url_variables) or are_set([preset.fallback_variable])
    urls = {variable: _url_in(variable, environment) for variable in variables}
    # A shell that is set up for the proxy starts the proxy too.
    urls = {variable: url for variable, url in urls.items() if not is_own(url, own_port)}
    if len(set(map(_place, urls.values()))) > 1:
        raise ConfigError(
            f"{' and '.join(variable.name for variable in urls)} name different URLs, and /{preset.name} can stand "
            f"for only one; unset one of them, or give --upstream {preset.name}=URL"
        )
    if urls:
        lacking = [one.path for one in urls if not (one.is_only_changed or _ends_in_its_path(one, environment))]
        return Route(preset.name, next(iter(urls.values())), "variable", lacks=lacking[0] if lacking else "")
    if preset.url is None:
        return None
    region = preset.regions.named_in(environment) if preset.regions else None
    return Route(preset.name, URL(preset.url_in(region)), "default")


def _url_in(variable: UrlVariable, environment: Mapping[str, str]) -> URL:
    address = environment[variable.name].strip()
    if variable.path:
        address = address.rstrip("/").removesuffix(variable.path)
    try:
        address = variable.as_url(address)
    except ValueError:  # its message may quote a password
        raise ConfigError(f"{variable.name}: its host or its port is malformed") from None
    try:
        return parse_upstream(address)[1]
    except ValueError as error:
        raise ConfigError(f"{variable.name}: {error}") from None


def _place(url: URL) -> tuple[str | None, int | None, str]:
    """Equal for two spellings of one upstream."""
    return None if is_this_machine(url.host or "") else url.host, url.port, url.raw_path.rstrip("/")
