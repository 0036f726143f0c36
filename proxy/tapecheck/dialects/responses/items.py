"""The items of which both the input and the output of a response are lists."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.dialects.base import ToolCall, Turn
from tapecheck.dialects.conversation import result_text, spoken
from tapecheck.dialects.joining import add, in_order, joined
from tapecheck.dialects.loose import Object, arguments_of, at, count_at, object_at, objects_at, string_at
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

CALLS = ("function_call", "custom_tool_call")


def parts_of(messages: list[Object]) -> list[Object]:
    return [part for message in messages for part in objects_at(message, "content")]


def is_for_the_app(item: Object) -> bool:
    """A call that the server runs itself has no `call_id`, or is followed by its output."""
    kind = string_at(item, "type") or ""
    is_built_in_call = kind.endswith("_call") and kind not in CALLS and bool(item.get("call_id"))
    return is_built_in_call or kind.endswith("_approval_request")


def is_a_result(item: Json) -> bool:
    return (string_at(item, "type") or "").endswith(("_output", "_approval_response"))


def call_in(item: Object) -> ToolCall:
    arguments = item["input"] if "input" in item else arguments_of(item.get("arguments"))
    return ToolCall(string_at(item, "call_id"), string_at(item, "name"), arguments)


def turn_of(item: Object) -> Turn:
    if is_a_result(item):
        return Turn("tool", result_text(item.get("output")), call_id=string_at(item, "call_id"))
    if "role" in item:
        return spoken(item["role"], item.get("content"))
    return Turn("assistant", tool_calls=(call_in(item),) if item.get("type") in CALLS else ())


def output_so_far(events: Sequence[Event]) -> list[Object]:
    items: dict[int, Object] = {}
    texts: dict[int, Object] = {}
    for event in events:
        kind, index = at(event.data, "type"), count_at(event.data, "output_index")
        if item := object_at(event.data, "item"):
            items[index] = add({}, item, ("arguments",))
            texts.pop(index, None)
        elif kind == "response.function_call_arguments.delta":
            add(items.setdefault(index, {}), {"arguments": at(event.data, "delta")}, ("arguments",))
        elif kind == "response.output_text.delta":
            add(texts.setdefault(index, {"type": "output_text"}), {"text": at(event.data, "delta")}, ("text",))
    for index, text in texts.items():
        items.setdefault(index, {"type": "message", "role": "assistant"})["content"] = [joined(text)]
    return in_order(items)
