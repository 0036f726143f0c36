"""Which recording of today stands for which of the revision, and what changed from the one to the other."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from tapecheck.conversation.edits import NoOriginal, Originals, turn_of
from tapecheck.conversation.pages import Pages
from tapecheck.conversation.sameness import says_the_same
from tapecheck.conversation.steps import Step
from tapecheck.dialects.catalogue import Catalogue
from tapecheck.dialects.view import View
from tapecheck.drift.catalogues import catalogue_changes
from tapecheck.drift.diff import compare
from tapecheck.drift.evidence import Evidence
from tapecheck.drift.night import Night
from tapecheck.matching.differences import RequestDifference, differences, in_one_line, request_differences
from tapecheck.matching.match import Matcher
from tapecheck.model.finding import REWORDED, Finding, Severity, ValueDifference
from tapecheck.model.values import strings_in
from tapecheck.redact import REDACTED
from tapecheck.wire.exact_json import Json, to_text

_ADDED = Finding("call-added", "info", "$", "the recording is new")
_REMOVED = Finding("call-removed", "info", "$", "the recording is gone")
_MOVED = Finding("call-moved", "info", "$", "the recording has moved here from another cassette")
_RENEWED = Finding("answer-renewed", "info", "$", "an answer that was older than its request has been recorded anew")
_MOST_DIFFERENCES = 20
_WITHHELD = "(not shown, since it has been redacted)"


class Stored(Step):
    """A recording on either side."""

    cassette = ""


class Pairs:
    """The surest ways of pairing go first. A wrong pair costs the reader little, so the last ones are guesses."""

    def __init__(self, old: Iterable[Stored], new: Iterable[Stored], matcher: Matcher) -> None:
        self._matcher = matcher
        self.removed = dict.fromkeys(old)
        self.added = dict.fromkeys(new)
        self.old_of: dict[Stored, Stored] = {}
        self._pair_equal(lambda step: (step.cassette, step.key))
        self._pair_equal(lambda step: step.key)
        self._pair_edited(lambda step: step.cassette)
        self._pair_equal(lambda step: (step.cassette, turn_of(step)))
        self._pair_edited(lambda step: None)
        self._pair_equal(lambda step: (step.cassette, step.interaction.request.method, step.place.depth))

    def pair_with_leftovers(self, unchanged: Iterable[Stored]) -> list[Stored]:
        """Recording an edited prompt makes a cassette with a new name, and leaves the old one. Returns those."""
        originals, leftovers = Originals(unchanged, self._matcher), []
        for step in list(self.added):
            found = originals.find(step, are_its_own=False)
            if not isinstance(found, NoOriginal) and found[0].key != step.key:
                self._pair(found[0], step)
                leftovers.append(found[0])
        return leftovers

    def _pair_equal(self, trait: Callable[[Stored], Hashable]) -> None:
        waiting = _grouped(self.removed, trait)
        for step in list(self.added):
            if queue := waiting.get(trait(step)):
                self._pair(queue.popleft(), step)

    def _pair_edited(self, group_of: Callable[[Stored], Hashable]) -> None:
        groups = _grouped(self.removed, group_of)
        originals = {group: Originals(steps, self._matcher) for group, steps in groups.items()}
        for step in list(self.added):
            if (among := originals.get(group_of(step))) is None:
                continue
            found = among.find(step, are_its_own=True)
            free = [] if isinstance(found, NoOriginal) else [old for old in found if old in self.removed]
            if free:
                self._pair(free[0], step)

    def _pair(self, old: Stored, new: Stored) -> None:
        self.old_of[new] = old
        self.removed.pop(old, None)
        del self.added[new]


def _grouped(steps: Iterable[Stored], trait: Callable[[Stored], Hashable]) -> dict[Hashable, deque[Stored]]:
    groups: dict[Hashable, deque[Stored]] = {}
    for step in steps:
        groups.setdefault(trait(step), deque()).append(step)
    return groups


def changes_of(pairs: Pairs, recordings: list[Stored], night: Night) -> Iterator[tuple[Stored, list[Finding]]]:
    """For each recording that is not just as it was, or is gone."""
    evidence: dict[tuple[str, str | None], Evidence] = defaultdict(Evidence)
    for step in pairs.old_of.values():
        evidence[step.interaction.request.path, step.view.asked_model].add(step.view)
    echoes: dict[str, _Echoes] = defaultdict(_Echoes)
    old_pages, new_pages = (
        Pages((step, step.cassette, step.view) for step in steps)
        for steps in ([*pairs.old_of.values(), *pairs.removed], recordings)
    )
    for number, new in enumerate(recordings):
        old = pairs.old_of.get(new)
        if old is None:
            yield new, [_ADDED]
            continue
        found = _request_change(old, new, echoes[new.cassette])
        found += _answer_changes(old.view, new.view, evidence[old.interaction.request.path, old.view.asked_model])
        if (page := new.view.catalogue) and page.cursor is None:
            of_all_pages = _paged_list_changes(old_pages.whole(old), new_pages.whole(new))
            found += [one for one in of_all_pages if one not in found]
        if old.interaction.response != new.interaction.response:
            echoes[new.cassette].hear(old.view, new.view)
            night.add(new.view, old.view, str(number), found)
        if old.cassette != new.cassette and old.key == new.key:
            found.append(_MOVED)
        if old.interaction.kept_answer and not new.interaction.kept_answer:
            found.append(_RENEWED)
        if found or old.interaction != new.interaction:
            yield new, found
    yield from ((step, [_REMOVED]) for step in pairs.removed)


class _Echoes:
    """What the answers of one cassette said. A later request that carries a new answer was not edited for that."""

    def __init__(self) -> None:
        self._old: set[str] = set()
        self._new: set[str] = set()

    def hear(self, old: View, new: View) -> None:
        for said, view in ((self._old, old), (self._new, new)):
            said.update(text.strip() for text in strings_in([view.response, view.answer.text]))

    def explain(self, difference: RequestDifference) -> bool:
        old, new = difference.recorded, difference.sent
        return isinstance(old, str) and isinstance(new, str) and old.strip() in self._old and new.strip() in self._new


def _request_change(old: Step, new: Step, echoes: _Echoes) -> list[Finding]:
    edits = (one for one in request_differences(old.key, new.key) if not echoes.explain(one))
    return _change("request-changed", "warning", "the request changed", edits) if old.key != new.key else []


def _answer_changes(old: View, new: View, evidence: Evidence) -> list[Finding]:
    if old.interaction.response == new.interaction.response:
        return []
    structure = compare(old, new, evidence)
    # What would be said of an unchanged answer too, such as that its model is an alias, is no change.
    standing = compare(new, new, evidence)
    found = [_for_a_reviewer(one) for one in structure if one not in standing]
    return found + _change(REWORDED, "info", "the answer says something else", _rewordings(old, new))


def _paged_list_changes(old: Catalogue | None, new: Catalogue | None) -> list[Finding]:
    """Each is a list with all its pages."""
    return [_for_a_reviewer(one) for one in catalogue_changes(old, new)] if old and new else []


def _rewordings(old: View, new: View) -> Iterable[RequestDifference]:
    if old.answer.text or old.answer.tool_calls:
        return differences(_said(old), _said(new), "$")
    if says_the_same(old, new) or (old.catalogue and new.catalogue):  # a list is compared by name
        return []
    # What was added, removed or given another type is a matter of structure.
    return (
        one for one in differences(old.response, new.response, "$.response") if type(one.recorded) is type(one.sent)
    )


def _said(view: View) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments} for call in view.answer.tool_calls]
    return {"text": view.answer.text or "", "tool_calls": calls}


def _change(rule: str, severity: Severity, summary: str, found: Iterable[RequestDifference]) -> list[Finding]:
    shown = tuple(map(_shown, islice(found, _MOST_DIFFERENCES)))
    if not shown:
        return []
    path = shown[0].path if shown[0].path.startswith("$") else "$.request"
    message = f"{summary} | {in_one_line(shown[0])}"
    return [Finding(rule, severity, path, message, summary=summary, differences=shown)]


def _shown(difference: RequestDifference) -> ValueDifference:
    """The change may be that someone took out a secret which no rule knows."""
    shown = difference.shown()
    if shown.recorded is None or shown.live is None:
        return shown
    old, new = (to_text(value).lower().count("redacted") for value in (difference.recorded, difference.sent))
    return ValueDifference(difference.path, _WITHHELD, REDACTED) if new > old else shown


def _for_a_reviewer(finding: Finding) -> Finding:
    """The advice is for verify, which has yet to accept the change."""
    is_newly_hidden = REDACTED in (finding.live or "") and REDACTED not in (finding.recorded or "")
    return replace(finding, advice=None, recorded=_WITHHELD if is_newly_hidden else finding.recorded)
