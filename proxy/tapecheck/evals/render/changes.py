"""The change report for the terminal, and as JSON, Markdown or HTML."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from statistics import median

from tapecheck.evals.changes import AnswerChange, ChangeReport, Side
from tapecheck.evals.render.outline import Table
from tapecheck.evals.render.terminal import aligned
from tapecheck.evals.wording import counts
from tapecheck.model.words import excerpts
from tapecheck.report.files import save
from tapecheck.report.markdown import prose, table_of
from tapecheck.report.outline import Headline
from tapecheck.report.terminal import marked_sides
from tapecheck.report.text import counted, plain, some
from tapecheck.wire.exact_json import dumps

_MOST_SHOWN = {"terminal": 10, "markdown": 30, "html": 1000}
_ORDER = ("breaks a contract", "worse", "better", "same", "changed", "not sent", "unchanged")


def label(change: AnswerChange) -> str:
    if change.new is None:
        return "not sent"
    if change.new.breaches and not change.old.breaches:
        return "breaks a contract"
    if change.grade and change.grade.passed is not None:
        return change.grade.label
    return "unchanged" if change.new.answer == change.old.answer else "changed"


def summary(report: ChangeReport, *, color: bool = False) -> str:
    totals = _totals(report)
    blocks = []
    for change in _in_order(report)[: _MOST_SHOWN["terminal"]]:
        old, new = plain(change.old.answer, 300), plain(_new(change), 300)
        if label(change) not in ("not sent", "unchanged"):
            old, new = marked_sides(*excerpts(change.old.answer, _new(change)), color)
        lines = [f"{label(change).upper()}  {plain(_place(change))}", f"  input  {plain(change.input, 300)}"]
        for title, answer, side in (("old", old, change.old), ("new", new, change.new)):
            lines.append(f"  {title}    {answer}")
            lines += [f"         breaks {plain(breach)}" for breach in (side.breaches[:3] if side else ())]
        blocks.append(lines)
    rest = len(report.changes) - len(blocks)
    blocks += [[f"And {rest:,} more, which --report changes.html shows."]] if rest else []
    blocks += [aligned([totals.titles, *totals.rows])] if totals.rows else []
    blocks.append([*map(plain, _notes(report)), f"tapecheck compare: {_detail(report)}"])
    return "\n\n".join(map("\n".join, blocks))


def write_report(report: ChangeReport, path: Path) -> None:
    from tapecheck.report.html import page

    suffix, totals, changes = path.suffix.lower(), _totals(report), _in_order(report)
    if suffix == ".json":
        text = dumps(report.model_dump(), indent=True).decode() + "\n"
    elif suffix == ".md":
        shown = changes[: _MOST_SHOWN["markdown"]]
        blocks = ["## tapecheck compare", prose(_detail(report)), table_of(totals.titles, totals.rows)]
        blocks.append(_table(shown))
        blocks += [f"The first {len(shown)} are shown."] if changes[len(shown) :] else []
        text = "\n\n".join([*blocks, *map(prose, _notes(report))]) + "\n"
    else:
        verdict = Headline("ok", "Change report", _detail(report))
        values = {"totals": totals, "notes": _notes(report), "label": label, "place": _place}
        text = page("compare.html", report=report, verdict=verdict, changes=changes, most=_MOST_SHOWN["html"], **values)
    save(path, text)


def _table(changes: list[AnswerChange]) -> str:
    titles = ("Result", "Input", "Old", "New")
    rows = [(label(change), change.input[:300], change.old.answer, _new(change)) for change in changes]
    breaches = [[" ".join(side.breaches[:3]) if side else "" for side in (one.old, one.new)] for one in changes]
    if not any(map(any, breaches)):
        return table_of(titles, rows)
    wider = [(*row, *broken) for row, broken in zip(rows, breaches, strict=True)]
    return table_of((*titles, "The old one breaks", "The new one breaks"), wider)


def _in_order(report: ChangeReport) -> list[AnswerChange]:
    return sorted(report.changes, key=lambda change: _ORDER.index(label(change)))


def _place(change: AnswerChange) -> str:
    return f"{change.cassette}, call {change.index + 1}"


def _new(change: AnswerChange) -> str:
    return change.new.answer if change.new else f"({change.problem})"


def _detail(report: ChangeReport) -> str:
    if not report.changes:
        return "there is no recorded call to send again."
    return f"{counted(len(report.changes), 'call')}: {counts(Counter(map(label, _in_order(report))))}."


def _totals(report: ChangeReport) -> Table:
    """Over the calls that have both answers."""

    def row(title: str, sides: list[Side]) -> tuple[str, ...]:
        models = some(sorted({side.model for side in sides if side.model}), 3)
        tokens = sum(side.tokens.input for side in sides), sum(side.tokens.output for side in sides)
        return (
            title,
            models,
            *(f"{count:,}" if count else "" for count in tokens),
            f"{median(side.total_ms for side in sides):,.0f} ms",
        )

    old, new = [c.old for c in report.changes if c.new], [c.new for c in report.changes if c.new]
    titles = ("Answers", "Model", "Tokens in", "Tokens out", "Median latency")
    return Table(titles, [row("old", old), row("new", new)] if new else [])


def _notes(report: ChangeReport) -> list[str]:
    if (grader := report.grader) is None:
        return report.notes
    agreement = f"The grader {grader.name} agrees with {grader.agreed} of its {grader.fixtures} fixtures"
    return [agreement + ("." if grader.is_trusted else ", which is too few, so it graded nothing."), *report.notes]
