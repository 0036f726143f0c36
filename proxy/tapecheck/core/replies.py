"""The replies that tapecheck writes itself."""

from __future__ import annotations

from dataclasses import dataclass
from http.client import responses
from urllib.parse import quote

from multidict import CIMultiDict, MultiMapping
from yarl import URL

from tapecheck.config.upstreams import is_loopback
from tapecheck.core.call import Call, Reply
from tapecheck.wire.exact_json import Json, dumps

SERVER = "tapecheck"  # how one tapecheck knows another
ALLOW_ORIGIN = "Access-Control-Allow-Origin"
REPLAYED = "X-Tapecheck-Replayed"


@dataclass(slots=True, repr=False)
class OwnError(Reply):
    """Tapecheck's, and no upstream's."""

    message: str = ""


def json_reply(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    own = CIMultiDict({"Content-Type": "application/json", "Server": SERVER, **(headers or {})})
    return Reply(status, own, dumps(value))


def error_reply(asked_with: MultiMapping[str], status: int, code: str, message: str, **headers: str) -> Reply:
    """One body that every SDK reads as an error, with the message where each of them looks for it."""
    headers["x-amzn-errortype"] = code
    if status < 500:
        headers["x-should-retry"] = "false"
    if origin := local_origin(asked_with):
        headers[ALLOW_ORIGIN] = origin
    error = {"type": code, "code": code, "message": message, "status": "FAILED_PRECONDITION"}
    reply = json_reply({"type": "error", "error": error, "message": message}, status, headers)
    return OwnError(status, reply.headers, reply.body, message=message)


def declined(call: Call) -> Reply:
    """For an optional call that has no recording, which is no miss."""
    call.has_outcome = True
    return error_reply(call.live.headers, 405, "not_recorded", "tapecheck: no answer to this call is recorded")


def start_of(status: int, headers: MultiMapping[str], reason: str | None = None) -> bytes | None:
    """The status line and the headers in HTTP/1.1, unless the status allows no body or a header is not plain text."""
    lines = [f"HTTP/1.1 {status} {reason or responses.get(status, '')}", *map(": ".join, headers.items()), ""]
    is_plain = status >= 200 and status not in (204, 304) and "".join(lines).isprintable()
    return "\r\n".join(lines).encode() if is_plain else None


def in_a_header(cassette: str) -> str:
    """Percent-encoded, so that any name is one line of ASCII."""
    return quote(cassette, safe="/[]=+,", errors="backslashreplace")


def local_origin(asked_with: MultiMapping[str]) -> str | None:
    """The page that sent the request, if it is served from this machine. Only such a page may read our messages."""
    origin = asked_with.get("Origin", "")
    try:
        return origin if origin and is_loopback(URL(origin).host or "") else None
    except ValueError:
        return None
