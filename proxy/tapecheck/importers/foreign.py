"""A call as another tool stored it. Readers raise ValueError, with the reason, for one that cannot be converted."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

from multidict import CIMultiDict

from tapecheck.model.values import as_text
from tapecheck.wire.exact_json import dumps, parse_or_none

T = TypeVar("T")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", str: "text"}
_LONGEST_MS = 86_400_000


@dataclass(slots=True, repr=False)  # it may hold secrets
class ForeignMessage:
    headers: CIMultiDict[str]
    body: bytes  # compressed or not, whatever the headers say


@dataclass(slots=True, repr=False)
class ForeignCall:
    method: str
    url: str
    request: ForeignMessage
    status: int
    response: ForeignMessage
    time: datetime | None = None
    first_byte_ms: int = 0
    total_ms: int = 0


def vcr_call(entry: Any) -> ForeignCall:
    """An interaction of vcrpy or of Ruby's VCR, which differ only in details."""
    request, response = _member(entry, "request", dict), _member(entry, "response", dict)
    status = response.get("status", response.get("status_code"))  # vcrpy's older httpx form has the second
    answer = _vcr_message(response)
    return ForeignCall(
        _method_of(request),
        _member(request, "uri", str),
        _vcr_message(request),
        _status_of(status.get("code") if isinstance(status, dict) else status),
        answer,
        _time_of(entry.get("recorded_at"), answer.headers.get("date")),
    )


def _vcr_message(side: dict[str, Any]) -> ForeignMessage:
    headers = _headers_of(_member(side, "headers", dict, {}).items())
    if "parsed_body" in side:  # a widely copied serializer stores JSON as YAML
        parsed = side["parsed_body"]
        return ForeignMessage(headers, dumps(parsed) if isinstance(parsed, str) else _bytes_of(parsed))
    body = side.get("body", side.get("content"))
    if isinstance(body, dict) and body and body.keys() <= {"encoding", "string", "base64_string"}:
        body = _from_base64(_member(body, "base64_string", str)) if "base64_string" in body else body.get("string")
    elif isinstance(body, dict) and "urlencoded" in headers.get("content-type", ""):  # aiohttp's `data=`
        body = urlencode(body, doseq=True)
    elif isinstance(body, dict | list):  # aiohttp's `json=`, stored before the header is added
        headers.setdefault("content-type", "application/json")
    return ForeignMessage(headers, _bytes_of(body))


def har_call(entry: Any) -> ForeignCall:
    """An entry of an HTTP Archive, as browsers, proxies and Polly.JS write them."""
    request, response = _member(entry, "request", dict), _member(entry, "response", dict)
    method, status = _method_of(request), _status_of(response.get("status"))
    sent, content = _member(request, "postData", dict, {}), _member(response, "content", dict, {})
    question = ForeignMessage(_har_headers(request, sent), _har_text(sent) or _har_fields(sent))
    answer = ForeignMessage(_har_headers(response, content), _har_text(content))
    if not question.body and _is_positive(request.get("bodySize")):
        raise ValueError("the HAR was saved without the request's body")
    size = content.get("size")
    is_missing = _is_positive(size) or (size == -1 and "text" not in content and status < 300)
    if not answer.body and is_missing and method != "HEAD" and status not in (204, 304):
        raise ValueError("the HAR was saved without the answer's body; export it with content")
    return ForeignCall(
        method,
        _member(request, "url", str),
        question,
        status,
        answer,
        _time_of(entry.get("startedDateTime"), answer.headers.get("date")),
        _milliseconds(_member(entry, "timings", dict, {}).get("wait")),
        _milliseconds(entry.get("time")),
    )


def _har_headers(side: dict[str, Any], content: dict[str, Any]) -> CIMultiDict[str]:
    listed = _member(side, "headers", list, [])
    headers = _headers_of((_member(header, "name", str), header.get("value")) for header in listed)
    if "content-type" not in headers and _member(content, "mimeType", str, "") not in ("", "x-unknown"):
        headers.extend(_headers_of([("content-type", content["mimeType"])]))
    return headers


def _har_text(content: dict[str, Any]) -> bytes:
    text = _member(content, "text", str, "")
    # Polly keeps a list of chunks: in base64, and before its version 6 in hex.
    if content.get("encoding") == "base64":
        return b"".join(map(_from_base64, _chunks(text)))
    return b"".join(map(bytes.fromhex, _chunks(text))) if content.get("_isBinary") else _bytes_of(text)


def _chunks(text: str) -> list[str]:
    chunks = parse_or_none(text)
    return chunks if isinstance(chunks, list) and all(isinstance(chunk, str) for chunk in chunks) else [text]


def _har_fields(sent: dict[str, Any]) -> bytes:
    fields = _member(sent, "params", list, [])
    if fields and "urlencoded" not in _member(sent, "mimeType", str, ""):
        raise ValueError("the HAR lists the upload's fields, but not its bytes")
    return urlencode([(_member(field, "name", str), _bytes_of(field.get("value"))) for field in fields]).encode()


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and value > 0


def _milliseconds(value: Any) -> int:
    return round(min(value, _LONGEST_MS)) if _is_positive(value) else 0


def _member(parent: Any, key: str, kind: type[T], default: T | None = None) -> T:
    value = parent.get(key) if isinstance(parent, dict) else None
    if value is None and default is not None:
        return default
    if not isinstance(value, kind):
        raise ValueError(f"it has no {key}" if value is None else f"its {key} is not {_KINDS[kind]}")
    return value


def _method_of(request: Any) -> str:
    method = _member(request, "method", str).removeprefix(":").upper()  # Ruby's symbols start with a colon
    if not re.fullmatch("[A-Z_-]+", method) or method == "CONNECT":
        raise ValueError("its method is not one that tapecheck serves")
    return method


def _status_of(value: Any) -> int:
    status = int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,3}", value) else value
    if status == 101:
        raise ValueError("it is a WebSocket, which tapecheck does not import; record it instead")
    if type(status) is not int or not 200 <= status <= 599:
        raise ValueError("it has no HTTP status: the request failed, was blocked or never ended")
    return status


def _headers_of(pairs: Iterable[tuple[str, Any]]) -> CIMultiDict[str]:
    """Leaves out what HTTP/1.1 cannot carry, such as `:authority`. Browsers join repeated headers with line breaks."""
    headers: CIMultiDict[str] = CIMultiDict()
    for name, values in pairs:
        for value in values if isinstance(values, list) else [values]:
            if _TOKEN.fullmatch(name) and not isinstance(value, dict | list | None):
                for line in _bytes_of(value).decode(errors="backslashreplace").split("\n"):
                    headers.add(name, _CONTROL.sub("", line).strip())
    return headers


def _bytes_of(value: Any) -> bytes:
    """A value that the tool parsed goes back to being JSON."""
    if value is None or isinstance(value, bytes):
        return value or b""
    try:
        return as_text(value).encode(errors="backslashreplace")
    except TypeError:
        raise ValueError("a body was stored as a Python object, such as an open file") from None


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("a body is marked as base64, and is not") from None


def _time_of(*candidates: Any) -> datetime | None:
    """The first that is a time, as ISO 8601 or HTTP writes it."""
    for text in candidates:
        for parse in (datetime.fromisoformat, parsedate_to_datetime) if isinstance(text, str) else ():
            with contextlib.suppress(ValueError, OverflowError):
                time = parse(text)
                return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None
