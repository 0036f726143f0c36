"""Explains why a request has no recording."""

from __future__ import annotations

import difflib
import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tapecheck.cassette.library import Recording, T
from tapecheck.cassette.match import Key
from tapecheck.cassette.redact import REDACTED
from tapecheck.model.paths import step
from tapecheck.model.texts import common_start
from tapecheck.wire.exact_json import DEEPEST, Json, dumps, loads, to_text

_SHOWN = 3
_SHORTLIST = 12
_SHORT = 60
_WORDS = re.compile(rb"\w+")
_ABSENT: Json = object()
_VOLATILE = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?",
    r"\d{4}-\d\d-\d\d",
    r"\d\d?:\d\d:\d\d(?:\.\d+)?",
    r"\b1\d{9}(?:\d{3}|\.\d+)?\b",
    r"\b[0-9a-f]{32}\b",
)


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    recorded: Json
    sent: Json

    def __str__(self) -> str:
        recorded, sent = self.shown()
        return f"{self.path}: recorded {recorded}, sent {sent}"

    def shown(self) -> tuple[str, str]:
        if isinstance(self.recorded, str) and isinstance(self.sent, str):
            return _changed_words(self.recorded, self.sent)
        return _short(self.recorded), _short(self.sent)


@dataclass(frozen=True, slots=True)
class Closest:
    cassette: str
    index: int
    differences: list[Difference]

    def describe(self) -> list[str]:
        more = len(self.differences) - _SHOWN
        return [*map(str, self.differences[:_SHOWN]), *([f"and {more} more"] if more > 0 else [])]

    def match_rule(self) -> str | None:
        """The `[match]` lines that would hide the differences that look like a time or a UUID."""
        masks: list[str] = []
        ignored = []
        for difference in self.differences:
            recorded, sent = difference.recorded, difference.sent
            if isinstance(recorded, str) and isinstance(sent, str) and not difference.path.endswith(".model"):
                masks += _masks_for(recorded, sent)
            elif all(type(number) in (int, float) and 1e9 < number < 4e12 for number in (recorded, sent)):
                ignored.append(difference.path)
        rules = {"mask": list(dict.fromkeys(masks)), "ignore": [path for path in ignored if "'" not in path]}
        return " and ".join(f"{key} = {_toml_list(values)}" for key, values in rules.items() if values) or None


def _toml_list(texts: list[str]) -> str:
    return "['" + "', '".join(texts) + "']"


def closest(key: Key, candidates: Sequence[Recording[T]]) -> Closest | None:
    sent = _parsed(key)
    best: tuple[float, Closest] | None = None
    for recording in _shortlist(key, candidates):
        recorded = _parsed(recording.key)
        found = [d for name in sent for d in islice(_differences(recorded[name], sent[name], name), 50)]
        distance = sum(map(_weight, found))
        if best is None or distance < best[0]:
            best = distance, Closest(recording.cassette, recording.index, found)
    return best[1] if best else None


