"""The latest requests, for tests that assert on what the app sent."""

from __future__ import annotations

from collections import deque

from tapecheck.core.context import Context
from tapecheck.matching.naming import name_for
from tapecheck.model.exchange import LiveRequest
from tapecheck.redact.redactor import secrets_in_headers
from tapecheck.wire.exact_json import Json

MOST_REQUESTS = 1000
MOST_BYTES = 32 << 20


class Journal:
    """Redacts when asked and not on arrival, since most runs never ask."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._requests: deque[tuple[str | None, LiveRequest]] = deque()
        self._bytes = 0
        self._unread_headers: set[tuple[str, str]] = set()  # of the requests that are no longer listed

    def add(self, cassette: str | None, live: LiveRequest) -> None:
        self._requests.append((cassette, live))
        self._bytes += len(live.body)
        while len(self._requests) > MOST_REQUESTS or (self._bytes > MOST_BYTES and len(self._requests) > 1):
            self._drop_oldest()

    def clear(self) -> None:
        while self._requests:
            self._drop_oldest()

    def teach_credentials(self) -> None:
        """Replay answers most calls without a look at their headers, which would cost a tenth of its time."""
        for _, live in list(self._requests):
            self._context.redactor.learn_from(live)
        self._teach_unread()

    def listing(self, cassette: str | None = None) -> list[Json]:
        rows = (
            self._row(named, live)
            for named, live in list(self._requests)
            if None in (cassette, named) or cassette == named
        )
        return [row for row in rows if cassette in (None, row["cassette"])]

    def _drop_oldest(self) -> None:
        _, live = self._requests.popleft()
        self._bytes -= len(live.body)
        self._unread_headers.update(live.headers.items())
        if len(self._unread_headers) > MOST_REQUESTS:
            self._teach_unread()

    def _teach_unread(self) -> None:
        self._context.redactor.secrets.learn(secrets_in_headers(self._unread_headers))
        self._unread_headers.clear()

    def _row(self, named: str | None, live: LiveRequest) -> dict[str, Json]:
        redactor = self._context.redactor
        request = redactor.readable_part(live)
        name = named or name_for(redactor.stored_request(request), self._context.matcher)
        row = {"cassette": name, "method": request.method, "path": request.path, "body": request.body.value}
        return row | {"query": request.query} if request.query else row
