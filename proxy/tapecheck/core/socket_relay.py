"""One WebSocket between the app and the upstream: passes each message on as it comes, and keeps a copy."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from multidict import CIMultiDict

from tapecheck.config.upstreams import Route
from tapecheck.core.call import GOING_AWAY, TOO_BIG, Channel, Closed, Reply
from tapecheck.core.relay import ms_since
from tapecheck.core.socket_log import SocketLog
from tapecheck.dialects.view import View
from tapecheck.errors import LimitError
from tapecheck.model.exchange import Exchange, LiveRequest
from tapecheck.model.limits import Limits
from tapecheck.wire.body import Body
from tapecheck.wire.messages import Data


class SocketRelay:
    """To the forwarder it is what `Relay` is for any other call."""

    size = 0  # as it holds up other calls: a socket lasts too long for many to pile up
    is_too_large = False
    is_slow_to_read = True
    is_lost = True  # whatever its problem

    def __init__(self, live: LiveRequest, route: Route, answer: Reply, limits: Limits) -> None:
        assert answer.channel
        self.exchange = Exchange(live, answer.status, CIMultiDict(answer.headers), b"", route.origin)
        self.answer = answer
        self.problem: str | None = f"the app left before {route.origin} had opened the socket"
        self._server = answer.channel
        self._log = SocketLog(live, limits)
        self._started = time.monotonic()

    async def converse(self, app: Channel) -> None:
        """Until either side ends it. The other is then closed in the same way."""
        self.problem = None
        from_app = asyncio.create_task(_pump(app, self._server, self._log.from_app))
        from_server = asyncio.create_task(_pump(self._server, app, self._log.from_server))
        closed = Closed(GOING_AWAY)  # if the run ends first; all that was said until then is kept
        try:
            await asyncio.wait([from_app, from_server], return_when=asyncio.FIRST_COMPLETED)
            closed = from_app.result() if from_app.done() else self._ended_by_server(from_server.result())
        except LimitError as error:
            closed = Closed(TOO_BIG, f"tapecheck: {error}")
            self.problem = f"the socket was closed: {error}"
        finally:
            self.exchange.total_ms = ms_since(self._started)
            from_app.cancel()
            from_server.cancel()
            await asyncio.gather(from_app, from_server, return_exceptions=True)
            await asyncio.gather(app.close(closed), self._server.close(closed))

    async def end(self) -> None:
        await self._server.close(Closed(GOING_AWAY))  # in case the app never took the socket
        self._log.join_sounds()
        exchange = self.exchange
        exchange.messages, exchange.audio = Body("messages", self._log.received), self._log.audio

    def flaw(self, view: View) -> str | None:
        return self.problem

    def _ended_by_server(self, closed: Closed) -> Closed:
        if closed.code is None:
            self.problem = f"{self.exchange.origin} dropped the socket without closing it"
        else:
            self._log.server_closed(closed)
        return closed


async def _pump(source: Channel, target: Channel, keep: Callable[[Data], object]) -> Closed:
    while not isinstance(data := await source.receive(), Closed):
        keep(data)  # first, since the answer to it must find it in the log
        await target.send(data)
    return data
