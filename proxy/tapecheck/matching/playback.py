"""Which recording is next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic

from tapecheck.cassette.names import is_of_an_eval
from tapecheck.matching.library import Indexed, Queue, T
from tapecheck.matching.match import Key, digest_of
from tapecheck.model.report import Unused


class Playback(Generic[T]):
    def __init__(self) -> None:
        self._served: dict[Indexed[T], int] = {}  # by each queue's first recording
        self._used: set[tuple[str, int, Key]] = set()  # by value, since a file that is saved again is loaded anew

    def is_used_up(self, queue: Queue[T]) -> bool:
        return self._served.get(queue[0], 0) >= len(queue)

    def peek(self, queue: Queue[T]) -> Indexed[T]:
        """Equal requests get their answers in recorded order, then the last one again."""
        return queue[min(self._served.get(queue[0], 0), len(queue) - 1)]

    def take(self, queue: Queue[T]) -> Indexed[T]:
        served = self._served.get(queue[0], 0)
        if served == len(queue):
            return queue[-1]
        self._served[queue[0]] = served + 1
        self.mark_used(queue[served])
        return queue[served]

    def mark_used(self, recording: Indexed[T]) -> None:
        self._used.add((recording.cassette, recording.index, recording.key))

    def was_used(self, recording: Indexed[T]) -> bool:
        return (recording.cassette, recording.index, recording.key) in self._used

    def rewind(self, cassette: str | None = None) -> None:
        """What was used stays used."""
        self._served = {first: count for first, count in self._served.items() if cassette not in (None, first.cassette)}

    def unused(self, recordings: Iterable[Indexed[T]]) -> list[Unused]:
        return [_unused(one) for one in recordings if not self.was_used(one) and not is_of_an_eval(one.cassette)]


def _unused(recording: Indexed[T]) -> Unused:
    method, path = recording.method_and_path
    key = digest_of(recording.key)
    return Unused(cassette=recording.cassette, index=recording.index, method=method, path=path, key=key)
