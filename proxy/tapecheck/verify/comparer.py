"""Compares a live call with its recording, for verify and for accept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from tapecheck.cassette.cassette import Cassette
from tapecheck.conversation.steps import Step
from tapecheck.core.context import Context
from tapecheck.core.relay import IN_A_THREAD_FROM
from tapecheck.dialects.view import View
from tapecheck.drift.diff import compare, read_ahead
from tapecheck.drift.notices import age_finding
from tapecheck.drift.outages import outage_in
from tapecheck.drift.settings import without_ignored
from tapecheck.matching.library import Library
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.report import CallVerdict
from tapecheck.verify.listings import Listings
from tapecheck.verify.pairing import Recorded, Reference
from tapecheck.verify.peers import Peers
from tapecheck.verify.pending import Edition


class Comparer:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.library = Library(context.store, context.matcher, context.redactor, self._prepare)
        self.listings = Listings(self.library)
        self._peers = Peers(self.library)
        self._edition: Edition | None = None

    def load(self) -> Iterator[None]:
        """Also works out all that calls need from the recordings, in steps too short to hold up the loop."""
        yield from self.library.load()
        for recording in self.library.recordings():
            _make_ready(recording.prepared)
            yield
        yield from self._peers.gather()

    def step(self, view: View) -> Step:
        """The call as a cassette would hold it."""
        stored = self.context.redactor.stored(view.interaction)
        return Step(view if stored is view.interaction else View(stored), self.context.matcher)

    def judge(self, live: View, recording: Reference | None, name: str) -> tuple[CallVerdict, list[Finding]]:
        """Also counts the answer as evidence. A loss has the severity that this call alone gives it."""
        context = self.context
        recorded = recording.prepared.step.view if recording else None
        if unchecked := outage_in(recorded, live):
            return "inconclusive", [unchecked, *context.contracts.check(live, name)]
        of_the_list = self.listings.changes(live, recording, name)
        if recording is None and (of_the_list is not None or live.needs_no_recording):
            return "ok", without_ignored(of_the_list or [], context.settings.verify) + context.check(live, name)
        if recording is None:
            return "unmatched", [*self.changes_beside(live, None, name), *context.check(live, name)]
        return "ok", self._changes(live, recording, name, of_the_list or []) + context.check(live, name, recorded)

    def judge_beside(self, live: View, counterpart: Reference, name: str) -> tuple[CallVerdict, list[Finding]]:
        """For a call with no recording, but one that differs only in its settings. `changes_beside` does the rest."""
        recorded = counterpart.prepared.step.view
        if outage_in(recorded, live):
            return self.judge(live, counterpart, name)
        missing = self._no_recording(live, "so the end of the run looks for one to compare it with")
        return "unmatched", [missing, *self.context.check(live, name, recorded)]

    def changes_beside(self, live: View, counterpart: Reference | None, name: str) -> list[Finding]:
        if counterpart is None:
            self.context.ledger.night.add(live)
            return [self._no_recording(live, "so there is nothing to compare it with")]
        other = "begins alike" if live.interaction.is_socket else "has another model or other settings"
        missing = self._no_recording(live, f"so it is compared with one that {other}")
        return [replace(missing, closest=counterpart.cassette), *self._changes(live, counterpart, name)]

    def has_peers(self, recording: Reference) -> bool:
        return self._peers.count(recording) > 1

    def _changes(self, live: View, recording: Reference, name: str, known: Sequence[Finding] = ()) -> list[Finding]:
        context, settings, recorded = self.context, self.context.settings, recording.prepared.step.view
        changes = [*known, *compare(recorded, live, self._peers.evidence_for(recording))]
        context.ledger.night.add(live, recorded, f"{recording.cassette} {recording.index}", changes)
        changes += filter(None, [age_finding(recording.prepared.last_seen, date.today(), settings.max_age)])
        return without_ignored(context.contracts.weigh(changes, recorded, live, name), settings.verify)

    def _no_recording(self, live: View, outcome: str) -> Finding:
        command = self.context.record_anew_command if live.interaction.is_socket else self.context.record_command
        missing = Finding("no-recording", "warning", "$.request", f"this call has no recording, {outcome}")
        return missing.offering("Run", command)

    def _prepare(self, cassette: Cassette, interaction: Interaction) -> Recorded:
        if self._edition is None or self._edition.cassette is not cassette:
            self._edition = Edition(cassette)
        view = View(self.context.redactor.again(interaction))  # since findings quote from it
        trimmed = self.context.contracts.trim(view, cassette.name) is not view.interaction
        return Recorded(Step(view, self.context.matcher), cassette.last_seen(interaction), self._edition, trimmed)


def _make_ready(recorded: Recorded) -> None:
    body = recorded.step.interaction.response.body
    read_ahead(recorded.step.view, with_shape=body.form == "json" and len(body.encode()) >= IN_A_THREAD_FROM)
    _ = recorded.step.handed_out, recorded.edition.digest
