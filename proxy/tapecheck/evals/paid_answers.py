"""The answers that a run has paid for. They go into the suite's cassette, or wait for the run to be taken up again."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store
from tapecheck.core.context import Context
from tapecheck.dialects.view import View
from tapecheck.errors import CassetteError
from tapecheck.evals.owners import EqualCalls, Owner, owned_by
from tapecheck.matching.match import Key
from tapecheck.model.interaction import Interaction, Request
from tapecheck.report.text import counted

UNFINISHED = Path(".tapecheck/unfinished")
_FRESH_FOR = 12 * 3600  # seconds; tonight's run must not be answered with last night's
CallOrder = tuple[int, ...]  # orders the calls in the cassette: the variant, the case, the repeat, and so on


def key_of(context: Context, redacted: Request) -> Key:
    return context.matcher.key(context.redactor.stored_request(redacted))


class PaidAnswers:
    def __init__(self, context: Context, name: str, cases: Collection[str] = ()) -> None:
        self._cases = cases
        self._reused = 0
        self._error: CassetteError | None = None  # why the answers could not be kept
        self._context = context
        self._name = name
        self._store = Store(UNFINISHED)
        self._waiting: dict[tuple[Key, str | None], EqualCalls] = {}  # by request and origin
        self._unfinished: list[Interaction] = []
        self._saved = 0
        self._calls: list[tuple[CallOrder, Interaction]] = []
        context.redactor.secrets.register(self._redact_again)

    def take_up_unfinished(self) -> None:
        try:
            if time.time() - self._store.path(self._name).stat().st_mtime < _FRESH_FOR:
                calls = self._store.read(self._name).interactions
                recent = (call for call in calls if (date.today() - call.recorded).days <= 1)
                self._unfinished = list(map(self._context.redactor.again, recent))
        except (OSError, CassetteError):
            return  # there is none, or it is of no use, and then the calls are made again
        self._saved = len(self._unfinished)
        for call in self._unfinished:
            self._wait(call, call.origin)

    def take_up(self, cassette: Cassette) -> None:
        """Recordings count wherever they came from. An unfinished run may hold the same ones, and gives way."""
        for call in map(self._context.redactor.again, cassette.interactions):
            if View(call).failure is None:
                self._wait(call, None)
        for key, origin in list(self._waiting):
            if origin and (key, None) in self._waiting:
                del self._waiting[key, origin]

    def reuse(self, request: Request, origin: str | None, order: CallOrder, owner: Owner | None) -> View | None:
        if not self._waiting:
            return None
        key = key_of(self._context, request)
        equal = self._waiting.get((key, None)) or self._waiting.get((key, origin))
        if equal is None or (call := equal.take(owner)) is None:
            return None
        self._reused += 1
        self._calls.append((order, owned_by(call, owner)))
        return View(replace(call, request=request))

    def add(self, view: View, order: CallOrder, owner: Owner | None = None) -> None:
        call = owned_by(self._context.redactor.stored(view.interaction), owner)
        self._calls.append((order, call))
        self._unfinished.append(call)

    def fall_back_on(self, cassette: Cassette, owners: Collection[Owner]) -> None:
        """These cases keep the calls that the cassette has for them, since this run has not seen them to their end."""
        old = [call for call in cassette.interactions if Owner.of(call) in owners]
        kept = {Owner.of(call) for call in old}
        self._calls = [(order, call) for order, call in self._calls if Owner.of(call) not in kept]
        self._calls += [((-2, number), self._context.redactor.again(call)) for number, call in enumerate(old)]

    async def keep_saving(self, ended: asyncio.Event) -> None:
        """So that even a killed run loses little. It rests in proportion to its work."""
        rest = 0.5
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), rest)
            started, is_last = time.monotonic(), ended.is_set()
            await asyncio.to_thread(self._save, list(self._unfinished))
            if is_last:
                return
            rest = 0.5 + 10 * (time.monotonic() - started)

    def settle(self, *, is_finished: bool) -> list[str]:
        """A finished run leaves nothing behind. Returns what to tell the user."""
        notes = [f"{counted(self._reused, 'answer')} from an earlier run cost nothing."] if self._reused else []
        if is_finished:
            if self._store.exists(self._name):
                with self._store.locked():
                    self._store.delete(self._name)
        elif self._error:
            notes.append(f"The answers could not be kept for the next run: {self._error}")
        elif self._saved:
            notes.append(f"Kept {counted(self._saved, 'answer')} in {UNFINISHED}. Run the same command to go on.")
        return notes

    def in_order(self) -> list[Interaction]:
        return [call for _, call in sorted(self._calls, key=lambda item: item[0])]

    def _wait(self, call: Interaction, origin: str | None) -> None:
        self._waiting.setdefault((self._context.matcher.key(call.request), origin), EqualCalls(self._cases)).add(call)

    def _redact_again(self) -> None:
        again = [self._context.redactor.again(call) for call in self._unfinished]
        if again != self._unfinished:
            self._unfinished, self._saved = again, 0
            self._save(again)

    def _save(self, calls: list[Interaction]) -> None:
        if len(calls) > self._saved:
            try:
                with self._store.locked():
                    self._store.write(Cassette(self._name, calls))
                self._saved, self._error = len(calls), None
            except CassetteError as error:
                self._error = error
