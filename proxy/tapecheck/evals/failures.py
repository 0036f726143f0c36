"""Tells a failure that costs one case from one that would cost them all."""

from __future__ import annotations

import re

from tapecheck.client.caller import is_outage
from tapecheck.core.forwarder import Forwarded
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError, TapecheckError

CallGroup = tuple[str, str]  # the calls that share a template: their target, and their grader if they have one
_ABOUT_THE_INPUT = re.compile(
    r"context[ _](length|window|size)|too (long|large)|token count|content[ _](filter|policy|management)|flagged|safety"
    r"|non-empty|(not be|is) empty|non-whitespace",
    re.I,
)
_ABOUT_A_PARAMETER = re.compile(r"(unsupported|unknown|unrecognized)[ _](parameter|value|request argument)", re.I)


class Failures:
    def __init__(self) -> None:
        self.rejection: TapecheckError | None = None
        self._proven: set[CallGroup] = set()

    def doubt_all(self) -> None:
        self._proven.clear()

    def reason_to_stop(self, result: Forwarded, kind: CallGroup) -> str | None:
        """Takes in the last try of a call."""
        view, is_proven = result.view, kind in self._proven
        problem = failure_in(view) if view else result.problem
        status = view.interaction.response.status if view else None
        if not problem:
            self._proven.add(kind)
            return None
        if view and not (is_outage(result) or view.is_cut or view.is_blank):
            if _ABOUT_A_PARAMETER.search(problem) or not (is_proven or _ABOUT_THE_INPUT.search(problem)):
                whose = f"the request of the grader {kind[1]}" if kind[1] else "the request"
                self.rejection = self.rejection or ConfigError(f"{view.interaction.origin} rejected {whose}: {problem}")
                return "a request was rejected"
            return None
        is_shut = status in (402, 403) or result.never_connected
        return problem if status == 401 or (is_shut and not is_proven) else None


def failure_in(view: View) -> str:
    response = view.interaction.response
    if view.failure or response.status >= 300:
        return view.failure or f"HTTP {response.status}, a redirect"
    if view.is_blank:
        return "the answer is blank"
    if view.dialect.asks_a_model and response.body.form != "json" and not response.body.is_stream:
        return "the answer is neither JSON nor a stream; is the upstream's URL that of the API?"
    return ""


def emptiness_of(view: View) -> str:
    answer = view.answer
    is_empty = answer.finish == "length" and not (answer.text or "").strip() and not answer.tool_calls
    return "the answer ran out of tokens before it began; raise the request's token limit" if is_empty else ""
