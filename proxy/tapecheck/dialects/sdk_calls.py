"""The path and body of a call of which only an SDK's arguments and its answer are known."""

from __future__ import annotations

from pydantic.alias_generators import to_camel

from tapecheck.dialects.loose import Object, at, object_at, string_at, without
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
_BESIDE_GENERATION_CONFIG = ("systemInstruction", "tools", "toolConfig", "safetySettings", "cachedContent")


def usual_path(request: Object, answer: Object, *, is_stream: bool) -> str:
    """Of a stream, `answer` is the first event."""
    path = _path_pattern(request, answer)
    if path not in _STREAMED:
        return path
    model = string_at(request, "model") or string_at(request, "modelId") or "unknown"
    return (_STREAMED[path] if is_stream else path).format(model=model.removeprefix("models/"))


def _path_pattern(request: Object, answer: Object) -> str:
    """Several APIs take `model` and `messages`, so the answer, or a stream's first event, has to tell them apart."""
    for owner, paths in ((request, _BY_REQUEST_KEY), (answer, _BY_ANSWER_KEY)):
        for key, path in paths.items():
            if key in owner:
                return path
    if (kind := string_at(answer, "type")) in _BY_ANSWER_TYPE:
        return _BY_ANSWER_TYPE[kind]
    if "done" in answer:
        return "/ollama/api/chat" if "messages" in request else "/ollama/api/generate"
    if "messages" in request and "input_tokens" in answer:
        return f"{_ANTHROPIC}/count_tokens"
    if "messages" in request:
        return _COHERE if "finish_reason" in answer and "choices" not in answer else _CHAT
    if "input" in request and at(answer, "object") == "list":
        return "/openai/embeddings"
    if "input" in request and "embeddings" in answer:
        return "/ollama/api/embed"
    if "input" in request and "results" in answer:
        return "/openai/moderations"
    if "input" in request and "voice" in request:
        return "/openai/audio/speech"
    if "input" in request or "response" in answer or at(answer, "object") == "response":
        return _RESPONSES
    if "choices" in answer:
        return _COMPLETIONS if "prompt" in request else _CHAT
    return "/"


def unwrapped_events(items: list[Object]) -> list[Json]:
    """OpenAI's `chat.completions.stream` wraps each chunk, and adds events of its own."""
    return [item["chunk"] for item in items if item.get("type") == "chunk" and "chunk" in item] or items


def body_for(request: Json) -> Json:
    """What an SDK sends for these arguments. Only Google's takes some that are not the request's body."""
    if not isinstance(request, dict) or "contents" not in request:
        return request
    contents = request["contents"] if isinstance(request["contents"], list) else [request["contents"]]
    parts = ({"text": item} if isinstance(item, str) else item for item in contents)
    body = without(request, "config") | {
        "contents": [part if at(part, "parts") else {"role": "user", "parts": [part]} for part in parts]
    }
    if config := {to_camel(key): value for key, value in object_at(request, "config").items()}:
        body |= {key: config.pop(key) for key in _BESIDE_GENERATION_CONFIG if key in config}
        body["generationConfig"] = config
    return body
