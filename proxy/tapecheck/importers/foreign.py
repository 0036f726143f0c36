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

from multidict import CIMultiDict

from tapecheck.model.values import as_text

T = TypeVar("T")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", str: "text"}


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


def member(parent: Any, key: str, kind: type[T], default: T | None = None) -> T:
    value = parent.get(key) if isinstance(parent, dict) else None
    if value is None and default is not None:
        return default
    if not isinstance(value, kind):
        raise ValueError(f"it has no {key}" if value is None else f"its {key} is not {_KINDS[kind]}")
    return value


def method_of(request: Any) -> str:
    method = member(request, "method", str).removeprefix(":").upper()  # Ruby's symbols start with a colon
    if not re.fullmatch("[A-Z_-]+", method) or method == "CONNECT":
        raise ValueError("its method is not one that tapecheck serves")
    return method


def status_of(value: Any) -> int:
    status = int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,3}", value) else value
    if status == 101:
        raise ValueError("it is a WebSocket, which tapecheck does not replay")
    if type(status) is not int or not 200 <= status <= 599:
        raise ValueError("it has no HTTP status: the request failed, was blocked or never ended")
    return status


def headers_of(pairs: Iterable[tuple[str, Any]]) -> CIMultiDict[str]:
    """Leaves out what HTTP/1.1 cannot carry, such as `:authority`. Browsers join repeated headers with line breaks."""
    headers: CIMultiDict[str] = CIMultiDict()
    for name, values in pairs:
        for value in values if isinstance(values, list) else [values]:
            if _TOKEN.fullmatch(name) and not isinstance(value, dict | list | None):
                for line in bytes_of(value).decode(errors="backslashreplace").split("\n"):
                    headers.add(name, _CONTROL.sub("", line).strip())
    return headers


def bytes_of(value: Any) -> bytes:
    """A value that the tool parsed goes back to being JSON."""
    if value is None or isinstance(value, bytes):
        return value or b""
    try:
        return as_text(value).encode(errors="backslashreplace")
    except TypeError:
        raise ValueError("a body was stored as a Python object, such as an open file") from None


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("a body is marked as base64, and is not") from None


def time_of(*candidates: Any) -> datetime | None:
    """The first that is a time, as ISO 8601 or HTTP writes it."""
    for text in candidates:
        for parse in (datetime.fromisoformat, parsedate_to_datetime) if isinstance(text, str) else ():
            with contextlib.suppress(ValueError, OverflowError):
                time = parse(text)
                return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None
