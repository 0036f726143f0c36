"""Handles: the ids and sealed values that an answer gives out and a later request brings back."""

from __future__ import annotations

import re
from functools import lru_cache
from urllib.parse import unquote

from tapecheck.dialects import WORDS
from tapecheck.dialects.view import View
from tapecheck.model.interaction import Request, header
from tapecheck.redact import REDACTED, places
from tapecheck.wire.exact_json import Json

LINK_HEADERS = tuple(WORDS.link_headers.split())
URL_PIECE = re.compile(r"[^/?&=:]+")
_RESOURCE_KEY = re.compile(
    r"^(name|cachedContent|container|conversation|after|before)$|(^|_)uri$|Uri$|Names?$|_names?$"
)
# These point into the conversation that the request itself carries, or at nothing that was handed out.
_NO_RESOURCE = frozenset({*WORDS.call_ids.split(), "custom_id", "model_id", "modelId"})
_MODELS_OWN = frozenset({*WORDS.models_own.split(), "tools", "metadata"})
_NOT_HANDED_OUT = _NO_RESOURCE | _MODELS_OWN
_NOT_MENTIONS = _NO_RESOURCE | {"tools"}
ITEMS = (str, dict)  # the items of an array in which handles are looked for


def handed_out(view: View) -> frozenset[str]:
    """The ids of the things that this call made or found: a file, a batch, a stored response."""
    return _ids_among(_given(view)) - mentioned(view.interaction.request, view.request) - {view.answer.model}


def in_order(view: View, ids: frozenset[str]) -> list[str]:
    """Ids that the call handed out, those nearest to the top of its answer first."""
    pieces = (piece for value in _given(view) for piece in URL_PIECE.findall(value))
    return list(dict.fromkeys(piece for piece in pieces if piece in ids))


def _given(view: View) -> list[str]:
    links = [header(view.interaction.response.headers, name) for name in LINK_HEADERS]
    return [*_resources(view.response, skip=_NOT_HANDED_OUT), *filter(None, links)]


def mentioned(request: Request, body: Json) -> frozenset[str]:
    """Everything in a request that could be such an id."""
    return _ids_in_target(request.target) | _ids_among(_resources(body, skip=_NOT_MENTIONS))


@lru_cache(maxsize=256)
def _ids_in_target(target: str) -> frozenset[str]:
    return _ids_among([unquote(target)])


def _ids_among(values: list[str]) -> frozenset[str]:
    if not values:
        return frozenset()
    pieces = (piece for value in values for piece in URL_PIECE.findall(value))
    return frozenset(filter(_could_be_an_id, pieces))


def _could_be_an_id(piece: str) -> bool:
    if piece == REDACTED or re.fullmatch(r"v\d\w{0,7}|[\d.]{1,2}|.*\.\w+\.\w+", piece):  # a version, a count, a host
        return False
    return bool(re.search(r"\d|^[a-z]+[_-][A-Za-z]+$", piece))


def _resources(body: Json, skip: frozenset[str]) -> list[str]:
    found: list[str] = []
    waiting = [("", body)]
    for key, value in waiting:
        if key in skip:
            continue
        if type(value) is str:
            if _is_resource_key(key) and len(value) <= 512 and _names_a_resource(key, value):
                found.append(value)
        elif type(value) is dict:
            if value.get("type") not in ("tool_use", "function"):
                waiting += value.items()
        elif type(value) is list:
            waiting += [(key, item) for item in value if isinstance(item, ITEMS)]
    return found


def _names_a_resource(key: str, value: str) -> bool:
    return _is_resource_key(key) and (key != "name" or "/" in value)


@lru_cache(maxsize=4096)
def _is_resource_key(key: str) -> bool:
    return places.is_id(key) or bool(_RESOURCE_KEY.search(key))


@lru_cache(maxsize=4096)
def may_be_of_a_handle(key: str) -> bool:
    return places.is_sealed(key) or _is_resource_key(key)


def is_handle(key: str, value: str) -> bool:
    return places.is_sealed(key) or _names_a_resource(key, value)
