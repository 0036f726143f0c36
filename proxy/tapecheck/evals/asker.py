"""Gets an eval's answers: from its cassette, from what an earlier run has paid for, or through the caller."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from multidict import CIMultiDict

from tapecheck.client.caller import Caller, NotSent
from tapecheck.core.call import Call, Reply
from tapecheck.core.context import Context
from tapecheck.core.forwarder import Forwarded, Receiver
from tapecheck.core.ledger import Ledger, could_not_check
from tapecheck.core.mode import UpstreamError
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError, CassetteError, TapecheckError
from tapecheck.evals.endpoints import Endpoint
from tapecheck.evals.failures import CallGroup, Failures, emptiness_of, failure_in
from tapecheck.evals.owners import EqualCalls, Owner
from tapecheck.evals.paid_answers import CallOrder, PaidAnswers, key_of
from tapecheck.matching.match import Key
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.finding import MISS, Finding
from tapecheck.model.interaction import Request
from tapecheck.model.report import CallVerdict
from tapecheck.record.merge import Policy
from tapecheck.record.recorder import Recorder
from tapecheck.replay import misses
from tapecheck.replay.replayer import Replayer
from tapecheck.run.run import run_for
from tapecheck.run.workers import Workers
from tapecheck.wire.exact_json import Json, dumps

T = TypeVar("T")
Progress = Callable[[int, int], None]  # how many are done, of how many
NO_RECORDING = "it has no recording"
_GRACE = 5.0  # seconds that an interrupted run waits for the answers it has already asked for
_GIVE_UP_AFTER = 12  # calls in a row
_MOST_EXPLAINED = 2  # a changed prompt makes every case miss in the same way, and each search reads all recordings


@dataclass(frozen=True, slots=True)
class Asked:
    view: View | None
    problem: str = ""  # why there is no answer to judge


class Asker:
    def __init__(
        self,
        context: Context,
        cassette: str,
        paid: PaidAnswers | None,
        missing_keys: Collection[str],
        cases: Collection[str] = (),
        *,
        records: bool = False,
    ) -> None:
        """Without `paid` it replays the cassette. `cases` are the ids of a suite that runs the app."""
        self.is_live = paid is not None
        self.context = context
        self.ledger = Ledger()  # not the run's, where one wrong answer would fail it
        self.ledger.hosts = context.ledger.hosts
        self.advice: str | None = None  # for a run that was stopped
        self.stopped: str | None = None  # why the run makes no more calls
        self.cassette = cassette
        self._paid = paid
        self._records = records
        self._run = run_for("record" if paid else "replay", context)
        self.forwarder = self._run.forwarder
        self._caller = self.forwarder and Caller(self.forwarder, context.settings.max_calls, _GIVE_UP_AFTER)
        self._workers = Workers(context.settings.concurrency, lambda: self.stop("it was interrupted"), _GRACE)
        self._failures = Failures()
        self._first_calls: dict[CallGroup, asyncio.Event] = {}
        self._explained = 0
        self._cases = cases
        self._unplayed: dict[object, EqualCalls] = {}  # by the first recording of each request
        context.redactor.secrets.begin_calls()  # the report holds the cases by now
        if missing_keys:
            self.stop(f"there is no key in {' and in '.join(sorted(missing_keys))}")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises TapecheckError at its end if the provider has rejected a request, or the cassette was not saved.

        The run's findings and notes are complete only after it.
        """
        await self._run.start(None)
        ended = asyncio.Event()
        saver = asyncio.create_task(self._paid.keep_saving(ended) if self._paid else ended.wait())
        with self._workers.taking_signals():
            try:
                yield
            finally:
                ended.set()
                await saver
                await self._run.finish()
        if error := self._failures.rejection or self._run.error:
            raise error

    @property
    def is_finished(self) -> bool:
        """After the run: whether it made all its calls, and saved what it had to."""
        return not self.stopped and self._run.has_ended_well

    def record(self, policy: Policy) -> None:
        """Has the answers saved in the cassette when the run ends."""
        assert self._paid and isinstance(self._run.mode, Recorder)
        if not self._failures.rejection:
            self._run.mode.add(self.cassette, self._paid.in_order(), policy)

    async def each(self, items: Sequence[T], work: Callable[[T], Awaitable[None]], progress: Progress) -> None:
        """In order, and as many at once as the settings allow."""
        done = itertools.count(1)

        async def work_and_count(item: T) -> None:
            await work(item)
            if not self.stopped:
                progress(next(done), len(items))
            await asyncio.sleep(0)  # a replayed call waits for nothing, and a signal must get its turn

        await self._workers.each(items, work_and_count)

    def key_of(self, endpoint: Endpoint, request: Json) -> Key | None:
        """What replay finds the answer by. Requests that differ only in redacted or masked text share it."""
        try:
            return key_of(self.context, self.context.redactor.request(_live(endpoint, request)))
        except BodyError:
            return None

    async def ask(self, endpoint: Endpoint, request: Json, order: CallOrder, grader: str = "") -> Asked:
        """For a request of the eval's own."""
        live = _live(endpoint, request)
        try:
            redacted = self.context.redactor.request(live)
        except BodyError as error:
            return Asked(None, f"the request cannot be sent: {error}")
        try:
            known = self.at_hand(live, redacted, order)
            if isinstance(known, Finding):
                self.enter(redacted, known)
                return Asked(None, NO_RECORDING)
            asked = Asked(known) if known else await self._send(live, endpoint, order, grader)
        except NotSent as reason:
            self.stop(str(reason))
            return Asked(None, f"not run: {self.stopped}")
        problem = (failure_in(asked.view) or emptiness_of(asked.view)) if asked.view else asked.problem
        self.enter(redacted, could_not_check(problem) if problem else None)
        return Asked(None, problem) if problem else asked

    def at_hand(
        self, live: LiveRequest, redacted: Request, order: CallOrder, owner: Owner | None = None
    ) -> View | Finding | None:
        """The answer, replay's miss, or None if the call has to be made. Raises NotSent."""
        if self._paid is None:
            return self._replayed(live, redacted, owner)
        reused = self._paid.reuse(redacted, self._origin_of(live), order, owner)
        if reused is None and self._records:  # only now, since a run that lacks nothing has nothing to write
            try:
                self.context.store.check_writable(self.cassette)
            except CassetteError as error:
                self.reject(error)
                raise NotSent(self.stopped) from None
        return reused

    async def forward(self, call: Call, receiver: Receiver) -> Reply:
        """For an app's call, which gets the provider's own bytes, and which the app retries itself. Raises NotSent."""
        assert self._caller and self.forwarder
        if not await self._caller.admit(self._origin_of(call.live) or ""):
            self.stop(self._caller.stopped or "")
            raise NotSent(self.stopped)
        return await self.forwarder.forward(call, receiver)

    def take_in(self, result: Forwarded, order: CallOrder, owner: Owner | None) -> None:
        """The answer to a call that was forwarded."""
        assert self._caller and self._paid and result.view
        self._caller.note(result)
        self._paid.add(result.view, order, owner)

    def take_in_outage(self, result: Forwarded) -> None:
        assert self._caller
        self._caller.note(result)
        if result.status == 401 and result.view and result.view.dialect.asks_a_model:
            self.stop(failure_in(result.view))
        elif self._caller.has_given_up():
            self.stop(f"{_GIVE_UP_AFTER} calls in a row failed")

    def enter(self, request: Request, finding: Finding | None, call: Call | None = None) -> None:
        """Puts a call into the report."""
        verdict: CallVerdict = "ok" if finding is None else "unmatched" if finding.rule == MISS else "inconclusive"
        outcome = self.ledger.outcome(self.cassette, request.method, request.path, filter(None, [finding]), verdict)
        self.ledger.add(outcome, call=call)

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        if self._caller:
            self._caller.stop(reason)

    def reject(self, error: TapecheckError) -> None:
        """Stops the run, which then ends with that error."""
        self._failures.rejection = self._failures.rejection or error
        self.stop(str(error))

    def _origin_of(self, live: LiveRequest) -> str | None:
        assert self.forwarder
        try:
            return self.forwarder.upstream.route_for(live).origin
        except UpstreamError:
            return None

    async def _send(self, live: LiveRequest, endpoint: Endpoint, order: CallOrder, grader: str) -> Asked:
        """The first call of each kind goes alone, so that a mistake in its template is made only once."""
        assert self._caller and self._paid
        kind = endpoint.target, grader
        if first := self._first_calls.get(kind):
            await first.wait()
        first = self._first_calls.setdefault(kind, asyncio.Event())
        try:
            result = await self._caller.ask(live, endpoint.origin or "")
            if reason := self._failures.reason_to_stop(result, kind) or self._caller.stopped:
                self.stop(reason)
            elif self._caller.has_given_up():
                self.stop(f"{_GIVE_UP_AFTER} calls in a row failed")
        finally:
            first.set()
        if result.view and not failure_in(result.view):
            self._paid.add(result.view, order)
        if result.status in (401, 403) and endpoint.is_keyless:
            self.advice = f"No key was sent to {endpoint.origin}, which is no preset. Name its variable with --key-env."
        return Asked(result.view, result.problem)

    def _replayed(self, live: LiveRequest, redacted: Request, owner: Owner | None) -> View | Finding:
        """The answer, or the miss."""
        assert isinstance(self._run.mode, Replayer)
        if self.stopped:
            raise NotSent(self.stopped)
        context, recordings = self.context, self._run.mode.recordings
        queue = recordings.find(live, self.cassette)
        if queue and queue[0] not in self._unplayed:
            equal = self._unplayed[queue[0]] = EqualCalls(self._cases)
            for recording in queue:
                equal.add(recordings.library.interaction(recording))
        if queue and (recorded := self._unplayed[queue[0]].take(owner)):
            return View(replace(context.redactor.again(recorded), request=redacted))
        if not queue and self._explained < _MOST_EXPLAINED:
            self._explained += 1
            stored = context.redactor.stored_request(redacted)
            return misses.no_recording(context, recordings.library, stored, context.matcher.key(stored), self.cassette)
        message = "a request is sent more often than it was recorded" if queue else "further requests have no recording"
        miss = Finding(MISS, "breaking", "$.request", f"{message} in {self.cassette}")
        return miss.offering("record it with", context.record_command)

    def begin_variant(self) -> None:
        """Its requests are new, so they go first alone again, and a mistake in them is again one in the suite."""
        self._first_calls.clear()
        self._failures.doubt_all()


def _live(endpoint: Endpoint, request: Json) -> LiveRequest:
    headers = CIMultiDict({"User-Agent": "tapecheck", "Accept": "*/*", "Accept-Encoding": "identity"})
    headers.update(endpoint.headers)
    return LiveRequest("POST", endpoint.target, headers, dumps(request))
