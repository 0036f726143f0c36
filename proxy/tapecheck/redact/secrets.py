"""Redaction by value: the credentials that tapecheck has seen, in the spellings in which they come back."""

from __future__ import annotations

import base64
import html
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote

from tapecheck.dialects.presets import KEY_VARIABLES, OPTIONAL_KEY_VARIABLES
from tapecheck.model.values import REDACTED, common_start
from tapecheck.redact import names
from tapecheck.redact.patterns import Range, url_parameters

_Needle = tuple[str, str | None]  # what to look for and, if that is only the start of a key, the key
_FEW = 400  # spellings; more are found by their starts, so that a call costs the same however many there are
_START = 8  # characters; no secret is shorter
_ENOUGH_OF_A_KEY = 20  # characters, by which an echo that was cut short is known
_SECRET_VARIABLE = re.compile(r"(API_?KEY|ACCESS_KEY|SECRET_KEY|(^|_)TOKEN|SECRET|PASSWORD)$", re.I)
_MASKS = {mask[0]: re.compile(re.escape(mask) + "+") for mask in ("***", "...", "…", "•••", "xxxx", "XXXX")}
_KEY_PART = re.compile(r"[A-Za-z0-9_-]{0,64}")
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-f]{4})")
_WORD = re.compile(r"[A-Z]?[a-z]+")


def is_worth_hiding(value: str) -> bool:
    """Dummies such as `test` or `not-needed` are ordinary words, and removing those would damage prompts."""
    long_enough = len(value) >= 12 or (len(value) >= 8 and any(map(str.isdigit, value)))
    return long_enough and REDACTED not in value


def keys_in(environment: Mapping[str, str], named: Iterable[str] = ()) -> list[str]:
    certain = {*KEY_VARIABLES, *OPTIONAL_KEY_VARIABLES, *named}
    keys = []
    for name, value in environment.items():
        if name in certain or _is_secret_variable(name, value):
            keys.append(value.strip())
        keys += [value[slice(*place)] for kind, place in url_parameters(value) if kind == "password"]
    return keys


def _is_secret_variable(name: str, value: str) -> bool:
    if value.startswith("/"):
        return False
    if _SECRET_VARIABLE.search(name) or (name.endswith("_KEY") and len(value) >= 20):
        return True
    return names.is_token(name, value) and names.is_secret_literal(name, value, names.hint_of(name))


class Secrets:
    """All that one run knows to be secret. It forgets none, since an earlier or a later call may quote any of them."""

    def __init__(self, lasting: Iterable[str] = ()) -> None:
        self._values: dict[str, None] = {}
        self._needles: list[_Needle] = []
        self._by_start: dict[str, list[_Needle]] = {}
        self._dummies: dict[str, None] = {}
        self._holders: list[Callable[[], object]] = []
        self._lock = threading.Lock()  # a large body may be under way in another thread
        self.learn(lasting)
        self._dummies.clear()
        self._known_at_first = self._applied = self.count
        self._has_begun = False

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._values))

    @property
    def count(self) -> int:
        return len(self._values)

    @property
    def came_late(self) -> bool:
        """Whether a call may have been redacted before one of the secrets was known."""
        return self.count != self._known_at_first

    @property
    def are_applied(self) -> bool:
        """Whether all that came late have been taken out of what is registered."""
        return self.count == self._applied

    def register(self, redact_again: Callable[[], object]) -> None:
        """For whatever keeps or has written the data of calls."""
        self._holders.append(redact_again)

    def begin_calls(self) -> None:
        """The first time, nobody holds a call yet, so what is known by then came in time."""
        if not self._has_begun:
            self._known_at_first = self._applied = self.count
            self._has_begun = True

    def apply_late(self) -> None:
        """The latest to register go first, since they may yet write to the earlier ones."""
        while not self.are_applied:
            self._applied = self.count
            for redact_again in reversed(self._holders):
                redact_again()

    def learn(self, values: Iterable[str]) -> None:
        for value in values:
            if value in self._values:
                continue
            with self._lock:
                if is_worth_hiding(value):
                    self._add(value)
                else:
                    self._dummies = dict.fromkeys([*list(self._dummies)[-7:], value])

    def is_dummy(self, value: str) -> bool:
        """Whether a request has lately carried this as a credential, too short to be hidden."""
        return value in self._dummies

    def spans(self, text: str) -> list[Range]:
        found: list[Range] = []
        for needle, whole in self._needles if len(self._needles) <= _FEW else self._needles_starting_in(text):
            if needle in text:
                for start, end in occurrences(needle, text):
                    found.append(
                        (start, start + common_start(whole, text[start : start + len(whole)]) if whole else end)
                    )
        return found

    def masked_spans(self, text: str) -> Iterator[Range]:
        """Echoes such as `sk-ab***wxyz`, which give away the two ends of a key."""
        for letter in filter(text.__contains__, _MASKS):
            for match in _MASKS[letter].finditer(text):
                before = _ESCAPE.sub(" ", text[max(0, match.start() - 64) : match.start()])
                head = _key_part(before[::-1])[::-1]
                tail = _key_part(text[match.end() : match.end() + 64])
                is_telling = len(tail) >= 4 or (len(head + tail) >= 5 and bool(head and tail))
                is_telling = is_telling or (len(head) >= 8 and not _WORD.fullmatch(head))
                if is_telling and any(key.startswith(head) and key.endswith(tail) for key in self):
                    yield match.start() - len(head), match.end() + len(tail)

    def _add(self, value: str) -> None:
        needles: list[_Needle] = [(spelling, None) for spelling in _spellings(value)]
        if _is_long_token(value):
            needles.append((value[:_ENOUGH_OF_A_KEY], value))
        for needle in needles:
            self._by_start.setdefault(needle[0][:_START], []).append(needle)
        self._needles += needles
        self._values[value] = None

    def _needles_starting_in(self, text: str) -> Iterator[_Needle]:
        pieces = (text[start : start + _START] for start in range(len(text) - _START + 1))
        for start in set(filter(self._by_start.__contains__, pieces)):
            yield from self._by_start[start]


def occurrences(needle: str, text: str) -> Iterator[Range]:
    start = text.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = text.find(needle, start + len(needle))


def escaped(value: str) -> list[str]:
    """A text as it is, and as it reads inside JSON."""
    return [value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], value.replace("/", "\\/")]


def _is_long_token(value: str) -> bool:
    head = value[:_ENOUGH_OF_A_KEY]
    return len(value) >= 32 and bool(_KEY_PART.fullmatch(head)) and not head.replace("-", "").replace("_", "").isalpha()


def _key_part(text: str) -> str:
    match = _KEY_PART.match(text)
    return match[0] if match else ""


def _spellings(value: str) -> list[str]:
    raw = value.encode(errors="replace")
    # Inside longer base64, a value reads one of three ways, by its offset. Its first and last letters vary.
    in_base64 = [base64.b64encode(raw[skip : len(raw) - (len(raw) - skip) % 3]).decode() for skip in range(3)]
    in_bytes = [raw.decode("latin-1"), "\0".join(value)]  # as binary data is searched: UTF-8, and UTF-16
    in_text = [*escaped(value), quote(raw, safe=""), quote(raw), html.escape(value)]
    return list(dict.fromkeys([*in_text, *in_bytes, *(text for text in in_base64 if len(text) >= 12)]))
