"""A resend from its plan to its report: conversations side by side, and the calls of each in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from tapecheck.client.caller import Caller
from tapecheck.commands.resend.checking import Resender
from tapecheck.commands.resend.mcp_session import McpSession, SessionThread
from tapecheck.commands.resend.plan import FOLLOWS_ONE_LEFT_OUT, plan_for
from tapecheck.config.settings import Settings
from tapecheck.conversation.steps import Step
from tapecheck.conversation.translation import Translation, calls_the_same_tools
from tapecheck.core.context import Context
from tapecheck.core.ledger import could_not_check
from tapecheck.model.finding import NO_CALLS, Finding
from tapecheck.model.report import Report
from tapecheck.redact import REDACTED
from tapecheck.report.text import counted, some
from tapecheck.run.run import Coverage, run_for
from tapecheck.run.workers import Workers
from tapecheck.verify.pairing import Reference
from tapecheck.verify.threads import Thread
from tapecheck.verify.verifier import Judgement, Verifier

_GRACE = 10.0  # seconds for the calls that are under way, and so paid for, when the run is stopped
_GIVE_UP_AFTER = 10  # calls in a row, to one model of one upstream
_MORE_ANSWERS = 2  # for a loss that is in doubt
_STOPPED = "the run was stopped"
_NEEDS_ITS_KEY = "to a captured host that wants its own key, which resend has not (verify these with the app)"
_NO_LONGER_FITS = "answering tool calls that the model did not make this time (verify these with the app)"


class Resend:
    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        """Settles the plan, and sends nothing yet. Raises TapecheckError."""
        self._run = run_for("verify", Context(settings, environment), resent=True)
        assert isinstance(self._run.mode, Verifier) and self._run.forwarder
        self._verifier = self._run.mode
        self._caller = Caller(self._run.forwarder, settings.max_calls, _GIVE_UP_AFTER)
        self._resender = Resender(self._verifier, self._caller)
        self.plan = plan_for(self._verifier, self._run.interception.captures)
        self._run.context.ledger.hosts |= {one.site.host for one in self.plan.outgoing.values() if one.site}
        self._waiting = dict.fromkeys(self.plan.outgoing)
        self._left_out = dict(self.plan.left_out)
        self._sessions: list[McpSession] = []

    async def run(self, on_call_done: Callable[[], object] = lambda: None) -> Report:
        """Takes the signals, so it needs the main thread."""
        context, resender = self._run.context, self._resender
        workers = Workers(context.settings.concurrency, lambda: self._caller.stop(_STOPPED), _GRACE)
        await self._run.start(None)
        with workers.taking_signals():
            try:
                await workers.each(self.plan.threads, lambda thread: self._send(thread, on_call_done))
                for _ in range(_MORE_ANSWERS):  # last, so that they take no call from the budget of a recording
                    await workers.each(resender.doubtful_calls(), lambda call: resender.ask_for_evidence(*call))
                await workers.each(self._sessions, McpSession.close)
                for recording in self._waiting:
                    self._verifier.enter(resender.unchecked(recording, f"no answer came: {_STOPPED}"))
                context.ledger.notes += [f"Sent {counted(self._caller.sent, 'request')}.", *_notes_on(self._left_out)]
            finally:
                report = await self._run.finish(coverage=self._coverage())
        if self._run.error:
            raise self._run.error
        return report

    async def _send(self, thread: Thread | SessionThread, on_call_done: Callable[[], object]) -> None:
        if isinstance(thread, SessionThread):
            await self._send_in_a_session(thread, on_call_done)
            return
        resender = self._resender
        translation = Translation(signatures=False)
        answers: dict[Reference, Step] = {}
        for recording in filter(self._waiting.__contains__, thread.recordings):
            parents = thread.parents[recording]
            if any(parent in self._left_out for parent in parents):
                self._left_out[recording] = FOLLOWS_ONE_LEFT_OUT
            elif any(parent not in answers for parent in parents):
                reason = "not sent: it builds on a call that got no usable answer"
                self._verifier.enter(resender.unchecked(recording, reason))
            elif not all(_still_fits(recording.prepared.step, p.prepared.step, answers[p]) for p in parents):
                self._left_out[recording] = _NO_LONGER_FITS
            else:
                recorded = recording.prepared.step
                request = translation.request(recorded.interaction.request)
                judgement = await resender.check(recording, request, self.plan.outgoing[recording])
                live = judgement.live
                if self.plan.outgoing[recording].site and _wants_a_credential(live, recorded):
                    self._left_out[recording] = _NEEDS_ITS_KEY
                elif not judgement.problem and live.view.error and not recorded.view.error:
                    judgement = _excused(judgement, {parent.prepared.step: answers[parent] for parent in parents})
                elif not judgement.problem:
                    answers[recording] = live
                    translation.learn(recorded.view, live.view)
                if recording not in self._left_out:
                    self._verifier.enter(judgement)
            del self._waiting[recording]
            on_call_done()

    async def _send_in_a_session(self, thread: SessionThread, on_call_done: Callable[[], object]) -> None:
        self._sessions.append(session := McpSession(thread, self._verifier, self._resender, self._caller))
        for recording in filter(self._waiting.__contains__, thread.recordings):
            async for judgement in session.check(recording, self.plan.outgoing[recording]):
                self._verifier.enter(judgement)
            del self._waiting[recording]
            on_call_done()

    def _coverage(self) -> Coverage:
        context = self._run.context
        settings = context.settings
        has_gaps = any(entry.verdict == "inconclusive" for entry in context.ledger.entries())
        where = f"shard {settings.shard} of {settings.cassettes}" if settings.shard else settings.cassettes
        advice = "The notes say why." if self._left_out else "Record first, or give --cassettes."
        return Coverage(
            is_partial=bool(self._left_out or settings.shard or has_gaps),
            left_out=self._verifier.pairer.playback.unused(self._left_out),
            no_calls=Finding(NO_CALLS, "warning", "$", f"there is nothing to send in {where}", advice=advice),
        )


def _notes_on(left_out: dict[Reference, str]) -> list[str]:
    places: dict[str, list[str]] = {}
    for recording, reason in left_out.items():
        places.setdefault(reason, []).append(f"{' '.join(recording.method_and_path)} in {recording.cassette}")
    return [f"Left out {counted(len(calls), 'call')} {reason}: {some(calls, 3)}." for reason, calls in places.items()]


def _wants_a_credential(live: Step, recorded: Step) -> bool:
    was, now = recorded.interaction, live.interaction
    had_one = any(REDACTED in text for text in (was.request.query, *(value for _, value in was.request.headers)))
    return had_one and now.response.status in (401, 403) and now.response.status != was.response.status


def _still_fits(call: Step, was: Step, now: Step) -> bool:
    """A request that carries its history always does. One that points at a stored answer must suit the new one."""
    continues = call.view.turns and not call.history_marks and call.mentioned & was.handed_out
    return not continues or calls_the_same_tools(was.view, now.view)


def _excused(refusal: Judgement, parents: dict[Step, Step]) -> Judgement:
    """A provider may well refuse an id of the recorded run, for which today's answers had no counterpart."""
    if not any(refusal.live.mentioned & (was.handed_out - now.handed_out) for was, now in parents.items()):
        return refusal
    reason = f"the request holds an id of the recorded run, and was refused: {refusal.live.view.error}"
    return replace(refusal, verdict="inconclusive", findings=[could_not_check(reason, "Verify it with the app.")])
