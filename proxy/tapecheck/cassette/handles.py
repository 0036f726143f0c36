"""Handles: the ids and sealed values that an answer gives out and a later request brings back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote, unquote

from tapecheck.cassette.redact import REDACTED, places
from tapecheck.dialects.view import View
from tapecheck.model.interaction import Request, header
from tapecheck.wire.body import Body, Part
from tapecheck.wire.exact_json import Json

LINK_HEADERS = ("location", "x-goog-upload-url")
_URL_PIECE = re.compile(r"[^/?&=:]+")
_RESOURCE_KEY = re.compile(
    r"^(name|cachedContent|container|conversation|after|before)$|(^|_)uri$|Uri$|Names?$|_names?$"
)
# These point into the conversation that the request itself carries, or at nothing that was handed out.
_NO_RESOURCE = frozenset({"call_id", "tool_call_id", "tool_use_id", "toolUseId", "custom_id", "model_id", "modelId"})
_MODELS_OWN = frozenset({"tool_calls", "functionCall", "toolUse", "input", "args", "arguments", "tools", "metadata"})
_TO_URL_SAFE = str.maketrans("+/", "-_")


def handed_out(view: View) -> frozenset[str]:
    """The ids of the things that this call made or found: a file, a batch, a stored response."""
    links = [header(view.interaction.response.headers, name) for name in LINK_HEADERS]
    values = [*_resources(view.response, "", skip=_MODELS_OWN), *filter(None, links)]
    return _ids_among(values) - mentioned(view.interaction.request, view.request) - {view.answer.model}


def mentioned(request: Request, body: Json) -> frozenset[str]:
    """Everything in a request that could be such an id."""
    return _ids_among([unquote(request.target), *_resources(body, "", skip=frozenset({"tools"}))])


def _ids_among(values: list[str]) -> frozenset[str]:
    pieces = (piece for value in values for piece in _URL_PIECE.findall(value))
    return frozenset(filter(_could_be_an_id, pieces))


def _could_be_an_id(piece: str) -> bool:
    if piece == REDACTED or re.fullmatch(r"v\d\w{0,7}|[\d.]{1,2}|.*\.\w+\.\w+", piece):  # a version, a count, a host
        return False
    return bool(re.search(r"\d|^[a-z]+[_-][A-Za-z]+$", piece))


def _resources(value: Json, key: str, skip: frozenset[str]) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") not in ("tool_use", "function"):
            for name, child in value.items():
                if name not in skip and name not in _NO_RESOURCE and isinstance(child, str | dict | list):
                    yield from _resources(child, name, skip)
    elif isinstance(value, list):
        for child in value:
            if isinstance(child, str | dict):
                yield from _resources(child, key, skip)
    elif isinstance(value, str) and len(value) <= 512 and _names_a_resource(key, value):
        yield value


def _names_a_resource(key: str, value: str) -> bool:
    return places.is_id(key) or bool(_RESOURCE_KEY.search(key) and (key != "name" or "/" in value))


def is_handle(key: str, value: str) -> bool:
    return places.is_sealed(key) or _names_a_resource(key, value)


class Translation:
    """Turns the handles of one run into those of another, learning them from answers to the same request."""

    def __init__(self) -> None:
        self.handles: dict[str, str] = {}

    def learn(self, source: View, target: View) -> None:
        self._pair(source.response, target.response, "")
        for name in LINK_HEADERS:
            self._add(
                header(source.interaction.response.headers, name), header(target.interaction.response.headers, name)
            )

    def request(self, request: Request) -> Request:
        if not self.handles:
            return request
        path, query = (_URL_PIECE.sub(self._url_piece, text) for text in (request.path, request.query))
        return replace(request, path=path, query=query, body=self._body(request.body))

    def _url_piece(self, match: re.Match[str]) -> str:
        other = self.handles.get(unquote(match[0]))
        return match[0] if other is None else quote(other, safe="")

    def _body(self, body: Body) -> Body:
        if body.form == "multipart":
            return replace(body, content=[Part(part.headers, self._body(part.body)) for part in body.content])
        return Body(body.form, self._value(body.content)) if body.form in ("json", "text") else body

    def _value(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._value(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._value(child) for child in value]
        return self.handles.get(value, value) if isinstance(value, str) else value

    def _pair(self, source: Json, target: Json, key: str) -> None:
        if isinstance(source, dict) and isinstance(target, dict):
            for name in source.keys() & target.keys() - {"input", "args", "arguments"}:
                self._pair(source[name], target[name], name)
        elif isinstance(source, list) and isinstance(target, list):
            # By kind, since one answer may open with reasoning or text that the other lacks.
            waiting: dict[str, list[Json]] = {}
            for item in reversed(target):
                waiting.setdefault(_kind(item), []).append(item)
            for item in source:
                if partners := waiting.get(_kind(item)):
                    self._pair(item, partners.pop(), key)
        elif isinstance(source, str) and isinstance(target, str) and source != target and is_handle(key, source):
            if places.is_sealed(key):  # the Gemini SDK sends a signature back in the other base64 alphabet
                self.handles |= {source.translate(_TO_URL_SAFE): target.translate(_TO_URL_SAFE), source: target}
            else:
                self._add(source, target)

    def _add(self, source: str, target: str) -> None:
        if source and target and source != target:
            self.handles[source] = target
            old, new = _URL_PIECE.findall(source), _URL_PIECE.findall(target)
            if len(old) == len(new):
                self.handles |= {
                    a: b for a, b in zip(old, new, strict=True) if a != b and len(a) > 2 and not a.isdigit()
                }


def _kind(item: Json) -> str:
    return str(item.get("type") or min(item, default="")) if isinstance(item, dict) else ""
