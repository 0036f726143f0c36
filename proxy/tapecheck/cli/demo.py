from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import click

from tapecheck.cli.output import wants_color


@click.command()
def demo() -> None:
    """Record, replay and verify a tiny app against a built-in stand-in provider.

    It needs no key and no network, and leaves no files behind.

    \b
    Example:
      tapecheck demo
    """
    import asyncio

    from tapecheck.demo.tour import Tour

    def heading(text: str) -> None:
        click.secho(f"\n{text}", bold=True, color=wants_color(sys.stdout))

    with tempfile.TemporaryDirectory(prefix="tapecheck-demo-") as folder:
        if not asyncio.run(Tour(Path(folder), heading, click.echo).run()):
            raise click.ClickException("that step of the demo did not end as it should")
    heading("Verify caught the rename. Next, in your own project: tapecheck record -- pytest")
