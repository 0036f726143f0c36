"""All that the server needs of aiohttp and asyncio beyond their documented API. Each piece has a test."""

from __future__ import annotations

import asyncio
import ssl
from asyncio.sslproto import SSLProtocol
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import connector, hdrs, web

from tapecheck.config.hosts import Address

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
ErrorHandler = Callable[[web.BaseRequest, int, BaseException | None], web.StreamResponse]
MOST_HEADERS = 256
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_IN_ONE_WRITE = 1 << 16


class Verbatim(web.StreamResponse):
    """Sends bytes that were put together beforehand. aiohttp's way of doing so is a quarter of what a replay costs."""

    keep_alive = True

    def __init__(self, head: bytes, body: bytes) -> None:
        self._pieces = (head + body,) if len(body) < _IN_ONE_WRITE else (head, body)

    async def prepare(self, request: web.BaseRequest) -> None:
        for piece in self._pieces:
            await request.writer.write(piece)

    async def write_eof(self, data: bytes = b"") -> None:
        pass


class UntypedStream(web.StreamResponse):
    """For an answer that came without a content type. aiohttp would make one up."""

    async def _prepare_headers(self) -> None:
        await super()._prepare_headers()
        self.headers.popall(hdrs.CONTENT_TYPE, None)


class UntypedResponse(web.Response, UntypedStream):
    pass


class HttpListener(web.Server):
    """Leaves errors to `on_error`. aiohttp's own answer and log line would quote the raw request, keys and all."""

    def __init__(self, handler: Handler, on_error: ErrorHandler, max_header_bytes: int) -> None:
        super().__init__(handler)
        self.on_error = on_error
        self.max_header_bytes = max_header_bytes


class HttpConnection(web.RequestHandler):
    def __init__(self, listener: HttpListener, tunnel: Address | None, on_end: Callable[[], None]) -> None:
        self.tunnel = tunnel  # what the client asked for with CONNECT
        self._on_end = on_end
        self._on_error = listener.on_error
        super().__init__(
            listener,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            max_line_size=listener.max_header_bytes,
            max_field_size=listener.max_header_bytes,
            max_headers=MOST_HEADERS,
        )

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        asyncio.get_running_loop().call_soon(self._on_end)  # after a request that came with the last bytes

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        if isinstance(exc, ConnectionError):
            raise exc
        response = self._on_error(request, status, exc)
        if request.writer.output_size:
            raise ConnectionError("the answer has begun, so all that is left is to break it off")
        response.force_close()
        return response


def tunnel_of(request: web.BaseRequest) -> Address | None:
    return cast(HttpConnection, request.protocol).tunnel


def have_aiohttp_trust(authority: bytes) -> None:
    """For an app in this process. aiohttp has read SSL_CERT_FILE at its import, before the run could set that."""
    connector._SSL_CONTEXT_VERIFIED.load_verify_locations(cadata=authority.decode())


def start_tls(
    transport: asyncio.Transport, protocol: asyncio.Protocol, context: ssl.SSLContext, first_bytes: bytes
) -> asyncio.Future[None]:
    """As `loop.start_tls`, which cannot take bytes that were read already. The future ends with the handshake."""
    loop = asyncio.get_running_loop()
    handshake: asyncio.Future[None] = loop.create_future()
    tls = SSLProtocol(loop, protocol, context, handshake, server_side=True)
    transport.set_protocol(tls)
    tls.connection_made(transport)
    tls.get_buffer(len(first_bytes))[: len(first_bytes)] = first_bytes
    tls.buffer_updated(len(first_bytes))
    return handshake
