"""AWS event streams: binary frames with string headers, a payload and two checksums."""

from __future__ import annotations

import base64
import contextlib
import struct
from zlib import crc32

from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import dumps, parse_or_none

_PRELUDE = struct.Struct(">III")  # frame length, headers length, checksum of the two
_STRING = 7
_OVERHEAD = _PRELUDE.size + 4


def read(raw: bytes, max_depth: int) -> list[Event]:
    """Raises ValueError unless writing the events would give exactly `raw` again."""
    events, start = [], 0
    while start < len(raw):
        if len(raw) - start < _OVERHEAD:
            raise ValueError("the last frame is cut short")
        size, headers_size, _ = _PRELUDE.unpack_from(raw, start)
        frame = raw[start : start + size]
        if size < _OVERHEAD + headers_size or len(frame) < size:
            raise ValueError("a frame has an impossible length")
        payload_start = _PRELUDE.size + headers_size
        event = _event(_read_headers(frame[_PRELUDE.size : payload_start]), frame[payload_start:-4], max_depth)
        if _frame(event) != frame:
            raise ValueError("a frame is damaged")
        events.append(event)
        start += size
    return events


def write(events: list[Event]) -> list[bytes]:
    return [_frame(event) for event in events]


def exception_headers(name: str) -> dict[str, str]:
    """The headers that make a frame an error, which AWS clients raise."""
    return {":exception-type": name, ":content-type": "application/json", ":message-type": "exception"}


def _usual_headers(name: str | None) -> dict[str, str]:
    return {":event-type": name or "", ":content-type": "application/json", ":message-type": "event"}


def _read_headers(raw: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(raw):
        name_end = position + 1 + raw[position]
        if raw[name_end : name_end + 1] != bytes([_STRING]):
            raise ValueError("a header is not a string")
        value_end = name_end + 3 + int.from_bytes(raw[name_end + 1 : name_end + 3])
        headers[raw[position + 1 : name_end].decode()] = raw[name_end + 3 : value_end].decode()
        position = value_end
    return headers


def _event(headers: dict[str, str], payload: bytes, max_depth: int) -> Event:
    name = headers.get(":event-type") or headers.get(":exception-type") or headers.get(":error-code")
    data, wrapper = parse_or_none(payload, max_depth), None
    if isinstance(data, dict) and isinstance(data.get("bytes"), str) and dumps(data) == payload:
        with contextlib.suppress(ValueError):  # a field that only happens to be called `bytes` stays as it is
            inner = base64.b64decode(data["bytes"]).decode().encode()
            if base64.b64encode(inner).decode() == data["bytes"]:
                wrapper, payload, data = data | {"bytes": None}, inner, parse_or_none(inner, max_depth)
    return Event(
        data,
        name,
        text=None if data is not None and dumps(data) == payload else payload.decode(),
        headers=None if list(headers.items()) == list(_usual_headers(name).items()) else headers,
        wrapper=wrapper,
    )


def _frame(event: Event) -> bytes:
    payload = event.payload()
    if event.wrapper is not None:
        payload = dumps(event.wrapper | {"bytes": base64.b64encode(payload).decode()})
    headers = bytearray()
    for name, value in (_usual_headers(event.name) if event.headers is None else event.headers).items():
        key, text = name.encode(), value.encode()
        headers += bytes([len(key)]) + key + bytes([_STRING]) + len(text).to_bytes(2) + text
    lengths = struct.pack(">II", _OVERHEAD + len(headers) + len(payload), len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)
