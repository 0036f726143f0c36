"""Which calls belong together, and where in its conversation a call stands."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tapecheck.conversation import handles
from tapecheck.conversation.pages import page_handle
from tapecheck.dialects.base import ToolCall
from tapecheck.dialects.view import View
from tapecheck.matching.match import Key, Matcher
from tapecheck.matching.naming import name_for
from tapecheck.model.interaction import Interaction
from tapecheck.model.lazy import lazy
from tapecheck.redact.prompts import digest


class Position(NamedTuple):
    """What stays the same about a turn when the model's words, its ids and the tools' results change."""

    opening: int  # a hash of the request up to the model's first turn
    depth: int  # how many turns the model has had
    said: tuple[str, ...]  # what the user has said since the first of them


class Step:
    """A stored or storable call, with what relates it to others."""

    def __init__(self, view: View, matcher: Matcher) -> None:
        self.view = view
        self._matcher = matcher

    @property
    def interaction(self) -> Interaction:
        return self.view.interaction

    @lazy
    def key(self) -> Key:
        return self._matcher.key(self.interaction.request)

    @lazy
    def opening(self) -> Key:
        return self._matcher.opening_key(self.interaction.request) if self._model_turns else self.key

    @property
    def own_name(self) -> str:
        """The cassette for it, if it names none."""
        return name_for(self.interaction.request, self._matcher, self.opening)

    @property
    def depth(self) -> int:
        return len(self._model_turns)

    @lazy
    def place(self) -> Position:
        return self._place_before(len(self.view.turns))

    @lazy
    def handed_out(self) -> frozenset[str]:
        if page := self.view.catalogue:  # what it lists was there before
            return self._cursor(page.next_cursor)
        return frozenset() if self.view.error else handles.handed_out(self.view)

    @lazy
    def mentioned(self) -> frozenset[str]:
        if page := self.view.catalogue:
            return self._cursor(page.cursor)
        return handles.mentioned(self.interaction.request, self.view.request)

    @lazy
    def answer_marks(self) -> list[Hashable]:
        """How a later request that carries this answer can be known. The surest ways come first."""
        text, calls = self.view.answer.text or "", self.view.answer.tool_calls
        return self._marks(len(self.view.turns), calls, text, text.strip())

    @lazy
    def history_marks(self) -> list[Hashable]:
        """The same for the last answer that this request carries."""
        if not self._model_turns:
            return []
        last = self.view.turns[self._model_turns[-1]]
        return self._marks(self._model_turns[-1], last.tool_calls, last.text)

    @lazy
    def _model_turns(self) -> list[int]:
        return [number for number, turn in enumerate(self.view.turns) if turn.role == "assistant"]

    def _cursor(self, cursor: str | None) -> frozenset[str]:
        return frozenset() if cursor is None else frozenset([page_handle(self.view, cursor)])

    def _place_before(self, end: int) -> Position:
        earlier = [number for number in self._model_turns if number < end]
        return Position(hash(self.opening), len(earlier), self._said(earlier[0], end) if earlier else ())

    def _said(self, start: int, end: int) -> tuple[str, ...]:
        # Digests, so that they also agree when the request is stored with `prompts = true`.
        turns = self.view.turns[start:end]
        return tuple(digest(self._matcher.mask(turn.text)) for turn in turns if turn.role == "user")

    def _marks(self, end: int, calls: Sequence[ToolCall], *texts: str) -> list[Hashable]:
        place = self.place if end == len(self.view.turns) else self._place_before(end)
        # A later turn may change the settings, such as `tool_choice`, and then has another opening.
        loosely = self.interaction.request.path, self.view.asked_model, place.depth, self._said(0, end)
        answers = dict.fromkeys(map(digest, [call.id or call.name or "" for call in calls] or dict.fromkeys(texts)))
        return [(where, answer) for where in (place, loosely) for answer in answers]


S = TypeVar("S", bound=Step)
T = TypeVar("T")


def parents_of(steps: Sequence[S]) -> dict[S, list[S]]:
    """For each step, the earlier ones whose answers its request builds on, the latest first."""
    order = {step: number for number, step in enumerate(steps)}
    answered: dict[Hashable, S] = {}
    givers: dict[str, S] = {}
    parents: dict[S, list[S]] = {}
    # Answers are read only for what some request could build on.
    has_histories = any(step.history_marks for step in steps[1:])
    has_mentions = any(step.mentioned for step in steps[1:])
    for step in steps:
        found = [answered[mark] for mark in step.history_marks if mark in answered][:1] if answered else []
        found += [givers[handle] for handle in step.mentioned if handle in givers] if givers else []
        parents[step] = sorted(set(found), key=order.__getitem__, reverse=True)
        if has_histories:
            answered |= dict.fromkeys(step.answer_marks, step)
        for handle in step.handed_out if has_mentions else ():
            givers.setdefault(handle, step)
    return parents


def conversations(steps: Sequence[S]) -> list[list[S]]:
    """Groups the steps that follow from each other or repeat a request.

    A follow-up is put behind the call that it follows, so the order does not depend on which answer was quicker.
    """
    if len(steps) <= 1:
        return [list(steps)] if steps else []
    parents = parents_of(steps)
    first_with_key: dict[Key, S] = {}
    rank: dict[S, tuple[int, ...]] = {}
    for number, step in enumerate(steps):
        rank[step] = (*(rank[parents[step][0]] if parents[step] else ()), number)
    relatives = {step: [*parents[step], first_with_key.setdefault(step.key, step)] for step in steps}
    return [sorted(group, key=rank.__getitem__) for group in groups_of(relatives)]


def groups_of(relatives: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """Those that are related, however distantly. The groups come in the order of their first members."""
    group_of = {member: [member] for member in relatives}
    for member, others in relatives.items():
        for other in others:
            small, large = sorted((group_of[member], group_of[other]), key=len)
            if small is not large:
                large += small
                group_of |= dict.fromkeys(small, large)
    return list({id(group): group for group in group_of.values()}.values())


def children_of(steps: Sequence[S]) -> dict[S, list[S]]:
    children: dict[S, list[S]] = {step: [] for step in steps}
    for step, parents in parents_of(steps).items():
        for parent in parents:
            children[parent].append(step)
    return children


def linked_to(roots: Iterable[T], links: Mapping[T, list[T]]) -> set[T]:
    """The roots with their later turns if the links lead to children, and with their earlier ones if to parents."""
    found, waiting = set(), list(roots)
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += links[step]
    return found
