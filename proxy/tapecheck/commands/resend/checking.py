"""Checks one recording: asks once more before a change counts as breaking."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from tapecheck.client.backoff import LONGEST_WAIT, asked_wait
from tapecheck.client.caller import Caller, NotSent, is_still_running
from tapecheck.commands.resend.outgoing import Outgoing
from tapecheck.commands.resend.screening import why_unsafe
from tapecheck.core.forwarder import Forwarded
from tapecheck.core.ledger import could_not_check
from tapecheck.dialects.presets import PRESETS
from tapecheck.dialects.view import View
from tapecheck.drift.night import may_be_lowered
from tapecheck.model.finding import Finding, Grounds, reaches
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.verify.pairing import Reference
from tapecheck.verify.verifier import Judgement, Verifier

_STEADY = ("cassette-old", "floating-alias", "deprecated")  # a second answer would not tell more


class Resender:
    def __init__(self, verifier: Verifier, caller: Caller) -> None:
        self._verifier = verifier
        self._caller = caller
        self._doubted: dict[Grounds | None, tuple[Reference, Request, Outgoing]] = {}  # a call that shows each loss

    async def check(self, recording: Reference, request: Request, outgoing: Outgoing) -> Judgement:
        if unsafe := why_unsafe(request):
            return self.unchecked(recording, f"not sent: {unsafe}", "See who changed the cassette, and record again.")
        if outgoing.missing:
            lack = f"there is no key: {outgoing.missing} is not set"
            return self.unchecked(recording, lack, "Set it, and run again.")
        try:
            first = await self._ask(recording, request, outgoing)
        except NotSent as reason:
            return self.unchecked(recording, f"not sent: {reason}")
        if first.problem or not outgoing.is_repeatable:
            return first
        for finding in filter(may_be_lowered, first.findings):
            self._doubted.setdefault(finding.grounds, (recording, request, outgoing))
        if not self._failing(first):
            return first
        try:
            second = await self._ask(recording, request, outgoing)
        except NotSent as reason:
            return self._unconfirmed(first, str(reason))
        if second.problem:
            return self._unconfirmed(first, second.problem)
        if self._failing(second):
            return second
        return replace(second, findings=[*self._lowered(first, "in one of two answers"), *second.findings])

    def doubtful_calls(self) -> list[tuple[Reference, Request, Outgoing]]:
        """One for each loss that the run so far has neither proven nor excused."""
        calls = {}
        for entry in self._verifier.context.ledger.entries():
            for finding in entry.findings:
                if finding.severity == "warning" and (call := self._doubted.get(finding.grounds)):
                    calls[call[0]] = call
        return list(calls.values())

    async def ask_for_evidence(self, recording: Reference, request: Request, outgoing: Outgoing) -> None:
        """The answer only counts in the run's tallies, where a field that is back turns its loss into a note."""
        with contextlib.suppress(NotSent):
            await self._ask(recording, request, outgoing)

    def unchecked(self, recording: Reference, reason: str, advice: str | None = None) -> Judgement:
        unanswered = Interaction(recording.prepared.step.interaction.request, Response(502))
        live = self._verifier.comparer.step(View(unanswered))
        return Judgement(live, recording.cassette, recording, "inconclusive", [could_not_check(reason, advice)])

    async def _ask(self, recording: Reference, request: Request, outgoing: Outgoing) -> Judgement:
        """Raises NotSent if not even one attempt can be made."""
        recorded, route = recording.prepared.step.view, outgoing.route
        attempt = await self._caller.ask(
            outgoing.live(request),
            route.origin,
            recorded=recorded,
            is_repeatable=outgoing.is_repeatable,
            group=(route.name, recorded.asked_model),
        )
        outgoing.answer_headers = attempt.headers
        return self._judged(recording, attempt, outgoing)

    def _judged(self, recording: Reference, attempt: Forwarded, outgoing: Outgoing) -> Judgement:
        if attempt.view is None:
            return self.unchecked(recording, attempt.problem)
        view, name = attempt.view, recording.cassette
        # The app would have it captured, and `accept` is to keep that mark.
        view.interaction = replace(view.interaction, host=recording.prepared.step.interaction.host)
        if is_still_running(view, recording.prepared.step.view):
            return self.unchecked(recording, "the job had not finished, and the recorded one had")
        recording = self._verifier.pairer.closest(recording, view)
        verdict, findings = self._verifier.comparer.judge(view, recording, name)
        if verdict == "inconclusive" and (advice := self._advice(attempt, outgoing)):
            findings[0] = replace(findings[0], advice=advice)
        return Judgement(self._verifier.comparer.step(view), name, recording, verdict, findings)

    def _advice(self, attempt: Forwarded, outgoing: Outgoing) -> str | None:
        if (asked_wait(attempt.headers) or 0) > LONGEST_WAIT:
            return f"The provider asks for a wait of more than {LONGEST_WAIT:g} s. Run verify again later."
        is_keyless = outgoing.route.name not in PRESETS and not self._verifier.context.settings.key_env
        if attempt.status in (401, 403) and is_keyless:
            return "This upstream is no preset, so it got no key. Name the key's variable with --key-env."
        return None

    def _failing(self, judgement: Judgement) -> list[Finding]:
        bar = self._verifier.context.settings.fail_on
        return [one for one in judgement.findings if reaches([one], bar) and one.rule not in _STEADY]

    def _lowered(self, judgement: Judgement, why: str) -> list[Finding]:
        failing = self._failing(judgement)
        return [one.lowered("warning" if one.severity == "breaking" else "info", why) for one in failing]

    def _unconfirmed(self, first: Judgement, reason: str) -> Judgement:
        failing = self._failing(first)
        others = [finding for finding in first.findings if finding not in failing]
        unchecked = could_not_check(f"a change could not be confirmed: {reason}")
        return replace(first, verdict="inconclusive", findings=[unchecked, *self._lowered(first, "seen once"), *others])
