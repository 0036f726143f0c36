"""Which fault a call meets, and how the app took the ones that it met."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qs

from tapecheck.core.call import Call
from tapecheck.core.context import Context
from tapecheck.core.ledger import Ledger, Outcome
from tapecheck.dialects.presets import KEY_HEADERS
from tapecheck.dialects.quirks import says_it_is_a_retry
from tapecheck.faults import reactions
from tapecheck.faults.spec import FAULT_HEADER, Fault, parse_fault
from tapecheck.matching.match import Key
from tapecheck.model.finding import Finding

MOST_OPEN = 1000  # of each kind of thing that waits for the app's next move


class RetrySigns(NamedTuple):
    """What a request gives away about whether it is a retry."""

    is_retry: bool | None  # None if the client does not say
    connection: object
    credentials: int  # a hash


def _retry_signs_of(call: Call) -> RetrySigns:
    headers = call.live.headers
    # What follows the comma of an AWS signature changes with the time.
    keys = [headers.get(name, "").partition(",")[0] for name in KEY_HEADERS]
    keys += parse_qs(call.live.target.partition("?")[2]).get("key", [])
    return RetrySigns(says_it_is_a_retry(headers), call.peer.connection, hash(tuple(keys)))


@dataclass(slots=True)
class Order:
    """A fault that was asked for."""

    fault: Fault
    cassette: str | None
    is_header: bool = False
    calls: int = 0
    has_fired: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    """A call that got no answer, and may come again."""

    order: Order
    signs: RetrySigns
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Ruling:
    order: Order | None = None  # the one that this attempt meets
    findings: tuple[Finding, ...] = ()


class Faults:
    def __init__(self, context: Context) -> None:
        self._ledger = context.ledger
        self._of_run = Order(parse_fault(context.settings.fault), None) if context.settings.fault else None
        self._set: dict[str | None, Order] = {}
        self._by_header: dict[tuple[str | None, Fault], Order] = {}
        self._failed: dict[tuple[str | None, Key], Failed] = {}
        self.disturbed: set[str | None] = set()  # the named cassettes whose next call may react to a fault

    def concern(self, call: Call) -> bool:
        """Asked of every call, so it must stay cheap."""
        return bool(self._of_run or self._set) or FAULT_HEADER in call.live.headers or call.cassette in self.disturbed

    def set(self, spec: str, cassette: str | None = None) -> None:
        """For the calls of one cassette, or for all. Raises ConfigError for a bad spec."""
        order = Order(parse_fault(spec), cassette)
        if replaced := self._set.get(cassette):
            self._report_if_unfired(replaced)
        self._set[cassette] = order

    def set_or_lift(self, spec: str | None, cassette: str | None) -> None:
        if spec is None:
            self.conclude(cassette)
            self.clear(cassette)
        else:
            self.set(spec, cassette)

    def clear(self, cassette: str | None = None) -> None:
        """Forgets the faults of one cassette, or all, without judging. `--fault` holds for the whole run."""
        self._set = {name: order for name, order in self._set.items() if not _is_within(name, cassette)}
        self._by_header = {key: order for key, order in self._by_header.items() if not _is_within(key[0], cassette)}
        self._failed = {key: one for key, one in self._failed.items() if not _is_within(one.outcome.cassette, cassette)}

    def conclude(self, cassette: str | None = None) -> None:
        """The app is done with one cassette, or with all: enters in the ledger what can only be judged now."""
        for key, failed in list(self._failed.items()):
            if _is_within(failed.outcome.cassette, cassette):
                _give_up(self._failed.pop(key), self._ledger)
        for order in (*self._set.values(), *self._by_header.values()):
            if _is_within(order.cassette, cassette):
                self._report_if_unfired(order)

    def reset(self) -> None:
        self.conclude()
        self.clear()
        self.disturbed.clear()
        if self._of_run:
            self._of_run.calls = 0

    def judge_the_rest(self, ledger: Ledger) -> None:
        """As if no more calls came. It changes nothing but that ledger."""
        for failed in self._failed.values():
            _give_up(failed, ledger)
        for order in (*self._set.values(), *self._by_header.values(), self._of_run):
            if order and not order.has_fired:
                _enter_unfired(order, ledger)

    def rule_on(self, call: Call, cassette: str, key: Key) -> Ruling:
        """For a call that has a recording in `cassette`. Raises ConfigError for a bad header."""
        if not call.takes_faults:
            return Ruling()
        order, signs = self._order_for(call, cassette), _retry_signs_of(call)
        failed = self._failed.pop((call.cassette, key), None)
        if failed and failed.order.fault.name in ("rate-limit", "server-error"):
            if order is None or order is failed.order:
                return Ruling()
            _give_up(failed, self._ledger)
        elif failed and order is failed.order and (ruling := _on_repeat(failed, signs)):
            return ruling
        if order is None or (signs.is_retry and order.fault.name in ("rate-limit", "server-error")):
            return Ruling()
        order.calls += not signs.is_retry
        is_due = order.fault.nth is None or (order.fault.nth == order.calls and not signs.is_retry)
        return Ruling(order if is_due else None)

    def await_retry(self, call: Call, key: Key, order: Order, outcome: Outcome) -> None:
        self._failed[call.cassette, key] = Failed(order, _retry_signs_of(call), outcome)
        if len(self._failed) > MOST_OPEN:
            _give_up(self._failed.pop(next(iter(self._failed))), self._ledger)

    def _order_for(self, call: Call, cassette: str) -> Order | None:
        if not (spec := ",".join(call.live.headers.getall(FAULT_HEADER, ())).strip()):
            return self._set.get(cassette) or self._set.get(None) or self._of_run
        fault = parse_fault(spec)
        order = self._by_header.setdefault((call.cassette, fault), Order(fault, call.cassette, is_header=True))
        if len(self._by_header) > MOST_OPEN:
            self._report_if_unfired(self._by_header.pop(next(iter(self._by_header))))
        return order

    def _report_if_unfired(self, order: Order) -> None:
        if not order.has_fired:
            order.has_fired = True  # so that it is said once
            _enter_unfired(order, self._ledger)


def _give_up(failed: Failed, ledger: Ledger) -> None:
    if failed.order.fault.name == "rate-limit":
        ledger.add(ledger.outcome(*failed.outcome[:3], [reactions.GAVE_UP]))


def _enter_unfired(order: Order, ledger: Ledger) -> None:
    finding = reactions.never_fired(order.fault, order.calls)
    if order.cassette is None:
        ledger.add_finding(finding)
    else:
        # No call is to blame, so the fault stands where a report names one.
        ledger.add(ledger.outcome(order.cassette, "fault", str(order.fault), [finding]))


def _on_repeat(failed: Failed, signs: RetrySigns) -> Ruling | None:
    """The same request has come after a lasting failure. None if it is a call of its own."""
    order = failed.order
    if order.fault.name != "unauthorized":
        return Ruling(order) if signs.is_retry else None
    if signs.credentials != failed.signs.credentials:
        return None  # fetching a new token and trying that is right
    # An SDK calls each round of the app's own loop a first attempt, so only its connection tells it from another test.
    is_one_test = order.cassette is not None and not order.is_header
    if signs.is_retry is False and signs.connection != failed.signs.connection and not is_one_test:
        return None
    return Ruling(order, (reactions.RETRIED_UNAUTHORIZED,))


def _is_within(name: str | None, cassette: str | None) -> bool:
    return cassette in (None, name)
