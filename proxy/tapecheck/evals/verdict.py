"""From the results of cases to findings and a verdict. One run and merged shards go the same way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from tapecheck.evals.figures import sign_test, work_out_figures
from tapecheck.evals.results import EvalReport, GraderResult
from tapecheck.evals.wording import figure, p_value, percent
from tapecheck.model.finding import COULD_NOT_CHECK, Finding, leaves_unchecked, reaches
from tapecheck.model.values import ROUNDING
from tapecheck.report.text import counted, some

_ENOUGH_FOR_METRICS = 0.9  # of the cases; an average over fewer may have moved just by which ones they are
_ACCEPT = "Read the answers that changed. If the change is wanted, run again with --save-baseline."


def judge(report: EvalReport, *, is_new_baseline: bool = False) -> None:
    """Fills in the figures, adds the findings and sets the verdict."""
    work_out_figures(report)
    findings = [_unreliable(grader) for grader in report.graders if grader.is_unreliable]
    if report.shard is None:
        changes = list(_changes(report))
        if is_new_baseline and report.is_complete:
            changes = [replace(finding, severity="info", advice=None) for finding in changes]
        findings += [*_minimums(report), *changes, *_gaps(report, is_new_baseline), *_variants(report)]
    report.findings = [*report.findings, *findings]
    everything = [*report.findings, *(finding for entry in report.interactions for finding in entry.findings)]
    is_whole = report.is_complete and not leaves_unchecked(report.findings)
    report.verdict = "breaking" if reaches(everything) else "ok" if is_whole else "inconclusive"


def _unreliable(grader: GraderResult) -> Finding:
    message = (
        f"the grader {grader.name} agrees with {grader.agreed} of its {grader.fixtures} fixtures, and "
        f"{percent(grader.min_agreement)} are required: {some(grader.disagreements, 3)}"
    )
    advice = "Mend its rubric or function, or give it a stronger model. Until then it grades no case."
    return Finding("grader-disagrees", "breaking", "$", message, advice=advice)


def _minimums(report: EvalReport) -> Iterator[Finding]:
    """A rate fails only if it would be too low even had every open case passed."""
    unfinished = report.suite.cases - sum(case.is_complete for case in report.cases)
    least, rate = report.suite.min_pass_rate, report.pass_rate
    lost = sum(fmean(a.outcome == "failed" for a in case.attempts) for case in report.cases if case.attempts)
    if least and rate and 1 - lost / report.suite.cases < least - ROUNDING:
        message = f"the pass rate is {percent(rate.rate)}, and min_pass_rate is {percent(least)}"
        yield Finding("pass-rate-low", "breaking", "$", message)
    for grader in report.graders:
        least, rate = grader.min_pass_rate, grader.pass_rate
        if least and rate and (rate.rate * rate.cases + unfinished) / (rate.cases + unfinished) < least - ROUNDING:
            message = f"the grader {grader.name} passes {percent(rate.rate)}, and its minimum is {percent(least)}"
            yield Finding("grade-low", "breaking", "$", message)


def _changes(report: EvalReport) -> Iterator[Finding]:
    tests = [("pass-rate-dropped", "the pass rate", report.flips)]
    tests += [("grade-dropped", f"the rate of the grader {grader.name}", grader.flips) for grader in report.graders]
    for rule, what, flips in tests:
        # The tests share the level, so that adding graders does not add false alarms.
        if flips and flips.p_value <= report.suite.significance / sum(test[2] is not None for test in tests):
            message = (
                f"{what} fell from {percent(flips.before)} to {percent(flips.now)}: "
                f"{counted(len(flips.worse), 'case')} got worse and {len(flips.better)} better "
                f"({p_value(flips.p_value)})"
            )
            yield Finding(rule, "breaking", "$", message, advice=_ACCEPT)
    is_enough = report.pass_rate and report.pass_rate.cases >= _ENOUGH_FOR_METRICS * report.suite.cases
    for metric in report.metrics:
        if metric.before is None or metric.now is None:
            had_values = any(old.metrics.get(metric.name) is not None for c in report.cases for old in c.baseline)
            has_moved = had_values and metric.value is None
        else:
            has_moved = abs(metric.now - metric.before) > metric.tolerance + ROUNDING
        if has_moved:
            move = f"moved from {figure(metric.before, metric.kind)} to {figure(metric.now, metric.kind)}"
            message = f"the metric {metric.name} {move if metric.cases else 'no longer finds a number in any answer'}"
            message += f"; its tolerance is {metric.tolerance:g}"
            yield Finding("metric-moved", "breaking" if is_enough else "warning", "$", message, advice=_ACCEPT)


def _gaps(report: EvalReport, is_new_baseline: bool) -> Iterator[Finding]:
    """Where a green verdict would claim more than the run has shown."""
    checked = [attempt for case in report.cases for attempt in case.checked]
    for metric in report.metrics if checked else ():
        if all(attempt.metrics.get(metric.name) is None for attempt in checked):
            message = f"the path of the metric {metric.name} selects nothing of use in any answer"
            yield Finding("metric-empty", "warning", "$", message)
        remedies = Counter(attempt.near_misses.get(metric.name) for attempt in checked)
        for remedy, count in remedies.items():
            if remedy:
                message = f"the metric {metric.name} passes over {counted(count, 'answer')} that {remedy} would count"
                advice = f"If they should count, write {remedy}."
                yield Finding("metric-near-miss", "warning", "$", message, advice=advice)
    if report.suite.app and checked and not any(attempt.calls or attempt.breach for attempt in checked):
        message = "the app made no call through the proxy, so nothing was recorded, replayed or counted"
        advice = "If it asks a model, have it take the base URL from its SDK's variable, or set capture = true."
        yield Finding("app-made-no-call", "warning", "$", message, advice=advice)
    if checked and (is_new_baseline or report.flips):
        yield from _powerless(report, is_new_baseline)
    if is_new_baseline or not checked:
        return
    if report.baseline and not report.flips:
        message = "no case is the same as in the baseline, so there is nothing to compare"
        yield Finding(COULD_NOT_CHECK, "warning", "$", message, advice="Run with --save-baseline.")
    failing = any(attempt.outcome == "failed" for attempt in checked) and report.suite.min_pass_rate is None
    for grader in report.graders:
        failing |= bool(grader.pass_rate and grader.pass_rate.rate < 1 and grader.min_pass_rate is None)
    if failing and not report.baseline:
        message = "some cases failed, and there is neither a min_pass_rate nor a baseline to tell if that is too many"
        yield Finding(COULD_NOT_CHECK, "warning", "$", message, advice="Set one, or run with --save-baseline.")


def _powerless(report: EvalReport, is_new_baseline: bool) -> Iterator[Finding]:
    """With no minimum, and so few passes in the baseline that losing them all would not be significant."""
    sides = (case.attempts if is_new_baseline else case.baseline for case in report.cases)
    passing = sum(any(attempt.outcome == "passed" for attempt in attempts) for attempts in sides)
    if report.suite.min_pass_rate is None and sign_test(passing, 0) > report.suite.significance:
        message = (
            f"the baseline passes {counted(passing, 'case')}, too few for any drop to be significant, and there is no "
            "min_pass_rate, so no wrong answer can fail this suite by its pass rate"
        )
        yield Finding("baseline-too-small", "warning", "$", message, advice="Set min_pass_rate, or add cases.")


def _variants(report: EvalReport) -> Iterator[Finding]:
    least, seen = report.suite.min_pass_rate, dict[tuple[str, ...], str]()
    for number, variant in enumerate(report.variants):
        if number and least and variant.pass_rate and variant.pass_rate.rate < least:
            message = (
                f'the variant "{variant.name}" passes {percent(variant.pass_rate.rate)}, and min_pass_rate is '
                f"{percent(least)}; only the first variant decides the verdict"
            )
            yield Finding("variant-low", "warning", "$", message)
        attempts = [attempt for case in report.cases for attempt in case.of_variant(variant.name).checked]
        asked = tuple(attempt.asked for attempt in attempts if attempt.calls)
        if asked and (twin := seen.setdefault(asked, variant.name)) != variant.name:
            message = f'the variants "{twin}" and "{variant.name}" sent the same requests'
            advice = "If they are meant to differ, check that the app reads what their env sets."
            yield Finding("variants-alike", "warning", "$", message, advice=advice)
