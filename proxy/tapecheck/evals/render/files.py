"""An eval's report as JSON, Markdown, JUnit XML or HTML."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from tapecheck.evals.render import outline
from tapecheck.evals.results import EvalReport, TrendPoint
from tapecheck.evals.wording import figure
from tapecheck.model.finding import Finding
from tapecheck.model.report import CallVerdict, Entry, Report
from tapecheck.report import junit
from tapecheck.report.files import save, to_json
from tapecheck.report.markdown import MARKS, ROOM, prose, section_of, table_of

_MOST_IN_MARKDOWN = 20
_MOST_IN_HTML = 500
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 428, 10, 130


def write_report(report: EvalReport, path: Path) -> None:
    render = {".json": to_json, ".md": _markdown, ".xml": _junit, ".html": _html}[path.suffix.lower()]
    save(path, render(report))


def _markdown(report: EvalReport) -> str:
    def bullets(lines: list[tuple[str, str]]) -> str:
        return "\n".join(f"- **{name}:** {prose(text)}" for name, text in lines)

    def table(table: outline.Table) -> str:
        titles = tuple(prose(title, 60).replace("|", "\\|") for title in table.titles)
        return table_of(titles, table.rows[:_MOST_IN_MARKDOWN])

    verdict = outline.headline(report)
    blocks = [f"## {MARKS[verdict.tone]} tapecheck eval: {verdict.title}", prose(verdict.detail)]
    blocks += [bullets(outline.facts(report)), *map(section_of, outline.causes(report)[:_MOST_IN_MARKDOWN])]
    blocks += map(table, filter(None, [outline.variants(report), *outline.tables(report)]))
    if (disputes := outline.disputes(report)).rows:
        blocks.append(f"### The variants differ ({len(disputes.rows):,})\n\n{table(disputes)}")
    for title, cases in outline.groups(report).items():
        rows = [(case.id[:80], case.input[:120], outline.gist(case)[:240]) for case in cases[:_MOST_IN_MARKDOWN]]
        blocks.append(f"### {title} ({len(cases):,})\n\n{table_of(('Case', 'Input', 'Result'), rows)}")
    blocks += [f"### Trend\n\n{table(outline.runs(report))}"] if len(report.trend) > 1 else []
    blocks.append(f"### Coverage\n\n{bullets(outline.coverage(report.coverage))}")
    blocks += map(prose, outline.notes(report)[:_MOST_IN_MARKDOWN])
    while len((text := "\n\n".join(blocks) + "\n").encode()) > ROOM:
        blocks.pop()
    return text


def _junit(report: EvalReport) -> str:
    """A test for each case. A wrong answer is a failure only in a run that fails, so green files mean green runs."""
    entries = []
    for case in report.cases:
        reasons = outline.reasons(case)
        verdict: CallVerdict = "ok" if case.is_complete else "inconclusive"
        if reasons and case.is_complete and report.verdict == "breaking":
            verdict = "breaking"
        rule = "case-failed" if case.is_complete else "could-not-check"
        findings = [Finding(rule, "breaking" if verdict == "breaking" else "warning", "$", text) for text in reasons]
        group = f"{report.suite.name}.{case.category}"
        entries.append(Entry(cassette=group, method="case", path=case.id, verdict=verdict, findings=findings))
    findings = [cause.finding for cause in outline.causes(report)]
    notes = [f"{name}: {text}" for name, text in outline.facts(report)] + outline.notes(report)
    as_calls = Report(mode="eval", verdict=report.verdict, interactions=entries, findings=findings, notes=notes)
    return junit.render(as_calls)


def _html(report: EvalReport) -> str:
    from tapecheck.report.html import page

    groups = outline.groups(report)
    shown = {case.id for cases in groups.values() for case in cases}
    return page(
        "eval.html",
        report=report,
        verdict=outline.headline(report),
        outline=outline,
        groups=groups | {"Passed": [case for case in report.cases if case.id not in shown]},
        plots=_plots(report),
        most=_MOST_IN_HTML,
    )


@dataclass(frozen=True, slots=True)
class _Dot:
    x: float
    y: float
    value: str
    run: TrendPoint


@dataclass(frozen=True, slots=True)
class _Plot:
    title: str
    dots: list[_Dot]
    ticks: list[tuple[float, str]]
    minimum: float | None  # the height of its line
    changes: list[float]  # where the prompt version or the answering model changed


def _plots(report: EvalReport) -> list[_Plot]:
    """The trend as coordinates, which the HTML template draws."""
    runs = report.trend
    found = [_plot(runs, "Pass rate", "rate", [run.pass_rate for run in runs], report.suite.min_pass_rate)]
    found += [_plot(runs, m.name, m.kind, [run.metrics.get(m.name) for run in runs], None) for m in report.metrics]
    return [plot for plot in found if plot]


def _plot(
    runs: list[TrendPoint], title: str, kind: str, values: list[float | None], least: float | None
) -> _Plot | None:
    known = {index: value for index, value in enumerate(values) if value is not None and abs(value) < 1e100}
    if len(known) < 2:
        return None
    shown = [*known.values(), *([] if least is None else [least])]
    step = 0.1 if kind == "rate" else 10 ** math.floor(math.log10(max(map(abs, shown)) or 1)) / 2
    low = math.floor(min(shown) / step) * step
    high = max(math.ceil(max(shown) / step) * step, low + step)
    if kind == "rate" and low >= 1:
        low, high = 0.9, 1.0

    def x(index: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * index / (len(runs) - 1), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low), 1)

    setups = [(run.prompt_version, run.models) for run in runs]
    return _Plot(
        title,
        [_Dot(x(index), y(value), figure(value, kind), runs[index]) for index, value in known.items()],
        [(y(value), figure(value, kind)) for value in (low, (low + high) / 2, high)],
        None if least is None else y(least),
        [x(index - 0.5) for index in range(1, len(runs)) if setups[index] != setups[index - 1]],
    )
