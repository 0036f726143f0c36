"""A body as a value, in whichever form it came."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal
from urllib.parse import parse_qsl

from tapecheck.errors import LimitError
from tapecheck.wire import eventstream, json_streams, multipart, sse
from tapecheck.wire.escapes import USUAL, Escapes, escaped, escapes_in
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import DEEPEST, Json, dumps, loads, parse_or_none
from tapecheck.wire.frozen import frozen
from tapecheck.wire.layout import LARGEST, Layout, laid_out, layout_in
from tapecheck.wire.paged import read_events, without_fillers

Form = Literal[
    "empty", "json", "text", "form", "binary", "multipart", "sse", "ndjson", "json_array", "eventstream", "messages"
]
STREAMS: tuple[Form, ...] = ("sse", "ndjson", "json_array", "eventstream", "messages")
_HOLD_JSON_TEXT = ("json", "sse", "ndjson", "json_array")
_JSON_LINES = re.compile(r"ndjson|jsonl|json-?lines|stream\+json")
_SSE_START = re.compile(rb"\s*(data|event): ")
_FORM = "application/x-www-form-urlencoded"
_MAY_HIDE_JSON = ("", "text/plain", _FORM)  # what fetch, curl and some servers call their JSON


@dataclass(frozen=True, slots=True)
class Part:
    headers: dict[str, str]
    body: Body

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers.items() if key.lower() == name), "")

    @property
    def name(self) -> str:
        return multipart.parameter(self.header("content-disposition"), "name") or ""

    @property
    def filename(self) -> str | None:
        return multipart.parameter(self.header("content-disposition"), "filename")


@frozen
class Body:
    """`content` is a JSON value, a str (text, form), bytes, a list of Part or a sequence of Event. Never change it."""

    form: Form = "empty"
    content: Any = None
    separator: str = "\n"  # a text stream's line ending, or a multipart body's boundary
    escapes: Escapes = field(default=USUAL, compare=False)  # of JSON, alone or in a text stream
    layout: Layout | None = field(default=None, compare=False)  # of JSON alone, if it is to come back in its own

    @property
    def is_stream(self) -> bool:
        return self.form in STREAMS

    @property
    def events(self) -> Sequence[Event]:
        """A stream's events without its comments. Empty for any other body."""
        return without_fillers(self.content) if self.is_stream else []

    @property
    def value(self) -> Json:
        """The body as JSON: fields and parts by name, a stream as its payloads, bytes as their size and digest."""
        if self.form in ("json", "empty"):
            return self.content
        if self.form == "text":
            with contextlib.suppress(LimitError):  # a page or an upload may start with any number of brackets
                if (parsed := parse_or_none(self.content)) is not None:
                    return parsed
            return self.content
        if self.form == "form":
            return _by_name(parse_qsl(self.content, keep_blank_values=True, errors="backslashreplace"))
        if self.form == "binary":
            return {"bytes": len(self.content), "sha256": hashlib.sha256(self.content).hexdigest()}
        if self.form == "multipart":
            return _by_name((part.name, _part_value(part)) for part in self.content)
        return [event.text if event.data is None else event.data for event in self.events]

    def chunks(self) -> list[bytes]:
        """The body's bytes: one chunk for each event of a stream, else a single one."""
        match self.form:
            case "empty":
                return [b""]
            case "json":
                compact = escaped(dumps(self.content), self.escapes)
                return [laid_out(compact, self.layout) if self.layout else compact]
            case "text" | "form":
                return [self.content.encode(errors="backslashreplace")]
            case "binary":
                return [self.content]
            case "multipart":
                return [multipart.write([(part.headers, part.body.encode()) for part in self.content], self.separator)]
            case "sse":
                return sse.write(self.content, self.separator, self.escapes)
            case "ndjson":
                return json_streams.write_lines(self.content, self.separator, self.escapes)
            case "json_array":
                return json_streams.write_array(self.content, self.escapes)
            case "eventstream":
                return eventstream.write(self.content)
            case "messages":
                return [event.payload() for event in self.content]

    def encode(self) -> bytes:
        return b"".join(self.chunks())


