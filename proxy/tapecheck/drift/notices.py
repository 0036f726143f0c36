"""Warnings that need no look at the structure: about the model, deprecations and age."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date

from tapecheck.dialects import WORDS
from tapecheck.dialects.view import View
from tapecheck.drift.rules import finding
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import header

_FLOATING = re.compile(r"(^|[-_:@/.])latest($|[-_:@/.])|(^|/)auto$", re.IGNORECASE)
_MODEL_HEADERS = WORDS.model_headers.split()
_NOTICES = ("deprecation", "sunset", "warning", "x-api-warning")


def notices(recorded: View, live: View) -> Iterator[Finding]:
    was, now = _model(recorded), _model(live)
    if was and now and was != now:
        yield finding("model-changed", "warning", "$.model", f"{now} answers in place of {was}", was, now)
    if (asked := live.asked_model) and _FLOATING.search(asked):
        message = f"the request names {asked}, which the provider may point at another model at any time"
        yield finding("floating-alias", "warning", "$.request.model", message, was, now)
    if after := _notice(live):
        before = _notice(recorded)
        yield finding("deprecated", "warning", "$", f"the provider sends a notice: {after}", before or "none", after)


def age_finding(recorded: date, today: date, max_age: int) -> Finding | None:
    if (today - recorded).days <= max_age:
        return None
    message = f"the recording is more than {max_age} days old (max_age)"
    return finding("cassette-old", "warning", "$", message, recorded.isoformat(), today.isoformat())


def _model(view: View) -> str | None:
    headers = view.interaction.response.headers
    return view.answer.model or next(filter(None, (header(headers, name) for name in _MODEL_HEADERS)), None)


def _notice(view: View) -> str:
    found = [(name, value) for name, value in view.interaction.response.headers if name in _NOTICES]
    return "; ".join(f"{name}: {value}" for name, value in sorted(found))
