"""The figures of a run: rates, flips and averages. The unit is always the case, never one of its repeats."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from tapecheck.evals.results import (
    CaseAttempt,
    CaseResult,
    EvalReport,
    Flips,
    GraderResult,
    MetricResult,
    Rate,
    VariantResult,
)
from tapecheck.model.report import Tokens

_Pair = tuple[str, list[bool], list[bool]]  # a case's id, and its passes before and now
_Z = 1.959964  # for 95%


def work_out_figures(report: EvalReport) -> None:
    """From its cases. The first variant is the one that is judged, and the others are held against it."""
    cases = report.cases
    report.models = _models_in(cases)
    report.pass_rate = _rate_of(case.score for case in cases)
    report.categories = {
        name: rate
        for name in report.coverage.categories
        if (rate := _rate_of(case.score for case in cases if case.category == name))
    }
    report.flips = _flips_of((case.id, _passes(case.baseline), case.paired) for case in cases)
    for metric in report.metrics:
        _measure(metric, cases)
    for grader in report.graders:
        _tally(grader, cases)
    report.variants = [_of_variant(variant.name, report) for variant in report.variants]


def _models_in(cases: Sequence[CaseResult]) -> list[str]:
    names = {attempt.answer.get("model") for case in cases for attempt in case.attempts}
    return sorted(name for name in names if isinstance(name, str))


def _rate_of(scores: Iterable[float | None]) -> Rate | None:
    known = [score for score in scores if score is not None]
    if not known:
        return None
    low, high = wilson(fmean(known), len(known))
    return Rate(rate=fmean(known), cases=len(known), low=low, high=high)


def _flips_of(pairs: Iterable[_Pair]) -> Flips | None:
    """Both sides get as many repeats as the one with fewer. Otherwise the side with more would slip more often."""
    scores = {}
    for name, before, now in pairs:
        if repeats := min(len(before), len(now)):
            scores[name] = fmean(before[:repeats]), fmean(now[:repeats])
    if not scores:
        return None
    worse = [name for name, (old, new) in scores.items() if new < old]
    better = [name for name, (old, new) in scores.items() if new > old]
    old_rate, new_rate = (fmean(side) for side in zip(*scores.values(), strict=True))
    chance = sign_test(len(worse), len(better))
    return Flips(cases=len(scores), before=old_rate, now=new_rate, worse=worse, better=better, p_value=chance)


def _measure(metric: MetricResult, cases: Sequence[CaseResult]) -> None:
    def average(attempts: list[CaseAttempt]) -> float | None:
        """An answer without the value counts against a rate, and has no part in a mean."""
        values = [attempt.metrics[metric.name] for attempt in attempts if metric.name in attempt.metrics]
        numbers = [value or 0.0 for value in values if value is not None or metric.kind == "rate"]
        return fmean(numbers) if numbers else None

    sides = [(average(case.baseline), average(case.checked)) for case in cases]
    values = [now for _, now in sides if now is not None]
    both = [(before, now) for before, now in sides if before is not None and now is not None]
    metric.value, metric.cases = fmean(values) if values else None, len(both)
    metric.before, metric.now = (fmean(side) for side in zip(*both, strict=True)) if both else (None, None)


def _tally(grader: GraderResult, cases: Sequence[CaseResult]) -> None:
    def passes(attempts: list[CaseAttempt]) -> list[bool]:
        grades = (attempt.grades.get(grader.name) for attempt in attempts)
        return [grade.passed for grade in grades if grade and grade.passed is not None]

    grades = (attempt.grades.get(grader.name) for case in cases for attempt in case.attempts)
    grader.labels = dict(Counter(grade.label for grade in grades if grade and grade.label).most_common())
    grader.pass_rate = _rate_of(fmean(passed) for case in cases if (passed := passes(case.attempts)))
    grader.flips = _flips_of((case.id, passes(case.baseline), passes(case.attempts)) for case in cases)


def _of_variant(name: str, report: EvalReport) -> VariantResult:
    cases = [case.of_variant(name) for case in report.cases]
    checked = [attempt for case in cases for attempt in case.checked]
    metrics = [metric.model_copy() for metric in report.metrics]
    graders = [grader.model_copy() for grader in report.graders]
    for metric in metrics:
        _measure(metric, cases)
    for grader in graders:
        _tally(grader, cases)
    flips = None
    if name != report.variants[0].name:
        sides = zip(report.cases, cases, strict=True)
        flips = _flips_of((own.id, _passes(first.checked), _passes(own.checked)) for first, own in sides)
    if flips:  # two-sided, since either may be the better one
        counts = len(flips.worse), len(flips.better)
        flips.p_value = min(1.0, 2 * sign_test(max(counts), min(counts)))
    return VariantResult(
        name=name,
        pass_rate=_rate_of(case.score for case in cases),
        models=_models_in(cases),
        tokens=Tokens.total([attempt.tokens for attempt in checked]),
        median_ms=round(median(attempt.total_ms or 0 for attempt in checked)) if checked else None,
        metrics={metric.name: metric.value for metric in metrics},
        graders={grader.name: grader.pass_rate for grader in graders},
        against_first=flips,
    )


def _passes(attempts: list[CaseAttempt]) -> list[bool]:
    return [attempt.outcome == "passed" for attempt in attempts]


def wilson(rate: float, cases: int) -> tuple[float, float]:
    """The 95% interval of a rate. Where cases have scores between 0 and 1, it errs on the wide side."""
    spread = _Z * _Z / cases
    middle = (rate + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(rate * (1 - rate) / cases + spread / (4 * cases)) / (1 + spread)
    return 0.0 if rate == 0 else middle - half, 1.0 if rate == 1 else middle + half


def sign_test(worse: int, better: int) -> float:
    """The exact chance of so many of the flips being for the worse, if nothing had changed: one-sided McNemar."""
    flips = worse + better
    ways, total = 1, 1
    for count in range(better):
        ways = ways * (flips - count) // (count + 1)
        total += ways
    return total / (1 << flips)
