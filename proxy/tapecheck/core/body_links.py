"""Keeps an app on the proxy when an answer's JSON names a URL of the upstream that is there to be called next."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from multidict import CIMultiDict

from tapecheck.config.upstreams import Route
from tapecheck.core.call import Call, Reply
from tapecheck.core.links import STORED_ORIGIN, url_for_the_app
from tapecheck.core.mode import UpstreamError
from tapecheck.dialects import PLAIN_HTTP, dialect_of
from tapecheck.errors import BodyError
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.interaction import Interaction
from tapecheck.wire.compression import decompress
from tapecheck.wire.exact_json import Json, dumps, parse_or_none

LARGEST = 2 << 20  # bytes of an answer that are held back to look for links
_IS_JSON = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)
# Not `url` or `uri`: those are content, or names that a later request hands back to the provider.
_LINK = re.compile(
    r"(results?|status|poll(ing)?|operation|response|cancel|stream|download|upload|next(_?page)?)_?(url|link)"
    r"|next|previous|@odata\.nextlink",
    re.IGNORECASE,
)
_HOLD_LINKS = ("urls", "links")  # every member of these is one
_HOLD_RESOURCES = ("data", "value", "items", "results")
_START = f'":"{STORED_ORIGIN}/'.encode()  # a quote inside a text is escaped, so this starts a member's value
_STORED_LINK = re.compile(re.escape(_START) + rb'((?:[^"\\]|\\.)*")')


async def localised(answer: Reply, route: Route, live: LiveRequest) -> Reply:
    """The answer with its links as cassettes hold them. One that has none keeps its bytes."""
    if dialect_of(live.target.partition("?")[0], None) is not PLAIN_HTTP:  # what a model says is content
        return answer
    is_json = answer.status in (200, 201, 202) and _IS_JSON.match(answer.headers.get("Content-Type", ""))
    # Links to a captured host are captured too. A preset's recording may be replayed through its base URL, though.
    stays_captured = live.site and not live.site.is_of_a_preset and live.site.base == route.base
    if not is_json or stays_captured:
        return answer
    coding = answer.headers.get("Content-Encoding", "")
    if isinstance(answer.body, bytes):
        raw = answer.body
    else:
        held = _HeldChunks(answer.body, may_be_a_stream=not coding and "Content-Length" not in answer.headers)
        try:
            await held.read(route)
        except BaseException:
            if answer.close:
                await answer.close()
            raise
        answer = replace(answer, body=held.chunks())
        if not held.is_whole:
            return answer
        raw = b"".join(held.parts)
    with contextlib.suppress(BodyError):  # whoever stores it reports that
        if len(raw) <= LARGEST and (body := _with_stored_links(decompress(raw, coding, LARGEST), route)):
            return _with_body(answer, body)
    return answer


def has_links(body: bytes) -> bool:
    return _START in body


def leads_to_the_upstream(interaction: Interaction, body: bytes) -> bool:
    """Whether its answer still has a link to where it was recorded, as one from the first release may."""
    start = f"{interaction.origin}/"
    if interaction.host or not interaction.origin or len(body) > LARGEST or start.encode() not in body:
        return False
    return any(holder[name].startswith(start) for holder, name in _links_in(parse_or_none(body)))


def pointed_at_proxy(reply: Reply, call: Call) -> Reply:
    """With the links of a stored body completed for this call."""
    if isinstance(reply.body, bytes) and has_links(reply.body):
        return _with_body(reply, completed(reply.body, call))
    return reply


def completed(body: bytes, call: Call) -> bytes:
    def for_the_app(link: re.Match[bytes]) -> bytes:
        return b'":' + dumps(url_for_the_app(json.loads(b'"/' + link[1]), call))

    return _STORED_LINK.sub(for_the_app, body)


class _HeldChunks:
    """Reads ahead to the end of an answer, unless it turns out to be large or a stream of values."""

    def __init__(self, source: AsyncIterator[bytes], *, may_be_a_stream: bool) -> None:
        self.parts: list[bytes] = []
        self.is_whole = False
        self._source = source
        self._may_be_a_stream = may_be_a_stream
        self._error: UpstreamError | None = None

    async def read(self, route: Route) -> None:
        size = 0
        try:
            async for chunk in self._source:
                self.parts.append(chunk)
                size += len(chunk)
                if size > LARGEST or (self._may_be_a_stream and self._is_worth_passing_on(route)):
                    return
            self.is_whole = True
        except UpstreamError as error:
            self._error = error

    async def chunks(self) -> AsyncIterator[bytes]:
        for part in self.parts:
            yield part
        if self._error:
            raise self._error
        async for chunk in self._source:
            yield chunk

    def _is_worth_passing_on(self, route: Route) -> bool:
        """Whether what has come is no single object, or a whole one that does not name the upstream."""
        if self.parts[0].lstrip()[:1] not in (b"", b"{"):
            return True
        if not self.parts[-1].rstrip().endswith(b"}"):
            return False
        text = b"".join(self.parts).decode(errors="replace").lstrip()
        try:
            _, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            return False
        return bool(text[end:].strip()) or (route.url.raw_host or "") not in text


def _with_stored_links(body: bytes, route: Route) -> bytes | None:
    """None if it has no links."""
    if (route.url.raw_host or "").encode() not in body:
        return None
    document, has_changed = parse_or_none(body), False
    for holder, name in _links_in(document):
        if target := route.target_for(holder[name]):
            holder[name], has_changed = STORED_ORIGIN + target, True
    return dumps(document) if has_changed else None


def _links_in(document: Json) -> Iterator[tuple[dict[str, Json], str]]:
    """Each as the object that holds it, and its name there."""
    waiting: list[tuple[str, Json]] = [("", document)]
    for holder, value in waiting:
        if isinstance(value, list):
            waiting += [(holder, item) for item in value if isinstance(item, dict)]
        elif isinstance(value, dict):
            for name, member in value.items():
                if name in _HOLD_LINKS or name in _HOLD_RESOURCES:
                    waiting.append((name, member))
                if isinstance(member, str) and (holder in _HOLD_LINKS or _LINK.fullmatch(name)):
                    yield value, name


def _with_body(reply: Reply, body: bytes) -> Reply:
    headers = CIMultiDict(reply.headers)
    for name in ("Content-Encoding", "Transfer-Encoding", "Content-Digest", "Content-MD5"):
        headers.popall(name, None)
    headers["Content-Length"] = str(len(body))
    return replace(reply, headers=headers, body=body, head=None)
