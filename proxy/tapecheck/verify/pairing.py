"""Finds the recording that a live call should be compared with, also when it equals none."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import cycle

from tapecheck.conversation.equivalents import Equivalents
from tapecheck.conversation.jobs import state_of
from tapecheck.conversation.quotes import Quotes, quotable
from tapecheck.conversation.steps import Step
from tapecheck.conversation.translation import Translation, body_with_strings
from tapecheck.dialects.view import View
from tapecheck.matching.library import Indexed, Library
from tapecheck.matching.match import Matcher
from tapecheck.matching.playback import Playback
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.interaction import Request
from tapecheck.verify.pending import Edition

_RESCAN_EVERY = 2.0  # seconds; a call with no recording must not cost a walk through the folder
_REMEMBERED_WORDINGS = 256
_SHORTEST_SURE_QUOTE = 12


@dataclass(frozen=True, slots=True)
class Recorded:
    step: Step
    last_seen: date
    edition: Edition
    trimmed: bool  # a contract with `trim = true` applies to it


Reference = Indexed[Recorded]


class Pairer:
    """From its second turn on, a live conversation carries the model's new words and ids."""

    def __init__(self, library: Library[Recorded], matcher: Matcher) -> None:
        self.playback: Playback[Recorded] = Playback()
        self._library = library
        self._matcher = matcher
        self._translation = Translation()
        self._equivalents = Equivalents(library, self.playback, matcher, lambda recording: recording.prepared.step)
        self._wordings: deque[tuple[str, str]] = deque(maxlen=_REMEMBERED_WORDINGS)  # live and recorded, latest first
        self._paired_with: dict[Hashable, Reference] = {}  # by each mark of a live answer
        self._said_again: set[Reference] = set()  # later turns whose user messages have come word for word
        self._givers: dict[str, str] = {}  # the cassette of each recorded handle whose giver was paired
        self._index: dict[tuple[str | None, Hashable], deque[Reference]] = {}  # under a cassette's name, and under None
        self._by_outcome: dict[Reference, dict[Hashable, Reference]] = {}  # by each queue's first recording
        self._indexed = -1
        self._next_rescan = 0.0

    def find(self, live: Step, named: str | None) -> Reference | None:
        """Uses nothing up: a call that could not be checked must leave its recording for the retry."""
        parent = next(filter(None, map(self._paired_with.get, live.history_marks)), None)
        if parent and named not in (None, parent.cassette):
            parent = None
        translated = self._with_request(live, self._translation.request(live.interaction.request))
        found = self._search(dict.fromkeys((translated, live)), named, parent)
        found = found or self._search_unquoted(translated, named, parent)
        if not found and (queue := self._library.loosely(translated.key, named)):
            found = self.playback.peek(queue)
        if not found and time.monotonic() > self._next_rescan:
            self._library.rescan()
            self._next_rescan = time.monotonic() + _RESCAN_EVERY
            return self.find(live, named)
        return found and self.closest(found, live.view)

    def find_as_released(self, sent: LiveRequest, live: Step, named: str | None) -> Reference | None:
        queue = self._library.as_released(sent, named)
        return self.closest(self.playback.peek(queue), live.view) if queue else None

    def index(self) -> Iterator[None]:
        """Indexes the recordings that are loaded, pausing after each."""
        generation, self._index = self._library.generation, {}
        for recording in self._library.recordings():
            self._index.setdefault((None, recording.key), deque([recording]))
            for key in _keys_of(recording.prepared.step):
                for cassette in (recording.cassette, None):
                    self._index.setdefault((cassette, key), deque()).append(recording)
            yield
        self._indexed = generation

    def closest(self, recording: Reference, live: View) -> Reference:
        """Of one request's recordings, one that went as the live call did: a retry's good answer, a job's state."""
        outcome = _outcome(live)
        if live.error or outcome == _outcome(recording.prepared.step.view):
            return recording
        queue = self._library.queue_of(recording)
        if queue[0] not in self._by_outcome:
            self._by_outcome[queue[0]] = {_outcome(other.prepared.step.view): other for other in reversed(queue)}
        return self._by_outcome[queue[0]].get(outcome, recording)

    def pair(self, live: Step, recording: Reference) -> None:
        recorded, queue = recording.prepared.step, self._library.queue_of(recording)
        while not self.playback.is_used_up(queue) and self.playback.peek(queue).index <= recording.index:
            self.playback.take(queue)
        self.playback.mark_used(recording)
        if live.place.depth and live.place.said == recorded.place.said:
            self._said_again.add(recording)
        self._translation.learn(live.view, recorded.view)
        self._paired_with |= dict.fromkeys(live.answer_marks, recording)
        self._givers |= dict.fromkeys(recorded.handed_out, recording.cassette)
        was = quotable(recorded.view)
        for place, words in quotable(live.view).items():
            if place in was:
                self._wordings.appendleft((words, was[place]))

    def _search(self, steps: dict[Step, None], named: str | None, parent: Reference | None) -> Reference | None:
        """An equal request first, then one at the same place. Each at home first, then in any cassette."""
        step = next(iter(steps))
        given = [handle for handle in sorted(step.mentioned) if handle in self._givers]
        is_on_its_own = not (named or parent or given or step.place.depth) and len(steps) == 1
        if is_on_its_own and (queue := self._library.only_queue(step.key)):  # so its home need not be named
            return self.playback.peek(queue)
        home = named or (parent and parent.cassette) or (given and self._givers[given[0]]) or step.own_name
        for equal in steps:
            if queue := self._library.queue(home, equal.key):
                return self.playback.peek(queue)
        # Its first turn may have been paired with the recording of another task that opens with the same request.
        if (parent or given) and (found := self._among_siblings(step, home)):
            return found

        marks = parent.prepared.step.answer_marks if parent else []
        wanted: list[Hashable] = [(mark, step.place) for mark in marks]
        wanted += [step.place] if step.place.depth else []
        wanted += [_use_of(handle, step) for handle in given]
        searches: list[tuple[str | None, Hashable]] = [(home, key) for key in wanted]
        if named is None:
            searches += [(None, key) for key in (*(equal.key for equal in steps), *wanted)]
        self._keep_index()
        if found := self._first_of(searches):
            return found
        # An app may write its next message from the model's last one. One that has come as recorded does not.
        found = self._first_of([(home, (mark, step.place[:2])) for mark in marks])
        return None if found in self._said_again else found

    def _search_unquoted(self, step: Step, named: str | None, parent: Reference | None) -> Reference | None:
        changed = (unquoted for unquoted in self._unquoted(step) if unquoted is not step)
        found = next(filter(None, (self._search({one: None}, named, parent) for one in changed)), None)
        if found and not self.playback.was_used(found):
            return found
        return self._among_siblings(step, named) or found

    def _among_siblings(self, step: Step, cassette: str | None) -> Reference | None:
        if not self._equivalents.has_siblings(cassette):
            return None
        queues = (self._equivalents.find(one.interaction.request, cassette) for one in self._unquoted(step))
        return next((self.playback.peek(queue) for queue in queues if queue), None)

    def _first_of(self, searches: list[tuple[str | None, Hashable]]) -> Reference | None:
        for waiting in filter(None, map(self._index.get, searches)):
            while len(waiting) > 1 and self.playback.was_used(waiting[0]):
                waiting.popleft()
            return self.playback.peek(self._library.queue_of(waiting[0]))
        return None

    def _keep_index(self) -> None:
        if self._indexed != self._library.generation:
            self._library.rescan()
            for _ in self.index():
                pass

    def _unquoted(self, step: Step) -> Iterator[Step]:
        """With the recorded words where the app has put a live answer into a new prompt."""
        recorded: dict[str, list[str]] = {}
        for now, was in self._wordings:
            recorded.setdefault(now, []).append(was)
        # The surest first: a prompt may have a short answer by chance, or quote one answer twice.
        surest = {now: was[:1] for now, was in recorded.items() if len(now) >= _SHORTEST_SURE_QUOTE}
        for wordings in (surest, recorded):
            yield self._with_request(step, _in_recorded_words(step.interaction.request, wordings))

    def _with_request(self, step: Step, request: Request) -> Step:
        if request is step.interaction.request or request == step.interaction.request:
            return step
        return Step(View(replace(step.interaction, request=request)), self._matcher)


def _in_recorded_words(request: Request, recorded: dict[str, list[str]]) -> Request:
    """Several calls may get the same words live where the recorded ones differ, and those then take turns."""
    turns = {now: cycle(was) for now, was in recorded.items() if set(was) != {now}}
    quotes = Quotes(turns)

    def unquote(_: str, text: str) -> str:
        return quotes.replaced(text, lambda now: next(turns[now]))

    return replace(request, body=body_with_strings(request.body, unquote)) if turns else request


def _keys_of(step: Step) -> Iterator[Hashable]:
    yield from (_use_of(handle, step) for handle in step.mentioned)
    if step.place.depth:
        yield step.place
        yield from ((mark, place) for mark in step.history_marks for place in (step.place, step.place[:2]))


def _use_of(handle: str, step: Step) -> Hashable:
    """Where the provider keeps the conversation, a turn is known by the id that it builds on and by what is said."""
    view, request = step.view, step.interaction.request
    said = tuple(turn.text for turn in view.turns if turn.role == "user")
    query = request.query if request.method == "GET" else ""
    return handle, request.method, request.path, query, view.asked_model, view.asks_for_a_stream, said


def _outcome(view: View) -> Hashable:
    return view.error is None, state_of(view)
