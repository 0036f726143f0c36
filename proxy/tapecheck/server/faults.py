"""Which faults are set."""

from __future__ import annotations

from tapecheck.faults.spec import Fault, parse_fault
from tapecheck.model.finding import Finding
from tapecheck.server.context import Context


class Faults:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: dict[str | None, Fault] = {}

    def set(self, spec: str, cassette: str | None = None) -> None:
        """For the calls of one cassette, or for all. Raises ConfigError for a bad spec."""
        self._waiting[cassette] = parse_fault(spec)

    def clear(self, cassette: str | None = None) -> None:
        self._waiting.pop(cassette, None)

    def conclude(self, cassette: str | None = None) -> None:
        """The app is done: enters in the ledger what can only be judged now."""
        if fault := self._waiting.pop(cassette, None):
            finding = Finding("fault-not-fired", "breaking", "$", f"the fault {fault} was set, but no call met it")
            ledger = self._context.ledger
            ledger.add(ledger.outcome(cassette or "", "", "", [finding]))
