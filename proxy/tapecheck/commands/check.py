"""Runs the contracts on stored cassettes."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tapecheck.cassette.choosing import chosen
from tapecheck.cassette.names import is_of_an_eval
from tapecheck.config.settings import Settings
from tapecheck.core.context import Context
from tapecheck.dialects.view import View
from tapecheck.model.finding import NO_CALLS, Finding
from tapecheck.model.report import Report, verdict_of


def check_cassettes(settings: Settings, wanted: Sequence[str] = ()) -> Report:
    context = Context(settings, os.environ)
    ledger = context.ledger
    for cassette in chosen(context.store, wanted):
        if not wanted and is_of_an_eval(cassette.name):  # contracts are about the app's calls
            continue
        ledger.hosts |= cassette.hosts
        for interaction in cassette.interactions:
            view = View(context.redactor.again(interaction))  # since findings quote from it
            request = view.interaction.request
            ledger.add(ledger.outcome(cassette.name, request.method, request.path, context.check(view, cassette.name)))

    entries = ledger.entries()
    if not entries:
        message = f"there is no recording to check in {', '.join(wanted) or settings.cassettes}"
        nothing = Finding(NO_CALLS, "warning", "$", message, advice="Record first, or give --cassettes.")
        return Report(mode="check", verdict="inconclusive", findings=[nothing], fail_on=settings.fail_on)
    # A contract may well be meant for the cassettes that were left out.
    findings = context.contracts.warnings() + ([] if wanted else context.contracts.unmatched())
    notes = [] if context.contracts else ["The config has no contracts, so only what the requests demand was checked."]
    report = Report(
        mode="check",
        verdict=verdict_of(entries, findings, settings.fail_on),
        interactions=entries,
        findings=findings,
        notes=notes,
        fail_on=settings.fail_on,
        partial=bool(wanted),
    )
    return context.redacted_again(report)
