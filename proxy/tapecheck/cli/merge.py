"""`tapecheck merge`."""

from __future__ import annotations

from pathlib import Path

import click

from tapecheck.cli import options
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
def merge(files: tuple[Path, ...], report: tuple[Path, ...], shards: int | None) -> None:
    """Join the JSON reports of a run's shards into one report, one verdict and one exit code.

    \b
    Example:
      tapecheck merge shard-*.json --shards 4 --report report.md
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
    conclude(merging.merge(reports, shards), report)
