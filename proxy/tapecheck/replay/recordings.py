"""Finds a call's recording and plays it, or explains the miss."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tapecheck.cassette.cassette import Cassette
from tapecheck.core.body_links import leads_to_the_upstream
from tapecheck.core.call import Call, Reply
from tapecheck.core.context import Context
from tapecheck.core.replies import declined, error_reply
from tapecheck.dialects.telemetry import is_telemetry
from tapecheck.dialects.view import View
from tapecheck.matching.library import Library, Queue
from tapecheck.matching.match import Key, literal_key
from tapecheck.matching.naming import name_for
from tapecheck.matching.playback import Playback
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction, Request
from tapecheck.replay.prepared import Playable, prepare, reply_to

if TYPE_CHECKING:
    from tapecheck.conversation.equivalents import Equivalents
    from tapecheck.replay.faults import Faults
    from tapecheck.replay.socket_player import SocketPlayer


class Recordings:
    def __init__(self, context: Context, *, watch: bool = True) -> None:
        """Without `watch`, it stays with the folder as it first read it."""
        self.context = context
        self.library = Library(context.store, context.matcher, context.redactor, self._prepare, watch=watch)
        self.playback: Playback[Playable] = Playback()
        self._watches = watch
        self._sockets: SocketPlayer | None = None
        self._equivalents: Equivalents[Playable] | None = None  # made when needed, to keep the start quick

    def load(self) -> Iterator[None]:
        return self.library.load()

    def rewind(self, cassette: str | None = None) -> None:
        self.playback.rewind(cassette)
        if self._sockets:
            self._sockets.rewind(cassette)

    def answer(self, call: Call, is_wanted: Callable[[Key], bool] | None = None) -> Reply | None:
        if not self._watches:
            self.library.rescan()  # all of the folder, before the run adds to it
        if call.live.messages is not None:  # its key is known only at its end, which is too late to choose by
            return None if is_wanted else self._socket_player().open(call)
        queue = self.find(call.live, call.cassette)
        if queue is None or (is_wanted and not is_wanted(queue[0].key)):
            return None
        return self.play(call, queue)

    def played(self) -> dict[str, bool]:
        used: dict[str, list[bool]] = {}
        for recording in self.library.recordings():
            used.setdefault(recording.cassette, []).append(self.playback.was_used(recording))
        return {name: all(recordings) for name, recordings in used.items() if any(recordings)}

    async def converse(self, call: Call, faults: Faults | None = None) -> Reply:
        """For the handshake of a WebSocket."""
        player = self._socket_player()
        return await player.play(call, faults) or self.miss(call, player.at_url_of(call))

    def find(self, live: LiveRequest, named: str | None) -> Queue[Playable] | None:
        library, headers = self.library, live.headers
        is_plain = "Content-Encoding" not in headers and "Range" not in headers
        key = literal_key(live.method, live.target, live.body) if is_plain else None
        if key and (queue := library.queue(named, key) if named else library.only_queue(key)):
            return queue
        request, matcher = self._stored_request(live), self.context.matcher
        key = matcher.key(request)
        if named:  # a timer decides in which test's time telemetry is sent
            queue = library.find(key, named, is_named=not is_telemetry(request))
        else:
            queue = library.only_queue(key) or library.find(key, name_for(request, matcher), is_named=False)
        return queue or self._equivalent(request, named) or library.as_released(live, named)

    def is_spent(self, queue: Queue[Playable]) -> bool:
        return self.context.settings.strict and self.playback.is_used_up(queue)

    def play(self, call: Call, queue: Queue[Playable]) -> Reply:
        playable, context = self.playback.take(queue).prepared, self.context
        outcome = playable.outcome
        if playable.interaction:  # with the request as sent: what matching ignores, a contract may still check
            view = View(replace(playable.interaction, request=context.redactor.request(call.live)))
            outcome = context.ledger.outcome(*outcome[:3], context.check(view, outcome.cassette))
        context.ledger.add(outcome, call=call)
        return reply_to(call, playable.reply)

    def miss(
        self,
        call: Call,
        queue: Queue[Playable] | None,
        others: Sequence[Finding] = (),
        *,
        follows_fault: bool = False,
        why: str = "",
    ) -> Reply:
        if call.is_optional:
            return declined(call)
        from tapecheck.replay import misses  # most runs have none

        context, request = self.context, self._stored_request(call.live)
        if queue:
            name = queue[0].cassette
            finding = misses.used_up(context, request, name, len(queue))
        else:
            name = call.cassette or name_for(request, context.matcher)
            finding = misses.no_recording(context, self.library, request, context.matcher.key(request), call.cassette)
        if call.live.site and not queue:
            finding = misses.on_a_captured_host(context, self.library, call.live.site, finding)
        if why:
            finding = finding.lowered(finding.severity, why)
        if follows_fault:
            advice = "this turn follows a bent answer: record the conversation to its end without the fault"
            finding = replace(finding, advice=advice, alternatives=(), verbatim=())
        outcome = context.ledger.outcome(name, request.method, request.path, [finding, *others], "unmatched")
        context.ledger.add(outcome, call=call)
        return error_reply(call.live.headers, 400, "replay_miss", finding.line)

    def _equivalent(self, request: Request, named: str | None) -> Queue[Playable] | None:
        from tapecheck.conversation.equivalents import Equivalents

        self._equivalents = self._equivalents or Equivalents(self.library, self.playback, self.context.matcher)
        return self._equivalents.find(request, named)

    def _socket_player(self) -> SocketPlayer:
        from tapecheck.replay.socket_player import SocketPlayer

        self._sockets = self._sockets or SocketPlayer(self.context, self.library, self.playback)
        return self._sockets

    def _prepare(self, cassette: Cassette, interaction: Interaction) -> Playable:
        context, request = self.context, interaction.request
        findings = [] if context.contracts else context.check(View(interaction), cassette.name)
        outcome = context.ledger.outcome(cassette.name, request.method, request.path, findings)
        reply = prepare(interaction.response, cassette.name, request.method)
        return Playable(
            reply,
            outcome,
            interaction if context.contracts else None,
            interaction.kept_answer,
            interaction.is_socket,
            isinstance(reply.body, bytes) and leads_to_the_upstream(interaction, reply.body),
        )

    def _stored_request(self, live: LiveRequest) -> Request:
        redactor = self.context.redactor
        return redactor.stored_request(redactor.request(live))
