"""Runs cases through the app, several at once.

A lane is a port of the proxy and a process that knows only that port, and it takes one case at a time. So a call is
known to be its case's whichever client, thread or subprocess of the app makes it.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass

from tapecheck.core.call import Scope
from tapecheck.core.context import Context
from tapecheck.core.ledger import could_not_check
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError
from tapecheck.evals.app import CommandApp, Ending, FunctionApp, app_of
from tapecheck.evals.app_calls import AppCalls, CaseCalls
from tapecheck.evals.asker import Asker
from tapecheck.evals.owners import Owner
from tapecheck.evals.paid_answers import CallOrder
from tapecheck.evals.scoring import Answered
from tapecheck.evals.suite import Suite, Variant
from tapecheck.matching.match import Key
from tapecheck.model.interaction import Request
from tapecheck.model.values import NOTHING, one_line
from tapecheck.run.environment import base_urls
from tapecheck.run.run import Run
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json

_LEAST_TIME_TO_START = 120.0  # seconds, since a heavy import may take longer than any case
_LONGEST_FAILURE = 600
_ABOUT_A_KEY = re.compile(r"api.?key|credentials", re.IGNORECASE)
_ABOUT_CODE = re.compile(r"ImportError|ModuleNotFoundError|SyntaxError|Cannot find (module|package)")


@dataclass(frozen=True, slots=True)
class _Lane:
    run: Run
    mode: AppCalls
    app: FunctionApp | CommandApp


def check_app(suite: Suite, context: Context) -> None:
    """Raises ConfigError for what can be known without starting it."""
    proxy_variables = base_urls(context, "http://127.0.0.1:1", is_live=False)
    for variant in suite.variants:
        for name in sorted(variant.env.keys() & proxy_variables):
            cause = "tapecheck sets it, to lead the app's calls through the proxy; say where they go with --upstream"
            raise ConfigError(f"{suite.file}: env.{name}: {cause}")
        app_of(suite, {**context.environment, **variant.env})


class Lanes:
    """For one variant. A lane is opened when a case finds none free."""

    def __init__(self, suite: Suite, variant: Variant, asker: Asker) -> None:
        self._suite, self._variant, self._asker = suite, variant, asker
        self._context = asker.context
        self._all: list[_Lane] = []
        self._free: list[_Lane] = []
        self._first_start = asyncio.Lock()
        self._has_started = False
        self._answers_at_start: dict[tuple[Key, int], View] = {}

    async def aclose(self) -> None:
        await asyncio.gather(*(lane.app.close() for lane in self._all))
        for lane in self._all:
            lane.run.dispatcher.cut_off()
            await lane.run.drain()
            notes = self._context.ledger.notes
            notes += [note for note in lane.run.interception.notes() if note not in notes]

    async def answer(self, fields: Mapping[str, Json], order: CallOrder, owner: Owner) -> Answered:
        """Raises ConfigError if the function cannot be imported."""
        lane = self._free.pop() if self._free else await self._open()
        try:
            if problem := await self._prepare(lane):
                return Answered(problem=problem)
            case = CaseCalls(owner=owner, order=order)
            ending = await self._within(lane, case, lane.app.answer(dict(fields)), self._suite.settings.timeout)
            return self._answered(case, ending)
        finally:
            self._free.append(lane)

    async def _open(self) -> _Lane:
        mode = AppCalls(self._asker)
        run = Run(self._context, mode, self._asker.forwarder)
        await run.start(0)
        environment = run.app_environment() | self._variant.env
        self._all.append(lane := _Lane(run, mode, app_of(self._suite, environment)))
        return lane

    async def _prepare(self, lane: _Lane) -> str:
        """The first process starts alone, so that calls which the app makes on import are paid for once."""
        if not self._has_started:
            async with self._first_start:
                if not self._has_started:
                    return await self._start(lane)
        return await self._start(lane)

    async def _start(self, lane: _Lane) -> str:
        """Returns why no case can run."""
        if not lane.app.is_ready and not self._asker.stopped:
            seconds = max(self._suite.settings.timeout, _LEAST_TIME_TO_START)
            owner = Owner("", 0, self._variant.name)
            order = (self._suite.variants.index(self._variant), 0)
            case = CaseCalls(owner=owner, order=order, shared=self._answers_at_start)
            ending = await self._within(lane, case, lane.app.start(), seconds)
            if ending is None:
                ending = Ending(failure=f"{self._suite.settings.function} was not imported within {seconds:g} seconds")
            if problem := self._problem_of(case, ending):
                self._asker.stop(f"the app could not start: {problem}")
            elif ending.failure:
                self._asker.reject(ConfigError(f"{self._suite.file}: {self._printable(ending.failure)}"))
        self._has_started = True
        return f"not run: {self._asker.stopped}" if self._asker.stopped else ""

    async def _within(self, lane: _Lane, case: CaseCalls, work: Awaitable[Ending], seconds: float) -> Ending | None:
        """None if the time ran out. Calls that the app has left open have the rest of it."""
        dispatcher, deadline = lane.run.dispatcher, time.monotonic() + seconds
        dispatcher.scope, lane.mode.case, result = Scope(self._suite.cassette), case, None
        try:
            async with asyncio.timeout(seconds):
                result = await work
        except TimeoutError:
            await lane.app.kill()
        except asyncio.CancelledError:
            await lane.app.kill()
            raise
        finally:
            dispatcher.scope = None
        await dispatcher.settle(deadline - time.monotonic())
        is_providers_fault = any(time.monotonic() - since > seconds / 2 for since in case.waiting_since.values())
        is_left_open = result is not None and bool(case.waiting_since)  # and the app is not to blame
        problems = dict(case.problems)
        while dispatcher.under_way:
            dispatcher.cut_off()
            await dispatcher.settle(seconds)
        case.problems = problems  # a call that was cut off here is no outage
        if is_providers_fault or is_left_open:
            case.problems[b""] = f"the provider had not answered when the case's {seconds:g} seconds were over"
        dispatcher.rewind()
        return result

    def _answered(self, case: CaseCalls, ending: Ending | None) -> Answered:
        if ending is None:
            ending = Ending(failure=f"the app did not finish within its timeout of {self._suite.settings.timeout:g} s")
        if problem := self._problem_of(case, ending):
            if problem not in case.explained:
                self._context.ledger.add_finding(could_not_check(problem))
            return Answered(problem=problem)
        result = ending.result
        if result is not NOTHING:
            request = self._context.redactor.request_again(Request("POST", "/", body=Body("json", [result])))
            [result] = request.body.value
        return Answered(case.calls, result, self._printable(ending.failure))

    def _problem_of(self, case: CaseCalls, ending: Ending) -> str:
        """Why the case shows nothing about the app, even if that has swallowed an error and given a result."""
        is_about_a_key = _ABOUT_A_KEY.search(ending.error) and not _ABOUT_CODE.search(ending.error)
        if self._asker.is_live and not (case.problem or case.views) and is_about_a_key:
            return f"the app has no key: {self._printable(ending.failure)}"
        return case.problem

    def _printable(self, failure: str) -> str:
        return one_line(self._context.redactor.text(failure), _LONGEST_FAILURE)
