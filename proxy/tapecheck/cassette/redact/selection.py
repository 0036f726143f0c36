"""The user's `[redact] paths`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tapecheck.cassette.redact.places import REDACTED
from tapecheck.cassette.redact.values import blanked, strings_in
from tapecheck.model.paths import JsonPath, Location, edited
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json

_SHORTEST_VALUE = 4  # shorter ones would be found inside anything


@dataclass
class Selection:
    """What the paths select in one call.

    A path into a JSON body or into events is a place. Any other (`$.output.email`, a stream's `$.response`, a form
    field) has no one place in the stored call, so it is redacted by its value or, if that is too short, by its key.
    """

    values: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    _locations: dict[str | int, list[Location]] = field(default_factory=dict)

    def select(self, paths: Iterable[JsonPath], document: dict[str, Json], bodies: dict[str, Body]) -> None:
        for path in paths:
            for location, value in path.find(document):
                if not location:
                    continue
                texts = [text for text in strings_in(value) if len(text) >= _SHORTEST_VALUE and REDACTED not in text]
                self.values.update(texts)
                root, last = location[0], location[-1]
                if root == "events" or (root in bodies and bodies[str(root)].form == "json"):
                    self._locations.setdefault(root, []).append(location[1:])
                elif texts != [value] and isinstance(last, str) and len(location) > 1:
                    self.keys.add(last)
                    self.keys.update(value if isinstance(value, dict) else ())

    def blank(self, root: str, body: Body) -> Body:
        if body.form == "json" and root in self._locations:
            return Body("json", edited(body.content, self._locations[root], blanked))
        if not body.is_stream or "events" not in self._locations:
            return body
        payloads = iter(edited(body.value, self._locations["events"], blanked))
        events = []
        for event in body.content:
            payload = None if event.is_filler else next(payloads)
            events.append(
                event if event.data is None or payload is event.data else replace(event, data=payload, text=None)
            )
        return replace(body, content=events)
