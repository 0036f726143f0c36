"""Finds the recording that a live call should be compared with, also when it equals none."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import date

from tapecheck.cassette.conversation import Step
from tapecheck.cassette.handles import Translation
from tapecheck.cassette.library import Library, Recording
from tapecheck.cassette.match import Matcher
from tapecheck.cassette.naming import name_for
from tapecheck.cassette.playback import Playback
from tapecheck.dialects.view import View


@dataclass(frozen=True, slots=True)
class Recorded:
    step: Step
    last_seen: date


class Pairer:
    """From its second turn on, a live conversation carries the model's new words and ids."""

    def __init__(self, library: Library[Recorded], matcher: Matcher) -> None:
        self.playback: Playback[Recorded] = Playback()
        self._library = library
        self._matcher = matcher
        self._translation = Translation()
        self._begun: dict[str, str] = {}  # each opening that was paired in this run, and in which cassette
        self._given: dict[str, str] = {}  # each recorded handle whose giver was paired, likewise
        self._places: dict[Hashable, list[Recording[Recorded]]] = {}
        self._indexed = -1

    def find(self, live: Step, named: str | None) -> Recording[Recorded] | None:
        """Changes nothing: a call that could not be checked must leave its recording for the retry."""
        request = self._translation.request(live.interaction.request)
        as_recorded = live
        if request != live.interaction.request:
            as_recorded = Step(View(replace(live.interaction, request=request)), self._matcher)
        for step in dict.fromkeys((as_recorded, live)):
            if queue := self._library.find(step.key, named or name_for(step.opening), named is not None):
                return self.playback.peek(queue)
        return self._by_place(as_recorded, named)

    def pair(self, live: Step, recording: Recording[Recorded]) -> None:
        recorded = recording.prepared.step
        queue = self._library.queue(recording.cassette, recording.key)
        if queue and self.playback.peek(queue) is recording:
            self.playback.take(queue)
        self.playback.mark_used(recording)
        self._translation.learn(live.view, recorded.view)
        self._begun[recorded.place.opening] = recording.cassette
        self._given |= dict.fromkeys(recorded.handed_out, recording.cassette)

    def _by_place(self, live: Step, named: str | None) -> Recording[Recorded] | None:
        self._index()
        place, request = live.place, live.interaction.request
        wanted: list[tuple[Hashable, str | None]] = []
        if place.depth:
            home = self._begun.get(place.opening)
            wanted.append((place, home or name_for(live.opening)))
            if home:  # an app may write its next message from the model's last one
                wanted.append((place[:2], home))
        given = sorted(live.mentioned & self._given.keys())
        wanted += [((request.method, request.path, handle), self._given[handle]) for handle in given]
        for key, home in wanted:
            found = [recording for recording in self._places.get(key, ()) if named in (None, recording.cassette)]
            if found:
                return min(found, key=lambda r: (r.cassette != (named or home), self.playback.was_used(r)))
        return None

    def _index(self) -> None:
        self._library.rescan()
        if self._indexed == self._library.generation:
            return
        self._indexed, self._places = self._library.generation, {}
        for recording in self._library.recordings():
            step = recording.prepared.step
            request = step.interaction.request
            keys: list[Hashable] = [(request.method, request.path, handle) for handle in step.mentioned]
            for key in [*keys, step.place, step.place[:2]] if step.place.depth else keys:
                self._places.setdefault(key, []).append(recording)
