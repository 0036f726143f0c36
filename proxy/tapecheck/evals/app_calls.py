"""The proxy's mode for an app under evaluation. Each call belongs to a case, and gets its answer as an eval's do."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import final

from tapecheck.client.caller import NotSent, is_outage
from tapecheck.core.call import Call, Reply
from tapecheck.core.forwarder import Forwarded
from tapecheck.core.ledger import Ledger
from tapecheck.core.replies import declined, error_reply
from tapecheck.dialects.view import View
from tapecheck.evals.asker import NO_RECORDING, Asker
from tapecheck.evals.failures import failure_in
from tapecheck.evals.owners import Owner
from tapecheck.evals.paid_answers import CallOrder, key_of
from tapecheck.matching.match import Key
from tapecheck.model.finding import Finding
from tapecheck.model.report import Unused
from tapecheck.replay.prepared import prepare, reply_to


@dataclass(slots=True)
class CaseCalls:
    """Of one run of one case, or the start of one process of the app."""

    owner: Owner | None = None
    order: CallOrder = ()
    # For a start: the answers that all processes share, by request and by how often it came before.
    shared: dict[tuple[Key, int], View] | None = None
    views: dict[int, View] = field(default_factory=dict)  # by the order of arrival
    problems: dict[Key, str] = field(default_factory=dict)  # why requests have no answer; a retry may settle that
    explained: set[str] = field(default_factory=set)  # the problems that need no finding of their own
    waiting_since: dict[Call, float] = field(default_factory=dict)
    seen: Counter[Key] = field(default_factory=Counter)

    @property
    def calls(self) -> list[View]:
        return [self.views[number] for number in sorted(self.views)]

    @property
    def problem(self) -> str:
        return next(iter(self.problems.values()), "")

    def add(self, call: Call, key: Key, view: View) -> None:
        self.views[call.number] = view
        self.problems.pop(key, None)
        if self.shared is not None:
            self.shared.setdefault((key, self.seen[key]), view)
            self.seen[key] += 1


@final
class AppCalls:
    """For one lane, whose calls have all ended before its next case begins."""

    def __init__(self, asker: Asker) -> None:
        self.name = "record" if asker.is_live else "replay"  # as which the app is set up
        self.is_live = asker.is_live
        self.case = CaseCalls()
        self._asker = asker
        self._context = asker.context

    async def handle(self, call: Call) -> Reply:
        case = self.case
        if call.scope is None:
            message = "a call came after its case had ended, and was refused; have the app wait for its own calls"
            self._context.ledger.add_finding(Finding("call-after-case", "warning", "$", message))
            call.has_outcome = True
            return error_reply(call.live.headers, 400, "call_after_case", f"tapecheck: {message}")
        if self._asker.forwarder:
            await self._asker.forwarder.catch_up()  # the last answer may stop the run, or show a secret
        request = self._context.redactor.request(call.live)
        key, order = key_of(self._context, request), (*case.order, call.number)
        try:
            shared = case.shared and case.shared.get((key, case.seen[key]))
            known = shared or self._asker.at_hand(call.live, request, order, case.owner)
            if known is None:
                if not (call.is_endless or call.is_optional):
                    case.waiting_since[call] = time.monotonic()
                return await self._asker.forward(call, self)
        except NotSent as reason:
            case.waiting_since.pop(call, None)
            case.problems[key], call.has_outcome = f"not run: {reason}", True
            case.explained.add(case.problems[key])
            return error_reply(call.live.headers, 400, "eval_stopped", f"tapecheck: the eval was stopped: {reason}")
        if isinstance(known, Finding) and call.is_optional:
            return declined(call)
        if isinstance(known, Finding):
            case.problems[key] = NO_RECORDING
            case.explained.add(NO_RECORDING)
            self._asker.enter(request, known, call)
            return error_reply(call.live.headers, 400, "replay_miss", known.line)
        case.add(call, key, known)
        self._asker.enter(request, None, call)
        cassette = None if self.is_live else self._asker.cassette
        return reply_to(call, prepare(known.interaction.response, cassette, request.method))

    def answered(self, call: Call, view: View) -> None:
        """An error that the request has earned is an answer, and what the app makes of it is judged."""
        result = Forwarded(view, status=view.interaction.response.status)
        is_earned = view.interaction.response.status >= 300 or view.dialect.is_refusal(view.response)
        is_foreign = not is_earned and bool(failure_in(view))
        if is_outage(result) or is_foreign:
            self._lose(call, view, result, failure_in(view) or "the answer is blank or incomplete")
            return
        case, request = self.case, view.interaction.request
        case.waiting_since.pop(call, None)
        case.add(call, key_of(self._context, request), view)
        self._asker.take_in(result, (*case.order, call.number), case.owner)
        self._asker.enter(request, None, call)

    def failed(self, call: Call, view: View, reason: str) -> None:
        self._lose(call, view, Forwarded(problem=reason), reason)

    def read_ahead(self, view: View) -> None:
        _ = view.document

    def load(self) -> Iterator[None]:
        return iter(())

    def start(self) -> None:
        pass

    def rewind(self, cassette: str | None = None) -> None:
        pass

    async def finish(self, succeeded: bool) -> None:
        pass

    async def foresee_end(self, ledger: Ledger) -> None:
        pass

    def unused(self) -> list[Unused]:
        return []

    def _lose(self, call: Call, view: View, result: Forwarded, problem: str) -> None:
        """It enters the report only if no retry of the app's makes it good."""
        self.case.waiting_since.pop(call, None)
        self.case.problems[key_of(self._context, view.interaction.request)] = problem
        call.has_outcome = True
        self._asker.take_in_outage(result)
