"""Runs the contracts on stored cassettes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tapecheck.cassette import names
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store, read_file
from tapecheck.config.settings import Settings
from tapecheck.dialects.view import View
from tapecheck.errors import CassetteError
from tapecheck.model.finding import Finding
from tapecheck.model.report import Report, verdict_of
from tapecheck.server.context import Context


def check_cassettes(settings: Settings, wanted: Sequence[str] = ()) -> Report:
    context = Context(settings, os.environ)
    ledger = context.ledger
    for cassette in _chosen(context.store, wanted):
        for interaction in cassette.interactions:
            view = View(context.redactor.again(interaction))  # since findings quote from it
            request = view.interaction.request
            ledger.add(ledger.outcome(cassette.name, request.method, request.path, context.check(view, cassette.name)))

    entries = ledger.entries()
    if not entries:
        message = f"there is no recording to check in {', '.join(wanted) or settings.cassettes}"
        nothing = Finding("no-calls", "warning", "$", message, advice="Record first, or give --cassettes.")
        return Report(mode="check", verdict="inconclusive", findings=[nothing], fail_on=settings.fail_on)
    # A contract may well be meant for the cassettes that were left out.
    findings = [] if wanted else context.contracts.unmatched()
    notes = [] if context.contracts else ["The config has no contracts, so only what the requests demand was checked."]
    return Report(
        mode="check",
        verdict=verdict_of(entries, findings, settings.fail_on),
        interactions=entries,
        findings=findings,
        notes=notes,
        fail_on=settings.fail_on,
        partial=bool(wanted),
    )


def _chosen(store: Store, wanted: Sequence[str]) -> Iterator[Cassette]:
    stored = store.names()
    chosen = dict.fromkeys([] if wanted else stored)
    for text in dict.fromkeys(wanted):
        path, folder = Path(text).resolve(), store.folder.resolve()
        is_inside = path.exists() and path.is_relative_to(folder)
        name = names.name_of(path.relative_to(folder).as_posix()) if is_inside else text.rstrip("/")
        if fitting := [one for one in stored if name in (one, ".") or one.startswith(f"{name}/")]:
            chosen |= dict.fromkeys(fitting)
        elif path.is_file():
            yield read_file(path)
        else:
            raise CassetteError(f"there is no cassette {text!r} in {store.folder}")
    yield from map(store.read, chosen)