def _shortlist(key: Key, candidates: Sequence[Recording[T]]) -> Sequence[Recording[T]]:
    """Narrows the field by comparing bytes, which is quick enough for a huge folder."""
    if len(candidates) <= _SHORTLIST:
        return candidates
    line, _, body = key.partition(b"\n")
    pool = [recording for recording in candidates if recording.key.startswith(line + b"\n")] or list(candidates)
    # Slices that few recordings share say the most, so each round keeps the holders of the rarest one.
    width = max(12, len(body) // 24)
    slices = {body[start : start + min(width, 256)] for start in range(0, len(body), width)} | {line[-24:]}
    sample = pool[:: max(1, len(pool) // 32)]
    for piece in sorted(slices, key=lambda piece: (sum(piece in r.key for r in sample), piece)):
        if len(pool) <= 8 * _SHORTLIST:
            break
        if not all(piece in r.key for r in sample):
            pool = [recording for recording in pool if piece in recording.key] or pool
    words = set(_WORDS.findall(key[:65536]))
    if len(pool) > 8 * _SHORTLIST:
        by_start = sorted(pool, key=lambda r: r.key)
        middle = sum(recording.key < key for recording in by_start)
        pool = by_start[max(0, middle - 4 * _SHORTLIST) : middle + 4 * _SHORTLIST]
    return heapq.nsmallest(
        _SHORTLIST, pool, key=lambda r: len(words.symmetric_difference(_WORDS.findall(r.key[:65536])))
    )


def _parsed(key: Key) -> dict[str, Json]:
    line, _, body = key.partition(b"\n")
    method, _, target = line.decode().partition(" ")
    path, _, query = target.partition("?")
    return {"method": method, "path": path, "query": query or _ABSENT, "$.request": loads(body, DEEPEST + 8)}


def _differences(recorded: Json, sent: Json, path: str) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from _differences(recorded.get(key, _ABSENT), sent.get(key, _ABSENT), path + step(key))
    elif isinstance(recorded, list) and isinstance(sent, list):
        # With the common end set aside, one inserted message is one difference and not a shift of all that follow.
        same_end = 0
        while same_end < min(len(recorded), len(sent)) and recorded[-1 - same_end] == sent[-1 - same_end]:
            same_end += 1
        old, new = (side if len(recorded) == len(sent) else side[: len(side) - same_end] for side in (recorded, sent))
        for index in range(max(len(old), len(new))):
            pair = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _differences(next(pair), next(pair), path + step(index))
    elif (recorded is _ABSENT) != (sent is _ABSENT) or (sent is not _ABSENT and dumps(recorded) != dumps(sent)):
        yield Difference(path, recorded, sent)


def _weight(difference: Difference) -> float:
    """A reworded prompt is nearer than another prompt, and another endpoint is far."""
    recorded, sent = difference.recorded, difference.sent
    if not (isinstance(recorded, str) and isinstance(sent, str)):
        return 1.0
    old, new = set(re.findall(r"\w+", recorded)), set(re.findall(r"\w+", sent))
    unlike = len(old ^ new) / max(1, len(old | new))
    return (2 if difference.path in ("method", "path") else 0.2) + unlike * (1 if len(old | new) < 4 else 3)


def _short(value: Json) -> str:
    return "nothing" if value is _ABSENT else _quoted(value if isinstance(value, str) else to_text(value))


def _quoted(text: str, longest: int = 160) -> str:
    """Backticks, since several SDKs print the message inside JSON, where quotes would come out escaped."""
    cut = text if len(text) <= longest else f"{text[: longest - 40]} ... {text[-35:]}"
    visible = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in cut)
    return "`" + visible.replace('"', "'") + "`"


def _changed_words(recorded: str, sent: str) -> tuple[str, str]:
    if max(len(recorded), len(sent)) <= _SHORT or recorded.startswith(f"{REDACTED}:"):
        return _quoted(recorded), _quoted(sent)
    old, new = re.findall(r"\S+\s*|\s+", recorded), re.findall(r"\S+\s*|\s+", sent)
    skipped = max(0, common_start(old, new) - 2)
    window = slice(skipped, skipped + 400)  # the first changes are enough, and difflib is quadratic
    groups = list(difflib.SequenceMatcher(None, old[window], new[window], autojunk=False).get_grouped_opcodes(2))[:2]
    sides = []
    for words, column in ((old, 1), (new, 3)):
        ranges = [(skipped + int(group[0][column]), skipped + int(group[-1][column + 1])) for group in groups]
        text = "... ".join("".join(words[start:end]) for start, end in ranges)
        sides.append(("... " if ranges[0][0] else "") + text + ("..." if ranges[-1][1] < len(words) else ""))
    # One long word, such as base64, may still differ only far inside.
    common = max(0, common_start(*sides) - 60)
    old_text, new_text = (f"...{side[common:]}" if common else side for side in sides)
    return _quoted(old_text), _quoted(new_text)


def _masks_for(recorded: str, sent: str) -> list[str]:
    masks = []
    for pattern in _VOLATILE:
        old, new = re.findall(pattern, recorded), re.findall(pattern, sent)
        if len(old) == len(new) and old != new:
            masks.append(pattern)
        recorded, sent = re.sub(pattern, "", recorded), re.sub(pattern, "", sent)
    return masks
