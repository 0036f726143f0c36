"""Keeps an app on the proxy when an answer's headers send it to another URL."""

from __future__ import annotations

import re
from collections.abc import Callable

from multidict import CIMultiDict, MultiMapping

from tapecheck.config.upstreams import Route
from tapecheck.conversation.handles import LINK_HEADERS
from tapecheck.core.call import Call
from tapecheck.model.exchange import Site

STORED_ORIGIN = "http://tapecheck.invalid"  # stands for the proxy, where a bare path would be the upstream's own
_IN_A_LINK_HEADER = re.compile(r"(?<=<)https?://[^<>]*(?=>)")


def localise(headers: CIMultiDict[str], route: Route, site: Site | None) -> None:
    """Makes links to the upstream paths on the proxy, which is how cassettes hold them.

    A captured host's links stay its own, since the app's calls to them are captured too.
    """
    for name in filter(headers.__contains__, LINK_HEADERS):
        link = headers[name]
        if site and not site.is_of_a_preset:
            if f"{link}/".startswith((f"{route.base}/", f"{route.base}?")):
                headers[name] = site.base + link.removeprefix(route.base)
        elif link.startswith(("/", "http://", "https://")):
            start = "" if link[0] != "/" else f"{route.url.scheme}:" if link.startswith("//") else route.origin
            headers[name] = route.target_for(start + link) or start + link

    def stored(url: str) -> str:
        target = route.target_for(url)
        return STORED_ORIGIN + target if target else url

    if site is None:
        _change_link_header(headers, stored)


def pointed_at_proxy(stored: MultiMapping[str], status: int, call: Call) -> CIMultiDict[str]:
    """A copy with such paths completed for this call. Only a redirect may be relative."""
    headers, site = CIMultiDict(stored), call.live.site
    for name in filter(headers.__contains__, LINK_HEADERS):
        link = headers[name]
        if site and site.is_of_a_preset and link.startswith(site.prefix):
            headers[name] = site.base + link.removeprefix(site.prefix)
        elif link.startswith("/") and not site:
            is_redirect = name == "location" and 300 <= status < 400
            headers[name] = call.prefix + link if is_redirect else url_for_the_app(link, call)

    def completed(url: str) -> str:
        target = url.removeprefix(STORED_ORIGIN)
        return url if target == url else url_for_the_app(target, call)

    _change_link_header(headers, completed)
    return headers


def url_for_the_app(target: str, call: Call) -> str:
    """How the app that made this call reaches a path on the proxy."""
    site = call.live.site
    return site.base + target.removeprefix(site.prefix) if site else call.peer.origin + call.prefix + target


def _change_link_header(headers: CIMultiDict[str], change: Callable[[str], str]) -> None:
    if values := headers.getall("link", ()):
        headers.update([("link", _IN_A_LINK_HEADER.sub(lambda url: change(url[0]), value)) for value in values])
