"""Makes the view of a call from what an app has in hand: dicts and SDK objects, and usually no URL."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel

from tapecheck.dialects import sdk_calls
from tapecheck.dialects.loose import object_at
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

_PAGE_OR_BLANK = re.compile(r"\s*(<(!doctype|html|head|body|h1|title)\b|$)", re.IGNORECASE)
_WHOLE = (dict, list, tuple, BaseModel, Mapping)  # other iterables are streams, which reading would use up


def view_of(request: object, response: object, path: str | None, status: int) -> View:
    sent, answer = _body(request, _as_sent), _body(response, _as_received)
    if answer.form == "json" and _is_events(answer.content):
        answer = Body("sse", [Event(item) for item in sdk_calls.unwrapped_events(answer.content)])
    asked = sent.value
    if path is None:
        first = next((event.data for event in answer.events), None) if answer.is_stream else answer.value
        path = sdk_calls.usual_path(object_at(asked), object_at(first), is_stream=answer.is_stream)
    else:
        path = urlsplit(path).path
    if (body := sdk_calls.body_for(asked)) is not asked:
        sent = Body("json", body)
    return View(Interaction(Request("POST", path, body=sent), Response(status, body=answer)))


def is_no_answer(view: View) -> bool:
    """Whether the response is empty, a gateway's page or the like. It may still have a good status."""
    response = view.interaction.response
    if response.status >= 300:
        return True
    if view.dialect.answers_in_words:
        return view.answer.is_empty
    if response.body.form == "binary":
        return False  # speech or an image
    if isinstance(view.response, str):
        return _PAGE_OR_BLANK.match(view.response) is not None
    return view.response in (None, {}, [])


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
