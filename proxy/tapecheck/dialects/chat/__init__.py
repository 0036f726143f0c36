"""OpenAI's chat completions, which most gateways and local servers also speak, and its legacy completions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tapecheck.dialects.anatomy import Anatomy, Excuse, Names, Needs, Words
from tapecheck.dialects.base import (
    NO_DEMANDS,
    Answer,
    Demands,
    Dialect,
    Finish,
    OfferedTool,
    Piece,
    ToolCall,
    Turn,
    finish_of,
)
from tapecheck.dialects.conversation import (
    cut,
    merged,
    result_text,
    spoken,
    with_sorted_results,
    without_made_up_cache_key,
    without_system,
)
from tapecheck.dialects.excuses import COMMON, CONTENT_FILTERS, asks_for_reasoning
from tapecheck.dialects.failure import reason_in
from tapecheck.dialects.joining import add, joined
from tapecheck.dialects.loose import (
    Object,
    arguments_of,
    at,
    count_at,
    first_at,
    object_at,
    objects_at,
    string_at,
    text_of,
    without,
)
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json, to_text

if TYPE_CHECKING:
    from tapecheck.dialects.bender import Bender

_FINISHES: dict[str, Finish] = {
    "stop": "stop",
    "eos": "stop",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_DEMANDING = frozenset({"response_format", "tools", "functions", "tool_choice", "function_call"})
_TEXTS = {"content", "text", "refusal", "reasoning", "reasoning_content", "arguments", "input", "data", "transcript"}
_EXCUSES = (
    Excuse(
        Names("message.*reasoning* delta.*reasoning* content.thinking"),
        "A model may skip its reasoning, for which each server has a name of its own.",
        is_chosen=True,
        is_asked_for=asks_for_reasoning,
    ),
    Excuse(
        Names("refusal reasoning_details.* delta.channel extra_content executed_tools search_results stop_reason"),
        "These tell that the model refused, reasoned, had the server run a tool, or met a stop word.",
        is_chosen=True,
    ),
    Excuse(
        Names("""usage.*_details cached_tokens reasoning_tokens audio_tokens image_tokens text_tokens
            *_prediction_tokens obfuscation"""),
        "Optional in OpenAI's SDK.",
    ),
    Excuse(
        Names("service_tier system_fingerprint"),
        "Optional in OpenAI's SDK. In recorded traffic, a model has a fingerprint for months and then null.",
        is_nullable=True,
    ),
    Excuse(Names("$.p"), "Mistral pads only some of its streams, in recorded traffic.", is_chosen=True),
    CONTENT_FILTERS,
    *COMMON,
)


class Chat(Dialect):
    name = "chat"
    anatomy = Anatomy(
        essential=Names("""$.choices choices.message choices.delta choices.finish_reason choices.text tool_calls.id
            tool_calls.function delta.tool_calls.index function.name function.arguments function_call.name
            $.usage usage.prompt_tokens usage.completion_tokens usage.total_tokens"""),
        excuses=_EXCUSES,
        never_empty=Names("choices"),
        answer=Names("message.content delta.content tool_calls function_call"),
        media=Names("audio.data audio.transcript images"),
        opaque=Names("top_logprobs extra_content executed_tools"),
        text_or_blocks=Names("message.content delta.content"),
        untagged=Names("delta.tool_calls error"),
        stop_reason=(("choices", 0, "finish_reason"),),
        kinds=Names("function custom text thinking reference url_citation reasoning.*"),
        closing=("[DONE]",),
        end_mark="finish_reason",
    )
    needs = Needs("""id object created model choices.index choices.finish_reason choices.message choices.delta
        choices.text usage.prompt_tokens usage.completion_tokens usage.total_tokens""")
    chunk_key: str | None = "choices"
    words = Words(
        tags="finish_reason",
        ids="tool_call_id",
        id_prefixes="call chatcmpl",
        settings="functions function_call response_format reasoning_effort modalities service_tier stream_options",
        call_ids="tool_call_id",
        models_own="tool_calls arguments",
        version_headers="openai-beta",
        model_headers="openai-model",
        link_headers="operation-location azure-asyncoperation",
        account_headers="openai-organization openai-project",
        header_prefix="openai-",
    )

    def recognises(self, path: str, request: Json) -> bool:
        return path.endswith("/chat/completions") or (
            path.endswith(("/completions", "/v1/chat")) and at(request, "messages") is not None
        )

    def asked_model(self, path: str, request: Json) -> str | None:
        return string_at(request, "model") or path.partition("/deployments/")[2].partition("/")[0] or None

    def turns(self, request: Json) -> list[Turn]:
        return merged(map(_turn, objects_at(request, "messages")))

    def opening(self, request: Json) -> Json:
        return cut(request, "messages", lambda message: at(message, "role") == "assistant")

    def normalise(self, request: Json) -> Json:
        return with_sorted_results(without_made_up_cache_key(request), "messages", _answered_call)

    def demands(self, request: Json) -> Demands:
        if _DEMANDING.isdisjoint(object_at(request)):
            return NO_DEMANDS
        wanted = object_at(request, "response_format")
        schema = at(wanted, "json_schema", "schema") or wanted.get("schema")
        offered = objects_at(request, "tools") + [{"function": tool} for tool in objects_at(request, "functions")]
        tools = [object_at(tool, "function") or object_at(tool, "custom") for tool in offered]
        demands = Demands(
            output_schema=schema,
            output_is_json=wanted.get("type") in ("json_object", "json_schema"),
            output_guaranteed=schema is not None and at(wanted, "json_schema", "strict") is True,
            tools=offered_tools(tools, "parameters"),
            open_toolset=not all(tools),
        )
        return with_choice(demands, at(request, "tool_choice") or at(request, "function_call"))

    def assemble(self, events: Sequence[Event]) -> Json:
        response: Object = {}
        choices: dict[int, _Choice] = {}
        for event in events:
            # Some servers repeat whole values, such as a list of citations, in every chunk.
            for key, value in without(object_at(event.data), "choices", "obfuscation").items():
                if value or not response.get(key):
                    response[key] = value
            for choice in objects_at(event.data, "choices"):
                index = count_at(choice, "index")
                if index not in choices:
                    choices[index] = _Choice()
                choices[index].take(choice)
        if kind := string_at(response, "object"):
            response["object"] = kind.removesuffix(".chunk")
        return response | {"choices": [choices[index].whole() for index in sorted(choices)]}

    def pieces_of(self, event: Event, kind: str | None) -> Iterable[Piece]:
        if kind is not None:
            return super().pieces_of(event, kind)
        pieces = [Piece("id", None, name)] if (name := string_at(event.data, "id")) else []
        for choice in objects_at(event.data, "choices"):
            for call in objects_at(choice, "delta", "tool_calls"):
                pieces += _pieces_of_call(call, count_at(choice, "index"))
        return pieces

    def answer(self, response: Json) -> Answer:
        choice = first_at(response, "choices")
        message = object_at(choice, "message")
        calls, content = calls_in(message), message.get("content", choice.get("text"))
        return Answer(
            to_text(content) if isinstance(content, dict) else text_of(content),  # some servers parse JSON output
            calls,
            string_at(response, "model"),
            "refusal" if message.get("refusal") else finish_of(choice.get("finish_reason"), _FINISHES, calls),
            count_at(response, "usage", "prompt_tokens"),
            count_at(response, "usage", "completion_tokens"),
        )

    def finishes(self, response: Json) -> list[Json]:
        return [choice.get("finish_reason") for choice in objects_at(response, "choices")]

    def error_in(self, payload: Json) -> str | None:
        for choice in objects_at(payload, "choices"):
            if choice.get("error") or choice.get("finish_reason") in ("error", "insufficient_system_resource"):
                return reason_in(choice.get("error") or payload.get("error") or choice["finish_reason"])
        return super().error_in(payload)

    def with_system(self, request: Object, system: str) -> Object | None:
        messages = objects_at(request, "messages")
        role = "developer" if any(message.get("role") == "developer" for message in messages) else "system"
        return request | {"messages": [{"role": role, "content": system}, *without_system(messages)]}

    def bender(self) -> type[Bender]:
        from tapecheck.dialects.chat.bender import ChatBender

        return ChatBender


class Completions(Chat):
    name = "completions"

    def recognises(self, path: str, request: Json) -> bool:
        return path.endswith("/completions")

    def turns(self, request: Json) -> list[Turn]:
        prompt = at(request, "prompt")
        return [Turn("user", text) for text in (prompt if isinstance(prompt, list) else [prompt]) if type(text) is str]

    def with_system(self, request: Object, system: str) -> Object | None:
        return None

    def bender(self) -> type[Bender]:
        from tapecheck.dialects.chat.bender import CompletionsBender

        return CompletionsBender


def calls_in(message: Json) -> tuple[ToolCall, ...]:
    calls = objects_at(message, "tool_calls")
    if legacy := object_at(message, "function_call"):
        calls = calls or [{"function": legacy}]
    if not calls:
        return ()
    return tuple(
        ToolCall(string_at(call, "id"), string_at(call, "custom", "name"), at(call, "custom", "input"))
        if at(call, "custom", "name")  # some servers send a blank one beside the function
        else ToolCall(
            string_at(call, "id"), string_at(call, "function", "name"), arguments_of(at(call, "function", "arguments"))
        )
        for call in calls
        if call.get("id") or call.get("custom") or at(call, "function", "name")  # some servers send a blank one
    )


def offered_tools(tools: list[Object], schema_key: str) -> dict[str, OfferedTool]:
    return {
        name: OfferedTool(tool.get(schema_key), tool.get("strict") is True)
        for tool in tools
        if (name := string_at(tool, "name"))
    }


def with_choice(demands: Demands, choice: Json) -> Demands:
    """Adds a `tool_choice`, in any of the spellings that OpenAI's APIs and their kin have."""
    forced = string_at(choice, "name") or string_at(choice, "function", "name") or string_at(choice, "custom", "name")
    mode = at(choice, "allowed_tools", "mode") or at(choice, "mode") or at(choice, "type") or choice
    if mode == "none":
        return replace(demands, tool_choice="none", choice_guaranteed=True)
    if mode != "mcp" and (forced or mode in ("required", "any")):
        return replace(demands, tool_choice="required", forced_tool=forced, choice_guaranteed=True)
    return demands


