"""Reads a request's body, and never more of it than the limit."""

from __future__ import annotations

import io

from aiohttp import hdrs, web

from tapecheck.wire.compression import too_large


async def read_body(http: web.BaseRequest, limit: int) -> bytes:
    content = http.content
    if content.is_eof():
        if len(body := content.read_nowait()) > limit:
            raise too_large(limit)
        return body
    if (http.content_length or 0) > limit:
        raise too_large(limit)
    if http.headers.get(hdrs.EXPECT, "").lower() == "100-continue" and http.transport:
        http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    buffer = io.BytesIO()  # gives its bytes up without a copy
    async for chunk in content.iter_any():
        if buffer.tell() + len(chunk) > limit:
            raise too_large(limit)
        buffer.write(chunk)
    return buffer.getvalue()
