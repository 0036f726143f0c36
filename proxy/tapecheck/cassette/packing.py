"""A JSON body as a file holds it: long text line by line, and in a request only what is new."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tapecheck.cassette.marks import ITEMS, LINES, SAME, SIGN, Allowance, lines_of
from tapecheck.model.paths import Location
from tapecheck.model.values import common_start
from tapecheck.wire.exact_json import Json, dumps

_LONG = 256  # bytes; what is shorter is easier to read where it stands, and in one piece
_LONG_LINE = 500
_PAST_READING = 4 << 20  # nobody reviews such a text, and its lines would take several times its memory
_SHORTEST_AVERAGE_LINE = 16  # below that, quotes and indentation would be most of the file
_MOST_NOTES = 50_000
_LINE_WITH_BLANKS = re.compile(r"[^\n]*+\n(?:\r?\n)*+|[^\n]+")
# One for each mark, since `re` finds a single character far more quickly than any of a set.
_SENTENCE_ENDS = {mark: re.compile(rf"\{mark}(?<=[^\d\s].) (?=\S)") for mark in ".!?"}
_SENTENCE_ENDS["\u3002"] = re.compile(r"\u3002(?=\S)")


def packed(value: Json) -> Json:
    """With no reference to any other body."""
    if type(value) is str:
        return value if len(value) < _LONG else _text(_pieces(value))
    if type(value) is dict:
        return {_name(key): packed(child) for key, child in value.items()}
    if type(value) is list:
        return [packed(item) for item in value]
    return value


def _name(key: str) -> str:
    return SIGN + key if key[:1] == SIGN else key


def _text(pieces: list[Json]) -> Json:
    return pieces[0] if len(pieces) == 1 and type(pieces[0]) is str else {LINES: pieces}


def _pieces(text: str) -> list[str]:
    """Where a cut falls depends only on the words around it, so that a changed word changes one piece."""
    if len(text) > _PAST_READING:
        return [text]
    pieces: list[str] = []
    for line in _LINE_WITH_BLANKS.findall(text):
        pieces += _sentences(line) if len(line) > _LONG_LINE else [line]
    return pieces if len(pieces) * _SHORTEST_AVERAGE_LINE <= len(text) else [text]


def _sentences(line: str) -> list[str]:
    cuts = [0, len(line)]
    for mark in filter(line.__contains__, _SENTENCE_ENDS):
        cuts += map(re.Match.end, _SENTENCE_ENDS[mark].finditer(line))
    return [line[start:end] for start, end in pairwise(sorted(cuts))]


class _Summary(NamedTuple):
    digest: bytes
    size: int


class _EarlierList(NamedTuple):
    request: str
    items: list[_Summary]


class RequestPacker:
    """Packs the requests of one file, in their order."""

    def __init__(self) -> None:
        self.referred_to: set[str] = set()
        self._allowance = Allowance()
        # What earlier requests had, and where. Only digests are kept, but for the last text at each place.
        self._values: dict[tuple[Location, bytes], str] = {}
        self._beginnings: dict[int, _EarlierList] = {}  # by a hash of the place and of the items so far
        self._items: dict[tuple[Location, bytes], tuple[_EarlierList, int]] = {}
        self._texts: dict[Location, tuple[str, str]] = {}
        # By identity, since the turns of a conversation share their messages. The value keeps its identity taken.
        self._summaries: dict[int, tuple[Json, _Summary]] = {}
        self._last_summaries: dict[int, tuple[Json, _Summary]] = {}
        self._request = ""
        self._references: list[tuple[str, int]] = []  # of this request: to which, and for how many bytes

    def pack(self, request: str, body: Json) -> Json:
        """`request` is the id by which later ones may refer to this one."""
        self._begin(request)
        stored = self._members(body, ()) if type(body) is dict else self._value(body, ())
        taken = sum(size for _, size in self._references)
        if self._allowance.covers(taken):
            self._allowance.take(taken)
            self.referred_to.update(earlier for earlier, _ in self._references)
        else:
            stored = packed(body)
        self._allowance.written += len(dumps(stored))
        return stored

    def _begin(self, request: str) -> None:
        self._request, self._references = request, []
        self._last_summaries, self._summaries = self._summaries, {}
        if len(self._values) + len(self._items) > _MOST_NOTES:  # a verify may go on for days
            for notes in (self._values, self._beginnings, self._items, self._texts):
                notes.clear()

    def _value(self, value: Json, place: Location) -> Json:
        if type(value) is list and value and type(value[0]) in (dict, list, str):
            return self._list(value, place)
        if not isinstance(value, dict | list | str) or (type(value) is str and len(value) < _LONG):
            return value
        digest, size = self._summary(value)
        if size < _LONG:
            return packed(value)
        first = self._values.setdefault((place, digest), self._request)
        if first != self._request:
            self._references.append((first, size))
            return {SAME: first}
        if type(value) is dict:
            return self._members(value, place)
        return self._long_text(value, place) if type(value) is str else packed(value)

    def _members(self, value: dict[str, Json], place: Location) -> Json:
        return {_name(key): self._value(child, (*place, key)) for key, child in value.items()}

    def _list(self, value: list[Json], place: Location) -> Json:
        items = [self._summary(item) for item in value]
        if sum(item.size for item in items) < _LONG:
            return packed(value)
        this = _EarlierList(self._request, items)
        beginning = self._longest_beginning(this, place)
        stored: list[Json] = []
        position = 0
        while position < len(items):
            found = self._items.get((place, items[position].digest))
            earlier, start = (beginning, 0) if beginning and not position else found or (this, len(items))
            count = _alike(earlier.items, start, items, position)
            size = sum(item.size for item in items[position : position + count])
            if size < _LONG:
                stored.append(self._value(value[position], (*place, position)))
                position += 1
                continue
            self._references.append((earlier.request, size + count + 1))  # with commas and brackets
            if count == len(items) == len(earlier.items):
                return {SAME: earlier.request}
            stored.append(_range(earlier.request, start, start + count, len(earlier.items)))
            position += count
        for position in reversed(range(len(items))):
            self._items[place, items[position].digest] = this, position
        return stored

    def _longest_beginning(self, this: _EarlierList, place: Location) -> _EarlierList | None:
        """The first list that began as this one does for longest: the turn before, however calls are interleaved."""
        longest, so_far = None, hash(place)
        for item in this.items:
            so_far = hash((so_far, item.digest))
            first = self._beginnings.setdefault(so_far, this)
            if first is not this:
                longest = first
        return longest

    def _long_text(self, text: str, place: Location) -> Json:
        """Some agents keep their whole history in one text, and some put the time into their system prompt."""
        if len(text) > _PAST_READING or "\n" not in text:
            return packed(text)
        earlier, old_text = self._texts.get(place, ("", ""))
        self._texts[place] = self._request, text
        old, new = lines_of(old_text), lines_of(text)
        head = _if_long(new, common_start(old, new))
        tail = _if_long(new[::-1], common_start(old[head:][::-1], new[head:][::-1]))
        middle = "".join(new[head : len(new) - tail])
        before = [_range(earlier, 0, head, len(old))] if head else []
        after = [_range(earlier, len(old) - tail, len(old), len(old))] if tail else []
        self._references += [(earlier, len(old_text))] * len(before + after)
        return _text([*before, *_pieces(middle), *after])

    def _summary(self, value: Json) -> _Summary:
        known = self._summaries.get(id(value)) or self._last_summaries.get(id(value))
        if known is None:
            text = dumps(value)
            known = value, _Summary(hashlib.sha256(text).digest()[:16], len(text))
        self._summaries[id(value)] = known
        return known[1]


def _alike(old: list[_Summary], old_start: int, new: list[_Summary], new_start: int) -> int:
    count, most = 0, min(len(old) - old_start, len(new) - new_start)
    while count < most and old[old_start + count] == new[new_start + count]:
        count += 1
    return count


def _if_long(lines: Sequence[str], count: int) -> int:
    return count if sum(map(len, lines[:count])) >= _LONG else 0


def _range(request: str, start: int, end: int, length: int) -> dict[str, Json]:
    """An end is left open where it can be, so that what is added by hand to one turn is in the later ones too."""
    mark: dict[str, Json] = {ITEMS: request}
    if start:
        mark["from"] = start
    if end < length:
        mark["to"] = end
    return mark
