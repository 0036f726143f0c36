"""`tapecheck compare`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from tapecheck.cli import options
from tapecheck.cli.eval_ import cost_options, progress
from tapecheck.cli.output import say, wants_color
from tapecheck.errors import ConfigError


@click.command()
@click.argument("names", nargs=-1, metavar="[CASSETTE]...")
@click.option("--model", metavar="NAME", help="The model to ask in place of the recorded one.")
@click.option("--system", type=options.PATH, metavar="FILE", help="Holds the system prompt to use instead.")
@click.option("--grader", metavar="SUITE.toml:NAME", help="A pairwise grader that says which answer is better.")
@cost_options
@options.upstream
@options.cassettes
@click.option("--report", type=options.PATH, multiple=True, help="Write a .html, .md or .json report. Repeatable.")
@options.config
def compare(names: tuple[str, ...], model: str | None, system: Path | None, grader: str | None, **flags: Any) -> None:
    """Send recorded calls again with another model or system prompt, and show old and new answers side by side.

    It is for reading: no cassette changes, and nothing passes or fails. A CASSETTE is a name, a folder of names or a
    file; the default is all but those of evals.

    \b
    Example:
      tapecheck compare --model gpt-4.1-mini --report changes.html
      tapecheck compare billing --system prompts/v4.txt --grader evals/reply.toml:clearer
    """
    import asyncio

    from tapecheck.evals.changes import Comparison
    from tapecheck.evals.render.changes import summary, write_report
    from tapecheck.evals.rows import read_text
    from tapecheck.evals.suite import Suite
    from tapecheck.model.report import EXIT_CODES
    from tapecheck.report.text import plain

    if not model and not system:
        raise ConfigError("say what to change, with --model or --system")
    for path in flags["report"]:
        if path.suffix.lower() not in (".html", ".md", ".json"):
            raise ConfigError(f"the report {path} must end in .html, .md or .json, which picks its form")
    file, _, name = (grader or "").rpartition(":")
    if grader and not file:
        raise ConfigError("give --grader as SUITE.toml:NAME")
    settings, prompt = options.settings_from(flags), read_text(system).strip() if system else None
    pairwise = (Suite.read(Path(file)), name) if file else None
    comparison = Comparison(settings, os.environ, names, model, prompt, pairwise)
    if settings.dry_run:
        say("\n".join([*map(plain, comparison.plan()), "Nothing was sent."]))
        return
    report = asyncio.run(comparison.run(progress))
    say(summary(report, color=wants_color(sys.stderr)))
    for path in flags["report"]:  # not the config's, which are for verdicts
        write_report(report, path)
    sys.exit(0 if report.complete else EXIT_CODES["inconclusive"])
