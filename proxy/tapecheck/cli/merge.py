"""`tapecheck merge`."""

from __future__ import annotations

from pathlib import Path

import click

from tapecheck.cli import options
from tapecheck.cli.eval_ import conclude_eval, keeping_options
from tapecheck.cli.output import conclude
from tapecheck.errors import ConfigError


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="REPORT...")
@options.report
@click.option(
    "--shards",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many reports there must be. Runs with --shard I/N say so themselves.",
)
@click.option(
    "--suite", type=options.PATH, metavar="SUITE.toml", help="For evals: add the run to this suite's history."
)
@keeping_options
def merge(
    files: tuple[Path, ...],
    report: tuple[Path, ...],
    shards: int | None,
    suite: Path | None,
    save_baseline: bool,
    history: Path | None,
    no_history: bool,
) -> None:
    """Join the JSON reports of a run's shards into one report, one verdict and one exit code.

    \b
    Example:
      tapecheck merge shard-*.json --shards 4 --report report.md
      tapecheck merge eval-*.json --suite evals/triage.toml
    """
    from tapecheck.report import merge as merging
    from tapecheck.report.files import check_suffix, read_report

    reports = {str(file): read_report(file) for file in files}
    places = [file.resolve() for file in files]
    for file, place in zip(files, places, strict=True):
        if places.count(place) > 1:
            raise ConfigError(f"the report {file} is given twice")
    for path in report:
        check_suffix(path)
        if path.resolve() in places:
            raise ConfigError(f"--report {path} is also one of the reports to merge; write the result elsewhere")
    if (save_baseline or history) and not suite:
        raise ConfigError("--save-baseline and --history need --suite, the file of the suite that was run")
    if any(one.mode != "eval" for one in reports.values()):
        if suite:
            raise ConfigError("--suite is for the reports of tapecheck eval")
        conclude(merging.merge(reports, shards), report)

    from tapecheck.evals.keeping import keep
    from tapecheck.evals.shards import merged, read_eval_report
    from tapecheck.evals.suite import Suite

    whole = merged({str(file): read_eval_report(file) for file in files}, shards, is_new_baseline=save_baseline)
    if suite:
        keep(whole, Suite.read(suite), save_baseline=save_baseline, history_file=history, append=not no_history)
    conclude_eval(whole, report)
