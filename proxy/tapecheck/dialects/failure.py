"""Finds a provider's own words for what went wrong."""

from __future__ import annotations

from tapecheck.dialects.loose import object_at, string_at
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json, to_text

_LONGEST = 400
_WHERE_REASONS_STAND = ("error", "errors", "message", "Message", "detail", "msg", "error_description", "title")
_CODES = ("code", "status", "type")


def reason_in(body: Json) -> str:
    """The reason in an error body, as one line. Empty if the body is."""
    line = " ".join((_words(body) or (to_text(body) if body else ""))[: 4 * _LONGEST].split())
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"


def is_error(body: Json) -> bool:
    """Whether a body or an event's payload says that it is an error, whatever the status."""
    if not isinstance(body, dict):
        return False
    error = body.get("error")
    if isinstance(error, dict):
        return any(error.get(key) for key in ("message", *_CODES))
    return (
        (isinstance(error, str) and bool(error))
        or "error" in (body.get("type"), body.get("object"), body.get("event_type"))
        or (body.get("success") is False and bool(body.get("errors")))
    )


def is_error_frame(event: Event) -> bool:
    """Whether the framing marks an event as an error, as SSE does by name and AWS by a header."""
    return event.name == "error" or object_at(event.headers).get(":message-type") in ("exception", "error")


def _words(body: Json) -> str | None:
    if isinstance(body, list):
        return _words(body[0]) if body else None
    if not isinstance(body, dict):
        return body if isinstance(body, str) else None
    for key in _WHERE_REASONS_STAND:
        if words := _words(body.get(key)):
            return words
    return next(filter(None, (string_at(body, key) for key in _CODES)), None)
