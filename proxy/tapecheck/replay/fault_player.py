"""Replay's slow path: calls that meet a fault, follow a bent answer, or are paced."""

from __future__ import annotations

from dataclasses import replace

from tapecheck.conversation.steps import Step
from tapecheck.core.call import Call, Reply
from tapecheck.core.ledger import Outcome
from tapecheck.core.replies import ALLOW_ORIGIN, error_reply, local_origin
from tapecheck.dialects.bender import DoesNotFit
from tapecheck.dialects.failure import HTTP_FAULTS, ErrorStyle
from tapecheck.dialects.view import View
from tapecheck.faults import reactions
from tapecheck.faults.bending import bend, midway
from tapecheck.faults.pace import parse_pace
from tapecheck.faults.spec import TOOL_FAULTS
from tapecheck.matching.library import Indexed, Queue
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.replay.bent_turns import BentTurn, BentTurns, newest_turns
from tapecheck.replay.delivery import deliver, stall
from tapecheck.replay.faults import Faults, Order
from tapecheck.replay.prepared import Playable, headers_for, prepare
from tapecheck.replay.recordings import Recordings

_UNANSWERED = (*HTTP_FAULTS, "timeout", "disconnect")


class FaultPlayer:
    def __init__(self, recordings: Recordings, faults: Faults) -> None:
        pace = recordings.context.settings.pace
        self.recordings = recordings
        self.faults = faults
        self.pace = None if pace is None else parse_pace(pace)
        self.bent_turns = BentTurns(recordings.library, recordings.context.matcher)
        self._errors: dict[tuple[str, ErrorStyle, str | None], Indexed[Playable]] = {}
        self._errors_generation = -1

    async def play(self, call: Call, queue: Queue[Playable] | None) -> Reply:
        return await FaultedCall(self, call, queue).play()

    def real_error(self, fault: str, view: View) -> Response | None:
        """An error of this kind that the call's upstream has really sent, in any cassette."""
        library = self.recordings.library
        library.rescan()
        if self._errors_generation != library.generation:
            self._errors, self._errors_generation = {}, library.generation
            for recording in library.recordings():
                if recording.prepared.reply.status >= 400:
                    error = View(library.interaction(recording))
                    kind = error.error_style.fault_shown_by(error.interaction.response) or ""
                    self._errors.setdefault((kind, error.error_style, error.interaction.origin), recording)
        found = self._errors.get((fault, view.error_style, view.interaction.origin))
        if found is None:
            return None
        self.recordings.playback.mark_used(found)
        return library.interaction(found).response


