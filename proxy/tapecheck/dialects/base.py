"""What tapecheck asks of an API family. The defaults describe an API of which nothing is known."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import quote, unquote

from tapecheck.dialects.anatomy import NONE, Anatomy, Needs, Words
from tapecheck.dialects.catalogue import Catalogue
from tapecheck.dialects.failure import ErrorStyle, is_error, reason_in
from tapecheck.dialects.loose import Object, object_at, objects_at, string_at, tag_of
from tapecheck.model.interaction import Interaction, Request
from tapecheck.model.values import Breach
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json
from tapecheck.wire.frozen import frozen

if TYPE_CHECKING:
    from tapecheck.dialects.bender import Bender

Finish = Literal["stop", "tool_calls", "length", "refusal", "other"]
_MODEL_IN_PATH = re.compile(r"/model/(.+)/[a-z-]+$|/(?:models|tunedModels|endpoints)/([^/]+):\w+$")


@frozen
class ToolCall:
    id: str | None
    name: str | None
    arguments: Json  # parsed; the text itself where it does not parse


@frozen
class Answer:
    """What a response says, in the same terms for every provider."""

    text: str | None = None  # without reasoning
    tool_calls: tuple[ToolCall, ...] = ()
    model: str | None = None
    finish: Finish | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    final_text: str | None = None  # without the commentary that came before it, where there was any
    awaits_app: bool = False  # the model called a tool that is built into the API, and the app is to run or allow it

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.tool_calls or self.finish)


class Piece(NamedTuple):
    """An id or index by which a client knows where a piece of a stream belongs."""

    path: str  # in the event
    part: str | None  # what it points at, such as "tool call"; None for the answer itself
    key: Hashable
    opener: Hashable = None  # if the piece begins its part: what tells it from another that does


class Remark(NamedTuple):
    """What a server sends in a stream beside the result: a notification, or a request of its own."""

    kind: str
    content: Json


@frozen
class Turn:
    """One step of the conversation that a request carries. Neighbouring items of the model's are one turn."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()  # an assistant's
    call_id: str | None = None  # the call that a tool turn answers; each result is a turn of its own
    tool_name: str | None = None  # the same by name, where the dialect has no ids


@dataclass(frozen=True, slots=True)
class OfferedTool:
    parameters: Json  # a standard JSON Schema; None where the request gives none
    strict: bool  # the provider guarantees that arguments fit


@dataclass(frozen=True, slots=True)
class Demands:
    """What a request asks of its answer, and how much of that the provider guarantees."""

    output_schema: Json = None  # a standard JSON Schema
    output_is_json: bool = False  # true also where there is a schema
    output_guaranteed: bool = False
    tools: dict[str, OfferedTool] = field(default_factory=dict)
    open_toolset: bool = False  # the model may call tools that the request does not list, such as a server's own
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None  # the one tool that must be called; `tool_choice` is then "required"
    choice_guaranteed: bool = False


NO_DEMANDS = Demands()


