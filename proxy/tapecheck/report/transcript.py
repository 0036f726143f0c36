"""A cassette as the conversation that it holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from tapecheck.conversation.sockets import rounds_of
from tapecheck.dialects.base import ToolCall, Turn
from tapecheck.dialects.view import View
from tapecheck.model.interaction import Interaction
from tapecheck.report.text import counted, plain
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json, to_text
from tapecheck.wire.messages import SENT

_MOST_CHARACTERS = 2000
_COLORS = {"user": "green", "assistant": "cyan", "tool": "yellow", "error": "red"}
_MARGIN = len("assistant")


@dataclass(frozen=True, slots=True)
class Transcript:
    full: bool = False
    color: bool = False

    def lines(self, name: str, calls: Sequence[Interaction]) -> Iterator[str]:
        yield self._styled(f"{plain(name)}: {counted(len(calls), 'call')}", bold=True)
        before: list[Turn] = []
        for number, view in enumerate(map(View, calls), 1):
            yield from ("", self._styled(plain(f"{number}. {_about(view)}"), dim=True))
            known = _repeated(before, view.turns)
            if known:
                yield from self._said("", f"(after the {counted(known, 'turn')} of call {number - 1})")
            for one in rounds_of(view):
                yield from self._round(one, known)
            before = [*view.turns, Turn("assistant", view.answer.text or "", view.answer.tool_calls)]

    def _round(self, view: View, known: int) -> Iterator[str]:
        for turn in view.turns[known:]:
            role = turn.role if view.dialect.asks_a_model else "sent"
            yield from self._said(role, _words(turn.text, turn.tool_calls) or "(no text)")
        if (
            not view.turns
            and view.request != {SENT: []}
            and (sent := _body_text(view.interaction.request.body, view.request))
        ):
            yield from self._said("sent", sent)
        for remark in view.remarks:
            yield from self._said("server", f"{remark.kind} {to_text(remark.content) if remark.content else ''}")
        answer = view.answer
        if said := _words(answer.text, answer.tool_calls):
            yield from self._said("assistant" if view.dialect.asks_a_model else "answer", said)
        if view.error:
            yield from self._said("error", view.error)
        elif not said and not (view.remarks and isinstance(view.response, list)):
            yield from self._said("answer", _body_text(view.interaction.response.body, view.response) or "(empty)")

    def _said(self, role: str, text: str) -> Iterator[str]:
        if not self.full and len(text) > _MOST_CHARACTERS:
            left_out = counted(len(text) - _MOST_CHARACTERS, "more character")
            text = f"{text[:_MOST_CHARACTERS]}\n({left_out}; --full prints them)"
        label = self._styled(role.rjust(_MARGIN), fg=_COLORS.get(role), bold=True)
        for line in text.replace("\r\n", "\n").expandtabs(4).strip("\n").split("\n"):
            yield f"{label} | {plain(line, 6 * len(line) + 1)}".rstrip()
            label = " " * _MARGIN

    def _styled(self, text: str, **style: Any) -> str:
        return click.style(text, **style) if self.color else text


def _about(view: View) -> str:
    call, answer = view.interaction, view.answer
    counts = "+".join(f"{count:,}" if count else "?" for count in (answer.input_tokens, answer.output_tokens))
    facts = [
        f"{call.request.method} {call.request.target} -> {call.response.status}",
        call.model or answer.model,
        "streamed" if call.response.body.is_stream else None,
        f"{counts} tokens" if answer.input_tokens or answer.output_tokens else None,
        f"ended by {answer.finish}" if answer.finish in ("length", "refusal") else None,
        call.recorded.isoformat(),
    ]
    return ", ".join(filter(None, facts))


def _repeated(before: list[Turn], turns: list[Turn]) -> int:
    """How many turns only carry on the last call. A call that merely opens alike is printed whole."""
    if not before or len(turns) < len(before) or turns[: len(before) - 1] != before[:-1]:
        return 0
    ours, theirs = ((turn.role, _words(turn.text, turn.tool_calls)) for turn in (before[-1], turns[len(before) - 1]))
    return len(before) if ours == theirs else 0


def _words(text: str | None, tool_calls: Sequence[ToolCall]) -> str:
    return "\n".join(filter(None, [text, *(f"calls {call.name}({to_text(call.arguments)})" for call in tool_calls)]))


def _body_text(body: Body, value: Json) -> str:
    if body.form == "binary":
        return f"({counted(len(body.content), 'byte')})"
    return "" if value is None else value if isinstance(value, str) else to_text(value)
