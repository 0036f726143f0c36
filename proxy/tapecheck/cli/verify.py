from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from tapecheck.cli import options
from tapecheck.cli.output import conclude, say
from tapecheck.cli.serving import ProxyCommand, serve
from tapecheck.errors import ConfigError

if TYPE_CHECKING:
    from tapecheck.commands.resend.plan import Plan
    from tapecheck.config.settings import Settings

_ONLY_FOR_RESEND = ("side_effects", "concurrency", "dry_run", "max_calls", "shard")


@click.command(cls=ProxyCommand)
@options.flag("resend", "Send the recorded requests again, without the app.")
@options.flag("side-effects", "Also resend calls that may change something, such as uploads.")
@options.flag("dry-run", "List what a resend would send, and send nothing.")
@click.option("--max-calls", type=int, metavar="N", help="Resend at most N requests, retries included.")
@click.option("--concurrency", type=int, metavar="N", help="Requests under way at once in a resend. Default: 4.")
@click.option("--shard", metavar="I/N", help="Resend part I of N.")
@click.option("--max-age", type=int, metavar="DAYS", help="Warn of older recordings. Default: 90.")
@click.option(
    "--pending", type=options.PATH, metavar="DIR", help="Where answers wait for accept. Default: .tapecheck/pending."
)
@options.fail_unused
@options.proxy
def verify(command: tuple[str, ...], **flags: Any) -> None:
    """Send calls to the provider, and compare the structure of the answers with the cassettes.

    The app gets the live answers, and no cassette changes.

    \b
    Example:
      tapecheck verify --report drift.md -- pytest
      tapecheck verify --resend --max-calls 200
    """
    settings = options.settings_from(flags)
    if command and flags["resend"]:
        raise ConfigError("--resend sends the recorded requests without the app; give it or a command, not both")
    if settings.resend and not command:
        _resend(settings)
        return
    # A dry run that went live after all would cost money, so that one counts wherever it was set.
    for name in _ONLY_FOR_RESEND:
        if (flags[name] is not None and flags[name] is not False) or (name == "dry_run" and settings.dry_run):
            raise ConfigError(f"--{name.replace('_', '-')} needs --resend, and no command")
    serve("verify", settings, command)


def _resend(settings: Settings) -> None:
    import asyncio

    from tapecheck.commands.resend.run import Resend

    resend = Resend(settings, os.environ)
    if settings.dry_run:
        _list(resend.plan, settings)
        return
    length, is_hidden = len(resend.plan.outgoing), not sys.stderr.isatty()
    with click.progressbar(length=length, label="Resending", show_pos=True, hidden=is_hidden, file=sys.stderr) as bar:
        report = asyncio.run(resend.run(lambda: bar.update(1)))
    conclude(report, settings.report)


def _list(plan: Plan, settings: Settings) -> None:
    from tapecheck.commands.resend.screening import why_unsafe
    from tapecheck.report.text import counted, plain

    answers = []
    for recording in (recording for thread in plan.threads for recording in thread.recordings):
        step, outgoing = recording.prepared.step, plan.outgoing.get(recording)
        request = step.interaction.request
        if outgoing and not why_unsafe(request):
            answers.append(step.view.answer)
            url = outgoing.route.base + request.path.removeprefix(outgoing.route.prefix)
            click.echo(plain(f"send       {request.method} {url}  {recording.cassette}"))
        else:
            reason = plan.left_out.get(recording) or f"that is unsafe: {why_unsafe(request)}"
            click.echo(plain(f"leave out  {request.method} {request.path}  {recording.cassette}: a call {reason}"))
    read, written = sum(a.input_tokens for a in answers), sum(a.output_tokens for a in answers)
    cost = f"; as recorded, {read:,} tokens in and {written:,} out" if read else ""  # zero: no answer has the count
    say(f"Dry run: nothing was sent. A resend makes {counted(len(answers), 'call')}{cost}.")
    if settings.max_calls is not None and settings.max_calls < len(answers):
        say(f"--max-calls {settings.max_calls} stops it before the end, and it then exits with 3.")
    for variable in sorted({outgoing.missing for outgoing in plan.outgoing.values() if outgoing.missing}):
        say(f"It needs a key: {variable} is not set.")
