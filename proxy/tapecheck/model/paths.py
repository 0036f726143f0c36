"""RFC 9535 JSONPaths: selecting with them, and writing them for findings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from tapecheck.wire.exact_json import DEEPEST, Json

Location = tuple[str | int, ...]
REMOVE: Any = object()
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ONLY_NAMES = re.compile(rf"\$(\.{_NAME.pattern})*")
_ESCAPES = {ord("\\"): "\\\\", ord("'"): "\\'"} | {code: f"\\u{code:04x}" for code in range(32)}


class JsonPath:
    """Raises ValueError if the text is no JSONPath."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Most paths are a chain of names. Those need neither the library's import time nor its generality.
        self.names = tuple(text.split(".")[1:]) if _ONLY_NAMES.fullmatch(text) else None
        self._query = _compile(text) if self.names is None else None

    def find(self, document: Json) -> list[tuple[Location, Json]]:
        if self.names is None:
            assert self._query is not None
            return [(tuple(node.location), node.value) for node in self._query.finditer(document)]
        for name in self.names:
            if not isinstance(document, dict) or name not in document:
                return []
            document = document[name]
        return [(self.names, document)]


def _compile(text: str) -> Any:
    import jsonpath_rfc9535

    environment = jsonpath_rfc9535.JSONPathEnvironment()
    environment.max_recursion_depth = DEEPEST + 8
    try:
        return environment.compile(text)
    except jsonpath_rfc9535.JSONPathError as error:
        raise ValueError(f"{text!r} is not a JSONPath: {error}") from None


def step(key: str | int) -> str:
    """One step of a path: `.name`, `['odd name']` or `[0]`."""
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if _NAME.fullmatch(key) else f"['{key.translate(_ESCAPES)}']"


def path_of(location: Iterable[str | int], root: str = "$") -> str:
    return root + "".join(map(step, location))


def edited(document: Json, locations: Iterable[Location], change: Callable[[Json], Json]) -> Json:
    """A copy with `change` applied at each location. Returning REMOVE drops a member, and makes an item null."""
    below: dict[str | int, list[Location]] = {}
    for location in locations:
        if not location:
            return change(document)
        below.setdefault(location[0], []).append(location[1:])
    if not below:
        return document
    copy = document.copy()
    for key, rest in below.items():
        child = edited(document[key], rest, change)
        if child is REMOVE and isinstance(copy, dict):
            del copy[key]
        else:
            copy[key] = None if child is REMOVE else child
    return copy
