"""Which recording is next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic

from tapecheck.cassette.library import Queue, Recording, T
from tapecheck.cassette.match import Key, digest_of
from tapecheck.cassette.names import is_of_an_eval
from tapecheck.model.report import Unused


class Playback(Generic[T]):
    def __init__(self) -> None:
        self._served: dict[Recording[T], int] = {}  # by each queue's first recording
        self._used: set[tuple[str, int, Key]] = set()  # by value, since a file that is saved again is loaded anew

    def is_used_up(self, queue: Queue[T]) -> bool:
        return self._served.get(queue[0], 0) >= len(queue)

    def peek(self, queue: Queue[T]) -> Recording[T]:
        """Equal requests get their answers in recorded order, then the last one again."""
        return queue[min(self._served.get(queue[0], 0), len(queue) - 1)]

    def take(self, queue: Queue[T]) -> Recording[T]:
        recording = self.peek(queue)
        self._served[queue[0]] = self._served.get(queue[0], 0) + 1
        self.mark_used(recording)
        return recording

    def mark_used(self, recording: Recording[T]) -> None:
        self._used.add((recording.cassette, recording.index, recording.key))

    def was_used(self, recording: Recording[T]) -> bool:
        return (recording.cassette, recording.index, recording.key) in self._used

    def rewind(self) -> None:
        """What was used stays used."""
        self._served.clear()

    def unused(self, recordings: Iterable[Recording[T]]) -> list[Unused]:
        return [_unused(one) for one in recordings if not self.was_used(one) and not is_of_an_eval(one.cassette)]


def _unused(recording: Recording[T]) -> Unused:
    method, path = recording.method_and_path
    key = digest_of(recording.key)
    return Unused(cassette=recording.cassette, index=recording.index, method=method, path=path, key=key)