def _turn(message: Object) -> Turn:
    role, content = message.get("role"), message.get("content")
    if role in ("tool", "function"):
        name = string_at(message, "name") or string_at(message, "tool_name")
        return Turn("tool", result_text(content), call_id=string_at(message, "tool_call_id"), tool_name=name)
    return (
        Turn("assistant", text_of(content) or "", calls_in(message)) if role == "assistant" else spoken(role, content)
    )


def _pieces_of_call(call: Object, choice: int) -> Iterator[Piece]:
    """The piece with the name begins a call. Some servers repeat its id, or its name too, in the later ones."""
    path, call_id = "choices[*].delta.tool_calls[*]", string_at(call, "id")
    name = string_at(call, "function", "name") or string_at(call, "custom", "name")
    if type(call.get("index")) is int:
        yield Piece(f"{path}.index", "tool call", (choice, call["index"]), (call_id or name) if name else None)
    if call_id:
        yield Piece(f"{path}.id", "tool call", call_id, call_id if name else None)


def _answered_call(message: Json) -> str | None:
    if at(message, "role") != "tool":
        return None
    return string_at(message, "tool_call_id") or string_at(message, "tool_name")


class _Choice:
    """One choice of a stream, as far as it has come."""

    def __init__(self) -> None:
        self.fields: Object = {}
        self.message: Object = {}
        self.blocks: list[Json] = []  # Mistral streams reasoning as content blocks, and then the text as strings
        self.calls: list[Object] = []
        self.call_at: dict[int, Object] = {}

    def take(self, choice: Object) -> None:
        add(self.fields, without(choice, "delta", "message"), ("text",))
        delta = object_at(choice, "delta")
        if isinstance(delta.get("content"), list):
            self.blocks += delta["content"]
            delta = without(delta, "content")
        add(self.message, without(delta, "tool_calls"), _TEXTS)
        for piece in objects_at(delta, "tool_calls"):
            index = count_at(piece, "index")
            call = self.call_at.get(index)
            # Some servers give every call the index 0, or none. A name under another id starts a new call.
            is_next = call and at(piece, "function", "name") and call.get("id") not in (None, "", piece.get("id"))
            if call is None or (is_next and piece.get("id")):
                call = self.call_at[index] = {}
                self.calls.append(call)
            add(call, without(piece, "index"), _TEXTS)

    def whole(self) -> Json:
        choice, message = joined(self.fields), joined(self.message)
        if self.blocks:
            text = string_at(message, "content")
            message["content"] = self.blocks + ([{"type": "text", "text": text}] if text else [])
        if self.calls:
            message["tool_calls"] = joined(self.calls)
            message["content"] = message.get("content") or None
        return choice | {"message": {"role": "assistant", "content": None} | message} if message else choice
