"""Asks the provider: within the budget of calls, and no faster than it allows."""

from __future__ import annotations

import asyncio
import contextlib
import io
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from tapecheck.cassette.exchange import Exchange, LiveRequest
from tapecheck.config.upstreams import Route
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.server import links
from tapecheck.server.context import Context
from tapecheck.server.forwarding import IN_A_THREAD_FROM, upstream_is_tapecheck
from tapecheck.server.responses import SERVER
from tapecheck.server.signing import CannotSign
from tapecheck.server.upstream import FAILURES, Upstream, end_to_end
from tapecheck.wire.compression import too_large

STOPPED = "the run was stopped"


class NotSent(Exception):
    """Its message is the reason."""


@dataclass(slots=True, repr=False)
class Attempt:
    view: View | None = None
    problem: str = ""  # why there is no view
    status: int | None = None  # None if the connection failed
    headers: Mapping[str, str] = field(default_factory=dict)


class Sender:
    def __init__(self, context: Context, upstream: Upstream) -> None:
        self.sent = 0
        self.stopping = asyncio.Event()
        self._context = context
        self._upstream = upstream
        self._resume_at: dict[str, float] = {}  # by origin

    def hold_back(self, route: Route, seconds: float) -> None:
        """A rate limit is for the key, so every call to that upstream waits."""
        self._resume_at[route.origin] = max(self._resume_at.get(route.origin, 0), time.monotonic() + seconds)

    async def send(self, route: Route, live: LiveRequest, wait: float = 0) -> Attempt:
        """Raises NotSent."""
        not_before = time.monotonic() + wait
        while True:
            if self.stopping.is_set():
                raise NotSent(STOPPED)
            if self.sent == self._context.settings.max_calls:
                raise NotSent(f"--max-calls {self.sent} was reached")
            left = max(not_before, self._resume_at.get(route.origin, 0)) - time.monotonic()
            if left <= 0:
                break
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), left)
        self.sent += 1
        redactor, tokens = self._context.redactor, self._context.ledger.tokens
        try:
            exchange = await self._exchange(route, live)
            is_large = len(exchange.body) + len(live.body) >= IN_A_THREAD_FROM
            view = await asyncio.to_thread(redactor.view, exchange) if is_large else redactor.view(exchange)
        except CannotSign as error:  # a retry would not help
            return Attempt(problem=redactor.text(self._upstream.reason(route, error)), status=400)
        except FAILURES as error:
            return Attempt(problem=redactor.text(self._upstream.reason(route, error)))
        except BodyError as error:
            return Attempt(problem=redactor.text(f"the answer cannot be read: {error}"), status=200)
        tokens.input += view.answer.input_tokens
        tokens.output += view.answer.output_tokens
        return Attempt(view, status=exchange.status, headers=exchange.headers)

    async def _exchange(self, route: Route, live: LiveRequest) -> Exchange:
        started, limit, body = time.monotonic(), self._context.settings.limits.max_body_bytes, io.BytesIO()
        async with await self._upstream.send(route, live) as answer:
            first_byte = time.monotonic()
            async for chunk in answer.content.iter_any():
                if body.tell() + len(chunk) > limit:
                    raise too_large(limit)
                body.write(chunk)
        headers = end_to_end(answer.headers)
        if headers.get("server") == SERVER:  # the shell may still be set up for a replay
            self._context.ledger.add_finding(upstream_is_tapecheck(route))
        links.localise(headers, route)
        first_byte_ms, total_ms = (round((moment - started) * 1000) for moment in (first_byte, time.monotonic()))
        return Exchange(live, answer.status, headers, body.getvalue(), route.origin, first_byte_ms, total_ms)
