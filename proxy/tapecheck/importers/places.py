"""The path under which the proxy would have received a call that went straight to a URL."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from yarl import URL

from tapecheck.config.upstreams import Route, is_loopback
from tapecheck.dialects.presets import PRESETS

_BEDROCK = re.compile(r"bedrock-runtime(-fips)?\.[\w-]+\.amazonaws\.com")
_AZURE = re.compile(r"[\w-]+\.(openai|cognitiveservices)\.azure\.com")
_AS_WRITTEN = "!\"$%&'()*+,/:;<=>?@[\\]^`{|}"


@dataclass(frozen=True, slots=True, repr=False)
class Place:
    target: str
    origin: str
    password: str | None
    upstream: str | None = None  # the NAME=URL without which record and verify cannot reach it


def place_of(address: str, routes: Iterable[Route]) -> Place:
    """The user's own upstreams come first, then the presets. Raises ValueError for what is no HTTP URL."""
    try:
        parts, url = urlsplit(address), URL(address)
        origin, host = str(url.origin()), url.raw_host or ""
    except ValueError:
        raise ValueError("its URL is malformed, or names no host") from None
    if url.scheme not in ("http", "https"):
        raise ValueError(f"its URL starts with {url.scheme}:, and tapecheck serves only HTTP")
    path = quote(parts.path or "/", _AS_WRITTEN, errors="backslashreplace")
    query = parts.query and "?" + quote(parts.query, _AS_WRITTEN, errors="backslashreplace")
    password = url.password or url.user

    own = sorted(((r.base, r.prefix) for r in routes if r.source != "default"), key=lambda pair: -len(pair[0]))
    for base, prefix in [*own, *((preset.url, f"/{name}") for name, preset in PRESETS.items() if preset.url)]:
        if f"{origin}{path}/".startswith(f"{base}/"):
            return Place((prefix + f"{origin}{path}".removeprefix(base) or "/") + query, origin, password)
    if _BEDROCK.fullmatch(host):
        return Place(f"/bedrock{path}{query}", origin, password)
    if is_loopback(host) and url.port == 11434:
        return Place(f"/ollama{path}{query}", origin, password)
    name = "azure" if _AZURE.fullmatch(host) else re.sub(r"[^\w.]+", "-", origin.partition("://")[2]).strip("-")
    return Place(f"/{name}{path}{query}", origin, password, f"{name}={origin}")
