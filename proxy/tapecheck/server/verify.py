"""Forwards calls and compares the answers with the cassettes, which it never changes."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.conversation import Step
from tapecheck.cassette.library import Library, Recording
from tapecheck.cassette.naming import name_for
from tapecheck.cassette.pairing import Pairer, Recorded
from tapecheck.contract import drift
from tapecheck.dialects.view import View
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.report import CallVerdict, Unused
from tapecheck.server.context import Context
from tapecheck.server.forwarding import Forwarding
from tapecheck.server.ledger import could_not_check
from tapecheck.server.mode import Call


class Verify(Forwarding):
    name = "verify"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.library = Library(context.store, context.matcher, context.redactor, self._prepare)
        self.pairer = Pairer(self.library, context.matcher)
        self._peers: dict[tuple[str, str | None], list[View]] = {}
        self._evidence: dict[tuple[str, str | None], drift.Evidence] = {}
        self._peers_generation = -1

    def load(self) -> Iterator[None]:
        return self.library.load()

    def rewind(self) -> None:
        self.pairer.playback.rewind()

    def unused(self) -> list[Unused]:
        return self.pairer.playback.unused(self.library.recordings())

    async def finish(self, succeeded: bool) -> None:
        await super().finish(succeeded)
        self.library.rescan()

    def answered(self, call: Call, view: View) -> None:
        live = self._step(view)
        recording = self.pairer.find(live, call.cassette)
        name = recording.cassette if recording else call.cassette or name_for(live.opening)
        verdict, findings = self.judge(view, recording, name)
        if recording and verdict == "ok":
            self.pairer.pair(live, recording)
        self._enter(live, name, recording, findings, verdict)

    def failed(self, call: Call, view: View, reason: str) -> None:
        live = self._step(view)
        recording = self.pairer.find(live, call.cassette)
        name = recording.cassette if recording else call.cassette or name_for(live.opening)
        self._enter(live, name, recording, [could_not_check(reason)], "inconclusive")

    def judge(self, live: View, recording: Recording[Recorded] | None, name: str) -> tuple[CallVerdict, list[Finding]]:
        """The verdict says only whether the two could be compared. The findings decide if the call is breaking."""
        context, settings = self.context, self.context.settings
        recorded = recording.prepared.step.view if recording else None
        if unchecked := drift.could_not_check(recorded, live):
            return "inconclusive", [unchecked, *context.contracts.check(live, name)]
        if recording is None or recorded is None:
            message = "this call has no recording, so there is nothing to compare it with"
            missing = Finding("no-recording", "warning", "$.request", message, advice=f"Run: {context.record_command}")
            return "unmatched", [missing, *context.check(live, name)]
        changes = drift.compare(recorded, live, self._evidence_for(recorded))
        changes += filter(None, [drift.age_finding(recording.prepared.last_seen, date.today(), settings.max_age)])
        changes = drift.without_ignored(context.contracts.weigh(changes, recorded, live, name), settings.verify)
        return "ok", changes + context.check(live, name, recorded)

    def _enter(
        self,
        live: Step,
        name: str,
        recording: Recording[Recorded] | None,
        findings: list[Finding],
        verdict: CallVerdict,
    ) -> None:
        ledger, request = self.context.ledger, live.interaction.request
        if recording:
            self.pairer.playback.mark_used(recording)
        ledger.add(ledger.outcome(name, request.method, request.path, findings, verdict), (name, live.key))

    def _step(self, view: View) -> Step:
        stored = self.context.redactor.stored(view.interaction)
        return Step(view if stored is view.interaction else View(stored), self.context.matcher)

    def _prepare(self, cassette: Cassette, interaction: Interaction) -> Recorded:
        # Redacted again, since findings quote from it.
        view = View(self.context.redactor.again(interaction))
        return Recorded(Step(view, self.context.matcher), cassette.last_seen(interaction))

    def _evidence_for(self, recorded: View) -> drift.Evidence:
        if self._peers_generation != self.library.generation:
            self.library.rescan()
            self._peers_generation, self._peers, self._evidence = self.library.generation, {}, {}
            for recording in self.library.recordings():
                view = recording.prepared.step.view
                self._peers.setdefault(_kind(view), []).append(view)
        kind = _kind(recorded)
        if kind not in self._evidence:
            self._evidence[kind] = drift.Evidence(self._peers.get(kind, [recorded]))
        return self._evidence[kind]


def _kind(view: View) -> tuple[str, str | None]:
    return view.interaction.request.path, view.asked_model
