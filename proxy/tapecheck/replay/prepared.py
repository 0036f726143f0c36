"""A recorded answer, ready to be sent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from multidict import CIMultiDict, CIMultiDictProxy

from tapecheck.conversation.handles import LINK_HEADERS
from tapecheck.core import body_links, links
from tapecheck.core.call import Call, Reply
from tapecheck.core.ledger import Outcome
from tapecheck.core.replies import ALLOW_ORIGIN, REPLAYED, SERVER, in_a_header, local_origin, start_of
from tapecheck.model.interaction import Headers, Interaction, Response, header

_SMALL = 1 << 16
_OF_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding", "connection")


@dataclass(slots=True)
class Playable:
    reply: Reply  # as `prepare` makes it
    outcome: Outcome
    interaction: Interaction | None  # kept only where contracts have to see it
    is_kept: bool  # the answer is older than its request
    is_socket: bool
    leads_live: bool  # the answer has a link that takes the app past the proxy


def prepare(response: Response, cassette: str | None, method: str = "") -> Reply:
    """With a head, unless something in it depends on who asks or the status allows no body."""
    headers, start = _head(response.status, response.headers)
    if method == "HEAD" and (length := header(response.headers, "content-length")).isdecimal():
        with_length = CIMultiDict([*headers.items(), ("Content-Length", length)])
        return Reply(response.status, with_length, b"", cassette=cassette)
    body = b"" if response.status == 101 else response.body.encode()
    if len(body) < _SMALL:
        body = bytes(memoryview(body))  # orjson's own bytes hold on to a buffer of 8 KiB or more
    if body_links.has_links(body):
        start = None
    origin = b"" if cassette is None else f"{REPLAYED}: {in_a_header(cassette)}\r\n".encode()
    head = start and b"%s%sContent-Length: %d\r\n\r\n" % (start, origin, len(body))
    return Reply(response.status, headers, body, head=head, cassette=cassette)


def reply_to(call: Call, prepared: Reply) -> Reply:
    if prepared.head:
        return prepared
    return body_links.pointed_at_proxy(replace(prepared, headers=headers_for(call, prepared)), call)


def headers_for(call: Call, prepared: Reply) -> CIMultiDict[str]:
    headers = links.pointed_at_proxy(prepared.headers, prepared.status, call)
    # A dev server has another port in CI than it had at the desk.
    if headers.get(ALLOW_ORIGIN, "*") != "*" and (origin := local_origin(call.live.headers)):
        headers[ALLOW_ORIGIN] = origin
    return headers


@lru_cache(maxsize=256)
def _head(status: int, recorded: Headers) -> tuple[CIMultiDictProxy[str], bytes | None]:
    """The headers to replay and, if they can be sent as they are, the same as bytes behind a status line."""
    headers = CIMultiDict((name, value) for name, value in recorded if name not in _OF_THE_BYTES)
    if "retry-after" in headers or "retry-after-ms" in headers:
        # Both, since the OpenAI and Anthropic SDKs take a wait of zero for none given, and back off.
        headers.update({"retry-after": "0", "retry-after-ms": "1"})
    headers["Server"] = SERVER
    varies = any(name in headers for name in LINK_HEADERS) or headers.get(ALLOW_ORIGIN, "*") != "*"
    varies |= any(links.STORED_ORIGIN in value for value in headers.getall("link", ()))
    return CIMultiDictProxy(headers), None if varies else start_of(status, headers)
