"""Groups the findings of a run by what went wrong."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, Protocol, get_args

from tapecheck.model.finding import NO_CALLS, REWORDED, UNCHECKED, Finding, ValueDifference
from tapecheck.model.words import Passage, abridged, changes

Kind = Literal["breaking", "unchecked", "warning", "info"]  # worst first
_UNCHECKED = (*UNCHECKED, NO_CALLS, "no-recording")
_INDEX = re.compile(r"\[\d+\]")
_MOST_NAMED = 3


class Calls(Protocol):
    """Calls with one outcome, as a report's entry holds them."""

    cassette: str
    count: int
    findings: list[Finding]

    @property
    def place(self) -> str: ...


@dataclass(slots=True)
class Cause:
    """One thing that went wrong, with all the calls that show it. A finding about the whole run has none."""

    finding: Finding  # the first, which stands for all
    entries: list[Calls] = field(default_factory=list)
    evidence: dict[str, None] = field(default_factory=dict)  # each sentence once, in order

    @classmethod
    def of(cls, finding: Finding) -> Cause:
        return cls(finding, evidence={finding.evidence: None} if finding.evidence else {})

    @property
    def kind(self) -> Kind:
        finding = self.finding
        return "unchecked" if finding.rule in _UNCHECKED and finding.severity != "breaking" else finding.severity

    @property
    def label(self) -> str:
        return "not checked" if self.kind == "unchecked" else self.kind

    @property
    def message(self) -> str:
        finding = self.finding
        message = finding.summary or finding.message
        if finding.differences and (finding.rule != REWORDED or len(self.differences) == 1):
            message += f": {_in_words(finding.differences)}"
        if self.evidence:
            message = " ".join([message.removesuffix(".") + ".", *list(self.evidence)[:_MOST_NAMED]])
        return message

    @property
    def differences(self) -> list[ValueDifference]:
        """Each answer is reworded in its own way, so that cause has the differences of all its calls."""
        if self.finding.rule != REWORDED or not self.entries:
            return list(self.finding.differences)
        first_in: dict[ValueDifference, str] = {}
        for entry in self.entries:
            for difference in (one for found in entry.findings if found.rule == REWORDED for one in found.differences):
                first_in.setdefault(difference, entry.cassette)
        return [replace(one, path=f"{one.path} in {cassette}") for one, cassette in first_in.items()]

    @property
    def count(self) -> int:
        return sum(entry.count for entry in self.entries)

    @property
    def cassettes(self) -> list[str]:
        return sorted({entry.cassette for entry in self.entries if entry.cassette})

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(entry.place for entry in self.entries))


def causes_among(findings: Iterable[Finding], entries: Iterable[Calls]) -> list[Cause]:
    """Worst first, and then the most widespread. `findings` are those about the run as a whole."""
    causes: dict[Hashable, Cause] = {}

    def cause_of(finding: Finding) -> Cause:
        cause = causes.setdefault(identity_of(finding), Cause(finding))
        if finding.evidence:
            cause.evidence[finding.evidence] = None
        return cause

    for finding in findings:
        cause_of(finding)
    for entry in entries:
        for finding in entry.findings:
            known = cause_of(finding).entries
            if not known or known[-1] is not entry:
                known.append(entry)
    order = get_args(Kind)
    return sorted(causes.values(), key=lambda cause: (order.index(cause.kind), bool(cause.entries), -cause.count))


def identity_of(finding: Finding) -> Hashable:
    """Equal for the findings of one cause."""
    if finding.rule == REWORDED:
        return REWORDED
    if not finding.differences:
        return finding.rule, finding.severity, finding.path, finding.summary or finding.message
    # One edit of a template shows between other words in each test, and in more messages with each turn.
    edits = {(_INDEX.sub("[*]", one.path), edit) for one in finding.differences for edit in _edits(one)}
    return finding.rule, finding.severity, frozenset(edits)


@lru_cache(maxsize=1024)
def _edits(difference: ValueDifference) -> tuple[Passage | None, ...]:
    if difference.volatile:
        return (None,)
    return tuple(_changed_words(difference)) or (None,)


def _changed_words(difference: ValueDifference) -> list[Passage]:
    return changes(difference.recorded or "", difference.live or "")


def _in_words(differences: Iterable[ValueDifference]) -> str:
    said: dict[str, None] = {}
    for difference in differences:
        name = difference.path.removeprefix("$.request.")
        if difference.recorded is None or difference.live is None:
            said[f"{name} is {'new' if difference.recorded is None else 'gone'}"] = None
        else:
            said |= dict.fromkeys(map(_change_in_words, _changed_words(difference)))
    return ", ".join(list(said)[:_MOST_NAMED]) + (", and more" if len(said) > _MOST_NAMED else "")


def _change_in_words(change: Passage) -> str:
    old, new = (abridged(" ".join(side.split()), 100) for side in change)
    if old == new:
        return "the spacing changed"
    if old and new:
        return f"`{old}` became `{new}`"
    return f"`{old}` is gone" if old else f"`{new}` is new"
