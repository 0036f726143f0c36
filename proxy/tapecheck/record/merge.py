"""What a cassette holds after a run. Decided one conversation at a time, and without touching a file."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from tapecheck.cassette.cassette import Cassette
from tapecheck.conversation.equivalents import with_other_made_up_ids
from tapecheck.conversation.sameness import says_the_same
from tapecheck.conversation.steps import Step, children_of, conversations, linked_to, parents_of
from tapecheck.conversation.translation import Translation
from tapecheck.dialects.view import View
from tapecheck.matching.match import Key, Matcher, call_numbers

Fate = Literal["added", "replaced", "unchanged", "kept after an error", "kept after a failure"]
_OF_THE_REQUEST = (400, 404, 405, 409, 410, 413, 415, 422)  # statuses that a test may well be after


class NewCall(Step):
    """A call of this run."""

    number = 0  # in the order of arrival
    is_broken = False  # no whole answer came: never stored, but it protects its conversation's old recording


@dataclass(frozen=True, slots=True)
class Policy:
    may_replace: bool = True  # false while the command runs, and when it has failed
    record_errors: bool = False
    only_this_run: bool = False
    is_verbatim: bool = False  # an answer replaces one that differs only in its ids


@dataclass(slots=True)
class Merged:
    cassette: Cassette
    steps: list[Step]
    fates: dict[NewCall, Fate] = field(default_factory=dict)
    dropped: int = 0
    has_left_overs: bool = False  # it keeps old steps that no call of the run has come by


class Merger:
    def __init__(
        self,
        matcher: Matcher,
        same_shape: Callable[[View, View], bool],
        is_used_elsewhere: Callable[[str, str], bool],
    ) -> None:
        """`is_used_elsewhere(handle, cassette)` tells whether a call in another cassette mentions the handle."""
        self._matcher = matcher
        self._same_shape = same_shape
        self._is_used_elsewhere = is_used_elsewhere

    def merge(
        self,
        base: Cassette,
        old: Sequence[Step],
        calls: Sequence[NewCall],
        policy: Policy,
        foreign: Collection[Step] = (),
    ) -> Merged:
        """`old` are the steps of `base`. `foreign` are those among them that another process has just recorded."""
        position = {step: number for number, step in enumerate(old)}
        children = children_of(old)
        by_key: dict[Key, list[Step]] = {}
        for step in old:
            by_key.setdefault(step.key, []).append(step)

        fates: dict[NewCall, Fate] = {}
        confirmed: set[Step] = set()
        protected: set[Step] = set(foreign)
        doomed: set[Step] = set()
        inserted: dict[int, list[NewCall]] = {}
        outages = _outages(calls, old, policy) if policy.only_this_run else set()
        renamed = with_other_made_up_ids(calls, old, self._matcher)
        for talk in conversations(calls):
            seen = {step for key in {renamed.get(call, call).key for call in talk} for step in by_key.get(key, ())}
            family = sorted(linked_to(seen, children), key=position.__getitem__)
            kept = _worth_keeping(talk, family, policy) if outages.isdisjoint(talk) else None
            fate: Fate = "replaced" if family else "added"
            if kept is None:
                fate = "kept after an error"
                protected.update(family)
            elif family and not policy.is_verbatim and (twins := self._twins(base.name, kept, family, renamed)):
                fate = "unchanged"
                confirmed.update(twins)
            elif family and not policy.may_replace:
                fate = "kept after a failure"
            elif kept:
                doomed.update(set(family) - _still_reachable(kept, [step for step in family if step not in seen]))
                inserted.setdefault(position[family[0]] if family else len(old), []).extend(kept)
            fates |= dict.fromkeys(talk if kept is None else kept, fate)

        is_whole_run = "kept after an error" not in fates.values()  # else the app may have left calls out
        if policy.only_this_run and policy.may_replace and is_whole_run and (inserted or confirmed):
            doomed.update(step for step in old if step not in protected)
        doomed -= confirmed
        steps: list[Step] = []
        for number, step in enumerate(old):
            steps += [*inserted.get(number, ()), *([] if step in doomed else [step])]
        steps += inserted.get(len(old), ())
        days = [date.today() if step in confirmed else base.last_seen(step.interaction) for step in steps]
        cassette = replace(base, interactions=[step.interaction for step in steps], checked=min(days, default=None))
        return Merged(cassette, steps, fates, len(doomed), bool(set(old) - doomed - confirmed - protected))

    def _twins(
        self, cassette: str, talk: list[NewCall], family: list[Step], renamed: dict[NewCall, Step]
    ) -> list[Step] | None:
        """The old steps that say what the new ones say, if every new one has such a twin."""
        waiting: dict[Key, deque[Step]] = {}
        for step in family:
            waiting.setdefault(step.key, deque()).append(step)
        translation, twins = Translation(), []
        for call in talk:
            request = translation.request(call.interaction.request)
            if twin := renamed.get(call):
                request = twin.interaction.request
                translation.handles.update(zip(*(call_numbers(one.view.turns) for one in (call, twin)), strict=True))
            queue = waiting.get(call.key if request is call.interaction.request else self._matcher.key(request))
            if not queue or queue[0].interaction.kept_answer:  # whose mark must go, even if the answer is the same
                return None
            if not (says_the_same(queue[0].view, call.view) and self._same_shape(queue[0].view, call.view)):
                return None
            twins.append(queue.popleft())
            translation.learn(call.view, twins[-1].view)
        if any(waiting[twin.key] for twin in twins):  # the request used to come more often
            return None
        return None if any(self._is_used_elsewhere(handle, cassette) for handle in translation.handles) else twins


def _outages(calls: Sequence[NewCall], old: Sequence[Step], policy: Policy) -> set[NewCall]:
    """Calls that failed for a passing reason, if dropping what the run did not see would cost a good recording."""
    seen = {call.key for call in calls}
    if all(step.key in seen or step.view.failure for step in old):
        return set()
    settled = {call.key for call in calls if not call.view.failure} | {step.key for step in old if step.view.failure}
    failed = (call for call in calls if call.view.failure and call.key not in settled)
    return {
        call
        for call in failed
        if call.is_broken or not (policy.record_errors or call.interaction.response.status in _OF_THE_REQUEST)
    }


def _worth_keeping(talk: list[NewCall], family: list[Step], policy: Policy) -> list[NewCall] | None:
    """The calls to store, or None if a failure among them would cost a good recording."""
    if not family:
        return [call for call in talk if not call.is_broken]
    good = [step for step in family if not step.view.failure]
    good_at = {step.key for step in good} | {step.place for step in good}
    failed_before = Counter(step.key for step in family if step.view.failure)
    hollow = _hollow(talk, good)
    succeeded = {call.key for call in talk if not call.view.failure and call not in hollow}
    kept = []
    for call in talk:
        is_unwanted = call.is_broken or ((call.view.failure or call in hollow) and not policy.record_errors)
        # A follow-up by id has neither the key nor the place of its old self, so any later good step counts.
        threatens = (
            is_unwanted and good and (call.key in good_at or call.place in good_at or _is_new(call, family, talk))
        )
        if threatens and call.key not in succeeded:
            return None
        if not call.is_broken and (not threatens or failed_before[call.key]):
            kept.append(call)
    return kept


def _hollow(talk: list[NewCall], good: list[Step]) -> set[NewCall]:
    """Successes in name only, where each recording has a real answer."""
    hollow = {call for call in talk if call.view.is_hollow}
    if not hollow:
        return hollow
    expected = {step.place for step in good if step.view.is_hollow or step.interaction.response.status != 200}
    places = {step.place for step in good} - expected
    return {call for call in hollow if call.place in places}


def _is_new(call: NewCall, family: list[Step], talk: list[NewCall]) -> bool:
    """Whether the call is a follow-up with no counterpart among the old errors, where old good follow-ups exist."""
    keys = {other.key for other in talk}
    later = [step for step in family if step.key not in keys]
    statuses = {step.interaction.response.status for step in family if step.view.failure}
    return any(not step.view.failure for step in later) and call.interaction.response.status not in statuses


def _still_reachable(talk: list[NewCall], later: list[Step]) -> set[Step]:
    """Old turns that also follow from the new answers, and that the run did not make anew: another test's, say."""
    if not later:
        return set()
    taken = {call.place for call in talk}
    candidates = [step for step in later if step.place not in taken]
    reachable: set[Step] = set(talk)
    for step, parents in parents_of([*talk, *candidates]).items():
        if parents and reachable.issuperset(parents):
            reachable.add(step)
    return reachable
