"""How commands print. Standard output belongs to the user's command, so a run's own lines go to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

import click

if TYPE_CHECKING:
    from tapecheck.errors import TapecheckError
    from tapecheck.model.report import Report


def wants_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    try:
        click.echo(text, err=True)
    except OSError:  # nobody reads on, as after `| head`; the reports and the exit code still count
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def conclude(report: Report, paths: Iterable[Path], error: TapecheckError | None = None) -> NoReturn:
    """Prints the summary, writes the reports and exits with the verdict, or with 2 for the error."""
    from tapecheck.report.files import write_report
    from tapecheck.report.terminal import summary

    if error:  # a report would call the run clean
        for note in report.notes:
            say(note)
        raise error
    say(summary(report, color=wants_color(sys.stderr)))
    for path in paths:
        write_report(report, path)
    sys.exit(report.exit_code)
