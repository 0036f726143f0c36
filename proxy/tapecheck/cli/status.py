"""`tapecheck status`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from tapecheck.cli import options
from tapecheck.cli.output import conclude, say
from tapecheck.errors import TapecheckError


@click.command()
@click.argument("url", default="http://127.0.0.1:8273")
@options.report
def status(url: str, report: tuple[Path, ...]) -> None:
    """Print what a running proxy has found, and exit with the verdict that it would give if it ended now.

    It is for set-ups that drop a server's exit code. The default URL is http://127.0.0.1:8273. If no proxy answers
    there, the exit code is 3.

    \b
    Example:
      tapecheck status http://tapecheck:8273 --report report.xml
    """
    from pydantic import ValidationError

    from tapecheck.model.report import EXIT_CODES, Report
    from tapecheck.report.files import check_suffix
    from tapecheck.report.text import plain
    from tapecheck.run.remote import Unreachable, control

    for path in report:
        check_suffix(path)
    try:
        so_far = Report.model_validate(control(url, "GET", "report?as_if_ended=true"))
    except Unreachable as error:
        say(f"tapecheck status: COULD NOT CHECK: {plain(str(error))}")
        sys.exit(EXIT_CODES["inconclusive"])
    except ValidationError:
        raise TapecheckError("what answers there gave no report that this version of tapecheck can read") from None
    conclude(so_far, report)
