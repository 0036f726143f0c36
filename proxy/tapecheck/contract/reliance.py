"""`depends_on`: the fields that an app reads must be there, and drift elsewhere matters less."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapecheck.contract.rules import Failure
from tapecheck.contract.selection import Names, Selector, names_along, names_in
from tapecheck.contract.values import NOTHING, one_line, type_of
from tapecheck.dialects.view import View
from tapecheck.model.finding import Finding
from tapecheck.model.paths import JsonPath
from tapecheck.wire.exact_json import Json

# Drift that is a warning as long as nobody is known to read the field.
_LOSSES = frozenset({"field-removed", "field-renamed", "field-moved", "type-changed"})
_HOLDERS = ("response", "message", "interaction", "delta")  # members of an event that hold parts of the response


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


def weigh(
    drift: list[Finding], dependencies: Sequence[Dependency], recorded: View, live: View, *, trimmed: bool
) -> list[Finding]:
    if recorded.interaction.response.body.is_stream != live.interaction.response.body.is_stream:
        return drift  # the SDK will not get as far as any field
    changes = [change for dependency in dependencies if (change := dependency.change(recorded, live))]
    read = {
        names_in(location)
        for dependency in dependencies
        for view in (recorded, live)
        for location, _ in dependency.find(view.document)
    }
    changed = {names_along(change.path) for change in changes}
    weighed = list(changes)
    for finding in drift:
        places = set(_places(finding.path))
        if places & changed:
            continue  # one cause, one finding
        if any(_overlap(place, field) for place in places for field in read):
            weighed.append(replace(finding, severity="breaking") if finding.rule in _LOSSES else finding)
        elif finding.severity == "breaking":
            message = f"{finding.message} (no contract depends on it)"
            weighed.append(replace(finding, severity="warning", message=message))
        elif not (trimmed and finding.severity == "info"):  # all that was trimmed away looks new
            weighed.append(finding)
    return weighed


def _places(path: str) -> Iterator[Names]:
    """Where a finding's field is in the view. One in an event is also in the response that the stream stands for."""
    names = names_along(path)
    if len(names) > 1 or names == ("output",):
        yield names
    if names[:1] == ("events",) and len(names) > 1:
        inside = names[2:] if names[1] in _HOLDERS and len(names) > 2 else names[1:]
        yield ("response", *inside)
        yield ("response", *("message" if name == "delta" else name for name in names[1:]))


def _overlap(one: Names, other: Names) -> bool:
    return one[: len(other)] == other[: len(one)]
