"""Stands between the dispatcher and the mode for the calls of MCP, to which a mode answers as to any other."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import count

from multidict import CIMultiDict

from tapecheck.core.call import Call, Reply, Upstream
from tapecheck.core.context import Context
from tapecheck.core.mcp.playing import Player
from tapecheck.core.mcp.session import Counts, Moment, Session
from tapecheck.core.mcp.way_out import WayOut, without_notes
from tapecheck.core.mode import Mode, UpstreamError
from tapecheck.core.replies import OwnError
from tapecheck.dialects.loose import json_in
from tapecheck.dialects.mcp import Mcp, belongs_to_a_session, messages
from tapecheck.dialects.mcp.messages import SESSION_HEADER, is_request, is_response, method_of
from tapecheck.wire.body import media_type
from tapecheck.wire.exact_json import Json, dumps

_MCP = Mcp()


class Sessions:
    def __init__(self, context: Context, mode: Mode, upstream: Upstream | None) -> None:
        """`upstream` is for the calls that bring none."""
        self._mode = mode
        self._upstream = upstream
        self._limit = context.settings.limits.max_body_bytes
        self._sessions: dict[Hashable, Session] = {}
        self._numbers = count(1)

    async def handle(self, call: Call) -> Reply:
        live = call.live
        path, message = live.target.partition("?")[0], json_in(live.body)
        if not (_MCP.recognises(path, message) or belongs_to_a_session(live.method, path, live.headers.items())):
            return await self._mode.handle(call)
        call.is_endless = live.method == "GET" or (is_request(message) and method_of(message) == messages.LISTEN)
        call.is_optional = _MCP.is_optional(live.method, message)
        call.takes_faults = method_of(message) == messages.CALL_TOOL and not path.startswith(messages.STDIO)
        server = call.peer.connection if call.upstream else None, path
        session = self._sessions.setdefault((server, live.headers.get(SESSION_HEADER)), Session())
        if method_of(message) == messages.INITIALIZE:
            session.restart()
        moment = None if call.is_endless else session.begin(_subject_of(call, message))
        try:
            reply, is_live = await self._reply_to(call, message, session, moment)
        except BaseException:
            if moment:
                session.end(moment)
            raise
        if method_of(message) == messages.INITIALIZE:
            reply = self._opened(call, reply, server, session, is_live)
        elif live.method == "DELETE" and reply.status < 300:
            self._sessions.pop((server, live.headers.get(SESSION_HEADER)), None)
        return _ending(reply, session, moment) if moment else reply

    async def _reply_to(self, call: Call, message: Json, session: Session, moment: Moment | None) -> tuple[Reply, bool]:
        """And whether it is the real server's."""
        since: Counts = session.counts.copy() if call.is_endless and message else Counter()
        upstream = (call.upstream or self._upstream) if self._mode.is_live else None
        way_out = WayOut(upstream, session, call, since, self._limit) if upstream else None
        call.upstream = way_out
        reply = await self._mode.handle(call)
        was_awaited = is_response(message) and session.take_reply(message.get("id"))
        if isinstance(reply, OwnError):
            return _as_json_rpc(reply, message, reply.message), False
        if way_out and way_out.was_used:
            has_notes = call.is_endless and not isinstance(reply.body, bytes)
            return replace(reply, body=without_notes(reply.chunks())) if has_notes else reply, True

        player = Player(session, call, message)
        if call.is_endless and media_type(reply.headers.get("Content-Type", "")) == "text/event-stream":
            return player.stream(reply, since), False
        if is_request(message):
            return await player.answer(reply, moment), False
        if way_out and session.is_live and moment and not was_awaited:
            with contextlib.suppress(UpstreamError):  # the next live call will show it
                await way_out.send_unrecorded(call.live)
        elif way_out and method_of(message) == messages.INITIALIZED:
            session.handshake.append(call.live)
        return reply, False

    def _opened(self, call: Call, reply: Reply, server: Hashable, session: Session, is_live: bool) -> Reply:
        if SESSION_HEADER in reply.headers:
            if not is_live:  # the recording has a placeholder, and each client needs an id of its own
                headers = CIMultiDict(reply.headers)
                headers[SESSION_HEADER] = f"replayed-{next(self._numbers)}"
                reply = replace(reply, headers=headers, head=None)
            session = self._sessions[server, reply.headers[SESSION_HEADER]] = Session(is_live=is_live)
        if self._mode.is_live and not is_live and reply.status < 400:
            session.handshake.append(call.live)
        return reply


def _subject_of(call: Call, message: Json) -> str:
    return messages.subject_of(message) or ("reply" if message else call.live.method)


def _ending(reply: Reply, session: Session, moment: Moment) -> Reply:
    async def close() -> None:
        session.end(moment)
        if reply.close:
            await reply.close()

    return replace(reply, close=close)


def _as_json_rpc(reply: Reply, request: Json, reason: str) -> Reply:
    """MCP clients show the message of an error only in this form."""
    code = messages.METHOD_NOT_FOUND if reply.status == 405 else messages.INTERNAL_ERROR
    return replace(reply, body=dumps(messages.error_for(request if is_request(request) else None, reason, code)))
