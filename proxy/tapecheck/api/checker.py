"""Contracts on live calls, in the app's own process."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel

from tapecheck.api.result import Result, Violation
from tapecheck.config.load import load_settings
from tapecheck.config.redaction import redactor_for
from tapecheck.contract.contracts import Contracts
from tapecheck.contract.implied import breaches
from tapecheck.contract.schemas import names_declared_in
from tapecheck.contract.selection import generalised, names_along
from tapecheck.dialects import sdk_calls
from tapecheck.dialects.loose import object_at
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.model.paths import JsonPath
from tapecheck.model.values import Failure, one_line
from tapecheck.redact import REDACTED
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json, to_text

_IMPLIED = "(request)"
_ENDINGS = {
    "length": "the token limit cut the answer (finish is length)",
    "refusal": "the answer was refused or filtered (finish is refusal)",
    "other": "the answer ended in an unusual way (finish is other)",
    None: "the answer has no finish reason, and may be cut",
}
_log = logging.getLogger("tapecheck")
_PAGE_OR_BLANK = re.compile(r"\s*(<(!doctype|html|head|body|h1|title)\b|$)", re.IGNORECASE)
_WHOLE = (dict, list, tuple, BaseModel, Mapping)  # other iterables are streams, which reading would use up


class Checker:
    """Loads the contracts once. One checker serves all threads and tasks.

    `config` defaults to `tapecheck.toml`, else `pyproject.toml`; a mistake in it raises TapecheckError.
    `on_violation` is called once for each violation, to count it.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, *, on_violation: Callable[[Violation], object] | None = None
    ) -> None:
        settings = load_settings(None if config is None else Path(config))
        self._contracts = Contracts(settings.contract)
        self._on_violation = on_violation
        self._redactor = redactor_for(settings, os.environ)
        private = [*settings.redact.paths, *(["$.input"] if settings.redact.prompts else [])]
        self._private_paths = [JsonPath(text) for text in private]
        self._unmatched_dialects: set[str] = set()
        for warning in self._contracts.warnings():
            _log.warning("%s", warning.message)

    def check(
        self,
        request: object,
        response: object,
        *,
        contract: str | None = None,
        path: str | None = None,
        status: int = 200,
    ) -> Result:
        """Never raises because of a bad answer.

        `request` and `response` are dicts, SDK objects or raw bodies; a stream is the list of its events.
        `contract` picks one by name. `path` is the call's path or URL, and is otherwise told from the bodies.
        """
        view = _view_of(request, response, path, status)
        by_contract = self._contracts.failures(view, contract)
        unchecked = self._why_unchecked(view, contract)
        if unchecked:
            _log.warning("%s", unchecked)
        elif not by_contract and contract is None:
            self._note_unmatched(view)
        failures = [(name, failure) for name, found in by_contract.items() for failure in found]
        failures += [(_IMPLIED, breach.failure) for breach in breaches(view)]
        scrub = self._scrubber(view) if failures or view.error else str
        violations = tuple(
            Violation(name, one.at, one.check, one.describe(scrub), self._label(name, one, view))
            for name, one in failures
        )
        answer = view.answer
        for violation in violations:
            self._report(violation, answer.model and one_line(scrub(answer.model)))
        error = scrub(view.error) if view.error else unchecked
        return Result(violations, tuple(by_contract), answer.model, answer.finish, error, view.output, unchecked)

    def _why_unchecked(self, view: View, contract: str | None) -> str | None:
        if view.error:
            return None
        if _is_no_answer(view):
            return "this is no answer: the response holds nothing that the API answers with"
        finish = view.answer.finish
        has_ended_well = finish in ("stop", "tool_calls") or (view.answer.tool_calls and finish in (None, "other"))
        if has_ended_well or not view.dialect.answers_in_words:
            return None
        names = self._contracts.kept_off_by_finish(view, contract)
        return f"{_ENDINGS[finish]}, so the contract {names[0]!r} did not apply" if names else None

    def _label(self, contract: str, failure: Failure, view: View) -> str:
        if contract == _IMPLIED:
            demands = view.demands
            schemas = [demands.output_schema, *(tool.parameters for tool in demands.tools.values())]
            names = {*names_along(failure.at), *names_declared_in(schemas)}
        else:
            names = self._contracts.members_named_by(contract)
        return generalised(failure.path, {"output", *names})

    def _report(self, violation: Violation, model: str | None) -> None:
        # No value is logged: no pattern knows all that may be private in a prompt or an answer.
        facts = {"contract": violation.contract, "field": violation.field, "check": violation.check, "model": model}
        _log.warning("%s (model %s)", str(violation), model or "unknown", extra={"tapecheck": facts})
        if self._on_violation is not None:
            try:
                self._on_violation(violation)
            except Exception:
                _log.exception("on_violation failed")  # a broken counter must not fail the user's call

    def _note_unmatched(self, view: View) -> None:
        if view.dialect.name not in self._unmatched_dialects:
            self._unmatched_dialects.add(view.dialect.name)
            if self._contracts:
                path = one_line(self._redactor.text(view.interaction.request.path))
                _log.warning("no contract applies to a call to %s; pass contract= or path= if one should", path)
            else:
                _log.warning("the config has no contracts, so only what the request demands is checked")

    def _scrubber(self, view: View) -> Callable[[str], str]:
        selected = [value for path in self._private_paths for _, value in path.find(view.document)]
        private = sorted(set(filter(None, _spellings(selected))), key=len, reverse=True)

        def scrub(text: str) -> str:
            for spelling in private:
                text = text.replace(spelling, REDACTED)
            return self._redactor.text(text)

        return scrub


def _spellings(value: Json) -> Iterator[str]:
    """Each text and number in a value, as a message would quote it."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _spellings(child)
    elif isinstance(value, str):
        for text in (value, *value.splitlines()):
            yield from (text, to_text(text)[1:-1])
    elif value is not None and not isinstance(value, bool):
        yield to_text(value)


def _view_of(request: object, response: object, path: str | None, status: int) -> View:
    """From what an app has in hand: dicts and SDK objects, and usually no URL."""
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


def _is_no_answer(view: View) -> bool:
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
