"""Collects a run's calls and brings the cassette files up to date with them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.conversation import Step
from tapecheck.cassette.match import Matcher
from tapecheck.cassette.merge import Fate, Merger, Policy, Take
from tapecheck.cassette.redact import Redactor
from tapecheck.cassette.store import Signature, Store, signature_of
from tapecheck.cassette.writing import fingerprint
from tapecheck.dialects.view import View
from tapecheck.errors import CassetteError


@dataclass(slots=True)
class Reel:
    """One cassette during a run. Each save merges all takes into the old steps anew, so a later call can undo one."""

    base: Cassette
    takes: list[Take] = field(default_factory=list)
    lessons: int = 0  # the least that the redactor knew for any of the takes
    is_named: bool = False
    saved: int = 0  # how many of the takes the last save covered
    old: list[Step] = field(default_factory=list)
    foreign: set[Step] = field(default_factory=set)
    on_disk: list[Step] | None = None  # None before the first save
    signature: Signature | None = None
    fates: dict[Take, Fate] = field(default_factory=dict)
    dropped: int = 0


class Recorder:
    """`add` is for the event loop. `save` does I/O, and may run in another thread meanwhile."""

    def __init__(
        self, store: Store, matcher: Matcher, redactor: Redactor, same_shape: Callable[[View, View], bool]
    ) -> None:
        self.reels: dict[str, Reel] = {}
        self._store = store
        self._matcher = matcher
        self._redactor = redactor
        self._merger = Merger(matcher, same_shape, self._is_used_elsewhere)
        self._unsaved: set[str] = set()
        self._unsaved_lock = threading.Lock()
        self._givers: dict[Hashable, tuple[str, bool]] = {}  # by handle or mark: the cassette, and if it was named
        self._not_noted: list[tuple[Take, str, bool]] = []  # most runs build on nothing, and need not look
        self._mentions: dict[str, set[str]] = {}

    def add(self, take: Take, named: str | None, trim: Callable[[View, str], View] | None = None) -> str:
        """Returns the cassette's name. An unnamed call joins the call whose answer or id it builds on."""
        sought = [*([] if named else take.history_marks), *sorted(take.mentioned)]
        if sought:
            self._note_givers()
        givers = [self._givers[mark] for mark in sought if mark in self._givers]
        name = named or next((giver for giver, is_named in givers if not is_named), None) or take.own_name
        for handle in take.mentioned:
            cassettes = self._mentions.setdefault(handle, set())
            if len(cassettes) < 2:
                cassettes.add(name)
        self._not_noted.append((take, name, named is not None))
        if trim:
            take.view = trim(take.view, name)
        if name not in self.reels:
            self.reels[name] = Reel(Cassette(name), lessons=take.lessons, is_named=bool(named))
        reel = self.reels[name]
        reel.takes.append(take)
        reel.lessons = min(reel.lessons, take.lessons)
        with self._unsaved_lock:
            self._unsaved.update([name], (giver for giver, _ in givers))
        return name

    def redact_again(self, names: list[str]) -> dict[str, str]:
        """Takes out what later calls have shown to be secret. Returns the names that change with that, old to new."""
        renamed = {}
        for name in names:
            reel, lessons = self.reels[name], self._redactor.known.lessons
            if reel.lessons == lessons:
                continue
            takes, reel.takes, reel.lessons = reel.takes, list(map(self._redacted_again, reel.takes)), lessons
            new_name = self._redactor.text(name) if reel.is_named else name
            if not reel.is_named and takes and takes[0].opening != reel.takes[0].opening:
                new_name = reel.takes[0].own_name
            if new_name != name:
                renamed[name] = new_name
                heir = Reel(Cassette(new_name), lessons=lessons, is_named=reel.is_named)
                self.reels.setdefault(new_name, heir).takes += reel.takes
                reel.takes = []
            if takes != reel.takes:
                with self._unsaved_lock:
                    self._unsaved.update([name, new_name])
        return renamed

    def _redacted_again(self, take: Take) -> Take:
        interaction = self._redactor.again(take.interaction)
        if interaction == take.interaction:
            return take
        new = Take(View(interaction), self._matcher)
        new.number, new.is_broken = take.number, take.is_broken
        return new

    def take_unsaved(self) -> list[str]:
        with self._unsaved_lock:
            names, self._unsaved = sorted(self._unsaved), set()
        return names

    def save(self, names: list[str], policy: Policy) -> dict[str, CassetteError]:
        """Returns what went wrong, by cassette. One that cannot be saved does not hold up the others."""
        errors = {}
        try:
            with self._store.locked():
                for name in names:
                    try:
                        self._save(self.reels[name], policy)
                    except CassetteError as error:
                        errors[name] = error
        except CassetteError as error:
            errors = dict.fromkeys(names, error)
        return errors

    def _note_givers(self) -> None:
        for take, name, is_named in self._not_noted:
            for handle in take.handed_out:
                self._givers.setdefault(handle, (name, is_named))
            self._givers |= dict.fromkeys(() if is_named else take.answer_marks, (name, is_named))
        self._not_noted.clear()

    def _is_used_elsewhere(self, handle: str, cassette: str) -> bool:
        return bool(self._mentions.get(handle, set()) - {cassette})

    def _save(self, reel: Reel, policy: Policy) -> None:
        path = self._store.location(reel.base.name)
        signature = signature_of(path)
        if signature != reel.signature:
            self._read(reel)
            reel.signature = signature
        takes = sorted(reel.takes, key=lambda take: take.number)
        merged = self._merger.merge(reel.base, reel.old, takes, policy, reel.foreign)
        is_news = merged.steps != reel.on_disk or "unchanged" in merged.fates.values()
        if merged.steps and is_news:
            self._store.write(merged.cassette)
            reel.on_disk, reel.signature = merged.steps, signature_of(path)
        reel.on_disk = reel.on_disk or []
        if reel.on_disk and not takes and not merged.steps:  # its takes have moved to another name
            self._store.delete(reel.base.name)
            reel.on_disk, reel.signature = [], None
        reel.fates, reel.dropped, reel.saved = merged.fates, merged.dropped, len(takes)

    def _read(self, reel: Reel) -> None:
        """Takes in the file as it is now: at first all of it, later what someone else has added or removed."""
        cassette = self._store.read_or_empty(reel.base.name)
        steps = [Step(View(self._redactor.again(call)), self._matcher) for call in cassette.interactions]
        if reel.on_disk is None:
            reel.base, reel.old, reel.on_disk = cassette, steps, steps
            return
        ours: dict[bytes, list[Step]] = {}
        for step in reversed(reel.on_disk):
            ours.setdefault(fingerprint(step.interaction), []).append(step)
        now = [known.pop() if (known := ours.get(fingerprint(step.interaction))) else step for step in steps]
        removed = {step for left in ours.values() for step in left}
        added = [step for step, read in zip(now, steps, strict=True) if step is read]
        reel.old = [step for step in reel.old if step not in removed] + added
        reel.foreign.update(added)
        reel.base, reel.on_disk = replace(cassette, checked=reel.base.checked), now

    def tally(self) -> Counter[Fate]:
        return Counter(fate for reel in self.reels.values() for fate in reel.fates.values())
