"""Server-sent events.

Writing what was read gives the same bytes, but for whitespace and escapes inside JSON, and for how the second and
later data lines of one event are laid out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tapecheck.wire.event import Event, check_lines
from tapecheck.wire.exact_json import parse_or_none

_LINE = re.compile(r"([^\r\n]*)(\r\n|\n|\r|\Z)")
_Lines = list[tuple[str, str]]


def read(text: str, newline: str, max_depth: int) -> list[Event]:
    check_lines(text)
    return [_event(lines, newline, max_depth, is_first=not number) for number, lines in enumerate(_blocks(text))]


def write(events: list[Event], newline: str) -> list[bytes]:
    next_line = f"{newline}data: ".encode()
    chunks = []
    for event in events:
        before = _usual_start(event.name, newline) if event.before is None else event.before
        after = newline * 2 if event.after is None else event.after
        chunks.append(before.encode() + event.payload().replace(b"\n", next_line) + after.encode())
    return chunks


def _usual_start(name: str | None, newline: str) -> str:
    return "data: " if name is None else f"event: {name}{newline}data: "


def _blocks(text: str) -> Iterator[_Lines]:
    lines: _Lines = []
    for match in _LINE.finditer(text):
        if match[0]:
            lines.append((match[1], match[2]))
            if not match[1]:
                yield lines
                lines = []
    if lines:
        yield lines


def _event(lines: _Lines, newline: str, max_depth: int, *, is_first: bool) -> Event:
    name, values = None, {}
    for row, (line, _) in enumerate(lines):
        field, _, value = (line.removeprefix("\ufeff") if is_first and not row else line).partition(":")
        if field == "data":
            values[row] = value.removeprefix(" ")
        elif field == "event":
            name = value.removeprefix(" ")
    if not values:
        return Event(before=_joined(lines), after="")

    first, last = min(values), max(values)
    payload = "\n".join(values.values())
    data = parse_or_none(payload, max_depth)
    before = _joined(lines[:first]) + lines[first][0].removesuffix(values[first])
    # Fields between two data lines move behind them, which no reader of the stream can tell. The line endings stay
    # in place, since a CR that came to stand before an LF would swallow the blank line that ends the event.
    between = "".join(newline + lines[row][0] for row in range(first, last) if row not in values)
    after = between + lines[last][1] + _joined(lines[last + 1 :])
    return Event(
        data,
        name,
        text=payload if data is None or len(values) > 1 else None,
        before=None if before == _usual_start(name, newline) else before,
        after=None if after == newline * 2 else after,
    )


def _joined(lines: _Lines) -> str:
    return "".join(line + ending for line, ending in lines)
