"""The one type that drift rules, contracts, misses and fault checks all yield."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["breaking", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("breaking", "warning", "info")  # worst first


@dataclass(frozen=True, slots=True)
class Finding:
    """Equal causes must give equal findings, whichever call shows them: reports group by rule, path and message."""

    rule: str
    severity: Severity
    path: str  # a JSONPath into the view of the call
    message: str  # one line
    recorded: str | None = None  # what the cassette has at the path, as a short text
    live: str | None = None  # what came instead
    advice: str | None = None  # the first thing to do

    def scrubbed(self, clean: Callable[[str], str]) -> Finding:
        recorded, live, advice = (text and clean(text) for text in (self.recorded, self.live, self.advice))
        return Finding(self.rule, self.severity, clean(self.path), clean(self.message), recorded, live, advice)


def reaches(findings: Iterable[Finding], bar: Severity = "breaking") -> bool:
    """Whether any finding is at least as bad as `bar`."""
    failing = SEVERITIES[: SEVERITIES.index(bar) + 1]
    return any(finding.severity in failing for finding in findings)
