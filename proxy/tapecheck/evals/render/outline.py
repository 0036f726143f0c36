"""What every form of an eval's report says."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from tapecheck.evals.results import CaseCoverage, CaseResult, EvalReport, Flips, Rate, VariantResult
from tapecheck.evals.wording import counts, figure, p_value, percent, said
from tapecheck.model.causes import Cause
from tapecheck.model.finding import MISS
from tapecheck.model.words import excerpts
from tapecheck.report.outline import Headline, tokens_spent
from tapecheck.report.text import counted, some

_RUNS_IN_A_TABLE = 8


@dataclass(frozen=True, slots=True)
class Table:
    titles: tuple[str, ...]
    rows: list[tuple[str, ...]]


def headline(report: EvalReport) -> Headline:
    rate, unchecked = report.pass_rate, report.cases_due - sum(bool(case.checked) for case in report.cases)
    detail = f"{percent(rate.rate)} of {counted(rate.cases, 'case')} pass" if rate else "no case was checked"
    detail += f' in the variant "{report.variants[0].name}"' if rate and len(report.variants) > 1 else ""
    detail += f"; {unchecked:,} more could not be checked" if unchecked and rate else ""
    detail += f" in shard {report.shard}; tapecheck merge judges the whole run." if report.shard else "."
    if report.verdict == "breaking":
        rules = dict.fromkeys(cause.finding.rule for cause in report.causes if cause.kind == "breaking")
        return Headline("breaking", "Failed", f"{detail} It fails on {', '.join(rules)}.")
    if report.verdict == "inconclusive":
        return Headline("unchecked", "Could not check", f"{detail} This is neither a failure nor a pass.")
    return Headline("ok", "Passed", detail)


def causes(report: EvalReport) -> list[Cause]:
    """Without the calls that show them, which are all to one place. A miss that says what changed goes first."""
    found = [Cause.of(cause.finding) for cause in report.causes]
    return sorted(found, key=lambda cause: not (cause.finding.rule == MISS and cause.finding.differences))


def facts(report: EvalReport) -> list[tuple[str, str]]:
    suite = report.suite
    about = [suite.name, *([f"prompt {suite.prompt_version}"] if suite.prompt_version else []), report.source]
    lines = [("Suite", ", ".join(about + ([f"{suite.repeat} repeats"] if suite.repeat > 1 else [])))]
    if suite.app:
        lines.append(("App", suite.app))
        lines += [("Model", some(report.models, 3))] if report.models else []
    elif report.models and report.models != [suite.asked_model]:
        lines.append(("Model", f"asked for {suite.asked_model or 'none'}, answered by {some(report.models, 3)}"))
    elif suite.asked_model:
        lines.append(("Model", suite.asked_model))
    if report.pass_rate:
        least = "" if suite.min_pass_rate is None else f", minimum {percent(suite.min_pass_rate)}"
        rate = report.pass_rate
        lines.append(("Pass rate", f"{percent(rate.rate)} (95% interval {_interval(rate)}){least}"))
    if baseline := report.baseline:
        about = [f"of {baseline.time[:10]}"]
        about += [f"prompt {baseline.prompt_version}"] if baseline.prompt_version else []
        about += [f"answered by {some(baseline.models, 3)}"] if baseline.models not in ([], report.models) else []
        lines.append(("Baseline", ", ".join(about)))
        lines += [("Since then", _change(report.flips))] if report.flips else []
        left_out = Counter(str(case.unpaired) for case in report.cases if case.unpaired)
        left_out["removed"] = baseline.removed
        if +left_out:
            lines.append(("Not compared", ", ".join(f"{count:,} {why}" for why, count in (+left_out).items())))
    return lines


def tables(report: EvalReport) -> list[Table]:
    categories = [
        (name, f"{rate.cases:,}", percent(rate.rate), _interval(rate)) for name, rate in report.categories.items()
    ]
    metrics = []
    for metric in report.metrics if report.pass_rate else ():
        before, now, value = (figure(number, metric.kind) for number in (metric.before, metric.now, metric.value))
        change = f"{before} to {now} in {counted(metric.cases, 'case')}" if metric.cases else ""
        tolerance = figure(metric.tolerance, metric.kind).replace("%", " points")
        metrics.append((metric.name, value, change, tolerance))
    graders = [
        (
            grader.name,
            f"{grader.agreed} of {grader.fixtures} fixtures",
            f"{percent(grader.pass_rate.rate)} of {grader.pass_rate.cases:,}" if grader.pass_rate else "",
            counts(grader.labels),
            _change(grader.flips) if grader.flips else "",
        )
        for grader in report.graders
    ]
    found = [
        Table(("Category", "Cases", "Pass rate", "95% interval"), list(categories) if len(categories) > 1 else []),
        Table(("Metric", "Value", "Since the baseline", "Tolerance"), list(metrics)),
        Table(("Grader", "Agreement", "Pass rate", "Verdicts", "Since the baseline"), list(graders)),
    ]
    return [_without_empty_columns(table) for table in found if table.rows]


def variants(report: EvalReport) -> Table | None:
    """A column for each."""

    def column(variant: VariantResult) -> list[str]:
        rate, flips = variant.pass_rate, variant.against_first
        return [
            f"{percent(rate.rate)} of {rate.cases:,}" if rate else "",
            _interval(rate) if rate else "",
            f"{len(flips.worse):,} worse, {len(flips.better):,} better ({p_value(flips.p_value)})" if flips else "",
            *(figure(variant.metrics.get(metric.name), metric.kind) for metric in report.metrics),
            *(percent(grade.rate) if (grade := variant.graders.get(g.name)) else "" for g in report.graders),
            some(variant.models, 2),
            variant.tokens.in_words,
            "" if variant.median_ms is None else f"{variant.median_ms:,} ms",
        ]

    if not any(variant.pass_rate for variant in report.variants):
        return None
    names = ["Pass rate", "95% interval", "Against the first", *(metric.name for metric in report.metrics)]
    names += [*(f"Grader {grader.name}" for grader in report.graders), "Model", "Tokens", "Median latency"]
    rows = zip(names, *map(column, report.variants), strict=True)
    return Table(("Variant", *(variant.name for variant in report.variants)), [row for row in rows if any(row[1:])])


def disputed(report: EvalReport) -> list[CaseResult]:
    """The cases that one variant passes more often than another."""
    flips = [variant.against_first for variant in report.variants if variant.against_first]
    ids = {name for one in flips for name in (*one.worse, *one.better)}
    return [case for case in report.cases if case.id in ids]


def disputes(report: EvalReport) -> Table:
    def row(case: CaseResult) -> tuple[str, ...]:
        """Long answers are cut down to where they differ."""
        sides = [case.of_variant(name) for name in names]
        first, *others = (answers(side)[1] or gist(side) for side in sides)
        texts = [excerpts(first, others[0])[0], *(excerpts(first, other)[1] for other in others)]
        return case.id, *(f"{side.outcome}: {text}" for side, text in zip(sides, texts, strict=True))

    names = [variant.name for variant in report.variants]
    return Table(("Case", *names), list(map(row, disputed(report))))


def runs(report: EvalReport) -> Table:
    rows = [
        (
            point.time[:16].replace("T", " "),
            point.prompt_version or "",
            some(point.models, 2),
            percent(point.pass_rate) + ("" if point.complete else " (incomplete)"),
            *(figure(point.metrics.get(metric.name), metric.kind) for metric in report.metrics),
            point.verdict + (" (replay)" if point.source == "replay" else ""),
        )
        for point in report.trend[-_RUNS_IN_A_TABLE:]
    ]
    titles = ("Run (UTC)", "Prompt", "Model", "Pass rate", *(metric.name for metric in report.metrics), "Verdict")
    return _without_empty_columns(Table(titles, list(rows)))


def coverage(covered: CaseCoverage) -> list[tuple[str, str]]:
    lengths = ", ".join(f"{name} {length:,}" for name, length in covered.input_lengths.items())
    lines = [("Categories", counts(covered.categories)), ("Expected", counts(covered.labels))]
    lines.append(("Input length", f"{lengths} characters"))
    lines.append(("Fields not read", some(covered.unread, 8)))
    lines.append(("No cases in", some(covered.passed_over, 8)))
    if covered.unverified:
        lines.append(("Unverified", f"{counted(len(covered.unverified), 'case')}: {some(covered.unverified, 5)}"))
    if covered.stale:
        age = f"{counted(len(covered.stale), 'case')} verified more than {covered.stale_after_days} days ago"
        lines.append(("Stale", f"{age}: {some(covered.stale, 5)}"))
    return [line for line in lines if line[1]]


def groups(report: EvalReport) -> dict[str, list[CaseResult]]:
    """The cases worth a look, the most pressing first. Each stands in one group."""
    worse, better = (set(report.flips.worse), set(report.flips.better)) if report.flips else (set(), set())
    found: dict[str, list[CaseResult]] = {}
    for case in report.cases:
        fits = {
            "Got worse": case.id in worse,
            "Got better": case.id in better,
            "Failed": case.outcome == "failed",
            "Failed by a grader": any(g.passed is False for a in case.attempts for g in a.grades.values()),
            "Not checked": not all(case.of_variant(name).is_complete for name in ("", *case.others)),
        }
        found = found or {title: [] for title in fits}
        if title := next((title for title, is_so in fits.items() if is_so), None):
            found[title].append(case)
    return {title: cases for title, cases in found.items() if cases}


def reasons(case: CaseResult) -> list[str]:
    """Why it did not pass."""
    lines = [reason for attempt in case.attempts for reason in attempt.reasons]
    for attempt in case.attempts:
        for name, grade in attempt.grades.items():
            if not grade.passed:
                lines.append(": ".join(filter(None, (f"grader {name}", grade.label, grade.reason))))
    for name, attempts in case.others.items():
        lines += [f"{name}: {attempt.reasons[0]}" for attempt in attempts if attempt.outcome == "unchecked"]
    if case.score is not None and 0 < case.score < 1:
        lines.insert(0, f"passed {round(case.score * len(case.checked))} of {len(case.checked)} times")
    return list(dict.fromkeys(lines))


def answers(case: CaseResult) -> tuple[str | None, str | None]:
    """The baseline's and today's. Of several, a wrong one today is set against a right one before."""
    before = min(case.baseline, key=lambda attempt: attempt.outcome == case.outcome, default=None)
    now = min(case.attempts, key=lambda attempt: attempt.outcome != case.outcome, default=None)
    return said(before.answer) if before else None, said(now.answer) if now and now.answer else None


def gist(case: CaseResult) -> str:
    return "; ".join(reasons(case)[:2]) or f"now answers {answers(case)[1]}"


def notes(report: EvalReport) -> list[str]:
    attempts = [attempt for case in report.cases for attempt in case.checked]
    used = {path for attempt in attempts for path, has_selected in attempt.optional.items() if has_selected}
    idle = dict.fromkeys(path for attempt in attempts for path in attempt.optional if path not in used)
    unused = [f"The optional check on {path} found nothing to check in any answer." for path in idle]
    return [*report.notes, *unused, *filter(None, [tokens_spent(report)])]


def _interval(rate: Rate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def _change(flips: Flips) -> str:
    if not flips.worse and not flips.better:
        return f"no flip in {counted(flips.cases, 'case')}"
    rates = f"{percent(flips.before)} to {percent(flips.now)} in {counted(flips.cases, 'case')}"
    return f"{rates}: {len(flips.worse):,} worse, {len(flips.better):,} better ({p_value(flips.p_value)})"


def _without_empty_columns(table: Table) -> Table:
    kept = [index for index in range(len(table.titles)) if any(row[index] for row in table.rows)]
    titles, *rows = (tuple(row[index] for index in kept) for row in (table.titles, *table.rows))
    return Table(titles, rows)
