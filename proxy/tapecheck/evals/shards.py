"""Joins the reports of `eval --shard I/N`, and judges all their cases together."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from tapecheck.errors import TapecheckError
from tapecheck.evals.results import EvalReport
from tapecheck.evals.verdict import judge
from tapecheck.model.report import Tokens
from tapecheck.model.settings import first_mistake
from tapecheck.report import merge
from tapecheck.report.text import plain


def read_eval_report(path: Path) -> EvalReport:
    try:
        return EvalReport.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise TapecheckError(f"{path}: it is not UTF-8 text") from None
    except ValidationError as error:
        raise TapecheckError(f"{path} is a damaged report: {first_mistake(error)}") from None


def merged(shards: Mapping[str, EvalReport], expected: int | None, *, is_new_baseline: bool) -> EvalReport:
    """`shards` are by file name. Raises TapecheckError if they are not parts of one run."""
    (first_name, first), *_ = shards.items()
    reports = list(shards.values())
    for name, report in shards.items():
        if not report.shard:
            raise TapecheckError(plain(f"{name} is not from a run with --shard I/N"))
        if (report.suite, report.source) != (first.suite, first.source):
            cause = "differ in their suite, cases, baseline or options"
            raise TapecheckError(plain(f"these reports are not the shards of one run: {first_name} and {name} {cause}"))
    gaps = merge.missing_shards(shards, expected)
    own = (finding for report in reports for finding in report.findings if finding.rule != "grader-disagrees")
    whole = first.model_copy(
        update={
            "shard": None,
            "time": min(report.time for report in reports),
            "cases": sorted((case for report in reports for case in report.cases), key=lambda case: case.number),
            # Every shard tests the graders, and the worst showing counts.
            "graders": [
                min(tests, key=lambda test: (not test.is_unreliable, test.agreed))
                for tests in zip(*(report.graders for report in reports), strict=False)
            ],
            "interactions": merge.joined_entries(entry for report in reports for entry in report.interactions),
            "findings": [*gaps, *dict.fromkeys(own)],
            "notes": merge.joined_notes(shards),
            "tokens": Tokens.total([report.tokens for report in reports]),
        }
    )
    judge(whole, is_new_baseline=is_new_baseline)
    whole.partial = bool(gaps) or not whole.is_complete
    return whole
