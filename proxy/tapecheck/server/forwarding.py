"""What record and verify share: relays a call chunk by chunk, then hands over what went past, redacted."""

from __future__ import annotations

import asyncio
import contextlib
import io
import time
from abc import abstractmethod

import aiohttp
from aiohttp import hdrs, web

from tapecheck.cassette.exchange import Exchange, LiveRequest
from tapecheck.config import OWN_URL
from tapecheck.config.upstreams import Route, first_segment
from tapecheck.dialects.loose import json_in
from tapecheck.dialects.presets import PRESETS
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError, CassetteError, LimitError
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction, Response
from tapecheck.server import links
from tapecheck.server.mode import Call, Mode
from tapecheck.server.responses import SERVER, UntypedStream, error_response
from tapecheck.server.signing import CannotSign
from tapecheck.server.upstream import FAILURES, Upstream, end_to_end
from tapecheck.wire.body import Body
from tapecheck.wire.compression import too_large

IN_A_THREAD_FROM = 256 << 10  # reading a larger call would hold up the others


class Forwarding(Mode):
    upstream: Upstream

    @abstractmethod
    def answered(self, call: Call, view: View) -> None:
        """A whole answer came."""

    @abstractmethod
    def failed(self, call: Call, view: View, reason: str) -> None:
        """None came, or it cannot be read. The view holds the request and an empty 502."""

    def digest(self, call: Call, view: View) -> None:
        """For a large call this runs in a worker thread before `answered`, to do its slow reading ahead."""

    async def start(self, port: int) -> None:
        context = self.context
        self.upstream = Upstream(context.settings, context.environment, port, context.redactor.known.learn)

    async def finish(self, succeeded: bool) -> None:
        await self.upstream.close()

    async def handle(self, call: Call) -> web.StreamResponse:
        live = call.live
        await self._check_limits(live)
        route = self.upstream.route_for(live)
        if route is None:
            return self.give_up(call, 400, "no_upstream", _no_route(live.target))
        started = time.monotonic()
        try:
            answer = await self.upstream.send(route, live)
        except CannotSign as error:
            return self.give_up(call, 400, "cannot_sign", self.upstream.reason(route, error))
        except FAILURES as error:
            return self.give_up(call, 502, "upstream_unreachable", self.upstream.reason(route, error))
        except asyncio.CancelledError:
            self._fail(call, f"tapecheck was stopped before {route.origin} answered")
            raise
        async with answer:
            return await self._relay(call, route, answer, started)

    async def _check_limits(self, live: LiveRequest) -> None:
        """Raises LimitError before the upstream is paid for a call that could not be stored."""
        might_be_deep = live.body.count(b"[") + live.body.count(b"{") > self.context.settings.limits.max_depth
        if might_be_deep or hdrs.CONTENT_ENCODING in live.headers:
            try:
                await asyncio.to_thread(self.context.redactor.decoded, live.body, live.headers)
            except LimitError:
                raise
            except BodyError:
                pass  # the provider may understand it; it is reported once the app has its answer

    async def _relay(
        self, call: Call, route: Route, answer: aiohttp.ClientResponse, started: float
    ) -> web.StreamResponse:
        headers = end_to_end(answer.headers)
        if headers.get(hdrs.SERVER) == SERVER or route.origin == self.context.environment.get(OWN_URL):
            self.context.ledger.add_finding(upstream_is_tapecheck(route))
        links.localise(headers, route)
        exchange = Exchange(call.live, answer.status, headers, b"", route.origin, _ms_since(started))
        kind = web.StreamResponse if hdrs.CONTENT_TYPE in headers else UntypedStream
        response = kind(status=answer.status, reason=answer.reason or None, headers=headers)
        response.headers.setdefault(hdrs.SERVER, SERVER)
        links.point_at_proxy(response.headers, call)
        response._send_headers_immediately = not answer.content.is_eof()  # a body that is all there goes in one write

        limit, seen = self.context.settings.limits.max_body_bytes, io.BytesIO()
        size, problem = 0, None
        try:
            # When the app hangs up, reading goes on: some SDKs leave at `[DONE]`, and replay needs the whole answer.
            with contextlib.suppress(ConnectionError):
                await response.prepare(call.http)
            async for chunk in answer.content.iter_any():
                size += len(chunk)
                if size <= limit:
                    seen.write(chunk)
                elif _has_left(call):
                    break
                with contextlib.suppress(ConnectionError):
                    await response.write(chunk)
        except FAILURES as error:
            problem = self.upstream.reason(route, error)
        except asyncio.CancelledError:
            problem = f"tapecheck was stopped before the answer from {route.origin} was complete"

        app_has_left = _has_left(call)
        if problem and call.http.transport:
            call.http.transport.close()  # before the body's end is written, so the app sees the break
        if size > limit:
            self._fail(call, f"the answer cannot be stored: {too_large(limit)}")
        elif problem and not app_has_left:
            self._fail(call, problem)
        else:
            exchange.body, exchange.total_ms = seen.getvalue(), _ms_since(started)
            is_framed = hdrs.CONTENT_LENGTH in answer.headers or hdrs.TRANSFER_ENCODING in answer.headers
            await self._hand_over(call, exchange, response, problem, is_framed)
        return response

    async def _hand_over(
        self, call: Call, exchange: Exchange, response: web.StreamResponse, problem: str | None, is_framed: bool
    ) -> None:
        try:
            if (
                len(exchange.body) + len(call.live.body) < IN_A_THREAD_FROM
                and hdrs.CONTENT_ENCODING not in exchange.headers
            ):
                await asyncio.sleep(0)  # other calls relay what they have first
                view = self.context.redactor.view(exchange)
            else:
                with contextlib.suppress(ConnectionError):
                    await response.write_eof()
                view = await asyncio.to_thread(self._read_large, call, exchange)
        except BodyError as error:
            self._fail(call, f"a body of this call cannot be stored: {error}")
            return
        if not (problem or is_framed) and _ends_in_half_a_value(view.interaction.response.body):
            problem = f"{exchange.origin} closed the connection in the middle of its answer"
        # An app that left at the closing event had all that there was to have.
        if problem and not any(map(view.dialect.closes, view.interaction.response.body.events[-2:])):
            self._fail(call, problem)
            return
        tokens = self.context.ledger.tokens
        tokens.input += view.answer.input_tokens
        tokens.output += view.answer.output_tokens
        try:
            self.answered(call, view)
        except CassetteError as error:  # too late to refuse the call
            self.context.ledger.add_finding(Finding("damaged-cassette", "breaking", "$", str(error)))

    def _read_large(self, call: Call, exchange: Exchange) -> View:
        view = self.context.redactor.view(exchange)
        self.digest(call, view)
        return view

    def give_up(self, call: Call, status: int, code: str, reason: str) -> web.Response:
        return error_response(call.http, status, code, f"tapecheck: {self._fail(call, reason)}")

    def _fail(self, call: Call, reason: str) -> str:
        redactor = self.context.redactor
        request = redactor.readable_part(call.live)
        reason = redactor.text(reason)
        self.failed(call, View(Interaction(request, Response(502))), reason)
        return reason


def _ends_in_half_a_value(body: Body) -> bool:
    """Where only the end of the connection marks that of the body, a break shows in nothing else."""
    if events := body.events:
        return events[-1].data is None and (events[-1].text or "").startswith("{")
    return body.form == "text" and body.content.lstrip().startswith("{") and json_in(body.content) is None


def _has_left(call: Call) -> bool:
    return call.http.transport is None or call.http.transport.is_closing()


def _ms_since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)


def _no_route(target: str) -> str:
    name = first_segment(target)
    if preset := PRESETS.get(name):
        return f"/{name} has no upstream: set {preset.url_variable}, or give --upstream {name}=URL"
    return f"/{name} has no upstream: give --upstream URL, or use a preset as the base URL, such as /openai"


def upstream_is_tapecheck(route: Route) -> Finding:
    message = f"the upstream {route.origin} is itself a tapecheck, so its answers may be recordings and not live"
    return Finding("upstream-is-tapecheck", "warning", "$", message, advice="Point the upstream at the provider.")
