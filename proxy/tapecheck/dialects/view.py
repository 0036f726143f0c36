"""The one view of a call, into which every path in config, findings and evals points."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from string import ascii_letters
from typing import Any, TypeVar

from tapecheck.dialects import PLAIN_HTTP, dialect_of, dialect_of_bodiless, error_style, is_query
from tapecheck.dialects.base import Answer, Demands, Remark, Turn
from tapecheck.dialects.catalogue import Catalogue
from tapecheck.dialects.failure import ErrorStyle, bare_json_in, is_error_frame, reason_in
from tapecheck.dialects.loose import at, json_in, object_at
from tapecheck.dialects.plain import leaves_something
from tapecheck.model.interaction import Interaction, header
from tapecheck.model.lazy import lazy
from tapecheck.wire.body import Body, media_type
from tapecheck.wire.exact_json import Json

T = TypeVar("T")
_MANY_TURNS = 16
_DECLINING = (200, 400, 404, 405, 406)
_MOST_LONG_HISTORIES = 8
_long_histories: deque[weakref.ref[View]] = deque()


class View:
    """Works each part out when it is first asked for, and once, but for a long history that has gone unused."""

    def __init__(self, interaction: Interaction) -> None:
        self.interaction = interaction
        self.request: Json = interaction.request.body.value
        sent = interaction.request
        self.dialect = dialect_of_bodiless(sent) if self.request is None else dialect_of(sent.path, self.request)
        self._derived: dict[Callable[[View], Any], Any] = {}

    def derived(self, work_out: Callable[[View], T]) -> T:
        """`work_out(self)`, kept like the view's own parts."""
        if work_out not in self._derived:
            self._derived[work_out] = work_out(self)
        result: T = self._derived[work_out]
        return result

    def derived_or_fresh(self, work_out: Callable[[View], T]) -> T:
        """The same, but it keeps nothing new: for what is too large to keep for every recording."""
        return self.derived(work_out) if work_out in self._derived else work_out(self)

    def forget_derived(self) -> None:
        self._derived.clear()

    @lazy
    def response(self) -> Json:
        body = self.interaction.response.body
        whole = self.dialect.assemble(body.events) if body.is_stream else body.value
        return self.dialect.opened(whole) if self.dialect.has_envelope else whole

    @property
    def unframed(self) -> View:
        """The same call with its answer as one body, where a server is free to send that in a stream or not."""
        return self.derived(_unframed) if self.dialect.has_envelope else self

    @property
    def remarks(self) -> list[Remark]:
        return self.dialect.remarks(self.interaction.response.body.events) if self.dialect.has_envelope else []

    @lazy
    def catalogue(self) -> Catalogue | None:
        return self.dialect.catalogue(self.request, self.response) if self.dialect.has_envelope else None

    @property
    def subject(self) -> str | None:
        return self.dialect.subject(self.request)

    @property
    def asks_for_a_stream(self) -> bool:
        """In its body. Other APIs have a path for that."""
        return bool(at(self.request, "stream"))

    @property
    def is_optional(self) -> bool:
        return self.dialect.is_optional(self.interaction.request.method, self.request)

    @property
    def needs_no_recording(self) -> bool:
        """Whether its answer, if it has one, leaves nothing to compare."""
        is_accepted = self.dialect.has_envelope and self.interaction.response.status == 202
        return is_accepted or (self.is_optional and not self.has_result)

    @property
    def has_result(self) -> bool:
        return self.dialect.is_an_answer(self.response) and self.dialect.error_in(self.response) is None

    @lazy
    def answer(self) -> Answer:
        return self.dialect.answer(self.response)

    @lazy
    def turns(self) -> list[Turn]:
        turns = self.dialect.turns(self.request)
        if len(turns) >= _MANY_TURNS:
            _note_long_history(self)
        return turns

    @lazy
    def asked_model(self) -> str | None:
        return self.dialect.asked_model(self.interaction.request.path, self.request)

    @lazy
    def demands(self) -> Demands:
        return self.dialect.demands(self.request)

    @lazy
    def has_ended(self) -> bool:
        """Whether the answer has a finish reason, or a stream's closing event."""
        return self.answer.finish is not None or any(map(self.dialect.closes, self.interaction.response.body.events))

    @lazy
    def is_cut(self) -> bool:
        """Whether a model's stream stops before its end, and gives no error as the reason."""
        sent, response = self.interaction.request, self.interaction.response
        if self.dialect.has_envelope and response.status == 200 and not self.is_optional:
            return self.dialect.expects_an_answer(self.request) and not self.dialect.is_an_answer(self.response)
        if sent.method != "POST" or response.status != 200 or not self.dialect.asks_a_model:
            return False
        body = response.body
        if not body.is_stream:
            return self._is_torn()
        if self.error:
            return False
        if self.has_ended:
            finishes = self.dialect.finishes(self.response)
            return any(finishes) and not all(finishes) and all(event.text != "[DONE]" for event in body.events)
        whole = [event for event in body.events if event.data is not None]
        return not whole or any(map(self.dialect.is_own, whole))

    def _is_torn(self) -> bool:
        """A stream that is empty, or stops inside a character, a frame or its array, was not read as a stream."""
        response = self.interaction.response
        if response.body.form == "json":
            return False
        media, raw = media_type(header(response.headers, "content-type")), response.body.encode()
        if media in ("text/event-stream", "application/x-ndjson"):
            return not raw.endswith(b"\n")
        if media == "application/json":
            return self.dialect.streams_an_array(self.interaction.request.path)
        return media == "application/vnd.amazon.eventstream"

    @property
    def is_blank(self) -> bool:
        """Whether a model's 200 holds nothing: no more than spaces, `{}`, `[DONE]` or an empty list of choices.

        A gateway sends its status early, and then has no other way to say that the model never answered.
        """
        sent, response = self.interaction.request, self.interaction.response
        if response.status != 200 or sent.method == "DELETE" or not self.dialect.asks_a_model:
            return False
        body = response.body
        if body.is_stream:
            return all(event.text == "[DONE]" for event in body.events)
        if body.form != "json":
            return body.form == "empty" or (body.form == "text" and body.content.isspace())
        members = object_at(body.content)
        is_a_job = "status" in members  # whose output comes later
        return not body.content or (self.is_hollow and not is_a_job and [] in members.values())

    @property
    def is_hollow(self) -> bool:
        """Whether no answer is found in it: a blank, half a JSON value, a sign-in page, or a form that is not known.

        Some calls are always answered so. It is a failure only beside a recording that is not hollow.
        """
        response = self.interaction.response
        if response.status == 200 and response.body.form in ("empty", "text"):
            return json_in(response.body.content or "") is None
        is_a_question = self.dialect.answers_in_words and self.interaction.request.method == "POST"
        return is_a_question and self.answer.is_empty and not self.failure

    @lazy
    def changes_nothing(self) -> bool:
        """Whether the call is known to only read, or to only ask a model. False for any that is not known."""
        sent = self.interaction.request
        if sent.method != "POST":
            return sent.method in ("GET", "HEAD", "OPTIONS")
        if self.dialect is PLAIN_HTTP:
            return is_query(sent.path)
        return self.dialect.changes_nothing(sent.path, self.request)

    @property
    def has_side_effects(self) -> bool:
        """Whether it is known to have some. Of many calls, neither this nor `changes_nothing` is known."""
        sent = self.interaction.request
        if sent.method != "POST" or self.dialect.has_envelope:
            return not self.changes_nothing
        return leaves_something(sent.path, self.request)

    @lazy
    def error(self) -> str | None:
        """The provider's reason, if the answer is an error: by its status, or inside a 200."""
        status, body = self.interaction.response.status, self.interaction.response.body
        if self.dialect.has_envelope and status in _DECLINING and (self.is_optional or self.request is None):
            return None
        if status >= 400:
            reason = "" if body.form == "binary" else reason_in(body.value)
            return f"HTTP {status}: {reason}" if reason else f"HTTP {status}"
        for event in body.events:
            if is_error_frame(event):
                return reason_in(event.data or event.text) or event.name or "error"
            if failure := self.dialect.error_in(event.data):
                return failure
        if body.form == "sse":
            return self.dialect.error_in(bare_json_in(body.content))
        return self.dialect.error_in(body.content) if body.form == "json" else None

    @property
    def failure(self) -> str | None:
        """Why the answer must not take the place of a good one."""
        end = "the result" if self.dialect.has_envelope else "the finish reason or closing event"
        return self.error or (f"its stream ended before {end}" if self.is_cut else None)

    @lazy
    def error_style(self) -> ErrorStyle:
        return error_style(self.interaction.request.path, self.dialect)

    @lazy
    def output(self) -> Json:
        """The JSON that the answer's text holds, bare or in a Markdown fence."""
        text = self.answer.final_text or self.answer.text or ""
        bare = json_in(text)
        if bare is not None or "```" not in text:
            return bare
        fenced = (json_in(block.lstrip(ascii_letters)) for block in text.split("```")[1:-1:2])
        whole = text.partition("```")[2].rpartition("```")[0]  # the JSON's own strings may hold fences
        return next((value for value in fenced if value is not None), json_in(whole.lstrip(ascii_letters)))

    @lazy
    def document(self) -> dict[str, Json]:
        """What `$` stands for. A part that the call does not have is absent, so that a path to it selects nothing."""
        body, answer = self.interaction.response.body, self.answer
        parts = {
            "request": self.request,
            "response": self.response,
            "status": self.interaction.response.status,
            "events": body.value if body.is_stream else None,
            "input": "\n".join(turn.text for turn in self.turns if turn.role in ("user", "tool")),
            "text": answer.text,
            "output": self.output,
            "tool_calls": [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in answer.tool_calls],
            "model": answer.model,
            "finish": answer.finish,
        }
        return {name: part for name, part in parts.items() if part is not None}


def _unframed(view: View) -> View:
    response = view.interaction.response
    if not isinstance(view.response, dict):
        return View(view.interaction)  # not the view itself, which would then keep itself alive
    headers = (("content-type", "application/json"), *(one for one in response.headers if one[0] != "content-type"))
    body = Body("json", view.dialect.compared_part(view.response))
    return View(replace(view.interaction, response=replace(response, headers=headers, body=body)))


def _note_long_history(view: View) -> None:
    """Only the latest keep what is read from theirs. All of a conversation's would take the square of its size."""
    _long_histories.append(weakref.ref(view))
    if len(_long_histories) > _MOST_LONG_HISTORIES and (oldest := _long_histories.popleft()()):
        for part in ("turns", "document"):
            vars(oldest).pop(part, None)