class FaultedCall:
    """One call on that path."""

    def __init__(self, player: FaultPlayer, call: Call, queue: Queue[Playable] | None) -> None:
        self._player, self._call, self._queue = player, call, queue
        self._recordings, self._faults, self._context = player.recordings, player.faults, player.recordings.context
        self._request = self._context.redactor.request(call.live)
        self._stored = self._context.redactor.stored_request(self._request)
        self._asked = self._step(self._stored, Response(0))
        self._bent_turn = player.bent_turns.before(call.cassette, self._asked)
        self._findings: list[Finding] = []

    async def play(self) -> Reply:
        """Raises ConfigError for a fault header that names no fault."""
        call, bent_turn, recordings = self._call, self._bent_turn, self._recordings
        if bent_turn and bent_turn.is_judged:
            self._findings += reactions.unanswered(bent_turn.sent.view.answer.tool_calls, newest_turns(self._asked))
        recording = self._recording()
        if recording is None:
            return recordings.miss(call, self._queue, self._findings, follows_fault=bool(bent_turn and not self._queue))
        ruling = self._faults.rule_on(call, recording.cassette, self._asked.key)
        self._findings += ruling.findings
        recorded, order = View(recordings.library.interaction(recording)), ruling.order
        # The app's way of dealing with one bad tool call is to run to its end.
        if order is None or (bent_turn and order.fault.name in TOOL_FAULTS and not order.fault.nth):
            return await self._answer(recording, recorded, recorded)
        self._faults.disturbed.add(call.cassette)
        if order.fault.name in _UNANSWERED:
            return await self._fail(order, recording, recorded)
        try:
            bent = bend(recorded, order.fault.name)
        except DoesNotFit as error:
            return await self._misfit(order, str(error), recording, recorded)
        order.has_fired = True
        if bent.error:
            return await self._fail(order, recording, bent)
        return await self._answer(recording, recorded, bent, is_judged=order.fault.name in TOOL_FAULTS)

    def _recording(self) -> Indexed[Playable] | None:
        if self._queue:
            return None if self._recordings.is_spent(self._queue) else self._recordings.playback.peek(self._queue)
        if self._bent_turn is None:
            return None
        return self._player.bent_turns.recording_for(self._call.cassette, self._asked, self._bent_turn)

    async def _answer(
        self, recording: Indexed[Playable], recorded: View, given: View, *, is_judged: bool = True
    ) -> Reply:
        if self._queue:
            self._recordings.playback.take(self._queue)
        is_off_course = given is not recorded or not self._queue
        if is_off_course:
            sent, original = self._step(self._stored, given.interaction.response), Step(recorded, self._context.matcher)
            self._player.bent_turns.add(self._call.cassette, BentTurn(sent, original, recording, is_judged))
        self._enter(recording, recorded, faulted=is_off_course)
        return await deliver(self._call, given.interaction, recording.cassette, self._player.pace)

    async def _fail(self, order: Order, recording: Indexed[Playable], view: View) -> Reply:
        """Playback stays where it is, so that a retry finds the recording that this attempt would have had."""
        call, pace, name = self._call, self._player.pace, order.fault.name
        order.has_fired = True
        self._faults.await_retry(call, self._asked.key, order, self._enter(recording, view, faulted=True))
        if name == "timeout":
            await stall(call)
        if name == "disconnect":
            return await deliver(call, view.interaction, recording.cassette, pace, midway(view))
        if name == "stream-error":
            return await deliver(call, view.interaction, recording.cassette, pace)
        error = self._player.real_error(name, view) or view.error_style.response(name)
        if name != "unauthorized":
            error = replace(error, headers=(*error.headers, ("retry-after", "0")))
        prepared = prepare(error, recording.cassette)
        headers = headers_for(call, prepared)
        if origin := local_origin(call.live.headers):
            headers[ALLOW_ORIGIN] = origin
        return replace(prepared, headers=headers, head=None)

    async def _misfit(self, order: Order, reason: str, recording: Indexed[Playable], recorded: View) -> Reply:
        """A fault for all calls may be meant for a later one. One that was aimed at this call has failed."""
        if not order.is_header and not order.fault.nth:
            self._findings.append(reactions.does_not_fit(order.fault, reason, "warning"))
            return await self._answer(recording, recorded, recorded)
        order.has_fired = True  # it has been spoken of
        self._findings.append(finding := reactions.does_not_fit(order.fault, reason, "breaking"))
        self._enter(recording, recorded, faulted=True)
        return error_reply(self._call.live.headers, 400, "fault_does_not_fit", f"tapecheck: {finding.message}")

    def _enter(self, recording: Indexed[Playable], view: View, *, faulted: bool) -> Outcome:
        context, request = self._context, self._request
        view = View(replace(view.interaction, request=request))
        if faulted:
            found = context.contracts.check(view, recording.cassette, faulted=True)
        else:
            found = context.check(view, recording.cassette)
        outcome = context.ledger.outcome(recording.cassette, *recording.prepared.outcome[1:3], self._findings + found)
        context.ledger.add(outcome, call=self._call)
        self._recordings.playback.mark_used(recording)
        return outcome

    def _step(self, request: Request, response: Response) -> Step:
        return Step(View(Interaction(request, response)), self._context.matcher)
