"""Redaction by value: the credentials that tapecheck has seen, in the spellings in which they come back."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from tapecheck.cassette.redact.places import REDACTED
from tapecheck.dialects.presets import KEY_VARIABLES, OPTIONAL_KEY_VARIABLES

_REMEMBERED = 64  # rotating cookies and tokens must not make each call dearer than the last
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|(^|_)TOKEN|SECRET|PASSWORD)$", re.I)
_MASKS = [re.compile(pattern) for pattern in (r"\*\*\*+", r"\.\.\.+", "…", "•••+", "xxxx+", "XXXX+")]
_KEY_START = re.compile(r"[A-Za-z0-9_-]*\Z")
_KEY_END = re.compile(r"[A-Za-z0-9_-]{0,64}")


def is_worth_hiding(value: str) -> bool:
    """Dummies such as `test` or `not-needed` are ordinary words, and removing those would damage prompts."""
    long_enough = len(value) >= 12 or (len(value) >= 8 and any(map(str.isdigit, value)))
    return long_enough and REDACTED not in value


def keys_in(environment: Mapping[str, str], named: Iterable[str] = ()) -> list[str]:
    certain = {*KEY_VARIABLES, *OPTIONAL_KEY_VARIABLES, *named}
    return [
        value.strip()
        for name, value in environment.items()
        if name in certain
        or (not value.startswith("/") and (_SECRET_VARIABLE.search(name) or (name[-4:] == "_KEY" and len(value) >= 20)))
    ]


class KnownSecrets:
    def __init__(self, lasting: Iterable[str] = ()) -> None:
        self._lasting = {value: _spellings(value) for value in lasting if is_worth_hiding(value)}
        self._recent: dict[str, list[str]] = {}
        self._all = self._lasting

    def learn(self, values: Iterable[str]) -> None:
        carried = [value for value in values if value not in self._lasting and is_worth_hiding(value)]
        if all(value in self._recent for value in carried):
            return
        # Rebuilt, not changed in place: a large body may be under way in another thread.
        earlier = [item for item in self._recent.items() if item[0] not in carried][-_REMEMBERED:]
        self._recent = dict(earlier) | {value: self._recent.get(value) or _spellings(value) for value in carried}
        self._all = self._lasting | self._recent

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for spellings in self._all.values():
            for spelling in spellings:
                if spelling in text:
                    yield from occurrences(spelling, text)

    def masked_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Echoes such as `sk-ab***wxyz`, which give away the two ends of a key."""
        if not self._all:
            return
        for mask in _MASKS:
            for match in mask.finditer(text):
                before = _KEY_START.search(text, max(0, match.start() - 64), match.start())
                after = _KEY_END.match(text, match.end())
                assert before and after  # both patterns match the empty string
                head, tail = before[0], after[0]
                shows_enough = len(tail) >= 4 or len(head) >= 8 or (head and tail and len(head + tail) >= 5)
                if shows_enough and any(key.startswith(head) and key.endswith(tail) for key in self._all):
                    yield before.start(), after.end()


def occurrences(needle: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = text.find(needle, start + len(needle))


def _spellings(value: str) -> list[str]:
    raw = value.encode(errors="surrogateescape")
    # Inside longer base64, a value reads one of three ways, by its offset. Its first and last letters vary.
    in_base64 = [base64.b64encode(raw[skip : len(raw) - (len(raw) - skip) % 3]).decode() for skip in range(3)]
    escaped = [quote(raw, safe=""), quote(raw), value.replace("/", "\\/"), "\0".join(value)]  # the last: UTF-16
    return list(dict.fromkeys([value, *escaped, *(text for text in in_base64 if len(text) >= 12)]))
