"""An eval's report as terminal text."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.evals.render import outline
from tapecheck.evals.results import EvalReport
from tapecheck.report.terminal import finding_lines, paint
from tapecheck.report.text import plain

_MOST_CASES = {"Got worse": 20}
_MOST_OTHER_CASES = 5
_MOST_CAUSES = 10


def summary(report: EvalReport, *, color: bool = False) -> str:
    """Ends with the verdict, and without a line break."""
    blocks = [aligned(outline.facts(report)), aligned(outline.coverage(report.coverage))]
    tables = outline.tables(report) + ([outline.runs(report)] if len(report.trend) > 1 else [])
    for table in tables:
        titles, *rows = aligned([table.titles, *table.rows], 70)
        blocks.append([paint(titles, "strong", color), *rows])
    for title, cases in outline.groups(report).items():
        most = _MOST_CASES.get(title, _MOST_OTHER_CASES)
        lines = [f"  {line}" for line in aligned([(case.id, outline.gist(case)) for case in cases[:most]])]
        more = [f"  and {len(cases) - most:,} more, which --report report.html shows"] if cases[most:] else []
        blocks.append([paint(f"{title} ({len(cases):,})", "strong", color), *lines, *more])
    blocks += [finding_lines(cause.finding, color) for cause in outline.causes(report)[:_MOST_CAUSES]]
    verdict = outline.headline(report)
    title = paint(verdict.title.upper(), verdict.tone, color)
    blocks.append([*map(plain, outline.notes(report)), f"tapecheck eval: {title}: {plain(verdict.detail)}"])
    return "\n\n".join("\n".join(block) for block in blocks)


def aligned(rows: Sequence[Sequence[str]], longest: int = 200) -> list[str]:
    cells = [[plain(cell, longest) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