class Dialect:
    """No method may raise on a body of an unexpected shape: changed shapes are what tapecheck is for."""

    name: str
    asks_a_model = True
    answers_in_words = True  # an answer has a text, a tool call or a finish reason
    has_own_rules = False  # for answers, which `demands` cannot state and `breaches` checks instead
    has_envelope = False  # an answer is one message, alone or in a stream, and all calls share a path
    anatomy = Anatomy()
    needs: Needs | None = None  # without them, an answer is never trimmed
    words = Words()
    readable = NONE  # the parts of a request that `prompts = true` leaves, where its usual rules do not fit
    errors = ErrorStyle()
    chunk_key: str | None = None  # a member of a stream's chunks, where events have no kinds
    # For the calls that tapecheck makes itself.
    queries: re.Pattern[str] | None = None  # the paths of its POSTs that have no dialect, and change nothing either
    required_headers: tuple[tuple[str, str], ...] = ()
    key_header: str | None = None  # where a server that imitates the API takes its key, if not as a bearer token

    def recognises(self, path: str, request: Json) -> bool:
        return False

    def recognises_bodiless(self, request: Request) -> bool:
        """For a call that only its headers give away."""
        return False

    def asked_model(self, path: str, request: Json) -> str | None:
        model = request.get("model") if isinstance(request, dict) else None
        return model if isinstance(model, str) else _model_in(path)

    def turns(self, request: Json) -> list[Turn]:
        return []

    def opening(self, request: Json) -> Json:
        """The request with its conversation cut before the model's first turn: equal for all turns of one talk."""
        return request

    def previous_answer(self, request: Json) -> str | None:
        """Where the provider keeps the history: the id of the answer that the request goes on from."""
        return None

    def normalise(self, request: Json) -> Json:
        """The request, or a copy of it, without what takes no part in matching, such as the order of tool results."""
        return request

    def demands(self, request: Json) -> Demands:
        return NO_DEMANDS

    def breaches(self, request: Json, response: Json) -> list[Breach]:
        """Asked only if `has_own_rules`. `response` is NOTHING unless the answer is whole."""
        return []

    def runs_remote_tools(self, request: Json) -> bool:
        """Whether the provider is to call the user's MCP servers, whose tools may do anything."""
        return any((string_at(tool, "type") or "").startswith("mcp") for tool in objects_at(request, "tools"))

    def changes_nothing(self, path: str, request: Json) -> bool:
        """Whether a POST that it recognises is known to leave the user's account as it was, but for the bill."""
        return self.asks_a_model and not self.runs_remote_tools(request)

    def with_model(self, path: str, request: Object, model: str) -> tuple[str, Object]:
        """The call, put to another model. Google and AWS name the model in the path."""
        old = _model_in(path)
        if old is None:
            return path, request | {"model": model}
        before, _, after = unquote(path).rpartition(old)
        path = quote(before, safe="/:") + quote(model, safe="") + quote(after, safe="/:")
        return path, request | {"model": model} if "model" in request else request

    def with_system(self, request: Object, system: str) -> Object | None:
        """The request with this in place of all the system prompts that it had. None for an API that has none."""
        return None

    def streams_an_array(self, path: str) -> bool:
        """Whether a JSON array from this path is a stream of events."""
        return False

    def assemble(self, events: Sequence[Event]) -> Json:
        """The response that a stream stands for."""
        return [event.data for event in events if event.data is not None]

    def kind_of(self, event: Event) -> str | None:
        """What tells this event from those with other members. None in a stream of like chunks."""
        if event.text == "[DONE]":
            return event.text
        name = None if event.name in ("chunk", "message", "") else event.name
        return tag_of(event.data)[1] or name or ("error" if is_error(event.data) else None)

    def is_own(self, event: Event) -> bool:
        """Whether the event is of this API. Some servers send streams of their own design from the same paths."""
        if self.chunk_key:
            return self.chunk_key in object_at(event.data)
        kind = self.kind_of(event) or ""
        return kind in self.anatomy.opening or kind in self.anatomy.kinds

    def pieces_of(self, event: Event, kind: str | None) -> Iterable[Piece]:
        """By default, the parts are those that the anatomy's brackets open."""
        index = event.data.get("index") if self.anatomy.brackets and isinstance(event.data, dict) else None
        if type(index) is not int or kind is None:
            return ()
        for opener, _ in self.anatomy.brackets:
            if kind.startswith(opener.removesuffix("start")):
                return (Piece("index", "part", (opener, index), object() if kind == opener else None),)
        return ()

    def finishes(self, response: Json) -> list[Json]:
        """Where a request may ask for several answers, the finish reason of each."""
        return []

    def closes(self, event: Event) -> bool:
        """Whether a client may take this event for the end of the answer."""
        return event.text == "[DONE]"

    def answer(self, response: Json) -> Answer:
        return Answer(model=self.asked_model("", response))

    def error_in(self, payload: Json) -> str | None:
        """The provider's reason, if a body or one event's payload reports a failure under a good status."""
        return reason_in(payload) if is_error(payload) else None

    def is_refusal(self, response: Json) -> bool:
        """Whether such a failure is one of the request, and no passing one."""
        return False

    def subject(self, request: Json) -> str | None:
        """What the call is about, where its path does not say: only calls with one subject have like answers."""
        return None

    def has_lost_its_session(self, call: Interaction) -> bool:
        return False

    def is_optional(self, method: str, request: Json) -> bool:
        """Whether clients make the call on their own, and go on if it is declined."""
        return False

    def catalogue(self, request: Json, response: Json) -> Catalogue | None:
        return None

    def with_schemas(self, payload: Json, change: Callable[[Json], Json]) -> Json:
        """A copy with each schema of a catalogue changed, or the payload itself if it has none."""
        return payload

    # These are asked only if it `has_envelope`.

    def expects_an_answer(self, request: Json) -> bool:
        return True

    def is_an_answer(self, response: Json) -> bool:
        return True

    def opened(self, response: Json) -> Json:
        """Without what only ties it to its request."""
        return response

    def compared_part(self, response: Json) -> Json:
        """Without the members whose coming and going is no change of structure."""
        return response

    def remarks(self, events: Sequence[Event]) -> list[Remark]:
        return []

    def bender(self) -> type[Bender]:
        """Imported only here, since replay starts without the benders."""
        from tapecheck.dialects.bender import Bender

        return Bender


def finish_of(reason: Json, meanings: Mapping[str, Finish], calls: tuple[ToolCall, ...] = ()) -> Finish | None:
    """Several providers end a turn of tool calls with their ordinary reason."""
    if not reason or not isinstance(reason, str) or reason in ("queued", "in_progress"):
        return None
    finish = meanings.get(reason, "other")
    return "tool_calls" if finish == "stop" and calls else finish


def _model_in(path: str) -> str | None:
    """The model that a path of Bedrock's or Google's names."""
    found = _MODEL_IN_PATH.search(unquote(path))
    return found[1] or found[2] if found else None
