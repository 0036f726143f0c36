from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tapecheck.cli import options
from tapecheck.cli.output import wants_color
from tapecheck.errors import TapecheckError
from tapecheck.report.text import counted, plain

if TYPE_CHECKING:
    from tapecheck.commands.accept import Decision, RecordingChange
    from tapecheck.dialects.base import Answer
    from tapecheck.model.finding import Finding

_LONGEST_COMMAND = 100_000  # one that is cut short would not run


@click.command()
@click.argument("wanted", nargs=-1, metavar="[CASSETTE]...")
@click.option(
    "--from", "pending", type=options.PATH, metavar="DIR", help="A downloaded pending folder, or a folder of several."
)
@click.option("--dry-run", "only_show", is_flag=True, help="Show the change, and take nothing.")
@options.flag("record-errors", "Let an error replace a good recording.")
@options.cassettes
@options.config
def accept(wanted: tuple[str, ...], only_show: bool, **flags: Any) -> None:
    """Show what the last verify saw, and take it as the new recordings.

    A CASSETTE is a name, a file or a folder of cassettes; the default is all. The exit code is 1 if any was refused.

    \b
    Example:
      tapecheck accept billing/refund
      tapecheck accept --from ~/Downloads/tapecheck-pending
    """
    from tapecheck.commands.accept import Acceptance
    from tapecheck.commands.renewing import record_commands
    from tapecheck.core.context import Context
    from tapecheck.verify.pending import read_pending

    folder, config = flags["cassettes"], flags["config"]
    settings = options.settings_from(flags)
    if settings.pending.is_file():
        raise TapecheckError(f"{settings.pending} is a file; give the folder, and unpack it first if it is an archive")
    runs = read_pending(settings.pending, settings.limits.max_body_bytes)
    waiting = sorted({pairing.cassette for run in runs for pairing, _ in run.calls})
    if not waiting:
        raise TapecheckError(f"no answers wait in {settings.pending}; `tapecheck verify` leaves them there")
    context = Context(settings, os.environ)
    acceptance = Acceptance(context)
    decisions = acceptance.decide(runs, _chosen(wanted, waiting, settings.cassettes) if wanted else None)

    click.echo(f"From the verify of {runs[-1].about.started:%Y-%m-%d %H:%M %Z}:\n")
    for line in _lines(decisions):
        click.echo(line)
    if not only_show:
        acceptance.apply(decisions)
    if any(decision.changes and decision.is_unread for decision in decisions):
        click.echo("No app has read the new words, since they come from a resend. Replay before you commit them.")
    refused = sum(bool(decision.refusal) for decision in decisions)
    if refused:
        pairings = {pairing.cassette: pairing for run in runs for pairing, _ in run.calls}
        names = dict.fromkeys(name for decision in decisions if decision.refusal for name in decision.cassettes)
        needs_capture = not settings.capture and any(head.hosts for head in context.store.heads())
        for command in record_commands(names, pairings, folder=folder, config=config, needs_capture=needs_capture):
            click.echo(f"Record what was refused with the app: {plain(command, _LONGEST_COMMAND)}")
    changed = sum(bool(decision.changes) for decision in decisions)
    same = len(decisions) - changed - refused
    parts = [f"{counted(changed, 'conversation')} {'to take' if only_show else 'taken'}"]
    parts += [f"{same:,} unchanged"] * bool(same) + [f"{refused:,} refused"] * bool(refused)
    click.echo(f"tapecheck accept: {', '.join(parts)}.{' Nothing was written (--dry-run).' * only_show}")
    sys.exit(1 if refused else 0)


def _chosen(wanted: Sequence[str], waiting: list[str], folder: Path) -> set[str]:
    from tapecheck.cassette.choosing import meant_by

    chosen = set()
    for text in wanted:
        fitting = meant_by(text, waiting, folder)
        if not fitting:
            raise TapecheckError(f"the last verify saw no call for {text!r}; `tapecheck accept --dry-run` lists all")
        chosen.update(fitting)
    return chosen


def _lines(decisions: Sequence[Decision]) -> Iterator[str]:
    """Each finding in full where it first comes, and after that by its rule and path."""
    from tapecheck.report.terminal import finding_lines

    shown: set[Finding] = set()
    for decision in decisions:
        if decision.changes:
            yield plain(", ".join(decision.cassettes))
        for change in decision.changes:
            yield plain(f"  {' '.join(change.recording.method_and_path)}: {_gist(change)}")
            for finding in change.findings:
                lines = finding_lines(replace(finding, advice=None), wants_color(sys.stdout))
                yield from (f"    {line}" for line in lines[: 1 if finding in shown else None])
                shown.add(finding)
        if decision.changes:
            yield ""
    for decision in decisions:
        if decision.refusal:
            yield plain(f"Refused {', '.join(decision.cassettes)}: {decision.refusal}")


def _gist(change: RecordingChange) -> str:
    from tapecheck.model.values import common_start

    if change.new is None:
        return "removed, since this attempt did not come again"
    old, new = _said(change.recording.prepared.step.view.answer), _said(change.new.view.answer)
    if old != new:
        same = common_start(old, new)
        if same > 40:
            old, new = (f"…{text[same - 20 :]}" for text in (old, new))
        return f'"{plain(old, 60)}" becomes "{plain(new, 60)}"'
    return "a new answer" + (" with the same words" if new else "")


def _said(answer: Answer) -> str:
    return answer.text or ", ".join(f"{call.name}({call.arguments})" for call in answer.tool_calls)
