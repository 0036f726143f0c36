"""What every form of the report says: the causes, worst first, and the verdict in words."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from tapecheck.model.finding import Finding, reaches
from tapecheck.model.report import Entry, Report
from tapecheck.report.text import counted

Kind = Literal["breaking", "unchecked", "warning", "info"]  # worst first
MISS = "replay-miss"
COULD_NOT_CHECK = "could-not-check"
NO_CALLS = "no-calls"
_UNCHECKED = (COULD_NOT_CHECK, NO_CALLS, "no-recording")
_DIFFERENCE_START = re.compile(r"(\$|method|path|query).*?: recorded (`|nothing)")
_DIFFERENCE = re.compile(r"(.+?): recorded (?:`(.*?)`|nothing), sent (?:`(.*)`|nothing)", re.S)


class Difference(NamedTuple):
    """Where a missed request departs from the closest recording."""

    path: str
    recorded: str
    sent: str


@dataclass(slots=True)
class Cause:
    """One finding, with all the calls that show it. A finding about the whole run has none."""

    finding: Finding
    entries: list[Entry] = field(default_factory=list)
    is_example: bool = False  # the other calls missed in the same way, but name other recordings

    @property
    def kind(self) -> Kind:
        finding = self.finding
        return "unchecked" if finding.rule in _UNCHECKED and finding.severity != "breaking" else finding.severity

    @property
    def label(self) -> str:
        return "not checked" if self.kind == "unchecked" else self.kind

    @property
    def path(self) -> str:
        """Empty where the finding is about a whole call or run. A miss names its paths itself."""
        return "" if self.finding.path == "$" or self.finding.rule == MISS else self.finding.path

    @property
    def parts(self) -> list[str | Difference]:
        """The message, in pieces to lay out."""
        first, *rest = parts_of(self.finding)
        return [f"for example, {first}" if self.is_example else first, *rest]

    @property
    def advice(self) -> list[str]:
        """The first thing to do, and then the alternatives."""
        return re.split(r" \| (?=or )", self.finding.advice) if self.finding.advice else []

    @property
    def calls(self) -> int:
        return calls_in(self.entries)

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(place(entry) for entry in self.entries))


@dataclass(frozen=True, slots=True)
class Headline:
    tone: Literal["ok", "breaking", "unchecked"]
    title: str
    detail: str


def causes_of(report: Report) -> list[Cause]:
    """Worst first, and then the most widespread."""
    causes: dict[tuple[object, ...], Cause] = {}

    def cause_of(finding: Finding) -> Cause:
        # One edited system prompt makes every test miss, each in its own cassette.
        differences = [part for part in parts_of(finding) if isinstance(part, Difference)]
        what = (*differences, finding.advice) if differences else finding.message
        cause = causes.setdefault((finding.rule, finding.severity, finding.path, what), Cause(finding))
        cause.is_example |= cause.finding.message != finding.message
        return cause

    for finding in report.findings:
        cause_of(finding)
    for entry in report.interactions:
        for finding in entry.findings:
            entries = cause_of(finding).entries
            if not entries or entries[-1] is not entry:
                entries.append(entry)
    order = get_args(Kind)
    return sorted(causes.values(), key=lambda cause: (order.index(cause.kind), bool(cause.entries), -cause.calls))


def parts_of(finding: Finding) -> list[str | Difference]:
    """The message of a miss is one line on the wire only, since SDKs would print a line break escaped."""
    if finding.rule != MISS:
        return [finding.message]
    first, *rest = finding.message.split(" | ")
    pieces: list[str] = []
    for piece in rest:
        if pieces and _DIFFERENCE_START.match(pieces[-1]) and not _DIFFERENCE.fullmatch(pieces[-1]):
            pieces[-1] += f" | {piece}"  # the bar was inside a value, such as a table in a prompt
        else:
            pieces.append(piece)
    return [first, *(_difference(piece) or piece for piece in pieces)]


def _difference(piece: str) -> Difference | None:
    if not (found := _DIFFERENCE.fullmatch(piece)):
        return None
    path, *values = found.groups()
    # Quotes stay where a value is empty or ends in spaces, which would not show without them.
    is_plain = all(value is None or (value and value == value.strip()) for value in values)
    return Difference(path, *("(nothing)" if v is None else v if is_plain else f"`{v}`" for v in values))


def place(entry: Entry) -> str:
    call = f"{entry.method} {entry.path}".strip()
    return f"{entry.cassette} ({call})" if entry.cassette and call else entry.cassette or call


def calls_in(entries: list[Entry]) -> int:
    return sum(entry.count for entry in entries)


def outcome(entry: Entry) -> Literal["breaking", "unchecked", "ok"]:
    if entry.verdict == "breaking" or reaches(entry.findings):
        return "breaking"
    return "ok" if entry.verdict == "ok" else "unchecked"


def tally(report: Report) -> Counter[str]:
    """The number of calls with each outcome."""
    calls: Counter[str] = Counter()
    for entry in report.interactions:
        calls[outcome(entry)] += entry.count
    return calls


def headline(report: Report, causes: list[Cause]) -> Headline:
    calls = tally(report)
    total = counted(calls.total(), "call")
    command = f" The command exited with {report.command_exit_code}." if report.command_exit_code else ""
    if report.verdict == "breaking":
        unchecked = f" {counted(calls['unchecked'], 'call')} could not be checked." if calls["unchecked"] else ""
        return Headline("breaking", "Failed", f"{_failure(report, causes, calls)}.{unchecked}{command}")
    if report.verdict == "inconclusive":
        if calls["unchecked"]:
            reason = f"{calls['unchecked']:,} of {total} went unchecked"
        else:
            reason = "part of the run went unchecked" if calls.total() else "there was no call to check"
        neither = "drift" if report.mode == "verify" else "a failure"
        return Headline("unchecked", "Could not check", f"{reason}. This is neither {neither} nor a pass.{command}")
    if command:
        return Headline("breaking", "Command failed", f"nothing broke in its {total}.{command}")
    done = {"replay": f"{total} replayed", "verify": f"no breaking change in {total}"}.get(report.mode, total)
    warnings = sum(cause.kind == "warning" for cause in causes)
    return Headline("ok", "Passed", f"{done}, with {counted(warnings, 'warning')}." if warnings else f"{done}.")


def _failure(report: Report, causes: list[Cause], calls: Counter[str]) -> str:
    at_the_bar = [cause for cause in causes if reaches([cause.finding], report.fail_on)]
    failing = [cause for cause in at_the_bar if cause.kind != "unchecked"] or at_the_bar
    share = f"{calls['breaking']:,} of {counted(calls.total(), 'call')}"
    if failing and calls["breaking"] and all(cause.finding.rule == MISS for cause in failing):
        return f"{share} could not be replayed"
    if report.fail_on == "breaking":
        found = counted(len(failing), "breaking finding")
    else:
        found = f"{counted(len(failing), 'finding')} at or above --fail-on {report.fail_on}"
    return f"{found}, in {share}" if calls["breaking"] else found


def has_drift(report: Report) -> bool:
    """Whether there are changed answers that `tapecheck accept` could take. A broken contract would stay broken."""
    failing = (
        finding
        for entry in report.interactions
        if outcome(entry) == "breaking"
        for finding in entry.findings
        if reaches([finding], report.fail_on)
    )
    return report.mode == "verify" and any(finding.rule != "contract" for finding in failing)


def unused_by_cassette(report: Report) -> list[str]:
    recordings = Counter(unused.cassette for unused in report.unused)
    return [name if number == 1 else f"{name} ({number:,})" for name, number in recordings.items()]


def tokens_spent(report: Report) -> str:
    tokens = report.tokens
    return f"Tokens spent: {tokens.input:,} in, {tokens.output:,} out." if tokens.input or tokens.output else ""
