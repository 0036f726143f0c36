"""The report as terminal text. Every run prints it, so it imports nothing heavy."""

from __future__ import annotations

from tapecheck.model.finding import Finding
from tapecheck.model.report import Report
from tapecheck.report.outline import Cause, causes_of, has_drift, headline, tokens_spent, unused_by_cassette
from tapecheck.report.text import counted, plain, some

_MOST_CAUSES = {"breaking": 20, "unchecked": 10, "warning": 10, "info": 5}
_MOST_NOTES = 20
_MOST_PLACES = 3
_STYLES = {"breaking": "1;31", "unchecked": "1;35", "warning": "1;33", "info": "36", "ok": "1;32"}
_STYLES |= {"strong": "1", "faint": "2", "recorded": "32", "live": "31"}


def summary(report: Report, *, color: bool = False) -> str:
    """Ends with the verdict, and without a line break."""
    causes = causes_of(report)
    lines = []
    for kind, most in _MOST_CAUSES.items():
        of_kind = [cause for cause in causes if cause.kind == kind]
        for cause in of_kind[:most]:
            lines += [_brief(cause, color)] if kind == "info" else [*_cause_lines(cause, color), ""]
        if len(of_kind) > most:
            lines += [f"And {len(of_kind) - most:,} more like these. --report report.html lists them.", ""]
    lines += [plain(note) for note in report.notes[:_MOST_NOTES]]
    if len(report.notes) > _MOST_NOTES:
        lines.append(f"And {counted(len(report.notes) - _MOST_NOTES, 'more note')}.")
    if report.unused:
        names = some([plain(name, 120) for name in unused_by_cassette(report)], _MOST_PLACES)
        lines.append(f"{counted(len(report.unused), 'recording')} not used: {names}")
    if tokens := tokens_spent(report):
        lines.append(tokens)
    if has_drift(report):
        lines.append(
            f"Once the app copes with the new answers, take them: {paint('tapecheck accept', 'strong', color)}"
        )
    verdict = headline(report, causes)
    title = paint(verdict.title.upper(), verdict.tone, color)
    return "\n".join([*lines, f"tapecheck {plain(report.mode)}: {title}: {verdict.detail}"])


def finding_lines(finding: Finding, color: bool = False) -> list[str]:
    """A finding on its own, to print as it happens."""
    return _cause_lines(Cause(finding), color)


def _cause_lines(cause: Cause, color: bool) -> list[str]:
    finding = cause.finding
    lines = [_title(cause, color)]

    def row(name: str, text: str, indent: str = "  ") -> None:
        lines.append(f"{indent}{paint((name and f'{name}:').ljust(9), 'faint', color)} {text}")

    for part in cause.parts:
        if isinstance(part, str):
            lines.append(f"  {plain(part)}")
        else:
            lines.append(f"  {paint(plain(part.path), 'strong', color)}")
            row("recorded", paint(plain(part.recorded), "recorded", color), "    ")
            row("sent", paint(plain(part.sent), "live", color), "    ")
    for side, value in (("recorded", finding.recorded), ("live", finding.live)):
        if value is not None:
            row(side, paint(plain(value, 300), side, color))
    places = cause.places
    for number, place in enumerate(places[:_MOST_PLACES]):
        row("" if number else "in", plain(place, 200))
    if cause.calls > len(places[:_MOST_PLACES]):
        row("", f"{'... ' if places[_MOST_PLACES:] else ''}{counted(cause.calls, 'call')} in all")
    for number, advice in enumerate(cause.advice):
        row("" if number else "to do", plain(advice))
    return lines


def _brief(cause: Cause, color: bool) -> str:
    return f"{_title(cause, color)}  {plain(cause.finding.message, 200)}"


def _title(cause: Cause, color: bool) -> str:
    words = [paint(cause.label.upper(), cause.kind, color), plain(cause.finding.rule)]
    return "  ".join([*words, paint(plain(cause.path, 300), "strong", color)] if cause.path else words)


def paint(text: str, style: str, color: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if color else text
