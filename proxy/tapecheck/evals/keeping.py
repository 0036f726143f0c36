"""What a whole run leaves beside its suite: the baseline if asked to, and a JSON line in the history.

Every line has its own version, since releases of all ages append to one file.
"""

from __future__ import annotations

import json
import os
from collections import deque
from pathlib import Path

from tapecheck.cassette import disk
from tapecheck.errors import ConfigError
from tapecheck.evals.baseline import write_baseline
from tapecheck.evals.results import EvalReport, TrendPoint
from tapecheck.evals.suite import Suite
from tapecheck.report.text import counted
from tapecheck.wire.exact_json import dumps

_VERSION = 1
_MOST_POINTS = 60
_LETTERS = {"passed": "P", "failed": "F", "unchecked": "?"}


def keep(report: EvalReport, suite: Suite, *, save_baseline: bool, history_file: Path | None, append: bool) -> None:
    """Also gives the report its trend. A history that cannot be used must not cost the verdict."""
    if report.suite.name != suite.name:
        raise ConfigError(f"these reports are of the suite {report.suite.name!r}, and not of {suite.file}")
    if save_baseline and report.is_complete and not report.partial:
        write_baseline(suite.baseline_file, report)
        report.notes.append(f"Saved the baseline {suite.baseline_file}.")
    elif save_baseline:
        report.notes.append("The baseline was not saved, because the run is incomplete.")
    path, point = history_file or suite.history_file, _point_of(report)
    try:
        earlier, skipped = _read_trend(path)
        report.trend = earlier + ([point] if point else [])
        if skipped:
            report.notes.append(f"Skipped {counted(skipped, 'line')} of {path} that this version cannot read.")
        if point and append:
            _append(path, report, point)
    except OSError as error:
        report.notes.append(f"The history {path} could not be used: {error.strerror}.")


def _point_of(report: EvalReport) -> TrendPoint | None:
    """None for a run in which no case could be checked."""
    if report.pass_rate is None:
        return None
    return TrendPoint(
        time=report.time,
        source=report.source,
        prompt_version=report.suite.prompt_version,
        models=report.models,
        verdict=report.verdict,
        complete=report.is_complete,
        pass_rate=round(report.pass_rate.rate, 4),
        metrics={metric.name: metric.value and round(metric.value, 4) for metric in report.metrics},
    )


def _append(path: Path, report: EvalReport, point: TrendPoint) -> None:
    """Raises OSError."""
    line = {
        "version": _VERSION,
        **point.model_dump(),
        "asked_model": report.suite.asked_model,
        "graders": {grader.name: grader.pass_rate and round(grader.pass_rate.rate, 4) for grader in report.graders},
        "cases": {case.id: "".join(_LETTERS[attempt.outcome] for attempt in case.attempts) for case in report.cases},
    }
    with disk.locked(path.parent), path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        is_torn = file.read(1) not in (b"", b"\n")  # a crash in the last run must not cost this one's line too
        file.write(b"\n" * is_torn + dumps(line) + b"\n")


def _read_trend(path: Path) -> tuple[list[TrendPoint], int]:
    """The latest runs that asked the provider, and the number of lines that could not be read. Raises OSError."""
    points: deque[TrendPoint] = deque(maxlen=_MOST_POINTS - 1)
    skipped = 0
    if not path.exists():
        return [], 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in filter(str.strip, file):
            try:
                entry = json.loads(line)
                point = TrendPoint.model_validate(entry)
            except (ValueError, RecursionError):
                skipped += 1
                continue
            if entry.get("version") != _VERSION:
                skipped += 1
            elif point.source != "replay":
                points.append(point)
    return sorted(points, key=lambda point: point.time), skipped
