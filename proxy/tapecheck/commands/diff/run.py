"""Reads both sides, and makes the report."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from tapecheck.cassette.cassette import Cassette
from tapecheck.commands.diff.changes import Pairs, Stored, changes_of
from tapecheck.commands.diff.revision import Revision
from tapecheck.config.settings import Settings
from tapecheck.core.context import Context
from tapecheck.core.ledger import Outcome, could_not_check
from tapecheck.dialects.view import View
from tapecheck.drift.night import Night, weighed
from tapecheck.errors import CassetteError
from tapecheck.model.finding import Finding
from tapecheck.model.report import Report
from tapecheck.report.outline import kept_answers
from tapecheck.report.text import counted, some


def diff_since(revision: str, settings: Settings) -> Report:
    context = Context(settings, os.environ)
    store, before = context.store, Revision(revision, settings.cassettes)
    names = store.names()
    unchanged = set(filter(before.is_unchanged, names))
    findings: list[Finding] = []
    old = _recordings(_readable(before, [name for name in before.names if name not in unchanged], findings), context)
    new = _recordings((store.read(name) for name in names if name not in unchanged), context)

    pairs, notes = Pairs(old, new, context.matcher), []
    if pairs.added and (left := pairs.pair_with_leftovers(_recordings(map(store.read, sorted(unchanged)), context))):
        where = some(sorted({step.cassette for step in left}), 3)
        notes.append(f"Still there are the recordings from before the edit, in {where}. See: tapecheck prune --help")
    night = Night()
    changed = dict(changes_of(pairs, new, night))
    notes += kept_answers(step.cassette for step in new if step.interaction.kept_answer)
    if slight := sum(not found for found in changed.values()):
        notes.append(f"Not listed: {counted(slight, 'recording')} with only other ids, dates, counts or headers.")
    if not names and not before.names:
        notes.append(f"There are no cassettes in {settings.cassettes}, and there were none.")

    clean = context.redactor.in_hindsight()  # once more, since a later cassette may have shown more to be secret
    counts: Counter[tuple[str, str, str, str | None, tuple[Finding, ...]]] = Counter()
    for step, found in changed.items():
        request, scrubbed = step.interaction.request, tuple(one.scrubbed(clean) for one in found)
        counts[clean(step.cassette), request.method, clean(request.path), step.interaction.host, scrubbed] += 1
    entries = [
        Outcome(name, method, path, "ok", found).entry(count).on_its_host({host})
        for (name, method, path, host, found), count in counts.items()
        if found
    ]
    entries = weighed(entries, night.tallies(), settings.fail_on)
    return Report(
        mode="diff",
        verdict="ok",
        interactions=[entry.model_copy(update={"verdict": "ok"}) for entry in entries],  # a diff fails nothing
        findings=[one.scrubbed(clean) for one in findings],
        notes=[clean(note) for note in (f"Compared {settings.cassettes} with {revision}.", *notes)],
    )


def _readable(before: Revision, names: list[str], findings: list[Finding]) -> Iterator[Cassette]:
    """The change may be the very repair of a damaged cassette."""
    before.fetch(names)
    for name in names:
        try:
            yield before.read(name)
        except CassetteError as error:
            findings.append(could_not_check(str(error)))


def _recordings(cassettes: Iterable[Cassette], context: Context) -> list[Stored]:
    """Under today's rules of redaction, which an old revision may not have had."""
    redactor, steps = context.redactor, []
    for cassette in cassettes:
        for interaction in cassette.interactions:
            step = Stored(View(redactor.stored(redactor.again(interaction))), context.matcher)
            step.cassette = cassette.name
            steps.append(step)
    return steps