def decode(raw: bytes, content_type: str = "", *, array_is_stream: bool = False, max_depth: int = DEEPEST) -> Body:
    """Reads uncompressed bytes. What is not well formed in its declared type stays text or binary, and so exact."""
    if not raw:
        return Body()
    try:
        body = _structured(raw, content_type, max_depth) or _plain(raw)
    except ValueError:
        return _plain(raw)
    is_array = array_is_stream and body.form == "json" and isinstance(body.content, list)
    if is_array and all(isinstance(item, dict) for item in body.content):
        body = Body("json_array", [Event(item) for item in body.content])
    escapes = escapes_in(raw) if body.form in _HOLD_JSON_TEXT else USUAL
    return body if escapes == USUAL else replace(body, escapes=escapes)


def with_layout(body: Body, raw: bytes) -> Body:
    """`raw` is what the body was decoded from."""
    if body.form != "json" or len(raw) > LARGEST:
        return body
    return replace(body, layout=layout_in(raw, body.encode()))


@lru_cache(maxsize=64)
def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _structured(raw: bytes, content_type: str, max_depth: int) -> Body | None:
    media = media_type(content_type)
    if media == "application/json" and raw.startswith(b"{"):  # nearly every body
        return _json_or_lines(raw, max_depth)
    if media == "application/vnd.amazon.eventstream":
        return Body("eventstream", eventstream.read(raw, max_depth))
    if media.startswith("multipart/") and (boundary := multipart.parameter(content_type, "boundary")):
        return Body("multipart", [_part(*part, max_depth) for part in multipart.read(raw, boundary)], boundary)
    says_json, starts_as_json = "json" in media, raw[:4096].lstrip()[:1] in (b"{", b"[")
    if media == "text/event-stream" or ((says_json or media in _MAY_HIDE_JSON) and _SSE_START.match(raw)):
        if starts_as_json and (value := parse_or_none(raw, max_depth)) is not None:
            return Body("json", value)  # an error, sent under the type that the stream would have had
        read = partial(sse.read, newline=_newline(raw), max_depth=max_depth)
        return Body("sse", read_events(raw, read, sse.BOUNDARY), _newline(raw))
    if _JSON_LINES.search(media):
        return _lines(raw, max_depth)
    if says_json or (media in _MAY_HIDE_JSON and starts_as_json):
        return _json_or_lines(raw, max_depth)
    return Body("form", raw.decode()) if media == _FORM else None


def _json_or_lines(raw: bytes, max_depth: int) -> Body | None:
    try:
        return Body("json", loads(raw, max_depth))
    except ValueError:
        lines = _lines(raw, max_depth)
        return lines if all(event.data is not None for event in lines.events) and lines.events else None


def _lines(raw: bytes, max_depth: int) -> Body:
    read = partial(json_streams.read_lines, newline=_newline(raw), max_depth=max_depth)
    return Body("ndjson", read_events(raw, read, json_streams.BOUNDARY), _newline(raw))


def _newline(raw: bytes) -> str:
    first = raw.find(b"\n")
    return "\r\n" if first > 0 and raw[first - 1] == ord("\r") else "\n"


def _plain(raw: bytes) -> Body:
    if b"\0" not in raw:
        with contextlib.suppress(UnicodeDecodeError):
            return Body("text", raw.decode())
    return Body("binary", raw)


def _part(headers: dict[str, str], raw: bytes, max_depth: int) -> Part:
    """An uploaded file stays exact. Only a field that calls itself JSON is read as JSON."""
    part = Part(headers, _plain(raw))
    if part.filename is None and "json" in part.header("content-type"):
        value = parse_or_none(raw, max_depth)
        return part if value is None else Part(headers, Body("json", value))
    return part


def _part_value(part: Part) -> Json:
    filename = part.filename
    return part.body.value if filename is None else {"filename": filename, "content": part.body.value}


def _by_name(fields: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    grouped: dict[str, list[Json]] = {}
    for name, value in fields:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}
