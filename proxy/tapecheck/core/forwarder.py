"""Sends a call upstream, decides whether its answer is whole, and has it redacted as soon as it ends."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from tapecheck.config import OWN_URL
from tapecheck.config.upstreams import Route
from tapecheck.core import body_links, links
from tapecheck.core.call import Call, HangUp, Reply, Upstream
from tapecheck.core.context import Context
from tapecheck.core.ledger import internal_error
from tapecheck.core.mode import UpstreamError
from tapecheck.core.relay import Relay
from tapecheck.core.replies import SERVER, error_reply, start_of
from tapecheck.core.socket_relay import SocketRelay
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError, CassetteError, LimitError
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction, Response

_MOST_BYTES_WAITING = 8 << 20  # of calls that have ended while a large one is being read


class Receiver(Protocol):
    """A mode that forwards. It hears of its calls in the order in which they ended."""

    def answered(self, call: Call, view: View) -> None:
        """A whole answer came."""

    def failed(self, call: Call, view: View, reason: str) -> None:
        """None came, or it cannot be read. The view holds the request and an empty 502."""

    def read_ahead(self, view: View) -> None:
        """For a large call this runs in a worker thread before `answered`, to do its slow reading there."""


@dataclass(slots=True, repr=False)
class Forwarded:
    """What came of sending a request once."""

    view: View | None = None
    problem: str = ""  # why there is no view
    status: int | None = None  # None if the connection failed
    headers: Mapping[str, str] = field(default_factory=dict)
    never_connected: bool = False


class Forwarder:
    def __init__(self, context: Context, upstream: Upstream) -> None:
        self.upstream = upstream
        self._context = context
        self._limits = context.settings.limits
        self._outer_proxy = context.environment.get(OWN_URL)
        # A call may build on one that ended just before it, and that is still being read.
        self._in_order = asyncio.Lock()
        self._bytes_waiting = 0

    async def forward(self, call: Call, receiver: Receiver) -> Reply:
        """For an app's call. Raises LimitError before the upstream is paid for one that could not be stored."""
        upstream = call.upstream or self.upstream
        try:
            if self._bytes_waiting > _MOST_BYTES_WAITING:
                await self.catch_up()  # so that they cannot pile up
            relay = await self._send(call.live, upstream)
        except UpstreamError as error:
            return self.give_up(call, receiver, error)
        except asyncio.CancelledError:
            origin = upstream.route_for(call.live).origin
            await self._fail_in_order(call, receiver, f"tapecheck was stopped before {origin} answered")
            raise
        close = partial(self._hand_over, call, receiver, relay)
        if isinstance(relay, SocketRelay):
            return Reply(101, relay.answer.headers, b"", close=close, converse=relay.converse)
        headers = links.pointed_at_proxy(relay.exchange.headers, relay.answer.status, call)
        headers.setdefault("Server", SERVER)
        reply = Reply(relay.answer.status, headers, relay.body_for(call.peer), relay.answer.reason, close=close)
        is_whole = isinstance(reply.body, bytes) and "Content-Length" in headers
        if is_whole and (start := start_of(reply.status, headers, reply.reason)):
            reply.head = start + b"\r\n"
        return body_links.pointed_at_proxy(reply, call)

    async def catch_up(self) -> None:
        """Waits until the calls that have ended are read. For a mode that decides on a call by what those show."""
        async with self._in_order:
            pass

    def give_up(self, call: Call, receiver: Receiver, error: UpstreamError) -> Reply:
        reason = self._context.redactor.text(str(error))
        reply = error_reply(call.live.headers, error.status, error.code, f"tapecheck: {reason}")
        return replace(reply, close=partial(self._fail_in_order, call, receiver, reason))

    async def fetch(self, live: LiveRequest) -> Forwarded:
        """For a call that tapecheck makes itself."""
        text = self._context.redactor.text
        try:
            relay = await self._send(live, self.upstream)
        except LimitError as error:
            return Forwarded(problem=text(f"the request cannot be sent: {error}"), status=413)
        except UpstreamError as error:
            status = error.status if error.status < 500 else None
            return Forwarded(problem=text(str(error)), status=status, never_connected=error.never_connected)
        try:
            if isinstance(relay, Relay) and not isinstance(body := relay.body_for(None), bytes):
                with contextlib.suppress(HangUp):
                    async for _ in body:
                        pass
        finally:
            await relay.end()
        return await self._read(relay)

    async def _send(self, live: LiveRequest, upstream: Upstream) -> Relay | SocketRelay:
        self._context.redactor.learn_from(live)
        await self._check_limits(live)
        route, started = upstream.route_for(live), time.monotonic()
        answer = await upstream.send(route, live)
        if answer.headers.get("Server") == SERVER or route.origin == self._outer_proxy:
            self._context.ledger.add_finding(_upstream_is_tapecheck(route))
        if answer.channel:
            return SocketRelay(live, route, answer, self._limits)
        answer = await body_links.localised(answer, route, live)
        return Relay(live, route, answer, started, self._limits.max_body_bytes)

    async def _check_limits(self, live: LiveRequest) -> None:
        might_be_deep = live.body.count(b"[") + live.body.count(b"{") > self._limits.max_depth
        if might_be_deep or "Content-Encoding" in live.headers:
            try:
                await asyncio.to_thread(self._context.redactor.decoded, live.body, live.headers)
            except LimitError:
                raise
            except BodyError:
                pass  # the provider may understand it; it is reported once the app has its answer

    async def _hand_over(self, call: Call, receiver: Receiver, relay: Relay | SocketRelay) -> None:
        self._bytes_waiting += (size := relay.size)
        async with self._in_order:
            self._bytes_waiting -= size
            try:
                await relay.end()
                result = await self._read(relay, receiver.read_ahead)
                if result.view:
                    receiver.answered(call, result.view)
                    return
                problem = result.problem
            except CassetteError as error:  # too late to refuse the call
                call.has_outcome = True
                self._context.ledger.add_finding(Finding("damaged-cassette", "breaking", "$", str(error)))
                return
            except Exception as error:  # as a failed call, it protects its old recording
                self._context.ledger.add_finding(finding := internal_error(error))
                problem = finding.message
            relay.exchange.body = b""
            self._fail(call, receiver, problem)

    async def _read(self, relay: Relay | SocketRelay, read_ahead: Callable[[View], None] | None = None) -> Forwarded:
        redactor, exchange = self._context.redactor, relay.exchange

        def read_slowly() -> View:
            view = redactor.view(exchange)
            exchange.body = b""  # one copy fewer of a huge answer, now that the view has it
            if read_ahead:
                read_ahead(view)
            return view

        if relay.problem and relay.is_lost:
            return Forwarded(problem=redactor.text(relay.problem), status=200 if relay.is_too_large else None)
        try:
            view = await asyncio.to_thread(read_slowly) if relay.is_slow_to_read else redactor.view(exchange)
        except BodyError as error:
            return Forwarded(problem=redactor.text(f"a body of this call cannot be stored: {error}"), status=200)
        if flaw := relay.flaw(view):
            return Forwarded(problem=redactor.text(flaw))
        self._context.ledger.spend(view.answer)
        return Forwarded(view, status=exchange.status, headers=exchange.headers)

    async def _fail_in_order(self, call: Call, receiver: Receiver, reason: str) -> None:
        async with self._in_order:  # only a later answer makes a failure good
            self._fail(call, receiver, reason)

    def _fail(self, call: Call, receiver: Receiver, reason: str) -> None:
        if call.is_optional:
            call.has_outcome = True
            return
        redactor = self._context.redactor
        request = redactor.readable_part(call.live)
        receiver.failed(call, View(Interaction(request, Response(502))), redactor.text(reason))


def _upstream_is_tapecheck(route: Route) -> Finding:
    message = f"the upstream {route.origin} is itself a tapecheck, so its answers may be recordings and not live"
    return Finding("upstream-is-tapecheck", "warning", "$", message, advice="Point the upstream at the provider.")
