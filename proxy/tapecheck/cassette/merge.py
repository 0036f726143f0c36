"""What a cassette holds after a run. Decided one conversation at a time, and without touching a file."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.conversation import Step, children_of, conversations, parents_of, with_later_turns
from tapecheck.cassette.match import Key, Matcher
from tapecheck.cassette.sameness import says_the_same
from tapecheck.cassette.translation import Translation
from tapecheck.dialects.loose import json_in
from tapecheck.dialects.view import View

Fate = Literal["added", "replaced", "unchanged", "kept after an error", "kept after a failure"]
_OF_THE_REQUEST = (400, 404, 405, 409, 410, 413, 415, 422)  # statuses that a test may well be after


class Take(Step):
    """A call of this run."""

    number = 0  # in the order of arrival
    lessons = 0  # the redactor knew at least this much when it read the call
    is_broken = False  # no whole answer came: never stored, but it protects its conversation's old recording


@dataclass(frozen=True, slots=True)
class Policy:
    may_replace: bool = True  # false while the command runs, and when it has failed
    record_errors: bool = False
    only_this_run: bool = False


@dataclass(slots=True)
class Merged:
    cassette: Cassette
    steps: list[Step]
    fates: dict[Take, Fate] = field(default_factory=dict)
    dropped: int = 0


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
        self, base: Cassette, old: Sequence[Step], takes: Sequence[Take], policy: Policy, foreign: Collection[Step] = ()
    ) -> Merged:
        """`old` are the steps of `base`. `foreign` are those among them that another process has just recorded."""
        position = {step: number for number, step in enumerate(old)}
        children = children_of(old)
        by_key: dict[Key, list[Step]] = {}
        for step in old:
            by_key.setdefault(step.key, []).append(step)

        fates: dict[Take, Fate] = {}
        confirmed: set[Step] = set()
        protected: set[Step] = set(foreign)
        doomed: set[Step] = set()
        inserted: dict[int, list[Take]] = {}
        outages = _outages(takes, old, policy) if policy.only_this_run else set()
        for talk in conversations(takes):
            seen = {step for key in {take.key for take in talk} for step in by_key.get(key, ())}
            family = sorted(with_later_turns(seen, children), key=position.__getitem__)
            kept = _worth_keeping(talk, family, policy) if outages.isdisjoint(talk) else None
            fate: Fate = "replaced" if family else "added"
            if kept is None:
                fate = "kept after an error"
                protected.update(family)
            elif family and (twins := self._twins(base.name, kept, family)):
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
        return Merged(cassette, steps, fates, len(doomed))

    def _twins(self, cassette: str, talk: list[Take], family: list[Step]) -> list[Step] | None:
        """The old steps that say what the new ones say, if every new one has such a twin."""
        waiting: dict[Key, deque[Step]] = {}
        for step in family:
            waiting.setdefault(step.key, deque()).append(step)
        translation, twins = Translation(), []
        for take in talk:
            request = translation.request(take.interaction.request)
            queue = waiting.get(take.key if request is take.interaction.request else self._matcher.key(request))
            if not queue or not (
                says_the_same(queue[0].view, take.view) and self._same_shape(queue[0].view, take.view)
            ):
                return None
            twins.append(queue.popleft())
            translation.learn(take.view, twins[-1].view)
        if any(waiting[twin.key] for twin in twins):  # the request used to come more often
            return None
        return None if any(self._is_used_elsewhere(handle, cassette) for handle in translation.handles) else twins


def _outages(takes: Sequence[Take], old: Sequence[Step], policy: Policy) -> set[Take]:
    """Calls that failed for a passing reason, if dropping what the run did not see would cost a good recording."""
    seen = {take.key for take in takes}
    if all(step.key in seen or step.view.error for step in old):
        return set()
    settled = {take.key for take in takes if not take.view.error} | {step.key for step in old if step.view.error}
    failed = (take for take in takes if take.view.error and take.key not in settled)
    return {
        take
        for take in failed
        if take.is_broken or not (policy.record_errors or take.interaction.response.status in _OF_THE_REQUEST)
    }


def _worth_keeping(talk: list[Take], family: list[Step], policy: Policy) -> list[Take] | None:
    """The takes to store, or None if a failure among them would cost a good recording."""
    if not family:
        return [take for take in talk if not take.is_broken]
    good = [step for step in family if not step.view.error]
    good_at = {step.key for step in good} | {step.place for step in good}
    failed_before = Counter(step.key for step in family if step.view.error)
    hollow = _hollow(talk, good)
    succeeded = {take.key for take in talk if not take.view.error and take not in hollow}
    kept = []
    for take in talk:
        is_unwanted = take.is_broken or ((take.view.error or take in hollow) and not policy.record_errors)
        # A follow-up by id has neither the key nor the place of its old self, so any later good step counts.
        threatens = (
            is_unwanted and good and (take.key in good_at or take.place in good_at or _is_new(take, family, talk))
        )
        if threatens and take.key not in succeeded:
            return None
        if not take.is_broken and (not threatens or failed_before[take.key]):
            kept.append(take)
    return kept


def _hollow(talk: list[Take], good: list[Step]) -> set[Take]:
    """Successes in name only, where a model once answered: a blank, half a JSON value, a network's sign-in page."""
    unreadable = [take for take in talk if take.interaction.response.status == 200 and is_bare_text(take)]
    answered = (step for step in good if unreadable and (step.view.answer.text or step.view.answer.tool_calls))
    places = {step.place for step in answered if not is_bare_text(step)}
    return {take for take in unreadable if take.place in places}


def is_bare_text(step: Step) -> bool:
    body = step.interaction.response.body
    return body.form in ("empty", "text") and json_in(body.content or "") is None


def _is_new(take: Take, family: list[Step], talk: list[Take]) -> bool:
    """Whether the take is a follow-up with no counterpart among the old errors, where old good follow-ups exist."""
    keys = {other.key for other in talk}
    later = [step for step in family if step.key not in keys]
    statuses = {step.interaction.response.status for step in family if step.view.error}
    return any(not step.view.error for step in later) and take.interaction.response.status not in statuses


def _still_reachable(talk: list[Take], later: list[Step]) -> set[Step]:
    """Old turns that also follow from the new answers, and that the run did not take anew: another test's, say."""
    if not later:
        return set()
    taken = {take.place for take in talk}
    candidates = [step for step in later if step.place not in taken]
    reachable: set[Step] = set(talk)
    for step, parents in parents_of([*talk, *candidates]).items():
        if parents and reachable.issuperset(parents):
            reachable.add(step)
    return reachable
