"""`depends_on`: the fields that an app reads must be there, drift elsewhere matters less, and the rest may be cut."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from tapecheck.contract.selection import FieldPath, Selector, names_along, names_in
from tapecheck.dialects.anatomy import Needs
from tapecheck.dialects.view import View
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.paths import JsonPath, Location
from tapecheck.model.values import NOTHING, Failure, one_line, type_of
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

# Drift that may be only a warning as long as nobody is known to read the field.
_LOSSES = frozenset({"field-removed", "nullability-changed", "output-changed", "value-invalid"})
# These parts are worked out from fields of the provider's, any of which may be why they are lost.
_DERIVED = ("text", "tool_calls", "model", "finish")
_Kept = dict[str, "_Kept"]  # an empty one keeps all that is below it


class Dependency(Selector):
    def __init__(self, text: str, owner: str) -> None:
        super().__init__(text)
        self.owner = owner
        pieces = text.split("[*]") if "?" not in text else []
        self._arrays = [JsonPath("[*]".join(pieces[:count])) for count in range(1, len(pieces))]

    def absence(self, document: Json) -> list[Failure]:
        """An empty array is no absence: an app that reads each of its items reads nothing."""
        if self.find(document):
            return []
        for array in self._arrays:
            if (found := array.find(document)) and all(value == [] for _, value in found):
                return []
        return [Failure("depends_on", self.text, self.text, NOTHING, "a value, since the app depends on it")]

    def change(self, recorded: View, live: View) -> Finding | None:
        was, now = ({type_of(value) for _, value in self.find(view.document)} for view in (recorded, live))
        # Only null in the recording says nothing of the type that the app gets when there is a value.
        if now <= was or was <= {"null"}:
            return None
        before, after = " or ".join(sorted(was)), " or ".join(sorted(now))
        message = f"{self.owner} depends on {one_line(self.text, 200)}, which was {before} and is now {after}"
        advice = "Check the code that reads this field."
        return Finding("dependency-changed", "breaking", self.text, message, before, after, advice)

    def types(self, view: View) -> dict[FieldPath, set[str]]:
        """The types at each place in and below the selected values."""
        types: dict[FieldPath, set[str]] = {}
        pending = [(names_in(location), value) for location, value in self.find(view.document)]
        while pending:
            place, value = pending.pop()
            types.setdefault(place, set()).add("blank" if value == "" else type_of(value))
            if isinstance(value, dict):
                pending += [((*place, key), child) for key, child in value.items()]
            elif isinstance(value, list):
                pending += [(place, item) for item in value]
        return types


def weigh(
    drift: list[Finding], dependencies: Sequence[Dependency], recorded: View, live: View, *, is_trimmed: bool
) -> list[Finding]:
    if recorded.interaction.response.body.form != live.interaction.response.body.form:
        return drift  # the SDK will not get as far as any field
    read: set[FieldPath] = set()
    lost: set[FieldPath] = set()
    for dependency in dependencies:
        was, now = dependency.types(recorded), dependency.types(live)
        read |= was.keys() | now.keys()
        lost |= {place for place, types in was.items() if _is_lost(types, now.get(place, set()))}
    is_cause_unknown = any(place[0] in _DERIVED for place in lost if place)
    is_cause_unknown |= live.output is None and any(place[:1] == ("output",) for place in lost)

    changes = [change for dependency in dependencies if (change := dependency.change(recorded, live))]
    weighed = list(changes)
    for finding in drift:
        place = names_along(finding.path)
        if any(_is_at(place, names_along(change.path)) for change in changes):
            continue  # one cause, one finding
        if _is_a_loss(finding) and any(_is_at(place, field) for field in lost):
            weighed.append(finding.settled("breaking"))
        elif any(_leads_to(place, field) for field in (lost if place[:1] == ("events",) else read)):
            weighed.append(finding)
        elif finding.severity == "breaking" and not is_cause_unknown:
            weighed.append(finding.lowered("warning", "no contract depends on it"))
        elif not (is_trimmed and finding.rule == "field-added"):  # all that was trimmed away looks new
            weighed.append(finding if is_cause_unknown else finding.capped("warning"))
    return weighed


def _is_a_loss(finding: Finding) -> bool:
    """An app that reads a whole object already copes with what it was seen to lack, or the model leaves out."""
    return finding.rule in _LOSSES and not (finding.grounds and finding.grounds.standing in ("chosen", "varying"))


def _is_lost(was: set[str], now: set[str]) -> bool:
    held_data = bool(was - {"null", "blank"})
    return held_data and (not now or not now <= was)


def _is_at(place: FieldPath, field: FieldPath) -> bool:
    """A field of a stream's response has the same name in its event, though not the same path."""
    return place == field or (place[:1] == ("events",) and field[:1] == ("response",) and place[-1] == field[-1])


