"""Weighs each lost field against all the calls of a run.

One answer cannot tell a field that was removed from one that comes and goes. A night can: the first is in the
recordings of several calls and in none of the answers. Tallies add up, so shards come to the verdict of one run.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from tapecheck.dialects.view import View
from tapecheck.drift.outline import AnswerOutline
from tapecheck.drift.shape import shape_of, trails_with_data
from tapecheck.model.finding import SEVERITIES, Finding, Grounds, Severity, Standing, leaves_unchecked, milder
from tapecheck.model.report import CallVerdict, Entry, Tally, verdict_of_call

SEVERAL, PROOF = 2, 5  # recordings that had a field which is in none of tonight's answers
Tallies = Mapping[str, Tally]  # by group


class _Scale(NamedTuple):
    """The severity of a loss, by what the night shows."""

    comes_and_goes: Severity
    once: Severity
    several: Severity
    proven: Severity


_SCALES: dict[Standing, _Scale] = {
    "essential": _Scale("breaking", "breaking", "breaking", "breaking"),
    "steady": _Scale("info", "breaking", "breaking", "breaking"),
    "optional": _Scale("info", "warning", "warning", "breaking"),
    "chosen": _Scale("info", "info", "warning", "breaking"),
    "varying": _Scale("info", "info", "info", "breaking"),
}


@dataclass(slots=True)
class _Group:
    answers: int = 0
    recordings: set[str] = field(default_factory=set)
    seen: Counter[str] = field(default_factory=Counter)
    lost: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def tally(self, seen: Mapping[str, int]) -> Tally:
        lost = {name: sorted(self.lost[name]) for name in sorted(self.lost)}
        return Tally(
            answers=self.answers, recordings=sorted(self.recordings), seen=dict(sorted(seen.items())), lost=lost
        )


class Night:
    """Counts the answers of a run as they come, at a cost for each that does not depend on the others."""

    def __init__(self) -> None:
        self._groups: defaultdict[str, _Group] = defaultdict(_Group)
        self._last_outline: Hashable = None
        self._last_trails: set[str] = set()

    def add(self, live: View, recorded: View | None = None, name: str = "", findings: Iterable[Finding] = ()) -> None:
        """`name` tells the recording from all others, so that it counts once however often it is compared."""
        live = live.unframed
        group = self._groups[group_of(recorded or live, live)]
        group.answers += 1
        outline = live.derived(AnswerOutline).fingerprint
        if outline != self._last_outline:  # most answers are built like the one before
            self._last_outline, self._last_trails = outline, trails_with_data(live.derived_or_fresh(shape_of).root)
        group.seen.update(self._last_trails)
        if recorded is None:
            return
        recording = digest_of(name)
        group.recordings.add(recording)
        for finding in findings:
            for lost in finding.grounds.fields if finding.grounds else ():
                group.lost[lost].add(recording)

    def tallies(self) -> dict[str, Tally]:
        return {
            name: group.tally({digest_of(trail): count for trail, count in group.seen.items()})
            for name, group in sorted(self._groups.items())
        }


def joined(shards: Iterable[Tallies]) -> dict[str, Tally]:
    groups: defaultdict[str, _Group] = defaultdict(_Group)
    for tallies in shards:
        for name, tally in tallies.items():
            group = groups[name]
            group.answers += tally.answers
            group.recordings.update(tally.recordings)
            group.seen.update(tally.seen)
            for lost, recordings in tally.lost.items():
                group.lost[lost].update(recordings)
    return {name: group.tally(group.seen) for name, group in sorted(groups.items())}


def group_of(recorded: View, live: View) -> str:
    """The calls that are evidence for each other. The path is the recorded one, since ids in a live path are new."""
    request, response = recorded.interaction.request, live.interaction.response
    sort = response.status, response.body.is_stream, live.error is None
    return _group_named(recorded.interaction.host, request.method, request.path, live.subject or live.asked_model, sort)


@lru_cache(maxsize=256)
def _group_named(*parts: Hashable) -> str:
    return digest_of(repr(parts))


def digest_of(text: str) -> str:
    """Tallies go into reports, and a path or a key may hold a secret that is known only later."""
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=6).hexdigest()


def severity_alone(standing: Standing, at_most: Severity) -> Severity:
    return milder(_SCALES[standing].once, at_most)


def weighed(entries: list[Entry], tallies: Tallies, fail_on: Severity) -> list[Entry]:
    """With the night's severities and counts. No earlier weighing matters, so a merge can do it anew."""
    if not tallies:
        return entries
    judged = [(entry, [_with_the_nights_severity(finding, tallies) for finding in entry.findings]) for entry in entries]
    grounds: defaultdict[Hashable, dict[str, Grounds]] = defaultdict(dict)
    calls: Counter[Hashable] = Counter()
    for entry, findings in judged:
        for finding in findings:
            if finding.grounds and finding.grounds.group in tallies:
                grounds[_cause_of(finding)][finding.grounds.group] = finding.grounds
                calls[_cause_of(finding)] += entry.count
    counts = {cause: _in_counts(grounds[cause], calls[cause], tallies) for cause in grounds}

    def rewritten(entry: Entry, findings: list[Finding]) -> Entry:
        if not any(finding.grounds for finding in findings):
            return entry
        findings = [replace(one, evidence=counts.get(_cause_of(one))) if one.grounds else one for one in findings]
        return entry.model_copy(update={"findings": findings, "verdict": _verdict(entry, findings, fail_on)})

    return [rewritten(entry, findings) for entry, findings in judged]


