"""The one type that drift rules, contracts, misses and fault checks all yield."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

Severity = Literal["breaking", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("breaking", "warning", "info")  # worst first
MISS = "replay-miss"
COULD_NOT_CHECK = "could-not-check"
INTERNAL_ERROR = "internal-error"
UNCHECKED = (COULD_NOT_CHECK, INTERNAL_ERROR)  # these rules say nothing of the app or the provider
NO_CALLS = "no-calls"
UNUSED = "unused-recordings"
NOT_FIRED = "fault-not-fired"
REWORDED = "answer-reworded"
_TEXTS = ("path", "message", "recorded", "live", "advice", "summary", "closest", "evidence")


@dataclass(frozen=True, slots=True)
class ValueDifference:
    """A value as it was recorded and as it is now, cut down to what a reader needs. None stands for no value."""

    path: str
    recorded: str | None
    live: str | None
    volatile: bool = False  # only a time or an id differs, and so it differs anew in every call

    def scrubbed(self, clean: Callable[[str], str]) -> ValueDifference:
        recorded, live = (text and clean(text) for text in (self.recorded, self.live))
        return replace(self, path=clean(self.path), recorded=recorded, live=live)


# What is known of a lost field before the night is weighed: any client reads it; it was always there; it may be left
# out; it is there when the model does something; it was seen to come and go.
Standing = Literal["essential", "steady", "optional", "chosen", "varying"]


@dataclass(frozen=True, slots=True)
class Grounds:
    """Ties a finding of verify to the report's tallies, by which it is weighed."""

    group: str = ""
    fields: tuple[str, ...] = ()  # those that were lost
    standing: Standing | None = None  # None where the severity is settled
    at_most: Severity = "breaking"


@dataclass(frozen=True, slots=True)
class Finding:
    """Equal causes must give equal findings, whichever call shows them: reports group by rule, path and message.

    Where the message has to name the call, `summary` and `differences` stand in for it.
    """

    rule: str
    severity: Severity
    path: str  # a JSONPath into the view of the call
    message: str  # one line
    recorded: str | None = None  # what the cassette has at the path, as a short text
    live: str | None = None  # what came instead
    advice: str | None = None  # the first thing to do
    # The JSON report has each of the rest only where it is set.
    alternatives: tuple[str, ...] = ()  # what else one could do
    verbatim: tuple[str, ...] = ()  # the commands, flags and lines of config with which those end
    summary: str | None = None  # the message without the differences, and without what is true of this call alone
    differences: tuple[ValueDifference, ...] = ()
    closest: str | None = None  # the recording that the differences are from
    evidence: str | None = None  # a sentence that says in counts what the whole run shows
    grounds: Grounds | None = None

    def scrubbed(self, clean: Callable[[str], str]) -> Finding:
        texts = {name: clean(text) for name in _TEXTS if (text := getattr(self, name))}
        lists = {name: tuple(map(clean, getattr(self, name))) for name in ("alternatives", "verbatim")}
        differences = tuple(difference.scrubbed(clean) for difference in self.differences)
        return replace(self, differences=differences, **lists, **texts)  # type: ignore[arg-type]

    def offering(self, words: str, to_copy: str = "") -> Finding:
        """With one more thing to do."""
        remedy, verbatim = (f"{words}: {to_copy}", (*self.verbatim, to_copy)) if to_copy else (words, self.verbatim)
        advice, *alternatives = filter(None, (self.advice, *self.alternatives, remedy))
        return replace(self, advice=advice, alternatives=tuple(alternatives), verbatim=verbatim)

    def lowered(self, severity: Severity, why: str) -> Finding:
        summary = self.summary and f"{self.summary} ({why})"
        return replace(self.capped(severity), severity=severity, message=f"{self.message} ({why})", summary=summary)

    def capped(self, severity: Severity) -> Finding:
        """The same, but no evidence can make it worse than this."""
        if self.grounds is None:
            return self
        return replace(self, grounds=replace(self.grounds, at_most=milder(severity, self.grounds.at_most)))

    def settled(self, severity: Severity) -> Finding:
        """With a severity that no evidence changes."""
        return replace(self, severity=severity, grounds=self.grounds and replace(self.grounds, standing=None))

    @property
    def remedies(self) -> list[str]:
        """The advice, and then its alternatives."""
        return [self.advice, *(f"or {other}" for other in self.alternatives)] if self.advice else []

    @property
    def line(self) -> str:
        """All that the app is told. It is one line, since SDKs would print a line break escaped."""
        return " | ".join([f"tapecheck: {self.message}", *self.remedies])


def milder(one: Severity, other: Severity) -> Severity:
    return max(one, other, key=SEVERITIES.index)


def leaves_unchecked(findings: Iterable[Finding]) -> bool:
    """Whether any finding says that something could not be checked, so that the run must not be green."""
    return any(finding.rule in UNCHECKED for finding in findings)


def reaches(findings: Iterable[Finding], bar: Severity = "breaking") -> bool:
    """Whether any finding is at least as bad as `bar`."""
    failing = SEVERITIES[: SEVERITIES.index(bar) + 1]
    return any(finding.severity in failing for finding in findings)
