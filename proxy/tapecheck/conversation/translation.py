"""Turns the handles of one run into those of another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from urllib.parse import quote, unquote

from tapecheck.conversation.handles import ITEMS, LINK_HEADERS, URL_PIECE, is_handle, may_be_of_a_handle
from tapecheck.dialects.view import View
from tapecheck.model.interaction import Request, header
from tapecheck.model.values import with_strings
from tapecheck.redact import places
from tapecheck.wire.body import Body, Part
from tapecheck.wire.exact_json import NESTED, Json

_CATALOGUE = re.compile(r"/(models|tags)(/[^/:]+)?/?$")
_MOST_ITEMS = 10_000  # of one array are paired; a longer listing would hold up other calls
_TO_URL_SAFE = str.maketrans("+/", "-_")


def calls_the_same_tools(one: View, other: View) -> bool:
    return _tools_called(one) == _tools_called(other)


def _tools_called(view: View) -> list[str]:
    return sorted([call.name or "" for call in view.answer.tool_calls])


def body_with_strings(body: Body, change: Callable[[str, str], str]) -> Body:
    """A copy in which each string is `change(its key, the string)`."""
    if body.form == "multipart":
        return replace(
            body, content=[Part(part.headers, body_with_strings(part.body, change)) for part in body.content]
        )
    return Body(body.form, with_strings(body.content, change)) if body.form in ("json", "text") else body


class Translation:
    """Learns which handles go together from two answers to the same request."""

    def __init__(self, *, signatures: bool = True) -> None:
        """A signature is good only beside the words that it signs, so a request to be sent must keep its own."""
        self.handles: dict[str, str] = {}
        self._signatures = signatures

    def learn(self, source: View, target: View) -> None:
        if _CATALOGUE.search(source.interaction.request.path):  # one model is not another's new name
            return
        was, now = source.response, target.response
        if isinstance(was, dict) and not calls_the_same_tools(source, target):
            was = {key: value for key, value in was.items() if isinstance(value, str)}  # no item has a counterpart
        pairs = list(_pairs(was, now, ""))
        old_headers, new_headers = source.interaction.response.headers, target.interaction.response.headers
        for name in filter(dict(old_headers + new_headers).__contains__, LINK_HEADERS):
            pairs.append((name, header(old_headers, name), header(new_headers, name)))
        lasting = {old for _, old, _ in pairs} & {new for _, _, new in pairs}  # a listing may come in another order
        for key, old, new in pairs:
            if old in lasting:
                self.handles.pop(old, None)
            elif not places.is_sealed(key):
                self._add(old, new)
            elif self._signatures or not key.lower().endswith("signature"):
                # The Gemini SDK sends a signature back in the other base64 alphabet.
                self.handles |= {old.translate(_TO_URL_SAFE): new.translate(_TO_URL_SAFE), old: new}

    def request(self, request: Request) -> Request:
        """The request itself, if it has none of the handles."""
        if not self.handles or not self._may_change(request):
            return request
        path, query = (URL_PIECE.sub(self._url_piece, text) for text in (request.path, request.query))
        return replace(request, path=path, query=query, body=body_with_strings(request.body, self._string))

    def _may_change(self, request: Request) -> bool:
        if request.body.form == "multipart":
            return True
        waiting = [request.body.content, *map(unquote, URL_PIECE.findall(request.target))]
        while waiting:
            value = waiting.pop()
            if isinstance(value, str):
                if value in self.handles:
                    return True
            elif isinstance(value, (dict, list)):
                waiting += value.values() if isinstance(value, dict) else value
        return False

    def _url_piece(self, match: re.Match[str]) -> str:
        other = self.handles.get(unquote(match[0]))
        return match[0] if other is None else quote(other, safe="")

    def _string(self, key: str, value: str) -> str:
        """A short id, such as `1`, is also an ordinary word."""
        other = self.handles.get(value)
        return other if other is not None and (len(value) > 3 or is_handle(key, value)) else value

    def _add(self, source: str, target: str) -> None:
        if source and target:
            self.handles[source] = target
            old, new = URL_PIECE.findall(source), URL_PIECE.findall(target)
            if len(old) == len(new):
                self.handles |= {
                    a: b for a, b in zip(old, new, strict=True) if a != b and len(a) > 2 and not a.isdigit()
                }


def _pairs(source: Json, target: Json, key: str) -> Iterator[tuple[str, str, str]]:
    """The handles that stand at the same place in two answers, each with its key."""
    if isinstance(source, dict) and isinstance(target, dict):
        for name, child in source.items():
            if (type(child) in NESTED or may_be_of_a_handle(name)) and name not in ("input", "args", "arguments"):
                yield from _pairs(child, target.get(name), name)
    elif isinstance(source, list) and isinstance(target, list):
        if set(map(type, target)).isdisjoint(ITEMS):  # such as an embedding
            return
        # By kind, since one answer may open with reasoning or text that the other lacks.
        waiting: dict[tuple[str, str], list[Json]] = {}
        for item in reversed(target[:_MOST_ITEMS]):
            if isinstance(item, ITEMS):
                waiting.setdefault(_kind(item), []).append(item)
        for item in source[:_MOST_ITEMS]:
            if partners := waiting.get(_kind(item)):
                yield from _pairs(item, partners.pop(), key)
    elif isinstance(source, str) and isinstance(target, str) and source and is_handle(key, source):
        yield key, source, target


def _kind(item: Json) -> tuple[str, str]:
    """With the tool's name, since parallel calls come in any order."""
    if not isinstance(item, dict):
        return "", ""
    call = item.get("function") or item.get("functionCall") or item.get("toolUse") or ("type" in item and item)
    return str(item.get("type") or min(item, default="")), str(call.get("name", "")) if isinstance(call, dict) else ""
