"""A recorded request with another model or system prompt."""

from __future__ import annotations

from urllib.parse import quote, unquote

from tapecheck.dialects.base import model_in
from tapecheck.dialects.loose import at, objects_at, without
from tapecheck.wire.exact_json import Json

_MEMBERS = {
    "anthropic": "system",
    "responses": "instructions",
    "interactions": "system_instruction",
    "cohere-v1": "preamble",
}


def with_model(path: str, request: dict[str, Json], model: str) -> tuple[str, dict[str, Json]]:
    """Google and AWS name the model in the path."""
    old = model_in(path)
    if old is None:
        return path, request | {"model": model}
    before, _, after = unquote(path).rpartition(old)
    path = quote(before, safe="/:") + quote(model, safe="") + quote(after, safe="/:")
    return path, request | {"model": model} if "model" in request else request


def with_system(dialect: str, request: dict[str, Json], system: str) -> dict[str, Json] | None:
    """In place of all the system prompts that it had. None for an API that has none."""
    if dialect == "gemini":
        return without(request, "system_instruction") | {"systemInstruction": {"parts": [{"text": system}]}}
    if dialect == "bedrock":
        return request | {"system": [{"text": system}]}
    if dialect == "ollama" and "prompt" in request:
        return request | {"system": system}
    if dialect == "responses" and isinstance(request.get("input"), list):
        request = request | {"input": _without_system(request["input"])}
    if dialect in _MEMBERS:
        return request | {_MEMBERS[dialect]: system}
    if dialect in ("chat", "ollama", "cohere"):
        messages = objects_at(request, "messages")
        role = "developer" if any(message.get("role") == "developer" for message in messages) else "system"
        return request | {"messages": [{"role": role, "content": system}, *_without_system(messages)]}
    return None


def _without_system(items: list[Json]) -> list[Json]:
    return [item for item in items if at(item, "role") not in ("system", "developer")]
