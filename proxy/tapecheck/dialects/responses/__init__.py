"""OpenAI's Responses API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tapecheck.dialects.anatomy import Anatomy, Excuse, Names, Needs, Words
from tapecheck.dialects.base import Answer, Demands, Dialect, Finish, Piece, Turn, finish_of
from tapecheck.dialects.chat import offered_tools, with_choice
from tapecheck.dialects.conversation import (
    cut,
    instructions,
    merged,
    with_sorted_results,
    without_made_up_cache_key,
    without_system,
)
from tapecheck.dialects.excuses import COMMON, CONTENT_FILTERS, asks_for_reasoning, includes
from tapecheck.dialects.failure import reason_in
from tapecheck.dialects.loose import Object, at, count_at, object_at, objects_at, string_at, text_of
from tapecheck.dialects.responses.items import (
    CALLS,
    call_in,
    is_a_result,
    is_for_the_app,
    output_so_far,
    parts_of,
    turn_of,
)
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

if TYPE_CHECKING:
    from tapecheck.dialects.bender import Bender

_PATH = re.compile(r"/responses(/(?!compact$|input_tokens$)[^/]+)?$")
_CLOSING = ("response.completed", "response.incomplete", "response.failed")
_FINISHES: dict[str, Finish] = {"completed": "stop", "max_output_tokens": "length", "content_filter": "refusal"}
_EXCUSES = (
    Excuse(
        Names("content summary"),
        "A reasoning item's content is optional in OpenAI's SDK, and short reasoning gets no summary.",
        is_chosen=True,
        in_kind="reasoning",
    ),
    Excuse(
        Names("encrypted_content"),
        "Optional in OpenAI's SDK.",
        is_asked_for=lambda request: includes(request, "reasoning.encrypted_content"),
    ),
    Excuse(
        Names("output.reasoning item.reasoning"),
        "The model decides whether to reason, even at an effort that the request names.",
        is_chosen=True,
        is_asked_for=asks_for_reasoning,
        is_promised=False,
    ),
    Excuse(
        Names("phase incomplete_details action.* server_side_tool_usage_details"),
        "These tell that the model commented, was cut off, or had the server run a tool.",
        is_chosen=True,
    ),
    Excuse(Names("caller namespace async obfuscation completed_at results outputs"), "Optional in OpenAI's SDK."),
    CONTENT_FILTERS,
    *COMMON,
)


class Responses(Dialect):
    name = "responses"
    anatomy = Anatomy(
        essential=Names("""$.id $.response response.id $.status response.status $.output response.output output.content
            content.text output.name output.call_id output.arguments $.item item.name item.call_id
            item.arguments $.delta $.arguments $.part part.text $.output_index $.usage response.usage
            usage.input_tokens usage.output_tokens usage.total_tokens"""),
        excuses=_EXCUSES,
        never_empty=Names("$.output response.output"),
        media=Names("output.result item.result output.action item.action output.operation output.server_label"),
        opaque=Names("tools tool_choice text.format metadata prompt instructions attributes input_schema"),
        any_type=Names("tool_choice error"),
        untagged=Names("error"),
        stop_reason=(("incomplete_details", "reason"), ("status",)),
        kinds=Names("""message reasoning function_call output_text refusal summary_text reasoning_text *_call
            *_call_output mcp_approval_request mcp_list_tools
            *_citation response.output_item.added response.output_item.done response.content_part.added
            response.content_part.done response.output_text.delta response.output_text.done
            response.output_text.annotation.added response.refusal.* response.function_call_arguments.delta
            response.function_call_arguments.done response.reasoning*.* response.*_call.*
            response.*_call_code.* response.*_call_input.* response.mcp** response.shell**
            response.apply_patch** response.incomplete response.completed response.queued response.in_progress"""),
        opening=("response.created",),
        closing=("response.completed|response.incomplete",),
        brackets=(
            ("response.output_item.added", "response.output_item.done"),
            ("response.content_part.added", "response.content_part.done"),
        ),
        runs=(
            ("response.output_text.delta", "response.output_text.done"),
            ("response.function_call_arguments.delta", "response.function_call_arguments.done"),
        ),
        text_events=("response.output_text.delta",),
    )
    needs = Needs(
        """id object created_at model status incomplete_details output conversation parallel_tool_calls tool_choice
        tools usage""",
        holders=("response",),
    )
    queries = re.compile(r"/responses/(compact|input_tokens)$")
    words = Words(
        ids="call_id item_id previous_response_id",
        id_prefixes="call fc msg rs resp",
        settings="reasoning include",
        call_ids="call_id",
        models_own="arguments",
    )

    def recognises(self, path: str, request: Json) -> bool:
        return _PATH.search(path) is not None

    def turns(self, request: Json) -> list[Turn]:
        return instructions(at(request, "instructions")) + merged(map(turn_of, objects_at(_listed(request), "input")))

    def previous_answer(self, request: Json) -> str | None:
        return string_at(request, "previous_response_id")

    def opening(self, request: Json) -> Json:
        return cut(_listed(request), "input", lambda item: isinstance(item, dict) and turn_of(item).role == "assistant")

    def normalise(self, request: Json) -> Json:
        return with_sorted_results(
            without_made_up_cache_key(request),
            "input",
            lambda item: string_at(item, "call_id") if is_a_result(item) else None,
        )

    def demands(self, request: Json) -> Demands:
        wanted, offered = object_at(request, "text", "format"), objects_at(request, "tools")
        own = [tool for tool in offered if tool.get("type") in ("function", "custom")]
        has_more = at(request, "prompt") or any(item.get("tools") for item in objects_at(request, "input"))
        demands = Demands(
            output_schema=wanted.get("schema"),
            output_is_json=wanted.get("type") in ("json_object", "json_schema"),
            output_guaranteed=wanted.get("strict") is True,
            tools=offered_tools(own, "parameters"),
            open_toolset=len(own) < len(offered) or bool(has_more),
        )
        return with_choice(demands, at(request, "tool_choice"))

    def assemble(self, events: Sequence[Event]) -> Json:
        response: Object = {}
        for event in events:
            response = object_at(event.data, "response") or response
        # A stream that was cut has no closing event, and some servers leave the output out of theirs.
        return response if response.get("output") else response | {"output": output_so_far(events)}

    def pieces_of(self, event: Event, kind: str | None) -> Iterator[Piece]:
        data, opens = object_at(event.data), kind == "response.output_item.added"
        if type(data.get("output_index")) is int:
            yield Piece("output_index", "item", data["output_index"], object() if opens else None)
        if item_id := string_at(data, "item_id"):
            yield Piece("item_id", "item", item_id)
        elif item_id := string_at(data, "item", "id"):
            yield Piece("item.id", "item", item_id, object() if opens else None)
        elif name := string_at(data, "response", "id"):
            yield Piece("response.id", None, name)

    def closes(self, event: Event) -> bool:
        return at(event.data, "type") in _CLOSING or super().closes(event)

    def answer(self, response: Json) -> Answer:
        output = objects_at(response, "output")
        messages = [item for item in output if item.get("type") == "message"]
        final = [item for item in messages if item.get("phase") != "commentary"]
        parts = parts_of(messages)
        calls = tuple(call_in(item) for item in output if item.get("type") in CALLS)
        reason = at(response, "incomplete_details", "reason") or at(response, "status")
        return Answer(
            text_of(parts),
            calls,
            string_at(response, "model"),
            "refusal" if any(part.get("refusal") for part in parts) else finish_of(reason, _FINISHES, calls),
            count_at(response, "usage", "input_tokens"),
            count_at(response, "usage", "output_tokens"),
            final_text=text_of(parts_of(final)) if len(final) < len(messages) else None,
            awaits_app=bool(output) and is_for_the_app(output[-1]),
        )

    def error_in(self, payload: Json) -> str | None:
        response = object_at(payload, "response") or object_at(payload)
        if at(payload, "type") == "response.failed" or response.get("status") == "failed":
            return reason_in(response.get("error")) or "the response failed"
        return super().error_in(payload)

    def changes_nothing(self, path: str, request: Json) -> bool:
        """A stored conversation gains the turn."""
        is_new = path.endswith("/responses") and not at(request, "conversation")
        return is_new and super().changes_nothing(path, request)

    def with_system(self, request: Object, system: str) -> Object | None:
        if isinstance(request.get("input"), list):
            request = request | {"input": without_system(request["input"])}
        return request | {"instructions": system}

    def bender(self) -> type[Bender]:
        from tapecheck.dialects.responses.bender import ResponsesBender

        return ResponsesBender


def _listed(request: Json) -> Json:
    """A text as input is short for one user message."""
    text = string_at(request, "input")
    return request if text is None else request | {"input": [{"role": "user", "content": text}]}
