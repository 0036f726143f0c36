"""Joins the reports of a run's shards into the report that one machine would have written."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice

from tapecheck.drift.night import joined, weighed
from tapecheck.errors import TapecheckError
from tapecheck.model.finding import COULD_NOT_CHECK, NO_CALLS, UNUSED, Finding, leaves_unchecked
from tapecheck.model.report import Entry, Report, Tally, Tokens, Unused, Verdict, verdict_of
from tapecheck.report.text import counted, plain, some

_MODES = ("record", "replay", "verify", "check")
_WORST_FIRST: tuple[Verdict, ...] = ("breaking", "inconclusive", "ok")
_UNMATCHED_CONTRACT = "contract-unmatched"
_SHARD = re.compile(r"([0-9]{1,6})/([0-9]{1,6})")


def merge(shards: Mapping[str, Report], expected: int | None = None) -> Report:
    """`shards` are by file name. Raises TapecheckError if they are not parts of one run."""
    _check_alike(shards)
    tallies = joined(report.tallies for report in shards.values())
    reports = _weighed_together(list(shards.values()), tallies)
    gaps = missing_shards(shards, expected) + _other_cassettes(reports)
    unused = [] if gaps else _unused(reports)
    entries = joined_entries(entry for report in reports for entry in report.interactions)
    findings = [*gaps, *dict.fromkeys(finding for report in reports for finding in _lasting(report, reports))]
    if not entries:
        findings += [finding for report in reports for finding in report.findings if finding.rule == NO_CALLS][:1]
    if unused and any(finding.rule == UNUSED for report in reports for finding in report.findings):
        names = some(list(dict.fromkeys(recording.cassette for recording in unused)), 5)
        findings.append(Finding(UNUSED, "breaking", "$", f"no shard used {counted(len(unused), 'recording')}: {names}"))

    verdicts = {_verdict(report, _lasting(report, reports)) for report in reports}
    verdicts.add(verdict_of(entries, [finding for finding in findings if finding.rule == UNUSED]))
    if gaps:
        verdicts.add("inconclusive")
    codes = [report.command_exit_code for report in reports if report.command_exit_code is not None]
    return Report(
        mode=reports[0].mode,
        verdict=min(verdicts, key=_WORST_FIRST.index),
        command_exit_code=next(filter(None, codes), 0) if codes else None,
        interactions=entries,
        findings=findings,
        unused=unused,
        notes=joined_notes(shards),
        verbatim=list(dict.fromkeys(command for report in reports for command in report.verbatim)),
        tokens=Tokens.total([report.tokens for report in reports]),
        fail_on=reports[0].fail_on,
        command=reports[0].command,
        partial=bool(gaps) or any(report.partial for report in reports),
        tallies=tallies,
    )


def _weighed_together(reports: list[Report], tallies: dict[str, Tally]) -> list[Report]:
    """A field that one shard misses may be in another's answers, or be missed by enough of them to be proven gone."""
    entries = [entry for report in reports for entry in report.interactions]
    waiting = iter(weighed(entries, tallies, reports[0].fail_on))
    together = []
    for report in reports:
        anew = report.model_copy(update={"interactions": list(islice(waiting, len(report.interactions)))})
        if verdict_of(anew.interactions) != verdict_of(report.interactions):
            anew.verdict = verdict_of_shard(anew, report.findings)
        together.append(anew)
    return together


def _check_alike(shards: Mapping[str, Report]) -> None:
    (first_name, first), *others = shards.items()
    for name, report in others:
        for what, ours, theirs in (("mode", first.mode, report.mode), ("--fail-on", first.fail_on, report.fail_on)):
            if ours != theirs:
                raise _not_one_run(f"{first_name} has {what} {ours}, and {name} has {theirs}")
    if first.mode not in _MODES:
        raise TapecheckError(plain(f"{first_name} has mode {first.mode}; only {', '.join(_MODES)} reports merge"))


