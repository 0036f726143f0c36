"""The faults that change what an answer says. Each dialect's bender makes the edits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tapecheck.dialects.base import Answer
from tapecheck.dialects.bender import REFUSAL, Bender, DoesNotFit, Spread
from tapecheck.dialects.view import View
from tapecheck.faults.spec import TOOL_FAULTS
from tapecheck.model.values import as_text

UNKNOWN_TOOL = "no_such_tool"
ADDED_CALLS = 2


def bend(view: View, fault: str) -> View:
    """The call with its answer bent. Raises DoesNotFit."""
    response = view.interaction.response
    if view.error or response.status >= 300:
        raise DoesNotFit("the recorded answer is an error or a redirect")
    if not response.body.events and not (response.body.form == "json" and isinstance(response.body.content, dict)):
        raise DoesNotFit("the recorded answer is no JSON object and no stream")
    bender = view.dialect.bender()(response.body, view.response)
    if fault in TOOL_FAULTS and not bender.calls():
        if view.answer.tool_calls:
            raise DoesNotFit("tapecheck cannot bend this API's tool calls")
        raise DoesNotFit("the recorded answer has no tool call")
    if fault != "stream-error":
        _EDITS[fault](bender)
    elif bender.is_stream:
        bender.fail_after(midway(view))
    else:
        raise DoesNotFit("the recorded answer is no stream")
    bent = View(replace(view.interaction, response=replace(response, body=bender.body())))
    # Servers differ in more ways than a bender knows, and an answer that came out unbent must not pass for a fault.
    if not (bent.error if fault == "stream-error" else _shows(fault, view.answer, bent.answer)):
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


def _shows(fault: str, recorded: Answer, bent: Answer) -> bool:
    match fault:
        case "truncated":
            return bent.finish == "length"
        case "refusal":
            return not bent.tool_calls and (bent.finish == "refusal" or bent.text == REFUSAL)
        case "unknown-tool":
            return any(call.name == UNKNOWN_TOOL for call in bent.tool_calls)
        case "parallel-tools":
            return len(bent.tool_calls) == len(recorded.tool_calls) + ADDED_CALLS
    return bent.tool_calls != recorded.tool_calls


def _truncated(bender: Bender) -> None:
    if calls := bender.calls():
        _cut(bender, calls[-1].arguments, lambda _: {})
    else:
        text = bender.text()
        bender.rewrite(text, _first_half(_spelled(text)))
    bender.stop_for_length()


def _malformed_arguments(bender: Bender) -> None:
    calls = [call for call in bender.calls() if call.arguments.pieces or call.arguments.wholes]
    if not calls:
        raise DoesNotFit("the recorded tool call has no JSON arguments")
    _cut(bender, calls[0].arguments, lambda text: {"malformed": text})


def _unknown_tool(bender: Bender) -> None:
    for slot in bender.calls()[0].names:
        slot.owner[slot.key] = UNKNOWN_TOOL


def _parallel_tools(bender: Bender) -> None:
    for _ in range(ADDED_CALLS):
        bender.repeat_last_call()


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
    return as_text(spread.wholes[-1].owner.get(spread.wholes[-1].key, {}))


def _first_half(text: str) -> str:
    return text[: len(text) // 2]


_EDITS: dict[str, Callable[[Bender], None]] = {
    "truncated": _truncated,
    "refusal": lambda bender: bender.refuse(),
    "malformed-arguments": _malformed_arguments,
    "unknown-tool": _unknown_tool,
    "parallel-tools": _parallel_tools,
}
