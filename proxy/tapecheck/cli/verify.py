from __future__ import annotations

from typing import Any

import click

from tapecheck.cli import options
from tapecheck.cli.serving import ProxyCommand, serve


@click.command(cls=ProxyCommand)
@click.option("--max-age", type=int, metavar="DAYS", help="Warn of older recordings. Default: 90.")
@options.fail_unused
@options.proxy
def verify(command: tuple[str, ...], **flags: Any) -> None:
    """Send calls to the provider, and compare the structure of the answers with the cassettes.

    The app gets the live answers, and no cassette changes.

    \b
    Example:
      tapecheck verify --report drift.md -- pytest
    """
    serve("verify", options.settings_from(flags), command)
