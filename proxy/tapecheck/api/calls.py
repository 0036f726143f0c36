"""Makes the view of a call from what an app has in hand: dicts and SDK objects, and usually no URL."""

from __future__ import annotations

import json
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from tapecheck.dialects.loose import Object, at, object_at, string_at, without
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

# What the proxy would have seen under the provider's preset, so that one `when.path` serves both.
_CHAT, _RESPONSES, _COMPLETIONS = "/openai/chat/completions", "/openai/responses", "/openai/completions"
_GEMINI, _INTERACTIONS = "/gemini/v1/models/{model}:generateContent", "/gemini/v1/interactions"
_ANTHROPIC, _BEDROCK, _COHERE = "/anthropic/v1/messages", "/bedrock/model/{model}/converse", "/cohere/v2/chat"
_BY_REQUEST_KEY = {"contents": _GEMINI, "modelId": _BEDROCK, "questions": "/typesafe/v1/systemone"}
_BY_ANSWER_KEY = {
    "candidates": _GEMINI,
    "stopReason": _BEDROCK,
    "messageStart": _BEDROCK,
    "stop_reason": _ANTHROPIC,
    "steps": _INTERACTIONS,
    "interaction": _INTERACTIONS,
}
_BY_ANSWER_TYPE = {"message": _ANTHROPIC, "message_start": _ANTHROPIC, "message-start": _COHERE}
# The paths that name the model also have another ending for a stream.
_STREAMED = {_GEMINI: _GEMINI.replace(":generate", ":streamGenerate"), _BEDROCK: f"{_BEDROCK}-stream"}
_WHOLE = (dict, list, tuple, BaseModel, Mapping)  # other iterables are streams, which reading would use up
_BESIDE_GENERATION_CONFIG = ("systemInstruction", "tools", "toolConfig", "safetySettings", "cachedContent")


def view_of(request: object, response: object, path: str | None, status: int) -> View:
    sent, answer = _body(request, _as_sent), _body(response, _as_received)
    if answer.form == "json" and _is_events(answer.content):
        # OpenAI's `chat.completions.stream` wraps each chunk, and adds events of its own.
        chunks = [item["chunk"] for item in answer.content if item.get("type") == "chunk" and "chunk" in item]
        answer = Body("sse", [Event(item) for item in chunks or answer.content])
    asked = sent.value
    if path is None:
        first = next((event.data for event in answer.events), None) if answer.is_stream else answer.value
        path = _usual_path(object_at(asked), object_at(first))
        if path in _STREAMED:
            model = string_at(asked, "model") or string_at(asked, "modelId") or "unknown"
            path = (_STREAMED[path] if answer.is_stream else path).format(model=model.removeprefix("models/"))
    else:
        path = urlsplit(path).path
    if isinstance(asked, dict) and "contents" in asked:
        sent = Body("json", _as_gemini_sends(asked))
    return View(Interaction(Request("POST", path, body=sent), Response(status, body=answer)))


def _body(given: object, plain: Callable[[object], Json]) -> Body:
    if isinstance(given, str | bytes):
        try:
            return decode(given.encode(errors="replace") if isinstance(given, str) else given)
        except BodyError:
            return Body()
    if not isinstance(given, _WHOLE) and hasattr(given, "status_code"):
        raise TypeError(f"give the body or the parsed answer, not the {type(given).__name__} around it")
    if not isinstance(given, _WHOLE) and isinstance(given, Iterable | AsyncIterable):
        raise TypeError("give a stream as the list of its events, once the app has read them")
    try:
        return Body("json", orjson.loads(orjson.dumps(given, plain, orjson.OPT_NON_STR_KEYS)))
    except TypeError:  # a huge integer, or half a surrogate pair
        try:
            return _body(json.dumps(given, default=plain, skipkeys=True), plain)
        except (TypeError, ValueError, RecursionError):
            return Body()


def _as_sent(value: object) -> Json:
    if isinstance(value, BaseModel):  # its defaults are sent too, such as the type of a question
        return value.model_dump(by_alias=True, exclude_none=True, warnings=False)
    return _as_received(value)


def _as_received(value: object) -> Json:
    if isinstance(value, BaseModel):
        # Fields that the provider left out must stay absent, and ones of a wrong type must come through as they are.
        return value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, float) else None  # such as bytes, or an SDK's mark for "not given"


def _is_events(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _usual_path(request: Object, answer: Object) -> str:
    """Several APIs take `model` and `messages`, so the answer, or a stream's first event, has to tell them apart."""
    for owner, paths in ((request, _BY_REQUEST_KEY), (answer, _BY_ANSWER_KEY)):
        for key, path in paths.items():
            if key in owner:
                return path
    if (kind := string_at(answer, "type")) in _BY_ANSWER_TYPE:
        return _BY_ANSWER_TYPE[kind]
    if "done" in answer:
        return "/ollama/api/chat" if "messages" in request else "/ollama/api/generate"
    if "messages" in request:
        return _COHERE if "finish_reason" in answer and "choices" not in answer else _CHAT
    if "input" in request and at(answer, "object") == "list":
        return "/openai/embeddings"
    if "input" in request or "response" in answer or at(answer, "object") == "response":
        return _RESPONSES
    if "choices" in answer:
        return _COMPLETIONS if "prompt" in request else _CHAT
    return "/"


def _as_gemini_sends(request: Object) -> Object:
    """Unlike the other SDKs, Google's takes arguments that are not the request's body."""
    contents = request["contents"] if isinstance(request["contents"], list) else [request["contents"]]
    parts = ({"text": item} if isinstance(item, str) else item for item in contents)
    body = without(request, "config") | {
        "contents": [part if at(part, "parts") else {"role": "user", "parts": [part]} for part in parts]
    }
    if config := {to_camel(key): value for key, value in object_at(request, "config").items()}:
        body |= {key: config.pop(key) for key in _BESIDE_GENERATION_CONFIG if key in config}
        body["generationConfig"] = config
    return body
