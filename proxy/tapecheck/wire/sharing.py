"""Keeps in memory once what many bodies have in common, as the turns of a conversation have their history."""

from __future__ import annotations

import hashlib

from tapecheck.wire.exact_json import Json, dumps

SHARED_FROM = 8 << 10  # bytes of a body; a shorter one has little to gain
_LONG_TEXT = 256
_MOST_BYTES = 16 << 20  # of each of the two generations
_OF_AN_ENTRY = 300  # bytes, besides the text of its value

_Likeness = tuple[tuple[str, ...], bytes]


class SharedParts:
    """Remembers the list items and long texts of the latest bodies."""

    def __init__(self) -> None:
        self._recent: dict[_Likeness, Json] = {}
        self._older: dict[_Likeness, Json] = {}
        self._recent_bytes = 0

    def put_into(self, body: Json, place: tuple[str, ...] = ()) -> None:
        """Replaces parts of the body with equal ones from the same place in earlier bodies."""
        if type(body) is list and body and type(body[0]) in (dict, list):
            body[:] = [self._first_equal(item, place) for item in body]
        elif type(body) is dict:
            for name, value in body.items():
                if type(value) is str and len(value) >= _LONG_TEXT:
                    body[name] = self._first_equal(value, (*place, name))
                else:
                    self.put_into(value, (*place, name))

    def _first_equal(self, value: Json, place: tuple[str, ...]) -> Json:
        text = dumps(value)
        if len(text) > _MOST_BYTES:
            return value
        key = place, hashlib.sha256(text).digest()
        if (first := self._recent.get(key)) is not None:
            return first
        first = self._recent[key] = self._older.get(key, value)
        self._recent_bytes += len(text) + _OF_AN_ENTRY
        if self._recent_bytes > _MOST_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        return first
