"""The report of a suite before any of its cases has run, with what its golden set covers."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime

from tapecheck.contract.judges import composed
from tapecheck.dialects import dialect_of
from tapecheck.evals.baseline import Baseline
from tapecheck.evals.cases import CATEGORIES, Case
from tapecheck.evals.ineffective import unread_fields
from tapecheck.evals.results import (
    AnswerSource,
    BaselineInfo,
    CaseCoverage,
    CaseResult,
    EvalReport,
    MetricResult,
    SuiteInfo,
    VariantResult,
)
from tapecheck.evals.suite import Suite, digest
from tapecheck.model.values import as_text

_QUANTILES = {"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "max": 1}


def blank_report(
    suite: Suite,
    cases: list[Case],
    baseline: Baseline | None,
    source: AnswerSource,
    repeat: int | None,
    scrub: Callable[[str], str],
) -> EvalReport:
    settings, first = suite.settings, suite.variants[0]
    results = [
        CaseResult(
            id=_public_id(case, scrub),
            number=number,
            category=scrub(case.category),
            expected=_expected_of(case, scrub),
            variables={name: digest(text) for name, text in suite.inputs_of(case).items()},
            others={variant.name: [] for variant in suite.variants[1:]},
        )
        for number, case in enumerate(cases, 1)
    ]
    path = first.path.partition("?")[0]
    model = dialect_of(path, first.request).asked_model(path, first.request)
    app = settings.function or shlex.join(settings.command or [])
    terms = settings.model_dump(exclude={"cases": True, "upstream": True, "grader": {"__all__": {"fixtures"}}})
    info = SuiteInfo(
        name=suite.name,
        digest=digest([terms, [result.model_dump() for result in results], repeat, baseline and baseline.time]),
        cases=len(cases),
        prompt_version=settings.prompt_version and scrub(settings.prompt_version),
        asked_model=model and scrub(model),
        repeat=repeat or settings.repeat,
        min_pass_rate=settings.min_pass_rate,
        significance=settings.significance,
        app=scrub(app) or None,
    )
    return EvalReport(
        mode="eval",
        verdict="inconclusive",
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        source=source,
        suite=info,
        baseline=_set_against(baseline, results) if baseline else None,
        metrics=[MetricResult(name=m.name, kind=m.kind, tolerance=m.allowed_move) for m in settings.metrics],
        variants=[VariantResult(name=variant.name) for variant in settings.variant],
        coverage=_coverage_of(cases, suite, scrub),
        cases=results,
    )


def _set_against(baseline: Baseline, results: list[CaseResult]) -> BaselineInfo:
    """Marks the cases that the baseline has no answer to. A variable that only one side has is part of the prompt."""
    for result in results:
        saved = baseline.cases.get(result.id)
        if saved is None:
            result.unpaired = "new"
        elif any(saved.variables.get(name, value) != value for name, value in result.variables.items()):
            result.unpaired = "changed"
    removed = len(baseline.cases.keys() - {result.id for result in results})
    return BaselineInfo(
        time=baseline.time, prompt_version=baseline.prompt_version, models=baseline.models, removed=removed
    )


def _public_id(case: Case, scrub: Callable[[str], str]) -> str:
    """An id that holds a secret loses it, and stays distinct."""
    clean = scrub(case.id)
    return clean if clean == case.id else f"{clean}-{digest(case.id)}"


def _expected_of(case: Case, scrub: Callable[[str], str]) -> str:
    return "" if case.expected is None else composed(scrub(as_text(case.expected)))


def _coverage_of(cases: Sequence[Case], suite: Suite, scrub: Callable[[str], str]) -> CaseCoverage:
    settings = suite.settings
    lengths = sorted(sum(map(len, suite.inputs_of(case).values())) for case in cases)
    ages = [(case, (date.today() - case.verified_at).days) for case in cases if case.verified_by and case.verified_at]
    return CaseCoverage(
        categories=dict.fromkeys(CATEGORIES, 0) | Counter(scrub(case.category) for case in cases),
        labels=dict(Counter(filter(None, (_expected_of(case, scrub) for case in cases))).most_common()),
        input_lengths={name: lengths[round(share * (len(lengths) - 1))] for name, share in _QUANTILES.items()},
        unverified=[_public_id(case, scrub) for case in cases if not (case.verified_by and case.verified_at)],
        stale=[_public_id(case, scrub) for case, age in ages if age > settings.stale_after_days],
        stale_after_days=settings.stale_after_days,
        unread=list(map(scrub, unread_fields(suite, cases))),
        passed_over=list(map(scrub, dict.fromkeys(part for case in cases for part in case.row.beside))),
    )
