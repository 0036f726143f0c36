"""A recorded answer, ready to be sent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from aiohttp import hdrs, web
from multidict import CIMultiDict, CIMultiDictProxy

from tapecheck.cassette.handles import LINK_HEADERS
from tapecheck.model.interaction import Headers, Response
from tapecheck.server import links
from tapecheck.server.mode import Call
from tapecheck.server.responses import SERVER, UntypedResponse, UntypedStream, local_origin

_OF_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding", "connection")


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes
    varies: bool  # whether a header depends on who asks

    @classmethod
    def of(cls, response: Response) -> Reply:
        headers = _replayed(response.headers)
        varies = any(name in headers for name in (*LINK_HEADERS, hdrs.ACCESS_CONTROL_ALLOW_ORIGIN))
        return cls(response.status, headers, response.body.encode(), varies)

    def response(self, call: Call) -> web.Response:
        kind = web.Response if hdrs.CONTENT_TYPE in self.headers else UntypedResponse
        response = kind(body=self.body, status=self.status, headers=self.headers)
        if self.varies:
            adapt(response.headers, call)
        return response

    def stream(self, call: Call) -> web.StreamResponse:
        """The status and headers alone, for a caller that writes the body itself."""
        kind = web.StreamResponse if hdrs.CONTENT_TYPE in self.headers else UntypedStream
        response = kind(status=self.status, headers=self.headers)
        adapt(response.headers, call)
        return response


def adapt(headers: CIMultiDict[str], call: Call) -> None:
    links.point_at_proxy(headers, call)
    # A dev server has another port in CI than it had at the desk.
    if headers.get(hdrs.ACCESS_CONTROL_ALLOW_ORIGIN, "*") != "*" and (origin := local_origin(call.http)):
        headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin


@lru_cache(maxsize=256)
def _replayed(recorded: Headers) -> CIMultiDictProxy[str]:
    headers = CIMultiDict((name, value) for name, value in recorded if name not in _OF_THE_BYTES)
    if "retry-after" in headers or "retry-after-ms" in headers:
        # Both, since the OpenAI and Anthropic SDKs take a wait of zero for none given, and back off.
        headers.update({"retry-after": "0", "retry-after-ms": "1"})
    headers[hdrs.SERVER] = SERVER
    return CIMultiDictProxy(headers)
