"""The latest requests, for tests that assert on what the app sent."""

from __future__ import annotations

from collections import deque

from multidict import CIMultiDict

from tapecheck.core.context import Context
from tapecheck.matching.naming import name_for
from tapecheck.model.exchange import LiveRequest
from tapecheck.redact.redactor import secrets_in_headers
from tapecheck.wire.exact_json import Json

MOST_REQUESTS = 1000
MOST_BYTES = 32 << 20
_MOST_UNREAD = 1000  # distinct headers

# The body, its type and codings, the method, the target, a socket's messages, and the cassette if one was named.
# Replay is measurably slower if it keeps whole requests, with all their headers.
_Kept = tuple[bytes, str, str, str, str, list[Json] | None, str | None]


class Journal:
    """Redacts when asked and not on arrival, since most runs never ask."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._requests: deque[_Kept] = deque()
        self._bytes = 0
        self._unread_headers: set[tuple[str, str]] = set()

    def add(self, cassette: str | None, live: LiveRequest) -> None:
        headers = live.headers
        content_type, codings = headers.get("Content-Type", ""), ",".join(headers.getall("Content-Encoding", ()))
        self._requests.append((live.body, content_type, codings, live.method, live.target, live.messages, cassette))
        self._bytes += len(live.body)
        while len(self._requests) > MOST_REQUESTS or (self._bytes > MOST_BYTES and len(self._requests) > 1):
            self._bytes -= len(self._requests.popleft()[0])
        self._unread_headers.update(headers.items())
        if len(self._unread_headers) > _MOST_UNREAD:
            self.teach_credentials()

    def clear(self) -> None:
        self._requests.clear()
        self._bytes = 0

    def teach_credentials(self) -> None:
        """Replay answers most calls without a search of their headers, which would cost a tenth of its time."""
        self._context.redactor.secrets.learn(secrets_in_headers(self._unread_headers))
        self._unread_headers.clear()

    def listing(self, cassette: str | None = None) -> list[Json]:
        self.teach_credentials()
        rows = (
            self._row(kept) for kept in list(self._requests) if None in (cassette, kept[-1]) or cassette == kept[-1]
        )
        return [row for row in rows if cassette in (None, row["cassette"])]

    def _row(self, kept: _Kept) -> dict[str, Json]:
        body, content_type, codings, method, target, messages, named = kept
        headers = CIMultiDict({"Content-Type": content_type} | ({"Content-Encoding": codings} if codings else {}))
        redactor = self._context.redactor
        request = redactor.readable_part(LiveRequest(method, target, headers, body, messages=messages))
        name = named or name_for(redactor.stored_request(request), self._context.matcher)
        row = {"cassette": name, "method": request.method, "path": request.path, "body": request.body.value}
        return row | {"query": request.query} if request.query else row
