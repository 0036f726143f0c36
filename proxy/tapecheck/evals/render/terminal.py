"""An eval's report as terminal text."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.evals.render import outline
from tapecheck.evals.results import EvalReport
from tapecheck.report.terminal import finding_lines, paint
from tapecheck.report.text import plain, some

_MOST_CASES = {"Got worse": 20}
_MOST_OTHER_CASES = 5
_MOST_CAUSES = 10


def summary(report: EvalReport, *, color: bool = False) -> str:
    """Ends with the verdict, and without a line break."""
    blocks = [aligned(outline.facts(report)), aligned(outline.coverage(report.coverage))]
    tables = outline.tables(report) + ([outline.runs(report)] if len(report.trend) > 1 else [])
    for table in filter(None, [*tables, outline.variants(report)]):
        titles, *rows = aligned([table.titles, *table.rows], 70)
        blocks.append([paint(titles, "strong", color), *rows])
    if (disputes := outline.disputes(report)).rows:
        lines = [f"  {line}" for line in aligned([disputes.titles, *disputes.rows[:_MOST_OTHER_CASES]], 70)]
        blocks.append(_listing("The variants differ", lines, len(disputes.rows), _MOST_OTHER_CASES, color))
    for title, cases in outline.groups(report).items():
        most = _MOST_CASES.get(title, _MOST_OTHER_CASES)
        gists = [(case.id, outline.gist(case)) for case in cases]
        if title == "Not checked" and len({gist for _, gist in gists}) == 1:  # as when the run was stopped
            gists, most = [(some([case.id for case in cases], 3), gists[0][1])], len(cases)
        lines = [f"  {line}" for line in aligned(gists[:most])]
        blocks.append(_listing(title, lines, len(cases), most, color))
    blocks += _causes(report, color)
    verdict = outline.headline(report)
    title = paint(verdict.title.upper(), verdict.tone, color)
    blocks.append([*map(plain, outline.notes(report)), f"tapecheck eval: {title}: {plain(verdict.detail)}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def preview(report: EvalReport, plan: list[str], *, color: bool = False) -> str:
    """For a dry run."""
    blocks = [aligned(outline.coverage(report.coverage)), *_causes(report, color)]
    return "\n\n".join(map("\n".join, [*blocks, [*map(plain, plan), "Nothing was sent."]]))


def _causes(report: EvalReport, color: bool) -> list[list[str]]:
    causes = outline.causes(report)
    blocks = [finding_lines(cause.finding, color) for cause in causes[:_MOST_CAUSES]]
    if rest := len(causes) - len(blocks):
        blocks.append([f"And {rest:,} more findings, which a report shows."])
    return blocks


def _listing(title: str, lines: list[str], count: int, most: int, color: bool) -> list[str]:
    more = [f"  and {count - most:,} more, which --report report.html shows"] if count > most else []
    return [paint(f"{title} ({count:,})", "strong", color), *lines, *more]


def aligned(rows: Sequence[Sequence[str]], longest: int = 200) -> list[str]:
    cells = [[plain(cell, longest) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