def may_be_lowered(finding: Finding) -> bool:
    """Whether another answer of the night could still show that the field comes and goes."""
    return finding.grounds is not None and finding.grounds.standing not in (None, "essential")


def _with_the_nights_severity(finding: Finding, tallies: Tallies) -> Finding:
    grounds = finding.grounds
    if grounds is None or grounds.standing is None or grounds.group not in tallies:
        return finding
    severities = (_severity(name, grounds.standing, tallies[grounds.group]) for name in grounds.fields)
    worst = min(severities, key=SEVERITIES.index, default=finding.severity)
    return replace(finding, severity=milder(worst, grounds.at_most))


def _cause_of(finding: Finding) -> Hashable:
    return finding.rule, finding.severity, finding.path, finding.message


def _verdict(entry: Entry, findings: list[Finding], fail_on: Severity) -> CallVerdict:
    verdict = entry.verdict
    if verdict == "breaking":  # by the findings as they were weighed before
        verdict = "inconclusive" if leaves_unchecked(findings) else "ok"
    return verdict_of_call(verdict, findings, fail_on)


def _in_counts(groups: dict[str, Grounds], calls: int, tallies: Tallies) -> str:
    """How strong the evidence for one cause is, over all the groups that show it."""
    answers = sum(tallies[name].answers for name in groups)
    tonight = f"tonight's {answers} answers"
    if not all(grounds.fields for grounds in groups.values()):
        return f"In {min(calls, answers)} of {tonight}." if answers > 1 else "In tonight's only answer."
    had = compared = seen = 0
    for name, grounds in groups.items():
        tally = tallies[name]
        clearest = min(grounds.fields, key=lambda one: (tally.seen.get(one, 0), -len(tally.lost.get(one, ()))))
        had += len(tally.lost.get(clearest, ()))
        compared += len(tally.recordings)
        seen += tally.seen.get(clearest, 0)
    if seen:
        return f"Still in {seen} of {tonight}." if answers > 1 else "Still in a part of tonight's only answer."
    recordings = f"{had} of {compared} recordings" if compared > 1 else "the only recording"
    return f"In {recordings}, and " + (f"in none of {tonight}." if answers > 1 else "not in tonight's only answer.")


def _severity(name: str, standing: Standing, tally: Tally) -> Severity:
    scale = _SCALES[standing]
    if name in tally.seen:
        return scale.comes_and_goes
    had = len(tally.lost.get(name, ()))
    if standing == "varying":  # each recording without it cancels one with it
        had -= len(tally.recordings) - had
    return scale.proven if had >= PROOF else scale.several if had >= SEVERAL else scale.once
