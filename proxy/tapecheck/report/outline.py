"""What every form of the report says: the verdict in words, and the parts of a cause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tapecheck.model.causes import Cause
from tapecheck.model.finding import MISS, reaches
from tapecheck.model.report import Entry, Report
from tapecheck.report.text import counted, some


@dataclass(frozen=True, slots=True)
class Headline:
    tone: Literal["ok", "breaking", "unchecked", "info"]
    title: str
    detail: str


def title_path(cause: Cause) -> str:
    """Empty where the finding is about a whole call or run, or names its paths itself."""
    finding = cause.finding
    return "" if finding.path == "$" or finding.rule == MISS or finding.differences else finding.path


def closest(cause: Cause) -> str:
    """The recording that the differences shown are from."""
    name = cause.finding.closest or ""
    return f"{name} (for the first of these calls)" if name and len(cause.entries) > 1 else name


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
    if report.mode == "diff":
        detail = f"{counted(len(causes), 'cause')}, in {counted(calls.total(), 'recording')}."
        return Headline("info", "Changed", detail) if causes else Headline("ok", "Unchanged", "nothing to review.")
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
        if entry.verdict == "breaking"  # accept only replaces, so it takes no call that is unmatched
        for finding in entry.findings
        if reaches([finding], report.fail_on)
    )
    return report.mode == "verify" and any(finding.rule != "contract" for finding in failing)


def unused_by_cassette(report: Report) -> list[str]:
    recordings = Counter(unused.cassette for unused in report.unused)
    return [name if number == 1 else f"{name} ({number:,})" for name, number in recordings.items()]


def kept_answers(cassettes: Iterable[str]) -> list[str]:
    """The note, if one is due, on the answers that `--keep-answers` kept. It takes the cassette of each."""
    answers = Counter(cassettes)
    if not answers:
        return []
    what = "1 answer is older than its request"
    if answers.total() > 1:
        what = f"{answers.total():,} answers are older than their requests"
    return [f"{what} (--keep-answers), in {some(sorted(answers), 3)}. A plain record replaces such answers."]


def live_links(cassettes: set[str]) -> list[str]:
    if not cassettes:
        return []
    return [
        f"An answer in {some(sorted(cassettes), 3)} names a URL of the upstream itself. Without capture, an app that "
        "follows it goes live unseen. Record it again, and with --capture if this note stays."
    ]


def tokens_spent(report: Report) -> str:
    tokens = report.tokens
    lacking = f" (a count is missing in {counted(tokens.uncounted, 'answer')})" if tokens.uncounted else ""
    return f"Tokens spent: {tokens.in_words}{lacking}." if tokens.in_words else ""
