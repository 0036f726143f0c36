"""The app's end of a call over HTTP."""

from __future__ import annotations

import contextlib
import io
import logging
from collections.abc import AsyncIterator

from aiohttp import HttpVersion11, hdrs, web

from tapecheck.channel import CLOSE_TIMEOUT, SocketChannel
from tapecheck.core.call import HangUp, Reply
from tapecheck.core.replies import REPLAYED, in_a_header
from tapecheck.errors import BodyError
from tapecheck.server.internals import UntypedResponse, UntypedStream, Verbatim
from tapecheck.wire.compression import too_large

# aiohttp's warning that none was chosen quotes the subprotocols, in which a browser sends its key.
logging.getLogger("aiohttp.websocket").addFilter(lambda record: "protocols" not in str(record.msg))


class HttpPeer:
    __slots__ = ("_http", "response")

    def __init__(self, http: web.BaseRequest) -> None:
        self.response: web.StreamResponse | None = None  # for aiohttp's handler to return
        self._http = http

    @property
    def origin(self) -> str:
        return f"{self._http.scheme}://{self._http.host}"

    @property
    def connection(self) -> object:
        return self._http.transport and self._http.transport.get_extra_info("peername")

    @property
    def has_left(self) -> bool:
        return self._http.transport is None or self._http.transport.is_closing()

    async def read_body(self, limit: int) -> bytes:
        """Never more of it than the limit."""
        http = self._http
        if http.content.is_eof():
            if len(body := http.content.read_nowait()) > limit:
                raise too_large(limit)
            return body
        if (http.content_length or 0) > limit:
            raise too_large(limit)
        if http.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        buffer = io.BytesIO()  # gives its bytes up without a copy
        async for chunk in http.content.iter_any():
            if buffer.tell() + len(chunk) > limit:
                raise too_large(limit)
            buffer.write(chunk)
        return buffer.getvalue()

    async def send(self, reply: Reply) -> None:
        http = self._http
        if not isinstance(reply.body, bytes):
            await self._stream(reply, reply.body)
        elif reply.head and http.keep_alive and http.version == HttpVersion11 and http.method != hdrs.METH_HEAD:
            self.response = Verbatim(reply.head, reply.body)
        else:
            self.response = whole_response(reply)

    def hang_up(self) -> None:
        if self._http.transport:
            self._http.transport.close()

    async def _stream(self, reply: Reply, chunks: AsyncIterator[bytes]) -> None:
        kind = web.StreamResponse if hdrs.CONTENT_TYPE in reply.headers else UntypedStream
        response = self.response = kind(status=reply.status, reason=reply.reason, headers=reply.headers)
        _say_if_replayed(response, reply)
        with contextlib.suppress(ConnectionError):
            await response.prepare(self._http)
        async for chunk in chunks:
            with contextlib.suppress(ConnectionError):
                await response.write(chunk)
        with contextlib.suppress(ConnectionError):
            await response.write_eof()


def whole_response(reply: Reply) -> web.Response:
    assert isinstance(reply.body, bytes)
    kind = web.Response if hdrs.CONTENT_TYPE in reply.headers else UntypedResponse
    response = kind(body=reply.body, status=reply.status, reason=reply.reason, headers=reply.headers)
    _say_if_replayed(response, reply)
    return response


def _say_if_replayed(response: web.StreamResponse, reply: Reply) -> None:
    if reply.cassette is not None:
        response.headers[REPLAYED] = in_a_header(reply.cassette)


class SocketPeer(HttpPeer):
    """For a request that asks to become a WebSocket. The reply may refuse that."""

    __slots__ = ("_limit",)

    def __init__(self, http: web.BaseRequest, max_message_bytes: int) -> None:
        super().__init__(http)
        self._limit = max_message_bytes

    async def read_body(self, limit: int) -> bytes:
        if not web.WebSocketResponse().can_prepare(self._http).ok:
            raise BodyError("it asks for a WebSocket, but is no valid handshake")
        return b""

    async def send(self, reply: Reply) -> None:
        if reply.converse is None:
            await super().send(reply)
            return
        chosen = reply.headers.getall(hdrs.SEC_WEBSOCKET_PROTOCOL, ())
        # Compression would cost ten times what the rest does.
        socket = self.response = web.WebSocketResponse(
            protocols=chosen, autoclose=False, compress=False, max_msg_size=self._limit, timeout=CLOSE_TIMEOUT
        )
        _say_if_replayed(socket, reply)
        try:
            await socket.prepare(self._http)
        except ConnectionError:
            self.response = None
            raise HangUp from None
        await reply.converse(SocketChannel(socket, self.hang_up, self._limit))
