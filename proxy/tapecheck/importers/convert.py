"""From another tool's file to a redacted cassette in the folder."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from urllib.parse import quote, urlsplit

from multidict import CIMultiDict
from yarl import URL

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.names import CaseGuard
from tapecheck.cassette.store import Store
from tapecheck.config.redaction import redactor_for
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import Route, Routes, is_loopback
from tapecheck.dialects.presets import PRESETS, Preset
from tapecheck.errors import BodyError, CassetteError, LimitError
from tapecheck.importers.foreign import ForeignCall, ForeignMessage, har_call
from tapecheck.importers.sources import NoRecordingError, Source
from tapecheck.model.exchange import Exchange, LiveRequest
from tapecheck.model.interaction import Interaction
from tapecheck.wire.compression import decompress

_GZIP = b"\x1f\x8b"
_TEXTUAL = re.compile(r"json|text/|xml|urlencoded", re.I)
_AS_WRITTEN = "!\"$%&'()*+,/:;<=>?@[\\]^`{|}"


@dataclass(slots=True)
class Conversion:
    calls: int = 0  # that were written
    undated: int = 0
    problems: list[str] = field(default_factory=list)
    upstreams: list[str] = field(default_factory=list)


class Importer:
    def __init__(self, settings: Settings, environment: Mapping[str, str], *, overwrite: bool) -> None:
        self.store = Store(settings.cassettes)
        self.redactor = redactor_for(settings, environment)
        self._routes = list(Routes(settings.upstream, environment).by_name.values())
        self._limit = settings.limits.max_body_bytes
        self._overwrite = overwrite
        self._written: dict[str, Source] = {}
        self._spellings = CaseGuard()
        for name in self.store.names():
            self._spellings.note(name)

    def add(self, source: Source) -> Conversion:
        """Writes the calls that can be converted, and says why for each that cannot."""
        conversion = Conversion()
        try:
            if calls := self._interactions(source, conversion):
                self._write(source, calls)
                conversion.calls = len(calls)
        except (ValueError, CassetteError) as error:
            if source.is_given or not isinstance(error, NoRecordingError):
                conversion.problems.append(f"not imported: {error}")
        conversion.problems = [self.redactor.text(problem) for problem in conversion.problems]
        return conversion

    def _interactions(self, source: Source, conversion: Conversion) -> list[Interaction]:
        entries, read = source.entries()
        if not entries:
            raise ValueError("it holds no calls")
        converted = []
        for number, entry in enumerate(entries, 1):
            try:
                call = read(entry)
                place = place_of(call.url, self._routes)
                converted.append((call.time, self._interaction(call, place)))
            except (ValueError, BodyError) as error:
                reason = f"a body cannot be read, since {error}" if isinstance(error, BodyError) else error
                conversion.problems.append(f"call {number}{_label(entry)} left out: {reason}")
                continue
            conversion.undated += call.time is None
            conversion.upstreams += filter(None, [place.upstream])
        if read is har_call and not conversion.undated:  # a HAR promises no order, and equal requests replay in order
            converted.sort(key=lambda pair: pair[0] or 0)
        # Once more, since a later call may have shown that a value in an earlier one is a credential.
        return [self.redactor.again(interaction) for _, interaction in converted]

    def _interaction(self, call: ForeignCall, place: RoutedUrl) -> Interaction:
        self.redactor.secrets.learn(filter(None, [place.password]))
        request = LiveRequest(call.method, place.target, *self._uncompressed(call.request))
        headers, body = self._uncompressed(call.response)
        day = call.time.date() if call.time else date.today()
        exchange = Exchange(request, call.status, headers, body, place.origin, call.first_byte_ms, call.total_ms, day)
        return self.redactor.interaction(exchange)

    def _uncompressed(self, message: ForeignMessage) -> tuple[CIMultiDict[str], bytes]:
        """Tools unpack a body and keep its Content-Encoding, or drop the header and keep the body packed."""
        headers, body = message.headers.copy(), message.body
        codings = ",".join(headers.popall("content-encoding", ()))
        should_be_text = _TEXTUAL.search(headers.get("content-type", ""))
        if should_be_text and body.startswith(_GZIP):
            codings = codings or "gzip"
        try:
            return headers, decompress(body, codings, self._limit)
        except BodyError as error:
            is_still_packed = body.startswith(_GZIP) or (should_be_text and not _is_text(body))
            if is_still_packed or isinstance(error, LimitError):
                raise
            return headers, body

    def _write(self, source: Source, calls: list[Interaction]) -> None:
        path = self.store.path(source.name)
        if earlier := self._written.get(source.name):
            raise ValueError(f"{earlier.path} has the same name; give the folder that holds both, or use --name")
        self._spellings.claim(source.name)
        self.store.check_inside(source.name)
        with self.store.locked():
            if path.exists() and path.samefile(source.path):
                raise ValueError("its cassette would take its own place; give another folder with --cassettes")
            if path.exists() and not self._overwrite:
                raise ValueError(f"{path} exists; give --force to overwrite it")
            self.store.write(Cassette(source.name, calls))
        self._written[source.name] = source


def _is_text(body: bytes) -> bool:
    return body.decode(errors="ignore").encode() == body


def _label(entry: Any) -> str:
    """The host and path, without the query and the user, where keys are."""
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        request = entry["request"]
        if found := re.match(r"\w+://(?:[^/]*@)?([^?#]*)", request.get("uri") or request["url"]):
            return f" ({found[1]})"
    return ""


@dataclass(frozen=True, slots=True, repr=False)
class RoutedUrl:
    target: str
    origin: str
    password: str | None
    upstream: str | None = None  # the NAME=URL without which record and verify cannot reach it


def place_of(address: str, routes: Iterable[Route]) -> RoutedUrl:
    """The path under which the proxy would have received a call that went straight to a URL.

    The user's own upstreams come first, then the presets. Raises ValueError for what is no HTTP URL.
    """
    try:
        parts, url = urlsplit(address), URL(address)
        origin = str(url.origin())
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
            return RoutedUrl((prefix + f"{origin}{path}".removeprefix(base) or "/") + query, origin, password)
    preset = next((preset for preset in PRESETS.values() if _is_at(preset, url)), None)
    name = preset.name if preset else re.sub(r"[^\w.]+", "-", origin.partition("://")[2]).strip("-")
    upstream = None if preset and preset.url else f"{name}={origin}"
    return RoutedUrl(f"/{name}{path}{query}", origin, password, upstream)


def _is_at(preset: Preset, url: URL) -> bool:
    """Whether the URL is another of the provider's addresses: a region, a customer's own, or a local one."""
    if preset.hosts:
        return re.fullmatch(preset.hosts, url.raw_host or "") is not None
    usual = URL(preset.url or "")
    return is_loopback(usual.host or "") and is_loopback(url.raw_host or "") and url.port == usual.port
