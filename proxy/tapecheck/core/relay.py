"""One answer on its way from the upstream to the app: passes it on chunk by chunk, and keeps a copy."""

from __future__ import annotations

import io
import time
from collections.abc import AsyncIterator

from multidict import CIMultiDict, MultiMapping

from tapecheck.config.upstreams import Route
from tapecheck.core import links
from tapecheck.core.call import HangUp, Peer, Reply
from tapecheck.core.mode import UpstreamError
from tapecheck.dialects.loose import json_in
from tapecheck.dialects.view import View
from tapecheck.model.exchange import Exchange, LiveRequest
from tapecheck.wire.body import Body
from tapecheck.wire.compression import too_large

IN_A_THREAD_FROM = 256 << 10  # reading a larger call would hold up the others
_HOP_BY_HOP = frozenset(
    "connection keep-alive proxy-connection proxy-authorization te trailer transfer-encoding upgrade".split()
)


class Relay:
    def __init__(self, live: LiveRequest, route: Route, answer: Reply, started: float, limit: int) -> None:
        headers = end_to_end(answer.headers)
        links.localise(headers, route, live.site)
        self.exchange = Exchange(live, answer.status, headers, b"", route.origin, ms_since(started))
        self.answer = answer
        self.problem: str | None = None  # why the copy may not be whole
        self.is_lost = False  # and it is sure not to be
        self._started = started
        self._limit = limit
        self._size = 0
        self._copy = io.BytesIO()
        self._peer: Peer | None = None
        self._has_ended = False

    def body_for(self, peer: Peer | None) -> bytes | AsyncIterator[bytes]:
        self._peer = peer
        if isinstance(self.answer.body, bytes):
            self._keep(self.answer.body)
            self._note_end()
            return self.answer.body
        return self._chunks(self.answer.body)

    async def end(self) -> None:
        """Lets go of the upstream, and completes the exchange."""
        if not self._has_ended:
            self._break_off(f"tapecheck was stopped before the answer from {self.exchange.origin} was complete")
        if self.is_too_large:
            self.problem, self.is_lost = f"the answer cannot be stored: {too_large(self._limit)}", True
        elif self._copy.closed:
            self.problem, self.is_lost = "tapecheck ran out of memory", True
        else:
            self.exchange.body = self._copy.getvalue()
        self._copy.close()
        if self.answer.close:
            await self.answer.close()

    @property
    def size(self) -> int:
        """Of the request and the answer."""
        return len(self.exchange.request.body) + self._size

    @property
    def is_too_large(self) -> bool:
        return self._size > self._limit

    @property
    def is_slow_to_read(self) -> bool:
        """A compressed body may be of any size."""
        return self.size >= IN_A_THREAD_FROM or "Content-Encoding" in self.exchange.headers

    def flaw(self, view: View) -> str | None:
        """Why the answer does not count, now that it has been read."""
        problem, body = self.problem, view.interaction.response.body
        is_framed = "Content-Length" in self.answer.headers or "Transfer-Encoding" in self.answer.headers
        if not (problem or is_framed) and _ends_in_half_a_value(body):
            problem = f"{self.exchange.origin} closed the connection in the middle of its answer"
        # An app that left at the closing event had all that there was to have.
        return None if problem and any(map(view.dialect.closes, body.events[-2:])) else problem

    async def _chunks(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                self._keep(chunk)
                if self.is_too_large and (self._peer is None or self._peer.has_left):
                    break
                yield chunk
        except UpstreamError as error:
            self._break_off(str(error))
            raise HangUp from None
        self._note_end()

    def _keep(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if not (self.is_too_large or self._copy.closed):
            try:
                self._copy.write(chunk)
            except MemoryError:  # the app still gets its answer
                self._copy.close()

    def _note_end(self) -> None:
        """Not in `end`, which may come only after earlier calls have been read."""
        self._has_ended, self.exchange.total_ms = True, ms_since(self._started)

    def _break_off(self, problem: str) -> None:
        self._note_end()
        self.problem = problem
        self.is_lost = self._peer is None or not self._peer.has_left


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    """Without the headers that describe one connection."""
    kept = CIMultiDict(headers)
    listed = headers.get("Connection", "").replace(",", " ").split()
    for name in (*_HOP_BY_HOP.intersection(map(str.lower, headers)), *listed):
        kept.popall(name, None)
    return kept


def ms_since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)


def _ends_in_half_a_value(body: Body) -> bool:
    """Where only the end of the connection marks that of the body, a break shows in nothing else."""
    if events := body.events:
        return events[-1].data is None and (events[-1].text or "").startswith("{")
    return body.form == "text" and body.content.lstrip().startswith("{") and json_in(body.content) is None
