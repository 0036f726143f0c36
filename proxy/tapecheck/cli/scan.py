from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from tapecheck.cli import options
from tapecheck.cli.output import say
from tapecheck.errors import CassetteError


@click.command()
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[PATH]...")
@click.option("--fix", is_flag=True, help="Rewrite the cassettes without what was found.")
@options.cassettes
@options.config
def scan(paths: tuple[Path, ...], fix: bool, **flags: Any) -> None:
    """Look for secrets in cassettes, by the rules that record applies. No secret is printed.

    A PATH is a file or a folder; the default is the cassette folder. The exit code is 1 if a secret is there,
    and 2 if a file cannot be read.

    \b
    Example:
      tapecheck scan
      tapecheck scan --fix cassettes/billing
    """
    from tapecheck.commands.scan import Scanner
    from tapecheck.core.context import Context
    from tapecheck.report.text import counted, plain

    settings = options.settings_from(flags)
    if not paths and not settings.cassettes.is_dir():
        raise CassetteError(f"{settings.cassettes}: there is no such folder; give a PATH or --cassettes")
    context = Context(settings, os.environ)
    results = Scanner(settings.cassettes, context.redactor, context.matcher).scan(paths or [settings.cassettes], fix)

    for result in results:
        for place, kind in result.leaks:
            click.echo(plain(f"{result.shown}: {place}: {kind}" + (" (removed)" if result.is_fixed else "")))
        if result.new_path:
            click.echo(plain(f"{result.shown}: renamed to {context.redactor.text(str(result.new_path))}"))
        if result.error:
            say(plain(f"Error: {result.error}"))
    damaged = sum(result.error is not None for result in results)
    fixed = sum(result.is_fixed for result in results if result.leaks)
    left = sum(not result.is_fixed for result in results if result.leaks)
    counts = {"with secrets": left, "fixed": fixed, "that could not be read or written": damaged}
    outcome = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    say(f"Scanned {counted(len(results), 'file')}: {outcome or 'no secret found'}.")
    if left and not fix:
        say("To remove them, run the same command with --fix.")
    if left or fixed:
        say("Revoke any key that has been committed: it stays in the history.")
    sys.exit(2 if damaged else 1 if left else 0)
