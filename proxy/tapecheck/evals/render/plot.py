"""The trend as coordinates, which the HTML template draws."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tapecheck.evals.results import EvalReport, TrendPoint
from tapecheck.evals.wording import figure

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 428, 10, 130


@dataclass(frozen=True, slots=True)
class Dot:
    x: float
    y: float
    value: str
    run: TrendPoint


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    dots: list[Dot]
    ticks: list[tuple[float, str]]
    minimum: float | None  # the height of its line
    changes: list[float]  # where the prompt version or the answering model changed


def plots(report: EvalReport) -> list[Plot]:
    runs = report.trend
    found = [_plot(runs, "Pass rate", "rate", [run.pass_rate for run in runs], report.suite.min_pass_rate)]
    found += [_plot(runs, m.name, m.kind, [run.metrics.get(m.name) for run in runs], None) for m in report.metrics]
    return [plot for plot in found if plot]


def _plot(
    runs: list[TrendPoint], title: str, kind: str, values: list[float | None], least: float | None
) -> Plot | None:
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
    return Plot(
        title,
        [Dot(x(index), y(value), figure(value, kind), runs[index]) for index, value in known.items()],
        [(y(value), figure(value, kind)) for value in (low, (low + high) / 2, high)],
        None if least is None else y(least),
        [x(index - 0.5) for index in range(1, len(runs)) if setups[index] != setups[index - 1]],
    )
