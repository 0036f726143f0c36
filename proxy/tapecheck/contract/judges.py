"""What each check does. A function here takes the check's argument, and gives the judge of one value.

It raises ValueError for an argument that makes no sense, so that the mistake shows before any call is made.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tapecheck.model.values import (
    Mismatch,
    as_text,
    is_near,
    is_number,
    is_redacted,
    listed,
    quoted,
    total,
    type_of,
)
from tapecheck.wire.exact_json import Json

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
