"""Which of an MCP server's recordings a resend sends, and how: as a client would, in a fresh session and by pages."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from tapecheck.client.caller import Caller, NotSent
from tapecheck.commands.resend.checking import Resender
from tapecheck.commands.resend.outgoing import Outgoing
from tapecheck.commands.resend.screening import why_unsafe
from tapecheck.conversation.translation import Translation
from tapecheck.core.forwarder import Forwarded
from tapecheck.core.mcp.session import Moment
from tapecheck.dialects.catalogue import Offer
from tapecheck.dialects.loose import at, object_at, string_at
from tapecheck.dialects.mcp import messages
from tapecheck.dialects.mcp.headers import repeating_headers, version_in
from tapecheck.dialects.mcp.messages import SESSION_HEADER, VERSION_HEADER, is_request, method_of
from tapecheck.dialects.view import View
from tapecheck.model.interaction import Request, header
from tapecheck.verify.pairing import Reference
from tapecheck.verify.threads import threads_of
from tapecheck.verify.verifier import Judgement, Verifier
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json

_ON_STANDARD_INPUT = "to an MCP server on standard input, which a resend never starts (verify these with the app)"
_NEEDS_A_CLIENT = "in which an MCP server and its client talk back and forth (verify these with the app)"
_CHANGED_LIST = "for a list that had changed during its session (verify these with the app)"
_MOST_PAGES = 1000
_CLIENT = {"name": "tapecheck", "version": "1"}
_WITHOUT_THE_HEADER = "2025-03-26"  # the version of a client that names none


@dataclass(frozen=True, slots=True)
class SessionThread:
    """The recordings that go to one server in one fresh session."""

    recordings: list[Reference]
    parents: dict[Reference, list[Reference]]
    left_out: dict[Reference, str]
    tools: dict[str, Offer]  # as recorded


def session_threads(recordings: Sequence[Reference]) -> Iterator[SessionThread]:
    """One for each cassette that has a session to itself, and one for all of a server's other recordings."""
    by_server: dict[str, dict[str, list[Reference]]] = {}
    for recording in recordings:
        by_cassette = by_server.setdefault(_view(recording).interaction.request.target, {})
        by_cassette.setdefault(recording.cassette, []).append(recording)
    for by_cassette in by_server.values():
        views = [_view(recording) for own in by_cassette.values() for recording in own]
        lists = [view.catalogue for view in views if view.catalogue and view.catalogue.layout.noun == "tool"]
        tools = {name: offer for page in lists for name, offer in page.offers.items()}
        asking = {subject for view in views for subject in _subjects_that_ask(view)}
        sessions = [own for own in by_cassette.values() if _is_a_session(own)]
        others = [recording for own in by_cassette.values() if not _is_a_session(own) for recording in own]
        for group in (*sessions, others):
            if ordered := _in_order([one for one in group if not _is_the_sessions_own(_view(one))]):
                parents = {one: found for thread in threads_of(ordered) for one, found in thread.parents.items()}
                yield SessionThread(ordered, parents, dict(_left_out(ordered, asking)), tools)


def _view(recording: Reference) -> View:
    return recording.prepared.step.view


def _is_a_session(recordings: list[Reference]) -> bool:
    methods = {method_of(_view(one).request) for one in recordings if is_request(_view(one).request)}
    return messages.INITIALIZE in methods and bool(methods - {messages.INITIALIZE, messages.DISCOVER})


def _is_the_sessions_own(view: View) -> bool:
    """A fresh session sends these once, however many there were."""
    sent = view.interaction.request
    is_plumbing = sent.method == "DELETE" or method_of(view.request) == messages.INITIALIZED
    return is_plumbing and not sent.path.startswith(messages.STDIO)


def _in_order(recordings: list[Reference]) -> list[Reference]:
    """A cassette keeps equal requests together, but a client's ids count up in the order in which it sent them."""
    ids = {one: _view(one).request["id"] for one in recordings if is_request(_view(one).request)}
    are_counted = all(type(number) is int for number in ids.values()) and len(set(ids.values())) == len(ids)

    def rank(recording: Reference) -> tuple[bool, bool, int]:
        method = method_of(_view(recording).request)
        return method != messages.DISCOVER, method != messages.INITIALIZE, ids.get(recording, 0) if are_counted else 0

    return sorted(recordings, key=rank)


def _subjects_that_ask(view: View) -> Iterator[str | None]:
    """Those of the calls during which the server sent a request of its own."""
    body, moment = view.interaction.response.body, None
    for event in body.content if body.is_stream else ():
        moment = Moment.in_note((event.before or "").encode()) or moment
        if is_request(event.data):
            yield moment.subject if moment and moment.when == "during" else view.subject


def _left_out(recordings: list[Reference], asking: set[str | None]) -> Iterator[tuple[Reference, str]]:
    first_with_key: dict[bytes, View] = {}
    for recording in recordings:
        view = _view(recording)
        first = first_with_key.setdefault(recording.key, view)
        if view.interaction.request.path.startswith(messages.STDIO):
            yield recording, _ON_STANDARD_INPUT
        elif not view.dialect.expects_an_answer(view.request) or (view.subject in asking and not view.catalogue):
            yield recording, _NEEDS_A_CLIENT
        elif view.catalogue and first.catalogue and view.catalogue.offers != first.catalogue.offers:
            yield recording, _CHANGED_LIST


