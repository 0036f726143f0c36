"""What each check does. A function here takes the check's argument, and gives the judge of one value.

It raises ValueError for an argument that makes no sense, so that the mistake shows before any call is made.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tapecheck.contract.selection import Selector
from tapecheck.model.values import (
    NOTHING,
    Mismatch,
    as_text,
    is_near,
    is_number,
    is_redacted,
    is_wholly_redacted,
    listed,
    quoted,
    total,
    type_of,
)
from tapecheck.wire.exact_json import Json, to_text

Judge = Callable[[Json, Json], list[Mismatch] | None]  # of a value and the whole document


@dataclass(frozen=True, slots=True)
class Options:
    ignore_case: bool
    strip: bool
    tolerance: float = 0
    allow_extra: bool = False
    folder: Path = Path()

    def fold(self, text: str) -> str:
        text = composed(text.strip() if self.strip else text)
        return composed(text.casefold()) if self.ignore_case else text

    def same(self, one: Json, other: Json) -> bool:
        """Equality as JSON has it: 1 is 1.0, and is not true."""
        if isinstance(one, str):
            return isinstance(other, str) and (one == other or self.fold(one) == self.fold(other))
        if is_number(one):
            return is_number(other) and is_near(one, other, self.tolerance)
        if isinstance(one, list):
            return isinstance(other, list) and len(one) == len(other) and all(map(self.same, one, other))
        if isinstance(one, dict) and isinstance(other, dict):
            one, other = ({composed(key): child for key, child in side.items()} for side in (one, other))
            return one.keys() == other.keys() and all(self.same(child, other[key]) for key, child in one.items())
        return one is other

    def holds(self, whole: Json, part: Json) -> bool:
        """Text in a text, an item in an array, or a key in an object."""
        if isinstance(whole, str):
            return self.fold(as_text(part)) in self.fold(whole)
        return isinstance(whole, list | dict) and any(self.same(item, part) for item in whole)


def composed(text: str) -> str:
    """Unicode can write `é` as one character or as two. To a reader, and so to a check, they are the same."""
    return unicodedata.normalize("NFC", text)


def equals(wanted: Json, options: Options) -> Judge:
    return lambda value, _: None if options.same(value, wanted) else missed(value, quoted(wanted))


def one_of(allowed: list[Json], options: Options) -> Judge:
    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        if (isinstance(value, str) and value in allowed) or options.holds(allowed, value):
            return None
        return missed(value, f"one of {listed(allowed)}")

    return judge


def of_type(names: list[str], _: Options) -> Judge:
    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        if type_of(value) in names or ("integer" in names and is_number(value) and value == int(value)):
            return None
        return [Mismatch(value, f"the type {' or '.join(names)}")]

    return judge


def not_empty(_: bool, __: Options) -> Judge:
    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        is_empty = not value.strip() if isinstance(value, str) else value in (None, [], {})
        return [Mismatch(value, "something that is not empty")] if is_empty else None

    return judge


def keys(names: list[str], options: Options) -> Judge:
    wanted = set(map(composed, names))

    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        if not isinstance(value, dict):
            return missed(value, f"an object with the keys {listed(names)}")
        held = set(map(composed, value))
        if held == wanted or (options.allow_extra and held >= wanted):
            return None
        lacking = [name for name in names if composed(name) not in held]
        extra = [] if options.allow_extra else [key for key in value if composed(key) not in wanted]
        wishes = [f"{word} {listed(found)}" for word, found in (("with", lacking), ("without", extra)) if found]
        return [Mismatch(value, f"an object {' and '.join(wishes)}")]

    return judge


def between(bounds: list[float], _: Options) -> Judge:
    low, high = bounds
    if not low <= high:
        raise ValueError(f"the lower bound comes first: write [{high}, {low}]")
    expected = f"a number from {low} to {high}"
    return lambda value, _: None if is_number(value) and low <= value <= high else missed(value, expected)


def sums_to(wanted: float, options: Options) -> Judge:
    expected = f"numbers that sum to {wanted}" + (f" within {options.tolerance}" if options.tolerance else "")

    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        numbers = value.values() if isinstance(value, dict) else value
        if not isinstance(value, dict | list) or not all(map(is_number, numbers)):
            return missed(value, expected)
        found = total(numbers)
        if is_near(found, wanted, options.tolerance):
            return None
        return [Mismatch(value, f"{expected}, but their sum is {found:.10g}")]

    return judge


def contains(parts: list[Json], options: Options) -> Judge:
    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        lacking = [part for part in parts if not options.holds(value, part)]
        return missed(value, f"it to contain {listed(lacking)}") if lacking else None

    return judge


def excludes(parts: list[Json], options: Options) -> Judge:
    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        if not isinstance(value, str | list | dict):
            return [Mismatch(value, f"a text, an array or an object without {listed(parts)}")]
        found = [part for part in parts if options.holds(value, part)]
        return [Mismatch(value, f"it not to contain {listed(found)}")] if found else None

    return judge


def matches(pattern: str, options: Options) -> Judge:
    search = re.compile(composed(pattern), re.IGNORECASE if options.ignore_case else 0).search

    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        if isinstance(value, str) and search(composed(value.strip() if options.strip else value)):
            return None
        return missed(value, f"a text that matches /{pattern}/")

    return judge


def missed(value: Json, expected: str) -> list[Mismatch]:
    return [Mismatch(value, expected, hidden=is_redacted(value))]


def same_as(path: str, options: Options) -> Judge:
    def unmet(value: Json, other: Json) -> str | None:
        return None if options.same(value, other) else f"the same as {path}, which is {quoted(other)}"

    return _against(path, unmet)


def occurs_in(path: str, options: Options) -> Judge:
    def occurs(value: Json, whole: Json) -> bool:
        if isinstance(whole, list):
            return any(options.same(value, item) or occurs(value, item) for item in whole)
        if not isinstance(whole, str):
            return options.same(value, whole) or options.holds(whole, value)
        if not isinstance(value, str) and not is_number(value):
            return False
        return _stands_in(options.fold(whole), options.fold(as_text(value)))

    return _against(path, lambda value, whole: None if occurs(value, whole) else f"it to occur in {path}")


def shorter_than(limit: str | int, _: Options) -> Judge:
    if isinstance(limit, int):
        expected = f"a length under {limit}"
        return lambda value, _: None if _has_length(value) and _length(value) < limit else missed(value, expected)

    def unmet(value: Json, other: Json) -> str | None:
        if not _has_length(value) or not _has_length(other):
            return f"a text or an array that is shorter than the one at {limit}"
        if _length(value) < _length(other):
            return None
        return f"it to be shorter than {limit}, but their lengths are {_length(value)} and {_length(other)}"

    return _against(limit, unmet)


def argmax_of(path: str, options: Options) -> Judge:
    def unmet(value: Json, scores: Json) -> str | None:
        by_key = dict(enumerate(scores)) if isinstance(scores, list) else scores
        if not isinstance(by_key, dict) or not by_key or not all(map(is_number, by_key.values())):
            return f"the key of the greatest number in {path}, which is {quoted(scores)}"
        greatest = max(by_key.values())
        if isinstance(value, str) and by_key.get(value) == greatest:
            return None
        best = [key for key, score in by_key.items() if score == greatest]
        # An object's keys are texts even where they stand for levels, such as "2".
        if options.holds(best, value) or (is_number(value) and to_text(value) in best):
            return None
        return f"the key of the greatest number in {path}, which is {listed(best)}"

    return _against(path, unmet)


def _against(path: str, unmet: Callable[[Json, Json], str | None]) -> Judge:
    """For the checks that compare a value with another place in the same call."""
    selector = Selector(path)

    def judge(value: Json, document: Json) -> list[Mismatch] | None:
        other = selector.value(document)
        if other is NOTHING:
            return [Mismatch(value, f"a value at {path} to compare it with, but that is missing")]
        if (expected := unmet(value, other)) is None:
            return None
        return [Mismatch(value, expected, hidden=is_wholly_redacted(other) or is_redacted(value))]

    return judge


def _has_length(value: Json) -> bool:
    return isinstance(value, str | list | dict)


def _length(value: Json) -> int:
    return len(composed(value) if isinstance(value, str) else value)


def _stands_in(whole: str, part: str) -> bool:
    """Whether the part is there without running on: the id T-104 does not occur in "T-1042"."""
    start = whole.find(part) if part.strip() else -1
    while start >= 0:
        end = start + len(part)
        if not _run_on(whole[start - 1 : start], part[0]) and not _run_on(part[-1], whole[end : end + 1]):
            return True
        start = whole.find(part, start + 1)
    return False


def _run_on(left: str, right: str) -> bool:
    # Only ASCII, because many scripts put nothing between words.
    pair = left + right
    return len(pair) == 2 and pair.isascii() and (pair.isdigit() or pair.isalpha())
