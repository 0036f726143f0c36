"""What other recordings of the same path and model say about what is optional."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tapecheck.dialects.view import View
from tapecheck.drift.outline import AnswerOutline
from tapecheck.drift.shape import Node, Shape

_DAYS = 14  # to either side of a recording's date
Seen = TypeVar("Seen")
Other = TypeVar("Other")


@dataclass(frozen=True, slots=True)
class Witnesses(Generic[Seen]):
    """One part of the shapes of nearby days, each with its distance in days from the compared recording."""

    days: tuple[tuple[int, Seen], ...] = ()

    def at(self, step: Callable[[Seen], Other | None]) -> Witnesses[Other]:
        return Witnesses(tuple((day, found) for day, part in self.days if (found := step(part)) is not None))

    def saw(self, odd: Callable[[Seen], bool], usual: Callable[[Seen], bool]) -> bool:
        """Whether the odd case came and went. If only newer recordings have it, it may be the very change to report."""
        last_usual = max([0, *(day for day, part in self.days if usual(part))])
        return any(day <= last_usual and odd(part) for day, part in self.days)


class Evidence:
    """Keeps one shape for each day and sort of answer, so a comparison costs the same however many recordings exist."""

    def __init__(self, views: Iterable[View] = (), *, also: Evidence | None = None) -> None:
        self._also = also
        self._shapes: dict[tuple[object, int], Shape] = {}  # by sort and day
        self._outlines: set[Hashable] = set()
        for view in views:
            self.add(view)

    def add(self, view: View) -> None:
        view = view.unframed
        key = _sort_of(view), view.interaction.recorded.toordinal()
        if (outline := (key, view.derived(AnswerOutline).fingerprint)) not in self._outlines:
            self._outlines.add(outline)
            if key not in self._shapes:
                self._shapes[key] = Shape(view.dialect.anatomy)
            self._shapes[key].take(view)

    def around(self, recorded: View) -> Witnesses[Node]:
        sort, day = _sort_of(recorded), recorded.interaction.recorded.toordinal()
        shapes = ((other - day, self._shapes.get((sort, other))) for other in range(day - _DAYS, day + _DAYS + 1))
        days = tuple((distance, shape.root) for distance, shape in shapes if shape)
        return Witnesses(days + self._also.around(recorded).days if self._also else days)


def _sort_of(view: View) -> object:
    """An error says nothing about a good answer, nor a stream about a body, nor a deletion about a listing.

    That a field is absent where nobody asked for it says nothing about a call that does.
    """
    request, response = view.interaction.request, view.interaction.response
    asked_for = view.dialect.anatomy.asked_for(view.request).text
    return request.method, response.status, response.body.is_stream, view.error is None, asked_for, view.subject
