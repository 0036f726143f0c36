"""Takes what verify saw as the new recordings: whole conversations, and only those that will replay."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from tapecheck.cassette.cassette import Cassette
from tapecheck.commands.steering import Seen, Steering, still_follows
from tapecheck.conversation.steps import Step
from tapecheck.conversation.translation import Translation
from tapecheck.core.context import Context
from tapecheck.dialects.view import View
from tapecheck.drift.diff import same_shape
from tapecheck.drift.night import weighed
from tapecheck.errors import CassetteError
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.record.merge import Merger, NewCall, Policy
from tapecheck.verify.comparer import Comparer
from tapecheck.verify.pairing import Reference
from tapecheck.verify.pending import Edition, PendingRun
from tapecheck.verify.threads import Thread, threads_of


class RecordingChange(NamedTuple):
    recording: Reference
    new: Step | None  # None drops a failed attempt or a poll that did not come again
    findings: list[Finding]


@dataclass(slots=True, eq=False)
class Decision:
    """About one conversation."""

    cassettes: list[str]
    refusal: str | None = None
    changes: list[RecordingChange] = field(default_factory=list)  # none if the new answers say what the old ones said
    seen: dict[Reference, date] = field(default_factory=dict)
    is_unread: bool = False  # it takes an answer that says something else, and that no app has read

    def refuse(self, why: str) -> None:
        self.refusal, self.changes, self.seen = why, [], {}


class _LiveAnswer(NamedTuple):
    call: Interaction  # as the pending folder has it
    new: NewCall  # as a cassette would
    problem: str | None  # why it could not be checked


@dataclass(slots=True)
class _Sighting:
    """What one run saw of the cassettes as they are now."""

    resent: bool
    calls: list[Seen] = field(default_factory=list)  # in the order of their answers
    answers: dict[Reference, _LiveAnswer] = field(default_factory=dict)  # the last one for each recording
    decisions: dict[Reference, Decision] = field(default_factory=dict)  # about the conversations that it saw last
    built_on: set[object] = field(default_factory=set)  # the marks and ids in calls that have no recording


class Acceptance:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._comparer = Comparer(context)
        self._comparer.library.rescan()
        self._recordings = {(r.cassette, r.index): r for r in self._comparer.library.recordings()}
        self._threads = threads_of(list(self._recordings.values()))
        self._steering = Steering(list(self._recordings.values()), self._threads)
        self._merger = Merger(context.matcher, same_shape, lambda handle, cassette: False)

    def decide(self, runs: Sequence[PendingRun], chosen: Collection[str] | None) -> list[Decision]:
        """`runs` come oldest first. Of each conversation, only what the last of them saw counts."""
        latest: dict[Reference, int] = {}
        sightings = [_Sighting(run.about.resent) for run in runs]
        outdated: dict[str, dict[int, Interaction]] = {}
        unrecorded: dict[str, None] = {}
        for number, (run, sighting) in enumerate(zip(runs, sightings, strict=True)):
            for pairing, call in run.calls:
                recording = self._recordings.get((pairing.cassette, pairing.index or 0))
                if pairing.index is None:
                    step = self._as_stored(call, pairing.cassette)
                    sighting.built_on.update(step.history_marks, step.mentioned)
                    sighting.calls.append(Seen(step, pairing.cassette, None))
                    unrecorded[pairing.cassette] = None
                elif recording and recording.prepared.edition.digest == pairing.edition:
                    new = self._as_stored(call, recording.cassette)
                    sighting.calls.append(Seen(new, recording.cassette, recording))
                    sighting.answers[recording], latest[recording] = _LiveAnswer(call, new, pairing.problem), number
                else:
                    outdated.setdefault(pairing.cassette, {})[pairing.index] = call

        decisions = []
        for thread in self._threads:
            if numbers := [latest[recording] for recording in thread.recordings if recording in latest]:
                sighting = sightings[max(numbers)]
                decisions.append(self._decide(thread, sighting))
                sighting.decisions |= dict.fromkeys(thread.recordings, decisions[-1])
        for sighting in sightings:
            if sighting.resent:
                self._refuse_what_could_steer(sighting)
            else:
                _keep_together(self._steering.ties(sighting.calls), sighting, chosen)
        self._weigh([change for decision in decisions for change in decision.changes])
        current = {recording.cassette for recording in latest}
        decisions += [self._outdated(name, calls) for name, calls in outdated.items() if name not in current]
        refused = {name for decision in decisions if decision.refusal for name in decision.cassettes}
        decisions += [Decision([name], "a live call has no recording") for name in unrecorded if name not in refused]
        return decisions if chosen is None else list(_among(decisions, chosen))

    def apply(self, decisions: Sequence[Decision]) -> None:
        changes = {change.recording: change.new for decision in decisions for change in decision.changes}
        seen = {recording: day for decision in decisions for recording, day in decision.seen.items()}
        editions = {recording.cassette: recording.prepared.edition for recording in seen}
        if not editions:
            return
        store = self._context.store
        with store.locked():
            for name, edition in editions.items():
                store.check_inside(name)
                if Edition(store.read(name)).digest != edition.digest:
                    raise CassetteError(f"{store.path(name)} has just changed; nothing was accepted")
            for name, edition in editions.items():
                own = [self._recordings[name, index] for index in range(len(edition.cassette.interactions))]
                kept = {r: step for r in own if (step := changes.get(r, r.prepared.step))}
                checked = min((max(r.prepared.last_seen, seen.get(r, date.min)) for r in kept), default=None)
                store.write(Cassette(name, [step.interaction for step in kept.values()], checked))

    def _decide(self, thread: Thread, sighting: _Sighting) -> Decision:
        new_calls: dict[Reference, NewCall] = {}
        changes: list[RecordingChange] = []
        answered = {(r.cassette, r.key) for r in thread.recordings if r in sighting.answers}
        translation = Translation()
        for recording in thread.recordings:
            old = recording.prepared.step
            if recording not in sighting.answers:
                is_spare = old.view.error or old.interaction.request.method == "GET"
                if not (is_spare and (recording.cassette, recording.key) in answered):
                    reason = f"verify saw only a part of the conversation, not {_call(recording)}"
                    return Decision(thread.cassettes, reason)
                changes.append(RecordingChange(recording, None, []))
                continue
            call, new, problem = sighting.answers[recording]
            if problem:
                problem = self._context.redactor.text(problem)
                return Decision(thread.cassettes, f"{_call(recording)} could not be checked: {problem}")
            new_calls[recording] = new
            # Judged anew, since the folder may come from anywhere.
            live = View(self._context.redactor.again(call))
            verdict, findings = self._comparer.judge(live, recording, recording.cassette)
            if verdict != "ok":
                return Decision(thread.cassettes, f"{_call(recording)} could not be checked: {findings[0].message}")
            if refusal := self._flaw(new, old, translation, is_first=not thread.parents[recording]):
                return Decision(thread.cassettes, f"{_call(recording)} {refusal}")
            translation.learn(new.view, old.view)
            changes.append(RecordingChange(recording, new, [one for one in findings if one.rule != "cassette-old"]))
        if refusal := _misfit(thread, new_calls, sighting):
            return Decision(thread.cassettes, refusal)
        seen = dict.fromkeys(thread.recordings, min(new.interaction.recorded for new in new_calls.values()))
        is_quiet = self._says_the_same([recording.prepared.step for recording in new_calls], list(new_calls.values()))
        return Decision(thread.cassettes, None, [] if is_quiet else changes, seen)

    def _weigh(self, changes: list[RecordingChange]) -> None:
        """Gives the findings the severity that verify reported, which all of its answers decide."""
        ledger = self._context.ledger
        entries = [ledger.outcome("", "", "", change.findings).entry(1) for change in changes]
        for change, entry in zip(changes, weighed(entries, ledger.night.tallies(), "breaking"), strict=True):
            change.findings[:] = entry.findings

    def _refuse_what_could_steer(self, resend: _Sighting) -> None:
        for call in resend.calls:
            decision = call.recording and resend.decisions.get(call.recording)
            if not (call.recording and decision and decision.changes and call.may_steer):
                continue
            decision.is_unread = True
            if self._steering.could_steer(call.recording):
                decision.refuse(
                    f"{_call(call.recording)} has an answer that says something else, and a resend cannot show which "
                    "calls the app would make after it (a verify with the app can)"
                )

    def _flaw(self, new: NewCall, old: Step, translation: Translation, *, is_first: bool) -> str | None:
        sent, recorded = translation.request(new.interaction.request), old.interaction.request
        mask = self._context.matcher.mask
        is_same_call = (sent.method, mask(sent.path)) == (recorded.method, mask(recorded.path))
        if not is_same_call or (is_first and not old.place.depth and new.key != old.key):
            return "was sent with another request than the recorded one"
        if new.view.error and not old.view.error and not self._context.settings.record_errors:
            return f"worked when it was recorded, and now fails: {new.view.error}"
        return None

    def _outdated(self, name: str, calls: dict[int, Interaction]) -> Decision:
        """An earlier accept is the one change that is no reason to complain."""
        new_calls = [self._as_stored(calls[index], name) for index in sorted(calls)]
        known = (name, 0) in self._recordings
        old = [recording.prepared.step for recording in self._comparer.library.recordings(name)] if known else []
        if self._says_the_same(old, new_calls):
            return Decision([name])
        state = "has changed since" if known else "is not there, and was at"
        return Decision([name], f"the cassette {state} that verify")

    def _says_the_same(self, old: list[Step], new_calls: list[NewCall]) -> bool:
        merged = self._merger.merge(Cassette(""), old, new_calls, Policy(record_errors=True))
        return all(merged.fates.get(new) == "unchanged" for new in new_calls)

    def _as_stored(self, call: Interaction, cassette: str) -> NewCall:
        redactor = self._context.redactor
        origin, recorded = call.origin and redactor.text(call.origin), min(call.recorded, date.today())
        view = View(redactor.again(replace(call, origin=origin, recorded=recorded)))
        return NewCall(View(self._context.contracts.trim(view, cassette)), self._context.matcher)


def _misfit(thread: Thread, new_calls: dict[Reference, NewCall], sighting: _Sighting) -> str | None:
    # Tasks that open with one request may have got each other's answers. A resend sends each as it was recorded.
    lineages: Mapping[Reference, Hashable] = {r: r for r in new_calls} if sighting.resent else thread.lineages()
    peers: dict[Hashable, list[NewCall]] = {}
    for recording, new in new_calls.items():
        peers.setdefault(lineages[recording], []).append(new)
    for recording, new in new_calls.items():
        later = recording.prepared.step, new
        for parent in filter(new_calls.get, thread.parents[recording]):
            earlier = [(parent.prepared.step, peer) for peer in peers[lineages[parent]]]
            if not any(still_follows(later, pair, resent=sighting.resent) for pair in earlier):
                return f"{_call(recording)} no longer follows from the new answer before it"
        if sighting.built_on.intersection([*new.answer_marks, *new.handed_out]):
            return f"{_call(recording)} was followed by a live call that has no recording"
    return None


def _keep_together(ties: list[list[Seen]], sighting: _Sighting, chosen: Collection[str] | None) -> None:
    """Refuses all of a group if one of its calls is not taken. That may leave a call of another group behind."""

    def decision_on(call: Seen) -> Decision | None:
        return sighting.decisions.get(call.recording) if call.recording else None

    def is_left_behind(call: Seen) -> bool:
        decision = decision_on(call)
        if decision is None or decision.refusal:
            return True
        return chosen is not None and any(name not in chosen for name in decision.cassettes)

    while group := next((group for group in ties if any(map(is_left_behind, group))), None):
        ties.remove(group)
        behind = next(filter(is_left_behind, group))
        for call in group:
            if call.recording and (decision := decision_on(call)) and decision.changes and not is_left_behind(call):
                decision.refuse(f"{_call(call.recording)} {_tied_to(behind)}")


def _tied_to(behind: Seen) -> str:
    if behind.recording is None:
        return f"may have led the app to a live call that has no recording, in {behind.cassette}"
    return f"may replay only together with {_call(behind.recording)} of {behind.cassette}, which is not taken"


def _among(decisions: Iterable[Decision], chosen: Collection[str]) -> Iterable[Decision]:
    for decision in decisions:
        others = [name for name in decision.cassettes if name not in chosen]
        if not others:
            yield decision
        elif len(others) < len(decision.cassettes):
            reason = decision.refusal or f"its conversation goes on in {', '.join(others)}, which was not named"
            yield Decision([name for name in decision.cassettes if name in chosen], reason)


def _call(recording: Reference) -> str:
    return f"call {recording.index + 1} ({' '.join(recording.method_and_path)})"
