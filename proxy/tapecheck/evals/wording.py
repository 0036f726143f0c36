"""Figures and answers in words."""

from __future__ import annotations

import json
from collections.abc import Mapping

from tapecheck.model.values import as_text
from tapecheck.report.text import some
from tapecheck.wire.exact_json import Json


def percent(share: float) -> str:
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def figure(value: float | None, kind: str) -> str:
    return "none" if value is None else percent(value) if kind == "rate" else f"{value:,.3f}".rstrip("0").rstrip(".")


def p_value(chance: float) -> str:
    return "p < 0.001" if chance < 0.001 else f"p = {chance:.3f}"


def counts(numbers: Mapping[str, int]) -> str:
    return some([f"{name[:40]} ({number:,})" for name, number in numbers.items()], 8)


def said(answer: Mapping[str, Json]) -> str:
    """An app's result, or else the text and the tool calls among the parts of a view."""
    if "result" in answer:
        result = answer["result"]  # with spaces, so that it has words to compare
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    calls = answer.get("tool_calls")
    lines = [as_text(answer.get("text", ""))]
    for call in calls if isinstance(calls, list) else ():
        lines.append(f"{call.get('name')}({as_text(call.get('arguments'))})" if isinstance(call, dict) else "")
    return "\n".join(filter(None, lines))