def missing_shards(shards: Mapping[str, Report], expected: int | None) -> list[Finding]:
    """Only a run with --shard knows how many parts it has. For any other, `expected` has to say."""
    if not any(report.shard for report in shards.values()):
        if expected is not None and len(shards) > expected:
            raise _not_one_run(f"there are {len(shards)} of them, and --shards is {expected}")
        absent = (expected or 0) - len(shards)
        return [_gap(f"no report came from {absent} of {expected} shards")] if absent > 0 else []

    files: dict[int, str] = {}
    for name, report in shards.items():
        parsed = _SHARD.fullmatch(report.shard or "")
        if not parsed or not 1 <= int(parsed[1]) <= int(parsed[2]):
            raise _not_one_run(f"{name} is not from a run with --shard I/N")
        number, expected = int(parsed[1]), expected or int(parsed[2])
        if int(parsed[2]) != expected:
            raise _not_one_run(f"{name} is shard {report.shard}, not one of {expected}")
        if files.setdefault(number, name) != name:
            raise _not_one_run(f"{files[number]} and {name} are both shard {report.shard}")
    lacking = [f"{number}/{expected}" for number in range(1, (expected or 0) + 1) if number not in files]
    return [_gap(f"no report came from shard {some(lacking, 10)}")] if lacking else []


def _other_cassettes(reports: list[Report]) -> list[Finding]:
    keys: dict[tuple[str, int], str] = {}
    for report in reports:
        for unused in report.unused:
            if keys.setdefault((unused.cassette, unused.index), unused.key) != unused.key:
                message = f"the shards saw different versions of the cassette {unused.cassette}"
                return [_gap(message, "Run all shards on the same commit.")]
    return []


def _unused(reports: list[Report]) -> list[Unused]:
    """Shards of a resend each list what is left of their own share. Any other shard lists all that it did not use."""
    lists = [{(unused.cassette, unused.index): unused for unused in report.unused} for report in reports]
    everything = {place: unused for listed in lists for place, unused in listed.items()}
    if not (reports[0].mode == "verify" and reports[0].shard and not reports[0].command):
        for report, listed in zip(reports, lists, strict=True):
            if report.interactions:
                everything = {place: unused for place, unused in everything.items() if place in listed}
    return [everything[place] for place in sorted(everything)]


def joined_entries(entries: Iterable[Entry]) -> list[Entry]:
    merged: dict[object, Entry] = {}
    for entry in entries:
        key = (entry.cassette, entry.method, entry.host, entry.path, entry.verdict, *entry.findings)
        merged.setdefault(key, entry.model_copy(update={"count": 0})).count += entry.count
    return list(merged.values())


def _lasting(report: Report, reports: list[Report]) -> list[Finding]:
    """That one shard had no calls, or no use for a recording or a contract, says nothing about the whole run."""
    return [
        finding
        for finding in report.findings
        if finding.rule not in (NO_CALLS, UNUSED)
        and (finding.rule != _UNMATCHED_CONTRACT or all(finding in r.findings for r in reports if r.interactions))
    ]


def _verdict(report: Report, lasting: list[Finding]) -> Verdict:
    """A shard's own verdict stands, unless it rests on a finding that does not last."""
    return report.verdict if len(lasting) == len(report.findings) else verdict_of_shard(report, lasting)


def verdict_of_shard(report: Report, lasting: list[Finding]) -> Verdict:
    """That one shard had no calls is no failure."""
    verdict = verdict_of(report.interactions, lasting, report.fail_on)
    return verdict if verdict == "breaking" or report.interactions or leaves_unchecked(lasting) else "ok"


def joined_notes(shards: Mapping[str, Report]) -> list[str]:
    holders = Counter(note for report in shards.values() for note in dict.fromkeys(report.notes))
    notes = [f"Merged {counted(len(shards), 'report')}."]
    notes += [f"Each shard: {note}" for note, number in holders.items() if number == len(shards)]
    for name, report in shards.items():
        own = [note for note in report.notes if holders[note] < len(shards)]
        own += [] if report.interactions else ["It had no calls."]
        notes += [f"Shard {report.shard or name}: {note}" for note in own]
    return notes


def _gap(message: str, advice: str = "Run what is missing, and merge all the reports again.") -> Finding:
    return Finding(COULD_NOT_CHECK, "warning", "$", message, advice=advice)


def _not_one_run(cause: str) -> TapecheckError:
    return TapecheckError(plain(f"these reports are not the shards of one run: {cause}"))
