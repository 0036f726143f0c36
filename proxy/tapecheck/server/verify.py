"""Forwards calls and compares the answers with the cassettes, which it never changes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.conversation import Step
from tapecheck.cassette.library import Library
from tapecheck.cassette.naming import name_for
from tapecheck.cassette.pairing import Pairer, Recorded, Tape
from tapecheck.cassette.pending import Edition, Pairing, PendingWriter
from tapecheck.contract import drift
from tapecheck.dialects.view import View
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.report import CallVerdict, Unused
from tapecheck.server.context import Context
from tapecheck.server.forwarding import Forwarding
from tapecheck.server.ledger import could_not_check
from tapecheck.server.mode import Call


@dataclass(frozen=True, slots=True)
class Judgement:
    live: Step
    cassette: str
    recording: Tape | None
    verdict: CallVerdict  # only whether the two could be compared; the findings decide if the call is breaking
    findings: list[Finding]

    @property
    def problem(self) -> str | None:
        return self.findings[0].message if self.verdict == "inconclusive" else None


class Verify(Forwarding):
    name = "verify"

    def __init__(self, context: Context, *, resent: bool = False) -> None:
        super().__init__(context)
        self.library = Library(context.store, context.matcher, context.redactor, self._prepare)
        self.pairer = Pairer(self.library, context.matcher)
        self._pending: PendingWriter | None = PendingWriter(
            context.settings.pending,
            resent=resent,
            shard=context.settings.shard,
            group=context.environment.get("PYTEST_XDIST_TESTRUNUID"),
        )
        self._edition: Edition | None = None
        self._peers: dict[tuple[str, str | None], list[View]] = {}
        self._evidence: dict[tuple[str, str | None], drift.Evidence] = {}
        self._peers_generation = -1

    def load(self) -> Iterator[None]:
        return self.library.load()

    async def start(self, port: int) -> None:
        await super().start(port)
        with self._saving():
            if self._pending:
                self._pending.clear_older()

    def rewind(self) -> None:
        self.pairer.playback.rewind()

    def unused(self) -> list[Unused]:
        return self.pairer.playback.unused(self.library.recordings())

    async def finish(self, succeeded: bool) -> None:
        await super().finish(succeeded)
        with self._saving():
            if self._pending:
                self._pending.close()
        self.library.rescan()

    def answered(self, call: Call, view: View) -> None:
        live = self.step(view)
        recording = self.pairer.find(live, call.cassette)
        name = recording.cassette if recording else call.cassette or name_for(live.opening)
        judgement = Judgement(live, name, recording, *self.judge(view, recording, name))
        if recording and judgement.verdict == "ok":
            self.pairer.pair(live, recording)
        self.enter(judgement)

    def failed(self, call: Call, view: View, reason: str) -> None:
        live = self.step(view)
        recording = self.pairer.find(live, call.cassette)
        name = recording.cassette if recording else call.cassette or name_for(live.opening)
        self.enter(Judgement(live, name, recording, "inconclusive", [could_not_check(reason)]))

    def step(self, view: View) -> Step:
        """The call as a cassette would hold it."""
        stored = self.context.redactor.stored(view.interaction)
        return Step(view if stored is view.interaction else View(stored), self.context.matcher)

    def judge(self, live: View, recording: Tape | None, name: str) -> tuple[CallVerdict, list[Finding]]:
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

    def enter(self, judgement: Judgement, *, is_final: bool = False) -> None:
        """Into the report and the pending folder. Unless it is final, a retry of the request may yet settle it."""
        ledger, name, recording = self.context.ledger, judgement.cassette, judgement.recording
        call = judgement.live.interaction
        outcome = ledger.outcome(name, call.request.method, call.request.path, judgement.findings, judgement.verdict)
        ledger.add(outcome, None if is_final else (name, judgement.live.key))
        index = edition = None
        if recording:
            self.pairer.playback.mark_used(recording)
            index, edition = recording.index, recording.prepared.edition.digest
        with self._saving():
            if self._pending:
                self._pending.add(Pairing(cassette=name, index=index, edition=edition, problem=judgement.problem), call)

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        """A read-only checkout or a full disk costs the user `accept`, and not the verdict."""
        try:
            yield
        except OSError as error:
            if self._pending:
                with contextlib.suppress(OSError):
                    self._pending.close()
            self._pending, folder = None, self.context.settings.pending
            self.context.ledger.notes.append(f"Cannot keep the answers for accept in {folder}: {error.strerror}.")

    def _prepare(self, cassette: Cassette, interaction: Interaction) -> Recorded:
        if self._edition is None or self._edition.cassette is not cassette:
            self._edition = Edition(cassette)
        view = View(self.context.redactor.again(interaction))  # since findings quote from it
        return Recorded(Step(view, self.context.matcher), cassette.last_seen(interaction), self._edition)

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
