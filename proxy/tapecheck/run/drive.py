"""A run as the command line has it: around a command, or as a server until it is stopped."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from tapecheck.config.settings import Settings
from tapecheck.core.context import Context
from tapecheck.core.ledger import Outcome
from tapecheck.dialects.quirks import notes_on_a_failed_start
from tapecheck.errors import TapecheckError
from tapecheck.model.report import Report
from tapecheck.report.text import counted
from tapecheck.run.child import Child, find_program
from tapecheck.run.client_hints import CassetteSample
from tapecheck.run.environment import base_urls
from tapecheck.run.js_tests import JS_VARIABLES, JsTests
from tapecheck.run.left_over import REPORT, offer_to_prune
from tapecheck.run.run import Run, run_for
from tapecheck.run.selection import why_filtered
from tapecheck.run.signals import STOPPING, handling

DEFAULT_PORT = 8273
_ENOUGH_OPEN_FILES = 10_240  # the most that macOS grants
_FORWARDED = (*STOPPING, "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGTSTP")


async def drive(
    mode: str,
    settings: Settings,
    command: Sequence[str],
    say: Callable[[str], None],
    on_news: Callable[[Outcome], None] | None = None,
    environment: Mapping[str, str] = os.environ,
    shared_flags: Sequence[str] = (),
) -> tuple[Report, TapecheckError | None]:
    """The report, and the error that came up after the start, if one did. Record would need `shared_flags` too."""
    context = Context(settings, environment)
    flags, shown = ([context.redactor.text(word) for word in words] for words in (shared_flags, command))
    run = run_for(mode, context, around_command=bool(command))
    run.on_slow_end = lambda count: say(f"tapecheck is still reading {counted(count, 'answer')} ...")
    if command:
        find_program(command, environment)
        _name_remedies(run, flags, shown)
        tests = JsTests(run.dispatcher, partial(_record_command, run, ["--missing", *flags]))
        run.dispatcher.tests = None if settings.name else tests
        await run.start(settings.port or 0)
        report = await _around(run, command)
        report.notes += tests.notes()
        _note_unused(run, report, flags)
        return report, run.error

    context.ledger.on_news = on_news
    ended = run.has_failed
    with handling(STOPPING, lambda _: ended.set()):
        await run.start(DEFAULT_PORT if settings.port is None else settings.port)
        _allow_all_open_files()
        await asyncio.to_thread(lambda: run.interception.needs_tls)  # calls are served while that is looked up
        _name_remedies(run, flags, shown)
        try:
            say(_banner(run))
        except TapecheckError:
            await run.finish(succeeded=False)
            raise
        await ended.wait()
        report = await run.finish()
        _note_unused(run, report, flags)
        return report, run.error


async def _around(run: Run, command: Sequence[str]) -> Report:
    interruptions = []

    def forward(number: int) -> None:
        if signal.Signals(number).name in STOPPING:
            interruptions.append(number)
        child.send(number)

    with handling(_FORWARDED, forward):
        try:
            child = Child(command, run.app_environment() | (JS_VARIABLES if run.dispatcher.tests else {}))
        except TapecheckError:
            await run.finish(succeeded=False)
            raise
        _allow_all_open_files()  # only now, since the command would inherit it
        watcher = asyncio.create_task(run.has_failed.wait())
        watcher.add_done_callback(lambda task: task.cancelled() or child.send(signal.SIGTERM))
        code = await child.wait()
        watcher.cancel()
        report = await run.finish(succeeded=code == 0 and not interruptions)
    if code and not report.interactions:
        report.notes += notes_on_a_failed_start(run.context.environment, CassetteSample(run.context))
    shown = [run.context.redactor.text(word) for word in command]
    return report.model_copy(update={"command": shown, "command_exit_code": code, "partial": bool(interruptions)})


def _note_unused(run: Run, report: Report, flags: Sequence[str]) -> None:
    """Only after a run that `prune` would trust: any other leaves most recordings unused, which is no news."""
    settings = run.context.settings
    if report.exit_code or report.partial or report.shard or run.error:
        return
    cassettes = list(dict.fromkeys(unused.cassette for unused in report.unused))
    if run.mode.is_live:
        from tapecheck.record.recorder import Recorder

        cassettes = run.mode.left_over() if isinstance(run.mode, Recorder) else []
    # With a name, the command may be one of several that each have a cassette in the folder.
    cassettes = [name for name in cassettes if settings.name in (None, name)]
    if not cassettes or (report.command and why_filtered(report.command, Path.cwd())):
        return
    flags = list(map(run.context.redactor.text, flags))  # a call may have shown one to hold a key
    replay = _command_line(settings, ["replay", "--report", REPORT, *flags], report.command)
    config = flags[flags.index("--config") :][:2] if "--config" in flags else []
    only = ["--only", settings.name] if settings.name else []
    offer_to_prune(report, cassettes, settings, replay, [*config, *_folder_flags(settings), *only])


def _allow_all_open_files() -> None:
    """macOS starts a process with a limit of 256, which a few hundred calls at once use up."""
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _ENOUGH_OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _ENOUGH_OPEN_FILES)
        if 0 <= now < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def _banner(run: Run) -> str:
    mode = run.mode
    lines = [f"tapecheck {mode.name} is serving {run.url} with the cassettes in {run.context.store.folder}"]
    for route in run.client.routes.by_name.values() if run.client else ():
        if route.source != "default":
            lines.append(f"  {run.url}{route.prefix} stands for {route.base}")
    lines.append("Point the app at it with its variable, and stop with Ctrl-C:")
    lines += [f"  {name}={url}" for name, url in base_urls(run.context, run.url, mode.is_live).items()]
    if variables := run.interception.variables(run.url):
        purpose = "have all its calls captured" if run.interception.captures else "let it open wss://"
        lines.append(f"To {purpose}, set these too:")
        lines += [f"  {name}={shlex.quote(value)}" for name, value in variables.items()]
    return run.context.redactor.text("\n".join(lines))


def _name_remedies(run: Run, flags: Sequence[str], command: Sequence[str]) -> None:
    """The commands that a miss offers."""
    missing, anew = _record_command(run, ["--missing", *flags], command), _record_command(run, flags, command)
    run.context.offer_to_record(missing=missing, anew=anew)
    run.context.keep_answers_command = _record_command(run, ["--keep-answers", *flags], command)


def _record_command(run: Run, flags: Sequence[str], command: Sequence[str]) -> str:
    """Record does not turn capture on by itself."""
    capture = ["--capture"] if run.interception.captures else []
    return _command_line(run.context.settings, ["record", *flags, *capture], command)


def _folder_flags(settings: Settings) -> list[str]:
    return ["--cassettes", str(settings.cassettes)] if settings.cassettes != Path("cassettes") else []


def _command_line(settings: Settings, arguments: Sequence[str], command: Sequence[str]) -> str:
    words = ["tapecheck", *arguments, *_folder_flags(settings)]
    words += ["--name", settings.name] if settings.name else []
    line = shlex.join([*words, "--", *command] if command else words)
    # A script given inline would swamp the message.
    return line if len(line) < 300 and not re.search(r'["\x00-\x1f]', line) else f"{shlex.join(words)} -- COMMAND"