class McpSession:
    def __init__(self, thread: SessionThread, verifier: Verifier, resender: Resender, caller: Caller) -> None:
        self._thread = thread
        self._listings = verifier.comparer.listings
        self._resender = resender
        self._caller = caller
        self._ids = count(1)
        self._translation = Translation(signatures=False)
        self._states: dict[str | None, Json] = {}  # by subject: what the server wants back with the app's input
        self._headers: dict[str, str] | None = None  # of the session, once it is open
        self._problem: str | None = None  # why it could not be opened
        self._to_close: list[tuple[Request, Outgoing, dict[str, str]]] = []

    async def check(self, recording: Reference, outgoing: Outgoing) -> AsyncIterator[Judgement]:
        """For the first page of a list, one judgement for each page that it has today."""
        recorded = recording.prepared.step.view
        if recorded.catalogue and recorded.catalogue.cursor is not None and self._thread.parents[recording]:
            return
        request = self._translation.request(recorded.interaction.request)
        message, method = request.body.content, method_of(recorded.request)
        if not (version_in(message) or method == messages.INITIALIZE or await self._is_open(request, outgoing)):
            yield self._resender.unchecked(recording, f"not sent, since no session was opened: {self._problem}")
            return
        if "requestState" in object_at(message, "params") and recorded.subject in self._states:
            message = _with_params(message, requestState=self._states[recorded.subject])
        judgement = await self._send(recording, request, message, outgoing)
        yield judgement

        live = judgement.live.view
        if method == messages.INITIALIZE:
            await self._begin(request, outgoing, live, outgoing.answer_headers, judgement.problem)
        elif not (judgement.problem or live.catalogue):
            self._translation.learn(recorded, live)
            self._states[recorded.subject] = at(live.response, "result", "requestState")
        for _ in range(_MOST_PAGES):
            page = judgement.live.view.catalogue
            walk = page and self._listings.walk_after(judgement.live.view, recording.cassette)
            if not (page and walk):
                return
            paged = _with_params(message, cursor=page.next_cursor)
            judgement = await self._send(walk.next_recording or walk.pages[-1], request, paged, outgoing)
            yield replace(judgement, recording=walk.next_recording)

    async def close(self) -> None:
        for request, outgoing, headers in self._to_close:
            await self._tell(replace(request, method="DELETE"), None, outgoing, headers)

    async def _send(self, recording: Reference, request: Request, message: Json, outgoing: Outgoing) -> Judgement:
        if version_in(message):
            tool = self._thread.tools.get(string_at(message, "params", "name") or "")
            outgoing.further_headers = repeating_headers(message, tool and tool.takes)
        elif method_of(message) != messages.INITIALIZE:
            outgoing.further_headers = self._headers or {}
        body = Body("json", message | {"id": next(self._ids)})
        return await self._resender.check(recording, replace(request, body=body), outgoing)

    async def _is_open(self, request: Request, outgoing: Outgoing) -> bool:
        """Opens it if no recording has. A request that cannot be sent at all is left to say so itself."""
        if self._headers is None and self._problem is None:
            if outgoing.missing or why_unsafe(request):
                return True
            version = header(request.headers, VERSION_HEADER.lower()) or _WITHOUT_THE_HEADER
            params = {"protocolVersion": version, "capabilities": {}, "clientInfo": _CLIENT}
            hello = {"jsonrpc": "2.0", "id": next(self._ids), "method": messages.INITIALIZE, "params": params}
            answer = await self._tell(request, hello, outgoing, {})
            await self._begin(request, outgoing, answer.view, answer.headers, answer.problem)
        return self._headers is not None

    async def _begin(
        self, request: Request, outgoing: Outgoing, live: View | None, headers: Mapping[str, str], problem: str | None
    ) -> None:
        version = live and string_at(live.response, "result", "protocolVersion")
        if not version:
            self._problem = problem or (live and live.error) or "the server named no version of the protocol"
            return
        self._headers = {VERSION_HEADER: version}
        if SESSION_HEADER in headers:
            self._headers[SESSION_HEADER] = headers[SESSION_HEADER]
            self._to_close.append((request, outgoing, self._headers))
        await self._tell(request, {"jsonrpc": "2.0", "method": messages.INITIALIZED}, outgoing, self._headers)

    async def _tell(self, request: Request, message: Json, outgoing: Outgoing, headers: dict[str, str]) -> Forwarded:
        """A message of the session's own, whose answer is compared with nothing."""
        live = outgoing.live(replace(request, body=Body("json", message) if message else Body()), headers)
        with contextlib.suppress(NotSent):
            return await self._caller.ask(live, outgoing.route.origin, is_repeatable=message is not None)
        return Forwarded(problem=self._caller.stopped or "too many calls in a row had failed")


def _with_params(message: Json, **params: Json) -> Json:
    return message | {"params": object_at(message, "params") | params}
