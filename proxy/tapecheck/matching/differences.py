"""Where a request departs from a recorded one, in words that show just the part that matters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tapecheck.matching.match import Key, RequestLine, text_of
from tapecheck.matching.volatile import Masking, masking_of
from tapecheck.model.finding import ValueDifference
from tapecheck.model.paths import step
from tapecheck.model.values import common_start, spelled_out
from tapecheck.model.words import abridged, excerpts
from tapecheck.redact import REDACTED
from tapecheck.wire.exact_json import DEEPEST, Json, dumps, loads, to_text

ABSENT: Json = object()
_LONGEST_COMPARED = 200_000  # characters; word by word, a longer text would hold up all other calls


@dataclass(frozen=True, slots=True)
class RequestDifference:
    path: str
    recorded: Json
    sent: Json

    def shown(self) -> ValueDifference:
        recorded, sent = self.recorded, self.sent
        if not (isinstance(recorded, str) and isinstance(sent, str)):
            return ValueDifference(self.path, _short(recorded, sent), _short(sent, recorded), self.is_a_timestamp)
        if recorded.startswith(f"{REDACTED}:"):
            return ValueDifference(self.path, abridged(recorded), abridged(sent))
        return ValueDifference(self.path, *excerpts(*_from_first_change(recorded, sent)), self.masking.hides_all)

    @property
    def is_a_timestamp(self) -> bool:
        return all(type(number) in (int, float) and 1e9 < number < 4e12 for number in (self.recorded, self.sent))

    @property
    def masking(self) -> Masking:
        if isinstance(self.recorded, str) and isinstance(self.sent, str) and not self.path.endswith(".model"):
            is_searched = max(len(self.recorded), len(self.sent)) <= _LONGEST_COMPARED
            return masking_of(self.recorded, self.sent) if is_searched else Masking()
        return Masking()


def _from_first_change(recorded: str, sent: str) -> tuple[str, str]:
    if max(len(recorded), len(sent)) <= _LONGEST_COMPARED:
        return recorded, sent
    start = max(0, common_start(recorded, sent) - 200)
    return recorded[start : start + _LONGEST_COMPARED], sent[start : start + _LONGEST_COMPARED]


def request_differences(recorded: Key, sent: Key) -> Iterator[RequestDifference]:
    old, new = _parsed(recorded), _parsed(sent)
    for name in new:
        yield from differences(old[name], new[name], name)


def _parsed(key: Key) -> dict[str, Json]:
    line = {name: part or ABSENT for name, part in RequestLine.of(key)._asdict().items()}
    return line | {"$.request": loads(text_of(key).partition(b"\n")[2], DEEPEST + 8)}


def differences(recorded: Json, sent: Json, path: str) -> Iterator[RequestDifference]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from differences(recorded.get(key, ABSENT), sent.get(key, ABSENT), path + step(key))
    elif isinstance(recorded, list) and isinstance(sent, list):
        # With the common end set aside, one inserted message is one difference and not a shift of all that follow.
        same_end = 0
        while same_end < min(len(recorded), len(sent)) and recorded[-1 - same_end] == sent[-1 - same_end]:
            same_end += 1
        old, new = (side if len(recorded) == len(sent) else side[: len(side) - same_end] for side in (recorded, sent))
        for index in range(max(len(old), len(new))):
            pair = (side[index] if index < len(side) else ABSENT for side in (old, new))
            yield from differences(next(pair), next(pair), path + step(index))
    elif isinstance(recorded, str) and recorded == sent:
        return
    elif (recorded is ABSENT) != (sent is ABSENT) or (sent is not ABSENT and dumps(recorded) != dumps(sent)):
        yield RequestDifference(path, recorded, sent)


def in_one_line(difference: ValueDifference) -> str:
    return f"{difference.path}: recorded {_in_backticks(difference.recorded)}, sent {_in_backticks(difference.live)}"


def _short(value: Json, other: Json) -> str | None:
    if value is ABSENT:
        return None
    # Beside a value of another type, a string keeps its quotes: "1" is not 1.
    return abridged(value if isinstance(value, str) and other is ABSENT else to_text(value))


def _in_backticks(text: str | None) -> str:
    """Backticks, since several SDKs print the message inside JSON, where quotes would come out escaped."""
    if text is None:
        return "nothing"
    return "`" + spelled_out(text).replace('"', "'") + "`"
