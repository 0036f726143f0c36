"""`tapecheck import`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tapecheck.cli import options
from tapecheck.cli.output import say
from tapecheck.errors import ConfigError


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...")
@options.cassettes
@click.option("--name", metavar="NAME", help="The cassette's name, for a single file. Default: the file's name.")
@click.option("--upstream", multiple=True, metavar="[NAME=]URL", help="Store calls to this URL under /NAME.")
@click.option("--force", is_flag=True, help="Overwrite cassettes that exist.")
@options.config
def import_(files: tuple[Path, ...], name: str | None, force: bool, **flags: Any) -> None:
    """Convert vcrpy, Ruby VCR and HAR recordings into redacted cassettes.

    A FILE may be a folder, whose layout is then kept. The files themselves are not changed. If a file or a call
    cannot be converted, the rest is still written, and the exit code is 2.

    \b
    Example:
      tapecheck import tests/vcr_cassettes session.har
    """
    from tapecheck.importers.convert import Importer
    from tapecheck.importers.sources import sources_in
    from tapecheck.report.text import counted, plain

    sources = [source for path in dict.fromkeys(files) for source in sources_in(path)]
    if name is not None:
        if len(sources) > 1:
            raise ConfigError(f"--name names one cassette, and there are {len(sources)} files")
        sources = [replace(source, name=name) for source in sources]
    importer = Importer(options.settings_from(flags), os.environ, overwrite=force)

    outcomes = []
    for source in sources:
        outcomes.append(outcome := importer.add(source))
        for problem in outcome.problems:
            say(plain(f"{source.path}: {problem}"))
        if outcome.calls:
            undated = f" ({outcome.undated:,} with no date, taken as recorded today)" if outcome.undated else ""
            target = importer.store.path(source.name)
            click.echo(plain(f"{source.path} -> {target}: {counted(outcome.calls, 'call')}{undated}"))

    written = [outcome for outcome in outcomes if outcome.calls]
    problems = sum(len(outcome.problems) for outcome in outcomes)
    if not written and not problems:
        raise ConfigError(f"there is no vcrpy, Ruby VCR or HAR recording in {', '.join(map(str, files))}")
    if upstreams := sorted({upstream for outcome in written for upstream in outcome.upstreams}):
        click.echo("No preset reaches these hosts. Point the app at /NAME on the proxy, and give record and verify:")
        for upstream in upstreams:
            click.echo(plain(f"  --upstream {upstream}"))
    calls = sum(outcome.calls for outcome in written)
    total = f"Imported {counted(calls, 'call')} into {counted(len(written), 'cassette')}"
    click.echo(f"{total}, with {counted(problems, 'problem')}." if problems else f"{total}.")
    sys.exit(2 if problems else 0)