def _leads_to(place: FieldPath, field: FieldPath) -> bool:
    return any(_is_at(place, field[:length]) for length in range(min(2, len(field)), len(field) + 1))


def trimmed(view: View, paths: Sequence[Selector]) -> Interaction:
    """Cuts an answer down to what the app reads, what its SDK needs, and what it may send back.

    The call stays as it is, if no smaller answer would give the same values at the paths.
    """
    needs, body = view.dialect.needs, view.interaction.response.body
    if needs is None or not (body.is_stream or body.form == "json"):
        return view.interaction
    found = {path: path.find(view.document) for path in paths}
    wanted = {path: _places(nodes, needs) for path, nodes in found.items()}
    essential = [tuple(field.split(".")) for field in needs.fields.split()]
    while not any(() in places for places in wanted.values()):
        smaller = _keeping(view, _tree(chain(essential, *wanted.values())), needs)
        lost = [path for path in paths if path.find(smaller.document) != found[path]]
        if _gist(smaller) != _gist(view) or not all(wanted[path] for path in lost):
            break
        if not lost:
            return smaller.interaction
        # A filter may read a neighbour of what it selects, so keep one more level around it.
        wanted |= {path: {place[:-1] for place in wanted[path]} for path in lost}
    return view.interaction


def _places(nodes: list[tuple[Location, Json]], needs: Needs) -> set[FieldPath]:
    """Where the nodes are in a response, or in that part of an event which looks like one."""
    in_view = {names_in(location) for location, _ in nodes}
    places = {place[1:] for place in in_view if place[:1] in ((), ("response",), ("events",))}
    return places | {place[1:] for place in places if len(place) > 1 and place[0] in needs.holders}


def _keeping(view: View, kept: _Kept, needs: Needs) -> View:
    body = view.interaction.response.body
    if body.is_stream:
        content = [_trimmed_event(event, kept, needs.holders) for event in body.content]
    else:
        content = _pruned(body.content, kept)
    response = replace(view.interaction.response, body=replace(body, content=content))
    return View(replace(view.interaction, response=response))


def _gist(view: View) -> object:
    return view.answer.text, view.answer.tool_calls, view.answer.finish, view.answer.model


def _tree(places: Iterable[FieldPath]) -> _Kept:
    below: dict[str, list[FieldPath]] = {}
    for place in places:
        below.setdefault(place[0], []).append(place[1:])
    return {name: {} if () in rest else _tree(rest) for name, rest in below.items()}


def _pruned(value: Json, kept: _Kept) -> Json:
    if kept and isinstance(value, dict):
        return {key: _pruned(child, kept[key]) for key, child in value.items() if key in kept}
    return [_pruned(item, kept) for item in value] if kept and isinstance(value, list) else value


def _trimmed_event(event: Event, kept: _Kept, holders: tuple[str, ...]) -> Event:
    data = event.data
    if not isinstance(data, dict):
        return event
    for holder in holders:
        if not holder:
            data = _pruned(data, kept)
        elif holder in data:
            data = data | {holder: _pruned(data[holder], kept)}
    return replace(event, data=data, text=None)
