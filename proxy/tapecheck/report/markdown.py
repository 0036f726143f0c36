"""The report as Markdown, ready to be an issue's body or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tapecheck.model.causes import Cause
from tapecheck.model.finding import ValueDifference
from tapecheck.model.report import Report
from tapecheck.model.words import passages
from tapecheck.report.outline import (
    closest,
    has_drift,
    headline,
    title_path,
    tokens_spent,
    unused_by_cassette,
)
from tapecheck.report.text import counted, plain, some

# An issue holds 65,536 characters. Counting bytes is safe however those are counted, and a workflow may add a link.
ROOM = 64_000
_ROOM_FOR_CHANGES = 1500  # of one cause
_MOST_LISTED = 10
_LONGEST = 600
MARKS = {"ok": "✅", "breaking": "❌", "unchecked": "❔", "info": "📝"}
_PIECE = re.compile(r"(?<!\S)`([^`]+)`([.,;:)]*)(?!\S)|\S+")  # text in backticks, or a word
_ORDINARY_WORD = re.compile(r"""(?!.*[Gg][Hh]-\d)[("']*[^\W_]+(?:(?:['-]|(?<=\d)[.,](?=\d))[^\W_]+)*[%)"',.;:!?]*""")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?!\S)")
_ACCEPT = """### Accept the change

Once the app copes with the new answers, make them the recordings. Where verify ran:

```sh
tapecheck accept
```

Or download the job's artifact with the pending answers, unpack it into `DIR`, and run:

```sh
tapecheck accept --from DIR
```"""


def render(report: Report) -> str:
    causes = report.causes
    verdict = headline(report, causes)
    opening = [
        f"## {MARKS[verdict.tone]} tapecheck {prose(report.mode)}: {verdict.title}",
        verdict.detail[0].upper() + verdict.detail[1:],
    ]
    closing = _about_the_run(report) + ([_ACCEPT] if has_drift(report) else [])
    room = ROOM - sum(map(_size, opening + closing))
    sections = []
    for shown, cause in enumerate(causes):
        section = section_of(cause)
        room -= _size(section)
        if room < 0:
            rest = counted(len(causes) - shown, "more finding")
            sections.append(f"**{rest} did not fit here.** The JSON report lists them all.")
            break
        sections.append(section)
    return "\n\n".join(opening + sections + closing) + "\n"


def code(text: str, longest: int = _LONGEST) -> str:
    """A code span, the one place where GitHub makes no link, mention or emoji of anything."""
    return _span(plain(text, longest))


def prose(text: str, longest: int = _LONGEST) -> str:
    """Ordinary words stay as they are, and every other word becomes a code span. Backslashes do not stop mentions."""

    def piece(found: re.Match[str]) -> str:
        if found[1]:
            return _span(found[1]) + found[2]
        if _ORDINARY_WORD.fullmatch(found[0]):
            return found[0]
        word = found[0].rstrip(".,;") or found[0]
        return _span(word) + found[0][len(word) :]

    return _LIST_NUMBER.sub(r"\1\\\2", _PIECE.sub(piece, plain(text, longest).strip()))


def _ending_in_code(text: str, verbatim: Iterable[str], longest: int = _LONGEST) -> str:
    """Prose, but a command at its end stays in one piece."""
    end = max((one for one in verbatim if text.endswith(f" {one}")), key=len, default="")
    return f"{prose(text.removesuffix(end), longest)} {code(end)}" if end else prose(text, longest)


def _span(line: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    if len(fence) > 8:  # GitHub's parser gives up on long fences
        return _span(line.replace("`", "\\x60"))
    padding = " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def marked(old: str, new: str) -> str:
    """Two short texts as one line, in which removed words are struck out and new words are bold."""
    pieces = []
    for passage in passages(old, new):
        if not passage.is_changed:
            pieces += [code(passage.old.strip())] if passage.old.strip() else []
            continue
        for text, mark in ((passage.old, "~~"), (passage.new, "**")):
            if text:
                pieces.append(mark + code(text.strip() or text.replace(" ", "\u2423")) + mark)
    return " ".join(pieces)


def section_of(cause: Cause) -> str:
    finding = cause.finding
    at = f" at {code(path)}" if (path := title_path(cause)) else ""
    blocks = [f"### {cause.label.capitalize()}: {code(finding.rule, 100)}{at}", prose(cause.message)]
    if differences := cause.differences:
        blocks.append(_changes(differences))
    if finding.recorded is not None or finding.live is not None:
        blocks.append(table_of(("Recorded", "Live"), [(finding.recorded, finding.live)]))
    if finding.closest:
        blocks.append(f"Closest: {prose(closest(cause))}")
    for number, remedy in enumerate(finding.remedies[:_MOST_LISTED]):
        blocks.append(("" if number else "**To do:** ") + _ending_in_code(remedy, finding.verbatim))
    if cause.entries:
        blocks.append(f"In {counted(cause.count, 'call')}: {some([code(place, 200) for place in cause.places], 5)}")
    return "\n\n".join(blocks)


def _changes(differences: list[ValueDifference]) -> str:
    """As many as a reviewer reads at a glance, and at least one."""
    lines: list[str] = []
    for one in differences[:_MOST_LISTED]:
        line = f"{code(one.path)}: {marked(one.recorded or '', one.live or '')}"
        if lines and sum(map(_size, [*lines, line])) > _ROOM_FOR_CHANGES:
            break
        lines.append(line)
    return _bullets(lines, len(differences))


def table_of(titles: tuple[str, ...], rows: Iterable[Iterable[str | None]]) -> str:
    cells = [[code(cell).replace("|", "\\|") if cell else "" for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *cells))


def _about_the_run(report: Report) -> list[str]:
    notes = [_ending_in_code(note, report.verbatim, 300) for note in report.notes[:_MOST_LISTED]]
    facts = [tokens] if (tokens := tokens_spent(report)) else []
    if report.unused:
        names = some([code(name, 120) for name in unused_by_cassette(report)], _MOST_LISTED)
        facts.append(f"{counted(len(report.unused), 'recording')} not used: {names}")
    return ["### This run", _bullets(facts + notes, len(facts) + len(report.notes))] if facts or notes else []


def _bullets(items: list[str], total: int) -> str:
    more = [f"and {total - len(items):,} more"] if total > len(items) else []
    return "\n".join(f"- {item}" for item in items + more)


def _size(block: str) -> int:
    return len(block.encode()) + 2
