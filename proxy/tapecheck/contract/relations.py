"""The checks that compare a value with another place in the same call."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.contract.judges import Judge, Options, composed, missed
from tapecheck.contract.selection import Selector
from tapecheck.model.values import (
    NOTHING,
    Mismatch,
    as_text,
    is_number,
    is_redacted,
    is_wholly_redacted,
    listed,
    quoted,
)
from tapecheck.wire.exact_json import Json, to_text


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
