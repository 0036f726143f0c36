"""A recorded answer as today's client needs it: with its ids, and in step with what it sends."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from multidict import CIMultiDict

from tapecheck.core.call import Call, Reply
from tapecheck.core.mcp.session import END, NOTE, Counts, Moment, Session, shifted
from tapecheck.dialects.mcp.messages import addressed_to, cancelled_by, is_request, is_response
from tapecheck.wire.body import decode, media_type
from tapecheck.wire.exact_json import Json


class _RecordedPiece(NamedTuple):
    raw: bytes
    message: Json = None  # None for framing, and for what is no JSON


@dataclass(slots=True)
class Player:
    session: Session
    call: Call
    request: Json  # None for a GET

    async def answer(self, recorded: Reply, moment: Moment | None) -> Reply:
        """To a request. What the server said on an endless stream while it worked on it comes first."""
        chunks = self._answering(recorded, moment)
        is_stream = media_type(recorded.headers.get("Content-Type", "")) == "text/event-stream"
        if is_stream or not isinstance(recorded.body, bytes):
            return _with_body(recorded, chunks)
        return _with_body(recorded, b"".join([chunk async for chunk in chunks]))

    def stream(self, recorded: Reply, since: Counts) -> Reply:
        """An endless one, which stays open until the app leaves."""
        return _with_body(recorded, self._streaming(recorded, since))

    async def _answering(self, recorded: Reply, moment: Moment | None) -> AsyncIterator[bytes]:
        session, is_answered = self.session, False
        async for raw in recorded.chunks():
            pieces = list(self._pieces(raw, recorded))
            for piece in pieces:
                if is_response(piece.message):
                    is_answered = True
                    await session.until(self.call, lambda: moment not in session.owed)
                async for chunk in self._sending(piece, pieces):
                    yield chunk
        if not is_answered and recorded.status == 200:
            session.unanswered.append(self.request)

    async def _streaming(self, recorded: Reply, since: Counts) -> AsyncIterator[bytes]:
        session, raw = self.session, b"".join([chunk async for chunk in recorded.chunks()])
        is_reopened = self.request is None and raw in session.played
        session.played.add(raw)
        pieces = [] if is_reopened else list(self._pieces(raw, recorded))
        waiting = list(_timed(pieces, since))
        session.owed += filter(None, (moment for moment, _ in waiting))

        def due() -> tuple[Moment | None, _RecordedPiece] | None:
            return next((one for one in waiting if session.has_reached(one[0])), None)

        def settle(moment: Moment | None) -> None:
            if moment:
                session.owed.remove(moment)
                session.tell()

        try:
            while await session.until(self.call, due) and (next_one := due()):
                moment, piece = next_one
                if piece.raw == END:
                    return
                async for chunk in self._sending(self._resumed(piece, recorded), pieces):
                    yield chunk
                waiting.remove(next_one)
                settle(moment)
        finally:
            for moment, _ in waiting:
                settle(moment)

    async def _sending(self, piece: _RecordedPiece, pieces: list[_RecordedPiece]) -> AsyncIterator[bytes]:
        """After a request of its own, a server goes on only once it has the reply, unless it took that request back."""
        if not is_request(piece.message) or any(cancelled_by(one.message) == piece.message["id"] for one in pieces):
            yield piece.raw
            return
        session, ticket = self.session, [piece.message["id"]]
        session.awaited.append(ticket)
        try:
            yield piece.raw
            await session.until(self.call, lambda: all(one is not ticket for one in session.awaited))
        finally:
            session.awaited[:] = [one for one in session.awaited if one is not ticket]

    def _resumed(self, piece: _RecordedPiece, recorded: Reply) -> _RecordedPiece:
        if self.request is None and is_response(piece.message) and self.session.unanswered:
            return next(replace(self, request=self.session.unanswered.pop(0))._pieces(piece.raw, recorded))
        return piece

    def _pieces(self, raw: bytes, recorded: Reply) -> Iterator[_RecordedPiece]:
        body = decode(raw, recorded.headers.get("Content-Type", ""))
        if body.form == "json":
            message = self._addressed(body.content)
            yield _RecordedPiece(replace(body, content=message).encode(), message)
        elif body.form != "sse":
            yield _RecordedPiece(raw)
        else:
            for event in body.content:
                if event.data is None:
                    yield _RecordedPiece(replace(body, content=[event]).encode())
                elif (message := self._addressed(event.data)) is not None:
                    yield _RecordedPiece(
                        replace(body, content=[replace(event, data=message, text=None)]).encode(), message
                    )

    def _addressed(self, message: Json) -> Json:
        return addressed_to(self.request, message) if self.request and isinstance(message, dict) else message


def _timed(pieces: list[_RecordedPiece], since: Counts) -> Iterator[tuple[Moment | None, _RecordedPiece]]:
    moment = None
    for piece in pieces:
        if piece.raw.startswith(NOTE) and piece.raw != END:
            moment = Moment.in_note(piece.raw)
        else:
            yield moment and shifted(moment, since, 1), piece


def _with_body(recorded: Reply, body: bytes | AsyncIterator[bytes]) -> Reply:
    headers = CIMultiDict(recorded.headers)
    headers.popall("Content-Length", None)
    return replace(recorded, headers=headers, body=body, head=None)
