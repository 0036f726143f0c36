"""A call as tapecheck keeps it: decoded and redacted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from datetime import date

from tapecheck.wire.body import Body
from tapecheck.wire.frozen import frozen
from tapecheck.wire.messages import is_socket

Headers = tuple[tuple[str, str], ...]  # names in lower case; a name may repeat


def header(headers: Headers, name: str) -> str:
    """The first value of a header, or the empty string."""
    for key, value in headers:
        if key == name:
            return value
    return ""


@frozen
class Request:
    method: str
    path: str  # as the proxy received it: with the preset's prefix, and still percent-encoded
    query: str = ""
    headers: Headers = ()
    body: Body = field(default_factory=Body)

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path


@frozen
class Response:
    status: int
    headers: Headers = ()
    body: Body = field(default_factory=Body)


@frozen
class Interaction:
    request: Request
    response: Response
    recorded: date = field(default_factory=date.today)
    model: str | None = None  # the model that really answered
    origin: str | None = None  # scheme and host of the upstream; a note, and never a place to send anything
    first_byte_ms: int = 0
    total_ms: int = 0
    host: str | None = None  # of a call that came in by capture, with no scheme; the match goes by the path alone
    kept_answer: bool = False  # the request has changed since the answer was recorded: `record --keep-answers`
    audio: Mapping[str, bytes] | None = field(default=None, repr=False)  # of a WebSocket, by its names in the messages

    @property
    def is_socket(self) -> bool:
        """Also if the handshake was refused."""
        return self.request.method == "GET" and is_socket(self.request.body.content)
