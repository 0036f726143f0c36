"""The proxy of one pytest process, and the cassette that is in it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from tapecheck.config.settings import Settings
from tapecheck.core.call import Scope
from tapecheck.core.context import DUMMY_KEY, Context
from tapecheck.core.ledger import Outcome
from tapecheck.dialects.presets import PRESETS
from tapecheck.model.report import Report
from tapecheck.record.recorder import Recorder
from tapecheck.replay.keeper import AnswerKeeper
from tapecheck.run.background import BackgroundRun
from tapecheck.run.client_hints import CassetteSample, dotenv_text, variables_to_tell_apart
from tapecheck.run.environment import app_environment
from tapecheck.run.hooks.sitecustomize import Hook
from tapecheck.run.interception import Interception
from tapecheck.run.run import run_for
from tapecheck.server.internals import have_aiohttp_trust

T = TypeVar("T")
_HOST = "127.0.0.1"
_TURNS = 20  # of the event loop; a connection takes fewer than half of them from its start to its finding
_still_sealed: list[SuiteRun] = []  # a replay that has ended, for a program that runs pytest more than once


class SuiteRun:
    def __init__(self, mode: str, settings: Callable[[bool], Settings], root: Path, scratch: Path) -> None:
        """`settings(False)` leaves the contracts out. Raises TapecheckError, and has then changed nothing."""
        while _still_sealed:
            _still_sealed.pop().restore_environment()
        self._original = dict(os.environ)
        self._scopes: list[tuple[Scope, str]] = []  # each with the command that records it
        self._news: list[Outcome] = []  # since the plugin last looked, whichever cassette the calls named
        self._report: Report | None = None
        # A contract may import the app, which may build its client: so the variables come first, and need a port.
        with socket.socket() as placeholder:
            placeholder.bind((_HOST, 0))
            port = placeholder.getsockname()[1]
            bare = Context(settings(False), self._original)
            interception = Interception(bare, mode)
            is_live = mode == "verify" or (mode == "record" and not bare.settings.keep_answers)
            url = f"http://{_HOST}:{port}"
            wanted = app_environment(bare, url, is_live) | interception.variables(url)
            if mode == "verify":
                wanted |= _dummy_keys(bare, root) | variables_to_tell_apart(bare, CassetteSample(bare), is_live)
            names = {*wanted, *self._original}
            self._changes = {name: wanted.get(name) for name in names if wanted.get(name) != self._original.get(name)}
            _set(self._changes)
            self._hook = Hook(wanted) if interception.captures else None
            if self._hook:
                self._hook.install()
            if interception.needs_tls:
                have_aiohttp_trust(interception.authority.certificate)
            with contextlib.ExitStack() as undo:
                undo.callback(self.restore_environment)
                undo.callback(interception.close)
                self.context = Context(settings(True), self._original)
                self.context.ledger.on_outcome = self._news.append
                self.run = run_for(mode, self.context, scratch=scratch)
                self.run.interception = interception
                self.run.load()
                placeholder.close()
                self._background = BackgroundRun(self.run, port)
                undo.pop_all()
        self.mode = self.run.mode
        self.sharing = self.mode.sharing if isinstance(self.mode, Recorder) else None

    def call(self, function: Callable[[], T]) -> T:
        """In the proxy's thread, to which the run's state belongs."""

        async def there() -> T:
            return function()

        return self._background.call(there())

    def enter(self, scope: Scope, record_command: str) -> None:
        self._settle()
        if self._hook and self.context.settings.capture is None:  # record does not turn it on by itself
            record_command = f"TAPECHECK_CAPTURE=1 {record_command}"
        self._scopes.append((scope, record_command))
        self._point_at_top()

    def leave(self, *, keep: bool) -> bool:
        """In record, saves the scope's calls or forgets them. Returns whether it had any."""
        self._settle()
        scope, _ = self._scopes.pop()
        self._point_at_top()
        if not (isinstance(self.mode, Recorder | AnswerKeeper) and scope.touched):
            return False
        self._background.call(self.mode.end(scope, keep=keep))
        return True

    def take_news(self) -> list[Outcome]:
        self._settle()
        taken = self._news[:]
        del self._news[: len(taken)]  # the proxy's thread may have added more meanwhile
        return taken

    def stop(self) -> Report:
        if self._report is None:
            if self.mode.is_live:
                self.restore_environment()
            else:  # a library may send its last call as the process exits, and must find no key and no provider
                _set(self._changes)
                self._switch_hook(True)
                _still_sealed.append(self)
            self._report = self._background.stop()
        return self._report

    def restore_environment(self) -> dict[str, str | None]:
        """Returns what it took back. A variable that the suite has set since stays as it is."""
        self._switch_hook(False)
        ours = {name: value for name, value in self._changes.items() if os.environ.get(name) == value}
        _set({name: self._original.get(name) for name in ours})
        return ours

    @contextlib.contextmanager
    def bypassed(self) -> Iterator[None]:
        """With the suite's own variables. A dummy key stays where there was none, so that a client can be built."""
        ours = self.restore_environment()
        _set({name: value for name, value in ours.items() if value == DUMMY_KEY and not os.environ.get(name)})
        try:
            yield
        finally:
            _set(ours)
            self._switch_hook(True)

    def _switch_hook(self, is_on: bool) -> None:
        if self._hook:
            self._hook.is_on = is_on

    def _settle(self) -> None:
        if self._hook:
            self._background.call(_take_in_what_was_sent())
        if self.run.dispatcher.under_way:
            self._background.call(self.run.dispatcher.settle(30 if self.mode.is_live else 0.5))

    def _point_at_top(self) -> None:
        if self._scopes:
            self.run.dispatcher.scope, command = self._scopes[-1]
            self.context.offer_to_record(missing=command, anew=command)


async def _take_in_what_was_sent() -> None:
    """A client that breaks off its connection waits for no answer, and the next test must not get the blame."""
    for _ in range(_TURNS):
        await asyncio.sleep(0)


def _dummy_keys(context: Context, root: Path) -> dict[str, str]:
    """For the keys that verify lacks."""
    dotenv = dotenv_text(root)
    # boto3 has other sources than these variables, and Ollama's SDK asks for no key.
    groups = [preset.key_variables for preset in PRESETS.values() if preset.needs_key and not preset.is_signed]
    groups += [(context.settings.key_env,)] if context.settings.key_env else []
    lacking = [group for group in groups if not any(os.environ.get(name) or name in dotenv for name in group)]
    return {name: DUMMY_KEY for group in lacking for name in group}


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
