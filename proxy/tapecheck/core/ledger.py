"""The outcome of every call, from which the report is made."""

from __future__ import annotations

import errno
import os
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tapecheck.core.call import Call
from tapecheck.dialects.base import Answer
from tapecheck.drift.night import Night, weighed
from tapecheck.model.finding import COULD_NOT_CHECK, INTERNAL_ERROR, Finding, Severity
from tapecheck.model.report import CallVerdict, Entry, Tokens, verdict_of_call


class Outcome(NamedTuple):
    cassette: str
    method: str
    path: str
    verdict: CallVerdict
    findings: tuple[Finding, ...] = ()

    def entry(self, count: int) -> Entry:
        return Entry.model_validate(self._asdict() | {"count": count})


class Ledger:
    def __init__(self, fail_on: Severity = "breaking") -> None:
        self.findings: list[Finding] = []  # about the run as a whole
        self.notes: list[str] = []
        self.night = Night()  # what verify has seen, by which its findings are weighed
        self.hosts: set[str] = set()  # of captured calls
        self.on_news: Callable[[Outcome], None] | None = None  # told of each outcome with findings, the first time
        self.on_outcome: Callable[[Outcome], None] | None = None  # told of every one
        self.on_call: Callable[[Call, Outcome], None] | None = None  # the same, with the call that it belongs to
        self._fail_on = fail_on
        self._tokens = dict.fromkeys(Tokens.model_fields, 0)
        self._counts: dict[Outcome, int] = {}
        self._unchecked: dict[Hashable, list[Outcome]] = {}
        self._open: dict[Callable[[], Sequence[Finding]], Outcome] = {}

    @property
    def tokens(self) -> Tokens:
        return Tokens(**self._tokens)

    def outcome(
        self,
        cassette: str,
        method: str,
        path: str,
        findings: Iterable[Finding] = (),
        verdict: CallVerdict = "ok",
    ) -> Outcome:
        found = tuple(dict.fromkeys(findings))
        if found:
            verdict = verdict_of_call(verdict, found, self._fail_on)
        return Outcome(cassette, method, path, verdict, found)

    def add(self, outcome: Outcome, request: Hashable = None, call: Call | None = None) -> None:
        """With a `request` to know it by, a call that could not be checked is settled by a retry that could."""
        if call:
            call.has_outcome = True
            if self.on_call:
                self.on_call(call, outcome)
        if self.on_outcome:
            self.on_outcome(outcome)
        count = self._counts.get(outcome, 0)
        if request is not None:
            if outcome.verdict == "inconclusive":
                self._unchecked.setdefault(request, []).append(outcome)
            else:
                for earlier in self._unchecked.pop(request, ()):
                    self._settle(earlier)
        self._counts[outcome] = count + 1
        if not count and outcome.findings and self.on_news:
            self.on_news(outcome)

    def leave_open(self, outcome: Outcome, rest: Callable[[], Sequence[Finding]]) -> None:
        """Of an outcome that was added. `rest` is asked as late as can be, and replaces findings of the same rules."""
        self._open[rest] = outcome

    def complete(self) -> None:
        waiting, self._open = self._open, {}
        for rest, old in waiting.items():
            findings = rest()
            rules = {finding.rule for finding in findings}
            kept = (finding for finding in old.findings if finding.rule not in rules)
            self._swap(old, self.outcome(*old[:3], [*findings, *kept], old.verdict))

    def copy(self) -> Ledger:
        """What is added to the copy stays out of this one, and nobody is told of it."""
        self.complete()
        other = Ledger(self._fail_on)
        other.findings, other.notes, other._counts = list(self.findings), list(self.notes), dict(self._counts)
        other.night, other.hosts, other._tokens = self.night, self.hosts, self._tokens
        return other

    def add_finding(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)
            if self.on_news:
                self.on_news(Outcome("", "", "", "ok", (finding,)))

    def spend(self, answer: Answer) -> None:
        self._tokens["input"] += answer.input_tokens
        self._tokens["output"] += answer.output_tokens
        if answer.finish and not (answer.input_tokens and (answer.output_tokens or answer.finish == "refusal")):
            self._tokens["uncounted"] += 1

    def excuse(self, outcomes: Iterable[Outcome], why: str) -> None:
        """Turns breaking calls into warnings."""
        for outcome in outcomes:
            findings = (finding.lowered("warning", why) for finding in outcome.findings)
            self._swap(outcome, outcome._replace(verdict="ok", findings=tuple(findings)))

    def rename(self, cassettes: Mapping[str, str]) -> None:
        def renamed(old: Outcome) -> Outcome:
            return old._replace(cassette=cassettes.get(old.cassette, old.cassette))

        if cassettes:
            counts, self._counts = self._counts, {}
            self._open = {rest: renamed(old) for rest, old in self._open.items()}
            for old, count in counts.items():
                new = renamed(old)
                self._counts[new] = self._counts.get(new, 0) + count

    def entries(self, cassette: str | None = None) -> list[Entry]:
        """By cassette, and within one in the order in which they first came. Weighed by all calls so far."""
        self.complete()
        outcomes = [outcome for outcome in self._counts if cassette in (None, outcome.cassette)]
        outcomes.sort(key=lambda outcome: outcome.cassette)
        entries = [outcome.entry(self._counts[outcome]).on_its_host(self.hosts) for outcome in outcomes]
        return weighed(entries, self.night.tallies(), self._fail_on)

    def _settle(self, outcome: Outcome) -> None:
        findings = tuple(
            replace(f, rule="retried", severity="info", advice=None) if f.rule == COULD_NOT_CHECK else f
            for f in outcome.findings
        )
        self._swap(outcome, outcome._replace(verdict="ok", findings=findings))

    def _swap(self, old: Outcome, new: Outcome) -> None:
        """For one call."""
        if old not in self._counts:  # its cassette has got another name since
            return
        self._counts[old] -= 1
        if not self._counts[old]:
            del self._counts[old]
        self._counts[new] = self._counts.get(new, 0) + 1


def could_not_check(reason: str, advice: str | None = None) -> Finding:
    return Finding(COULD_NOT_CHECK, "warning", "$", reason, advice=advice)


def internal_error(error: BaseException | None) -> Finding:
    """Without the error's own words, which may quote a request."""
    if shortage := shortage_behind(error):
        return shortage
    frames = traceback.extract_tb(error.__traceback__) if error else []
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    message = f"tapecheck itself failed: {type(error).__name__}{place}"
    return Finding(INTERNAL_ERROR, "warning", "$", message, advice="That is a bug in tapecheck. Please report it.")


def shortage_behind(error: BaseException | None) -> Finding | None:
    """If the system has run out of something, what that was."""
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        return could_not_check("tapecheck ran out of memory", "Give it more, or make fewer large calls at once.")
    if number in (errno.EMFILE, errno.ENFILE):
        advice = "Raise the limit, or make fewer calls at once. A live call takes two handles."
        return could_not_check("tapecheck reached the limit on open files (ulimit -n)", advice)
    return None
