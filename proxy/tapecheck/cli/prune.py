"""`tapecheck prune`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from tapecheck.cli import options
from tapecheck.cli.output import say

_CAUTION = """\
A report cannot show every use. A recording also looks unused if its test was skipped or was left out by a script,
a config file or a variable, if it belongs to a suite whose report is not given, or if a test reads it as a file."""


@click.command()
@click.option(
    "--report", "first", type=options.PATH, multiple=True, required=True, help="A replay's JSON report. Takes several."
)
@click.argument("further", nargs=-1, type=options.PATH, metavar="[REPORT]...")
@click.option("--only", multiple=True, metavar="CASSETTE", help="Prune just this name, file or folder. Takes several.")
@click.option("--yes", is_flag=True, help="Delete them.")
@options.cassettes
@options.config
def prune(first: tuple[Path, ...], further: tuple[Path, ...], only: tuple[str, ...], yes: bool, **flags: Any) -> None:
    """List the recordings that none of the given replay runs used, and delete them with --yes.

    Give one report for each suite that uses the cassette folder. It refuses a run that failed or was filtered, and
    leaves alone the recordings of evals and every cassette that has changed since the run.

    \b
    Example:
      tapecheck replay --report replay.json -- pytest
      tapecheck prune --report replay.json
      tapecheck prune --report replay.json --yes
    """
    from tapecheck.commands import prune as pruner
    from tapecheck.core.context import Context
    from tapecheck.report.text import counted, plain, some

    context = Context(options.settings_from(flags), os.environ)
    pruning = pruner.prune(context, [*first, *further], delete=yes, only=only)
    for cassette, places in pruning.doomed:
        calls = len(cassette.interactions)
        numbers = some([str(place + 1) for place in places], 10)
        share = "the whole cassette" if len(places) == calls else f"call{'s' * (len(places) > 1)} {numbers} of {calls}"
        click.echo(plain(f"{cassette.name}: {share}"))
    if pruning.changed:
        say(plain(f"Left alone, as changed since the run (replay again to judge them): {some(pruning.changed, 5)}"))
    number = sum(len(places) for _, places in pruning.doomed)
    if not number:
        say("There is nothing to prune.")
        return
    say(f"\n{_CAUTION}\n")
    found = f"{counted(number, 'recording')} in {counted(len(pruning.doomed), 'cassette')}"
    if yes:
        say(f"Deleted {found}. Look over the change before you commit it.")
    else:
        say(f"Unused: {found}. --yes deletes them.")
