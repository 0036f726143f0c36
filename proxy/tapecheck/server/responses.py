"""The proxy's own answers, and responses that add nothing to the provider's."""

from __future__ import annotations

from aiohttp import hdrs, web
from yarl import URL

from tapecheck.config.upstreams import is_loopback
from tapecheck.wire.exact_json import Json, dumps

SERVER = "tapecheck"  # how one tapecheck knows another


class UntypedStream(web.StreamResponse):
    """For an answer that came without a content type. aiohttp would make one up."""

    async def _prepare_headers(self) -> None:
        await super()._prepare_headers()
        self.headers.popall(hdrs.CONTENT_TYPE, None)


class UntypedResponse(web.Response, UntypedStream):
    pass


def json_response(value: Json, status: int = 200) -> web.Response:
    return web.Response(
        body=dumps(value), status=status, content_type="application/json", headers={hdrs.SERVER: SERVER}
    )


def error_response(http: web.BaseRequest, status: int, code: str, message: str) -> web.Response:
    """One body that every SDK reads as an error, with the message where each of them looks for it."""
    error = {"type": code, "code": code, "message": message, "status": "FAILED_PRECONDITION"}
    response = json_response({"type": "error", "error": error, "message": message}, status)
    response.headers["x-amzn-errortype"] = code
    if status < 500:
        response.headers["x-should-retry"] = "false"
    if origin := local_origin(http):
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
    return response


def local_origin(http: web.BaseRequest) -> str | None:
    """The page that sent the request, if it is served from this machine. Only such a page may read our messages."""
    origin = http.headers.get(hdrs.ORIGIN, "")
    try:
        return origin if origin and is_loopback(URL(origin).host or "") else None
    except ValueError:
        return None
