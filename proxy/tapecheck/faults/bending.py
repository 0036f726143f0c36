"""The faults that change what an answer says. A new dialect is one file and one line in BENDERS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tapecheck.dialects.base import Answer
from tapecheck.dialects.view import View
from tapecheck.faults.anthropic import Anthropic, AnthropicComplete
from tapecheck.faults.bedrock import Bedrock, exception_frame
from tapecheck.faults.bender import REFUSAL, Bender, CallSlots, DoesNotFit, Spread
from tapecheck.faults.chat import Chat, Completions
from tapecheck.faults.cohere import Cohere, CohereV1
from tapecheck.faults.gemini import Gemini
from tapecheck.faults.interactions import Interactions
from tapecheck.faults.ollama import Ollama
from tapecheck.faults.responses import Responses
from tapecheck.wire.exact_json import to_text

BENDERS: dict[str, type[Bender]] = {
    "chat": Chat,
    "completions": Completions,
    "responses": Responses,
    "anthropic": Anthropic,
    "anthropic-complete": AnthropicComplete,
    "gemini": Gemini,
    "interactions": Interactions,
    "ollama": Ollama,
    "bedrock": Bedrock,
    "cohere": Cohere,
    "cohere-v1": CohereV1,
}
UNKNOWN_TOOL = "no_such_tool"
ADDED_CALLS = 2


def bend(view: View, fault: str) -> View:
    """The call with its answer bent. Raises DoesNotFit."""
    response = view.interaction.response
    if view.error or response.status >= 300:
        raise DoesNotFit("the recorded answer is an error or a redirect")
    if not response.body.events and not (response.body.form == "json" and isinstance(response.body.content, dict)):
        raise DoesNotFit("the recorded answer is no JSON object and no stream")
    edit, has_taken = _BENDS[fault]
    bender = BENDERS.get(view.dialect.name, Bender)(view)
    edit(bender)
    bent = View(replace(view.interaction, response=replace(response, body=bender.body())))
    # Servers differ in more ways than a bender knows, and an answer that came out unbent must not pass for a fault.
    if not (bent.error if has_taken is None else has_taken(view.answer, bent.answer)):
        raise DoesNotFit("the recorded answer is unfinished, or has a shape that tapecheck cannot bend")
    return bent


def midway(view: View) -> int:
    """How many of a stream's chunks are sent before it fails. None of them may pass for its end."""
    body, early = view.interaction.response.body, []
    for number, event in enumerate(body.content if body.is_stream else ()):
        if view.dialect.closes(event):
            break
        early += [] if event.is_filler else [number]
    return early[(len(early) - 1) // 2] + 1 if early else 0


def _stream_error(bender: Bender) -> None:
    if not bender.is_stream:
        raise DoesNotFit("the recorded answer is no stream")
    is_from_bedrock = bender.view.interaction.response.body.form == "eventstream"
    ending = [exception_frame()] if is_from_bedrock else bender.stream_error()
    bender.events = bender.events[: midway(bender.view)] + ending


def _truncated(bender: Bender) -> None:
    if calls := bender.calls():
        _cut(bender, calls[-1].arguments, lambda _: {})
    else:
        text = bender.text()
        bender.rewrite(text, _first_half(_spelled(text)))
    bender.stop_for_length()


def _malformed_arguments(bender: Bender) -> None:
    calls = [call for call in _calls(bender) if call.arguments.pieces or call.arguments.wholes]
    if not calls:
        raise DoesNotFit("the recorded tool call has no JSON arguments")
    _cut(bender, calls[0].arguments, lambda text: {"malformed": text})


def _unknown_tool(bender: Bender) -> None:
    for slot in _calls(bender)[0].names:
        slot.owner[slot.key] = UNKNOWN_TOOL


def _parallel_tools(bender: Bender) -> None:
    _calls(bender)
    for _ in range(ADDED_CALLS):
        bender.repeat_last_call()


def _calls(bender: Bender) -> list[CallSlots]:
    if calls := bender.calls():
        return calls
    has_calls = bender.view.answer.tool_calls
    raise DoesNotFit(
        "tapecheck cannot bend this API's tool calls" if has_calls else "the recorded answer has no tool call"
    )


def _cut(bender: Bender, arguments: Spread, as_object: Callable[[str], dict[str, str]]) -> None:
    """Half of a JSON object is no JSON. Where the API sends arguments parsed, they must stay an object."""
    half = _first_half(_spelled(arguments).strip()) or "{"
    parsed = [slot for slot in arguments.wholes if not isinstance(slot.owner.get(slot.key), str)]
    bender.rewrite(arguments, half)
    for slot in parsed:
        slot.owner[slot.key] = as_object(half)


def _spelled(spread: Spread) -> str:
    if spread.pieces or not spread.wholes:
        return "".join(slot.owner[slot.key] for slot in spread.pieces)
    value = spread.wholes[-1].owner.get(spread.wholes[-1].key, {})
    return value if isinstance(value, str) else to_text(value)


def _first_half(text: str) -> str:
    return text[: len(text) // 2]


_BENDS: dict[str, tuple[Callable[[Bender], None], Callable[[Answer, Answer], bool] | None]] = {
    "stream-error": (_stream_error, None),
    "truncated": (_truncated, lambda _, bent: bent.finish == "length"),
    "refusal": (
        lambda bender: bender.refuse(),
        lambda _, bent: not bent.tool_calls and (bent.finish == "refusal" or bent.text == REFUSAL),
    ),
    "malformed-arguments": (_malformed_arguments, lambda recorded, bent: bent.tool_calls != recorded.tool_calls),
    "unknown-tool": (_unknown_tool, lambda _, bent: any(call.name == UNKNOWN_TOOL for call in bent.tool_calls)),
    "parallel-tools": (_parallel_tools, lambda old, bent: len(bent.tool_calls) == len(old.tool_calls) + ADDED_CALLS),
}
