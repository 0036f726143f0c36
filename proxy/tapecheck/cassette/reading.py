"""The text of a cassette file as a Cassette. Every failure is a ValueError that gives the place and the cause."""

from __future__ import annotations

import base64
import codecs
import contextlib
import json
import re
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from pydantic import ValidationError

from tapecheck.cassette import long_streams
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.schema import VERSION, cassette_schema, events_schema
from tapecheck.errors import LimitError
from tapecheck.model.interaction import Headers, Interaction, Request, Response
from tapecheck.model.paths import path_of
from tapecheck.wire.body import STREAMS, Body, Part
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import DEEPEST, Json, loads, parse_or_none

ReadFile = Callable[[str], bytes]
_BODY_KEYS = frozenset({"json", "text", "form", "base64", "file", "multipart", *STREAMS})
_FORMS: dict[str | int, str] = {
    "method": "it must be an HTTP method, such as POST",
    "path": "it must start with /",
    **dict.fromkeys(["recorded", "checked"], "it must be a date such as 2030-01-31"),
}
_CONFLICT = re.compile(rb"^(<{7}|={7}|>{7})", re.M)


def read_cassette(name: str, raw: bytes, read_file: ReadFile) -> Cassette:
    rest, streams = long_streams.cut_out(raw)
    if streams:
        with contextlib.suppress(ValueError, LimitError):  # reading it whole finds the place, if it is damaged
            cassette = _cassette(name, rest, _Bodies(read_file, streams))
            if not streams:
                return cassette
    return _cassette(name, raw, _Bodies(read_file, {}))


class _Bodies(NamedTuple):
    """Those that are not in the parsed document."""

    read_file: ReadFile
    long_streams: dict[str, bytes]  # each is taken out as it is read


def _cassette(name: str, raw: bytes, bodies: _Bodies) -> Cassette:
    document = _validated(_parsed(raw))
    interactions = []
    for index, stored in enumerate(document["interactions"]):
        try:
            interactions.append(_interaction(stored, bodies))
        except ValueError as error:
            raise ValueError(f"at $.interactions[{index}]: {error}") from None
    try:
        checked = date.fromisoformat(document["checked"]) if "checked" in document else None
    except ValueError as error:
        raise ValueError(f"at $.checked: {error}") from None
    return Cassette(name, interactions, checked)


def _parsed(raw: bytes) -> Json:
    try:
        return loads(raw.removeprefix(codecs.BOM_UTF8), DEEPEST + 10)
    except LimitError:
        raise ValueError(f"its JSON is nested more than {DEEPEST} levels deep") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        if conflict := _CONFLICT.search(raw):
            line = raw.count(b"\n", 0, conflict.start()) + 1
            raise ValueError(f"line {line}, column 1: a merge conflict is not resolved") from None
        if raw.startswith(b"version https://git-lfs"):
            raise ValueError("line 1: it is a Git LFS pointer; run `git lfs pull`") from None
        cause = f"not valid JSON ({error.msg})" if raw.strip() else "the file is empty"
        raise ValueError(f"line {error.lineno}, column {error.colno}: {cause}") from None


def _validated(document: Json) -> Json:
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is not int:
        if version is not None and "interactions" in document:
            raise ValueError(f"at $.version: it must be a whole number without quotes, such as {VERSION}")
        raise ValueError("at $.version: it has no format version, so it is no cassette; move it out of the folder")
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, and this tapecheck reads up to {VERSION}; upgrade tapecheck"
        )
    try:
        cassette_schema().validate_python(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
        if first["type"] == "string_pattern_mismatch":
            cause = _FORMS.get(first["loc"][-1], cause)
        raise ValueError(f"at {path_of(first['loc'])}: {cause}") from None
    return document


def _interaction(stored: Json, bodies: _Bodies) -> Interaction:
    sent, got = stored["request"], stored["response"]
    return Interaction(
        Request(sent["method"], sent["path"], sent.get("query", ""), _headers(sent), _body(sent, bodies)),
        Response(got["status"], _headers(got), _body(got, bodies)),
        date.fromisoformat(stored["recorded"]),
        stored.get("model"),
        stored.get("origin"),
        stored.get("first_byte_ms", 0),
        stored.get("total_ms", 0),
    )


def _headers(message: Json) -> Headers:
    return tuple(
        (name.lower(), value)
        for name, values in message.get("headers", {}).items()
        for value in ([values] if isinstance(values, str) else values)
    )


def _body(message: Json, bodies: _Bodies) -> Body:
    keys = _BODY_KEYS.intersection(message)
    if not keys:
        return Body()
    if len(keys) > 1:
        raise ValueError(f"a message has more than one body: {' and '.join(sorted(keys))}")
    key: Json = next(iter(keys))
    content = message[key]
    match key:
        case "json" | "form":
            return Body(key, content)
        case "text":
            return Body("text", content if isinstance(content, str) else "".join(content))
        case "base64":
            return Body("binary", base64.b64decode(content, validate=True))
        case "file":
            return Body("binary", bodies.read_file(content))
        case "multipart":
            parts = [Part(part["headers"], _body(part, bodies)) for part in content]
            return Body("multipart", parts, message.get("boundary", "boundary"))
        case _:
            lines = bodies.long_streams.pop(content[0].get("raw"), None) if len(content) == 1 else None
            events = long_streams.events_in(lines, _page) if lines else list(map(_event, content))
            return Body(key, events, message.get("newline", "\n"))


def _page(stored: Json) -> list[Event]:
    events_schema().validate_python(stored)
    return list(map(_event, stored))


def _event(stored: Json) -> Event:
    if "raw" in stored:
        return Event(before=stored["raw"], after="")
    if ("data" in stored) == ("text" in stored):
        raise ValueError("an event needs exactly one of data, text and raw")
    text = stored.get("text")
    data = stored["data"] if text is None else parse_or_none(text)
    framing = stored.get("before"), stored.get("after"), stored.get("headers"), stored.get("wrapper")
    return Event(data, stored.get("event"), text, *framing)
