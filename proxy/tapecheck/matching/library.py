"""The recordings of a cassette folder, indexed so that finding one costs the same however many there are."""

from __future__ import annotations

import time
from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Signature, Store, read_file, signature_of
from tapecheck.errors import CassetteError
from tapecheck.matching.match import (
    Key,
    Matcher,
    RequestLine,
    has_blanks,
    length_of,
    literal_key,
    short_key,
    text_of,
    without_range,
)
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.interaction import Interaction, Request, header
from tapecheck.redact import Redactor
from tapecheck.wire.exact_json import dumps

T = TypeVar("T")
_HEEDS_A_RANGE = (206, 416)


@dataclass(slots=True, eq=False)
class Indexed(Generic[T]):
    cassette: str
    index: int
    key: Key
    prepared: T  # all that the mode needs, so that the parsed cassette need not stay in memory

    @property
    def method_and_path(self) -> tuple[str, str]:
        return RequestLine.of(self.key)[:2]


Queue = list[Indexed[T]]  # the recordings of one request in one cassette, in order


@dataclass(slots=True)
class _Shelf(Generic[T]):
    path: str
    signature: Signature
    queues: dict[Key, Queue[T]]


class Library(Generic[T]):
    """Loads a cassette when it is first needed, and again when its file changes. Damage raises CassetteError."""

    def __init__(
        self,
        store: Store,
        matcher: Matcher,
        redactor: Redactor,
        prepare: Callable[[Cassette, Interaction], T],
        *,
        watch: bool = True,
    ) -> None:
        self.store = store
        self.generation = 0  # grows with every change, for those who derive something from the recordings
        self._matcher = matcher
        self._redactor = redactor
        self._prepare = prepare
        self._watch = watch
        self._shelves: dict[str, _Shelf[T]] = {}
        self._everywhere: dict[Key, list[Queue[T]]] = {}  # each list is sorted by cassette name
        self._spellings: dict[Key, Key] = {}  # so that a request with, say, `1.0` in it is found by its literal key
        self._with_blanks: set[Key] = set()
        self._ranges: dict[Key, dict[Key, bool]] = {}  # by key without range: those with one, and if it was heeded
        self._is_complete = False
        self._next_scan = 0.0
        self._last_read: tuple[_Shelf[T], Cassette] | None = None

    def load(self) -> Iterator[None]:
        """Loads the whole folder, pausing after each cassette."""
        for name in self.store.walk():
            if self._is_complete:
                return
            self._shelf(name)
            yield
        self._is_complete = True

    def rescan(self) -> None:
        """Notices new, changed and deleted files. In a huge folder, at most a tenth of the time goes into looking."""
        started, generation = time.monotonic(), self.generation
        if self._is_complete and (not self._watch or started < self._next_scan):
            return
        for name in sorted({*self._shelves, *self.store.walk()}):
            self._shelf(name)
        self._is_complete = True
        took = time.monotonic() - started
        self._next_scan = started + 10 * took if took > 0.02 and generation == self.generation else 0.0

    def queue(self, cassette: str, key: Key) -> Queue[T] | None:
        shelf = self._shelf(cassette)
        return shelf.queues.get(self._spellings.get(key, key)) if shelf else None

    def queue_of(self, recording: Indexed[T]) -> Queue[T]:
        """As it was loaded, with no new look at the file."""
        shelf = self._shelves.get(recording.cassette)
        return (shelf and shelf.queues.get(recording.key)) or [recording]

    def only_queue(self, key: Key) -> Queue[T] | None:
        """The request's recordings, if just one cassette has any."""
        queues = self._everywhere.get(self._spellings.get(key, key)) if self._is_complete else None
        if not queues or len(queues) > 1:
            return None
        queue, generation = queues[0], self.generation
        self._shelf(queue[0].cassette)
        return queue if generation == self.generation else self.queue(queue[0].cassette, key)

    def find(self, key: Key, cassette: str, is_named: bool) -> Queue[T] | None:
        """Looks in the request's cassette and, unless the request named that itself, then in all others by name."""
        found = self.queue(cassette, key)
        if found or is_named:
            return found or self.loosely(key, cassette)
        if self._is_complete and (found := self._first_queue(key)):
            return found
        self.rescan()
        return self._first_queue(key) or self.loosely(key, None)

    def loosely(self, key: Key, cassette: str | None) -> Queue[T] | None:
        """For a key that no recording has. `cassette` is None for all of them."""
        return self._in_any_range(key, cassette) or self._filled_in(key, cassette)

    def as_released(self, live: LiveRequest, cassette: str | None) -> Queue[T] | None:
        """Recordings by the first release, whose redaction took out other things than today's."""
        request = self._redactor.as_released(live)
        keys = [self._matcher.key(request), self._matcher.key(self._as_matched(request))]
        found = self._first_of([self._spellings.get(key, key) for key in keys], cassette)
        return found or self.loosely(keys[1], cassette)

    def recordings(self, cassette: str | None = None) -> list[Indexed[T]]:
        """Those of one cassette, or all that are loaded, in order."""
        shelves = (
            [self._shelves[name] for name in sorted(self._shelves)] if cassette is None else [self._shelf(cassette)]
        )
        return [
            recording
            for shelf in filter(None, shelves)
            for recording in sorted((r for queue in shelf.queues.values() for r in queue), key=lambda r: r.index)
        ]

    def first_recordings(self) -> list[Indexed[T]]:
        """One for each distinct request that is loaded."""
        return [queues[0][0] for queues in self._everywhere.values()]

    def interaction(self, recording: Indexed[T]) -> Interaction:
        """Reads the recording's file again, so it is for the rare call that needs more than was prepared."""
        shelf = self._shelves[recording.cassette]
        if self._last_read is None or self._last_read[0] is not shelf:
            self._last_read = shelf, self.store.read(recording.cassette)
        return self._last_read[1].interactions[recording.index]

    def as_matched(self, recording: Indexed[T]) -> Interaction:
        """The same, with the request as its key was made from it."""
        interaction = self.interaction(recording)
        return replace(interaction, request=self._as_matched(interaction.request))

    def _in_any_range(self, key: Key, cassette: str | None) -> Queue[T] | None:
        """A range counts only where a recording shows that the server heeds it."""
        whole = without_range(key)
        ranges = self._ranges.get(whole, {})
        if self._first_of([ranged for ranged, is_heeded in ranges.items() if is_heeded], cassette):
            return None
        return self._first_of([whole, *ranges], cassette)

    def _filled_in(self, key: Key, cassette: str | None) -> Queue[T] | None:
        """Recordings with a placeholder where the request has a value that only record knew to be secret."""
        sent = text_of(key) if self._with_blanks else key
        fitting = [recorded for recorded in self._with_blanks if self._redactor.fills_blanks(text_of(recorded), sent)]
        fitting.sort(key=lambda recorded: (-length_of(recorded), recorded))  # the one that says the most
        return self._first_of(fitting, cassette)

    def _first_of(self, keys: list[Key], cassette: str | None) -> Queue[T] | None:
        queues = (self._first_queue(key) if cassette is None else self.queue(cassette, key) for key in keys)
        return next(filter(None, queues), None)

    def _first_queue(self, key: Key) -> Queue[T] | None:
        names = [queue[0].cassette for queue in self._everywhere.get(key, ())]
        return next(filter(None, (self.queue(name, key) for name in names)), None)

    def _shelf(self, name: str) -> _Shelf[T] | None:
        shelf = self._shelves.get(name)
        if not self._watch and (shelf or self._is_complete):
            return shelf
        path = shelf.path if shelf else self.store.location(name)
        signature = signature_of(path)
        if shelf:
            if signature == shelf.signature:
                return shelf
            self._remove(name)
        return None if signature is None else self._add(name, path, signature)

    def _add(self, name: str, path: str, signature: Signature) -> _Shelf[T]:
        cassette = read_file(path, name)
        shelf: _Shelf[T] = _Shelf(path, signature, {})
        for index, interaction in enumerate(cassette.interactions):
            key = self._key_of(interaction.request)
            try:
                prepared = self._prepare(cassette, interaction)
            except (ValueError, OverflowError) as error:
                raise CassetteError(f"{path}: at $.interactions[{index}]: {error}") from None
            shelf.queues.setdefault(key, []).append(Indexed(name, index, key, prepared))
            if (whole := without_range(key)) is not key:
                ranges = self._ranges.setdefault(whole, {})
                ranges[key] = ranges.get(key) or interaction.response.status in _HEEDS_A_RANGE
        for key, queue in shelf.queues.items():
            insort(self._everywhere.setdefault(key, []), queue, key=lambda queue: queue[0].cassette)
        self._with_blanks.update(filter(has_blanks, shelf.queues))
        self._shelves[name] = shelf
        self.generation += 1
        return shelf

    def _as_matched(self, stored: Request) -> Request:
        """Today's rules apply to both sides, so that a new rule does not turn old recordings into misses."""
        byte_range = header(stored.headers, "range")
        headers = (("range", byte_range),) if byte_range else ()
        bare = Request(stored.method, stored.path, stored.query, headers, stored.body)
        return self._redactor.stored_request(self._redactor.request_again(bare))

    def _key_of(self, stored: Request) -> Key:
        key = self._matcher.key(self._as_matched(stored))
        if stored.body.form == "json" and not _spells(key, stored) and key is without_range(key):
            literal = literal_key(stored.method, stored.target, stored.body.encode())
            if literal and literal != key:
                self._spellings[literal] = key
            # `as_released` looks for it as it stands, since what today's rules take out depends on the calls before.
            if has_blanks(key) and (as_stored := self._matcher.key(stored)) != key:
                self._spellings[as_stored] = key
        return key

    def _remove(self, name: str) -> None:
        for key, queue in self._shelves.pop(name).queues.items():
            self._everywhere[key].remove(queue)
            if not self._everywhere[key]:
                del self._everywhere[key]
        self.generation += 1


def _spells(key: Key, request: Request) -> bool:
    """Whether the key is the request as it stands, as it is for most."""
    line, body = f"{request.method} {request.target}\n".encode(), dumps(request.body.content, sort_keys=True)
    return length_of(key) == len(line) + len(body) and key == short_key(line + body)
