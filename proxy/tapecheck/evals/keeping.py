"""What a whole run leaves beside its suite."""

from __future__ import annotations

from pathlib import Path

from tapecheck.errors import ConfigError
from tapecheck.evals import history
from tapecheck.evals.baseline import write_baseline
from tapecheck.evals.results import EvalReport
from tapecheck.evals.suite import Suite
from tapecheck.report.text import counted


def keep(report: EvalReport, suite: Suite, *, save_baseline: bool, history_file: Path | None, append: bool) -> None:
    """Also gives the report its trend. A history that cannot be used must not cost the verdict."""
    if report.suite.name != suite.name:
        raise ConfigError(f"these reports are of the suite {report.suite.name!r}, and not of {suite.file}")
    if save_baseline and report.is_complete and not report.partial:
        write_baseline(suite.baseline_file, report)
        report.notes.append(f"Saved the baseline {suite.baseline_file}.")
    elif save_baseline:
        report.notes.append("The baseline was not saved, because the run is incomplete.")
    path, point = history_file or suite.history_file, history.point_of(report)
    try:
        earlier, skipped = history.read_trend(path)
        report.trend = earlier + ([point] if point else [])
        if skipped:
            report.notes.append(f"Skipped {counted(skipped, 'line')} of {path} that this version cannot read.")
        if point and append:
            history.append(path, report, point)
    except OSError as error:
        report.notes.append(f"The history {path} could not be used: {error.strerror}.")
