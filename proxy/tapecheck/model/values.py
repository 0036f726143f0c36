"""JSON values as checks see them: their types, their equality, and how a message quotes them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tapecheck.model.paths import Location, path_of
from tapecheck.wire.exact_json import Json, to_text

# Needs no escaping in a URL, a header or JSON, so an app that sends it back still matches its recording.
REDACTED = "_redacted_"
_REDACTED_LINE = re.compile(rf"^{REDACTED}(:\w+)?$", re.MULTILINE)
NOTHING: Json = object()  # what a path selects where there is no value
ROUNDING = 1e-9  # so that 0.33 * 3 is within 0.01 of 1


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A value that is not what it should be."""

    value: Json
    expected: str  # reads on from the word "expected"
    below: Location = ()  # where the value is, inside the one that was judged
    hidden: bool = False  # redaction may be the cause


@dataclass(frozen=True, slots=True)
class Failure:
    check: str  # its kind, such as `one_of`
    at: str  # the path as the check gives it
    path: str  # the place that is wrong
    value: Json  # NOTHING where it is missing
    expected: str
    hidden: bool = False  # redaction may be the cause

    @classmethod
    def of(cls, check: str, at: str, place: str, mismatch: Mismatch) -> Failure:
        return cls(check, at, path_of(mismatch.below, place), mismatch.value, mismatch.expected, mismatch.hidden)

    def describe(self, scrub: Callable[[str], str] = str) -> str:
        """One line. `scrub` sees each text whole, since a secret that was cut short would not be recognised."""
        path, value, expected = scrub(self.path), scrub(quoted(self.value)), scrub(self.expected)
        return f"{one_line(path, 200)} is {one_line(value)}; expected {one_line(expected, 240)}"


@dataclass(frozen=True, slots=True)
class Breach:
    """An answer's failure to be what its request asked for."""

    failure: Failure  # its `check` is the name of the rule
    guaranteed: bool


def is_number(value: Json) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool)


def type_of(value: Json) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, str):
        return "string"
    if isinstance(value, dict):
        return "object"
    return "array" if isinstance(value, list) else "number"


def strings_in(value: Json) -> Iterator[str]:
    """The texts in it at any depth, without the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings_in(child)


def with_strings(value: Json, change: Callable[[str, str], Json], key: str = "") -> Json:
    """A copy in which each text is `change(its key, the text)`. Keys stay, and an item has the key of its list."""
    if isinstance(value, list):
        return [with_strings(item, change, key) for item in value]
    if isinstance(value, dict):
        return {name: with_strings(child, change, name) for name, child in value.items()}
    return change(key, value) if isinstance(value, str) else value


def with_texts(value: Json, change: Callable[[str], str]) -> Json:
    """A copy in which the keys are changed too."""
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): with_texts(child, change) for key, child in value.items()}
    return change(value) if isinstance(value, str) else value


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many characters, or words, the two have alike before they part."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(one), len(other)))


def total(numbers: Iterable[float]) -> float:
    try:
        return math.fsum(numbers)
    except OverflowError:
        return math.inf


def is_near(one: float, other: float, tolerance: float) -> bool:
    return one == other or abs(total((one, -other))) <= tolerance + ROUNDING


def is_redacted(value: Json) -> bool:
    return REDACTED in as_text(value)


def is_wholly_redacted(value: Json) -> bool:
    """Whether a text, or one of the messages that `$.input` joins, is gone: more than a secret inside it."""
    return isinstance(value, str) and _REDACTED_LINE.search(value) is not None


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else to_text(value)


def quoted(value: Json) -> str:
    return "missing" if value is NOTHING else to_text(value)


def listed(values: Iterable[Json]) -> str:
    return ", ".join(map(to_text, values))


def one_line(text: str, longest: int = 80) -> str:
    """Shortened, with nothing left in it that a terminal or a log would act on."""
    return spelled_out(shortened(text, longest))


def spelled_out(text: str) -> str:
    """With an escape for each character that does not print."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, longest: int) -> str:
    """By the mark at its end, redaction still knows a secret that the cut went through."""
    return text if len(text) <= longest else text[: longest - 1] + "…"
