"""The report as one HTML file that needs no script and no network."""

from __future__ import annotations

import re

import jinja2
from markupsafe import Markup

from tapecheck.model.report import Report
from tapecheck.model.words import passages
from tapecheck.report import outline, text

_MOST_LISTED = 500
_IN_BACKTICKS = re.compile("`([^`]+)`")


def render(report: Report) -> str:
    causes = report.causes
    order = ("breaking", "unchecked", "ok")
    return page(
        "report.html",
        report=report,
        verdict=outline.headline(report, causes),
        causes=causes,
        calls=outline.tally(report),
        entries=sorted(report.interactions, key=lambda entry: order.index(outline.outcome(entry))),
        outline=outline,
        has_drift=outline.has_drift(report),
        most=_MOST_LISTED,
    )


def page(template: str, **values: object) -> str:
    """Fills a template that extends `base.html`. Every value is escaped, and its control characters spelled out."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tapecheck.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["counted"] = text.counted
    environment.filters["number"] = "{:,}".format
    environment.filters["prose"] = _with_code
    environment.globals["passages"] = passages
    return environment.get_template(template).render(values)


def _with_code(sentence: str) -> Markup:
    """What stands in backticks becomes code."""
    pieces = _IN_BACKTICKS.split(text.plain(sentence))
    forms = (Markup("{}"), Markup("<code>{}</code>"))
    return Markup().join(forms[number % 2].format(piece) for number, piece in enumerate(pieces))


def _printable(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(text.plain, value.split("\n")))
    return value
