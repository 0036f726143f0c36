"""Server-sent events. Writing what was read gives the same bytes, but for whitespace and escapes inside JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import parse_or_none

_LINE = re.compile(r"([^\r\n]*)(\r\n|\n|\r|\Z)")
_Lines = list[tuple[str, str]]


def read(text: str, newline: str, max_depth: int) -> list[Event]:
    return [_event(lines, newline, max_depth) for lines in _blocks(text)]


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


def _event(lines: _Lines, newline: str, max_depth: int) -> Event:
    name, values, rows = None, [], []
    for row, (line, _) in enumerate(lines):
        field, _, value = line.partition(":")
        field = field.removeprefix("\ufeff")
        if field == "data":
            values.append(value.removeprefix(" "))
            rows.append(row)
        elif field == "event":
            name = value.removeprefix(" ")
    if not rows:
        return Event(before=_joined(lines), after="")

    first, last = rows[0], rows[-1]
    payload = "\n".join(values)
    data = parse_or_none(payload, max_depth)
    before = _joined(lines[:first]) + lines[first][0].removesuffix(values[0])
    # Fields between two data lines move behind them, which no reader of the stream can tell.
    between = [lines[row] for row in range(first, last) if row not in rows] if last - first >= len(rows) else []
    after = lines[last][1] + _joined(between) + _joined(lines[last + 1 :])
    if between and not lines[last][1]:
        after = newline + after
    return Event(
        data,
        name,
        text=payload if data is None or len(rows) > 1 else None,
        before=None if before == _usual_start(name, newline) else before,
        after=None if after == newline * 2 else after,
    )


def _joined(lines: _Lines) -> str:
    return "".join(line + ending for line, ending in lines)
