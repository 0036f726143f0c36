"""The other recordings of an upstream, path and model, as evidence of what comes and goes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from tapecheck.drift.evidence import Evidence
from tapecheck.matching.library import Library
from tapecheck.verify.pairing import Recorded, Reference


class Peers:
    """What a contract has trimmed away was not optional, so a trimmed recording is evidence only in its cassette."""

    def __init__(self, library: Library[Recorded]) -> None:
        self._library = library
        self._evidence: dict[tuple[Hashable, str | None], Evidence] = {}  # by group, and the cassette if trimmed
        self._counts: Counter[Hashable] = Counter()
        self._generation = -1

    def gather(self) -> Iterator[None]:
        """From the recordings that are loaded, pausing after each."""
        generation, self._evidence, self._counts = self._library.generation, {}, Counter()
        for recording in self._library.recordings():
            self._evidence_of(recording).add(recording.prepared.step.view)
            self._counts[_group_of(recording)] += 1
            yield
        self._generation = generation

    def evidence_for(self, recording: Reference) -> Evidence:
        if self._generation != self._library.generation:
            self._library.rescan()
            for _ in self.gather():
                pass
        return self._evidence_of(recording)

    def count(self, recording: Reference) -> int:
        """The recordings of its group, itself among them."""
        return self._counts[_group_of(recording)]

    def _evidence_of(self, recording: Reference) -> Evidence:
        group = _group_of(recording)
        if (shared := self._evidence.get((group, None))) is None:
            shared = self._evidence[group, None] = Evidence()
        if not recording.prepared.trimmed:
            return shared
        return self._evidence.setdefault((group, recording.cassette), Evidence(also=shared))


def _group_of(recording: Reference) -> Hashable:
    view = recording.prepared.step.view
    return view.interaction.host, view.interaction.request.path, view.asked_model
