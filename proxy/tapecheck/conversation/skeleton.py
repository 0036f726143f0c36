"""A request without the values that it has taken from answers, and without the ids of its tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple
from urllib.parse import unquote

from tapecheck.conversation import handles
from tapecheck.conversation.quotes import Quotes
from tapecheck.conversation.steps import Step
from tapecheck.dialects.base import ToolCall, Turn
from tapecheck.matching.match import MASKED, Matcher, call_numbers, digest_of, with_ids
from tapecheck.model.values import with_strings
from tapecheck.redact.prompts import digest
from tapecheck.wire.exact_json import Json, dumps


class Gap(NamedTuple):
    """A value that was taken out: a turn of the model's, a tool call's id, another id, or words of an answer."""

    kind: Literal["turn", "call", "handle", "quote"]
    value: str  # as `given_by` has it for the answer that it came from
    spelling: str = ""  # of a turn, a digest of all that the request holds of it, such as reasoning and signatures


@dataclass(frozen=True, slots=True)
class Skeleton:
    digest: str  # of what is left
    gaps: tuple[Gap, ...]


@dataclass(frozen=True, slots=True)
class Outline:
    """What is quick to read of a call, however long its history."""

    depth: int  # how many turns the model has had in what is matched
    compared: str  # what the user said last, as it is matched
    asked: str  # the same, as it was sent
    answer: Turn | None
    ids: dict[str, str]  # those that the answer gives, by their place in it

    @classmethod
    def of(cls, step: Step, matcher: Matcher) -> Outline:
        view = step.view
        turns = view.dialect.turns(matcher.comparable(step.interaction.request))
        depth = sum(turn.role == "assistant" for turn in turns)
        if view.error:
            return cls(depth, _last_asked(turns), "", None, {})
        text, calls = view.answer.text or "", _in_fixed_order(view.answer.tool_calls)
        ids = {f"handle {number}": handle for number, handle in enumerate(handles.in_order(view, step.handed_out))}
        ids |= {f"call {number} of {call.name}": call.id for number, call in enumerate(calls) if call.id}
        answer = Turn("assistant", text, calls) if text or calls else None
        return cls(depth, _last_asked(turns), _last_asked(view.turns), answer, ids)


class Skeletons:
    def __init__(self, matcher: Matcher, quotes: Quotes) -> None:
        self._matcher = matcher
        self._quotes = quotes

    def of(self, step: Step) -> Skeleton:
        request, view = step.interaction.request, step.view
        turns = [replace(turn, tool_calls=_in_fixed_order(turn.tool_calls)) for turn in view.turns]
        numbers = call_numbers(turns)
        gaps = [Gap("call", call_id) for call_id in numbers]
        for call_id, hidden in ids_hidden_in_calls(turns).items():
            numbers[call_id] = numbers[hidden]
            gaps.append(Gap("call", call_id))
        # Where the provider keeps the conversation, a request has results without their calls.
        for result in sorted(turns, key=lambda turn: turn.text):
            if result.call_id and result.call_id not in numbers:
                numbers[result.call_id] = f"#{len(numbers) + 1}"
                gaps.append(Gap("handle", result.call_id))
        body = self._matcher.comparable(request)
        if numbers:
            body = view.dialect.normalise(with_ids(body, numbers))
        body = self._without_turns(body, step, gaps)

        def take_handle(piece: re.Match[str]) -> str:
            if unquote(piece[0]) not in step.mentioned:
                return piece[0]
            gaps.append(Gap("handle", unquote(piece[0])))
            return MASKED

        def take_quote(words: str) -> str:
            gaps.append(Gap("quote", words))
            return MASKED

        def hollowed(key: str, value: str) -> str:
            if handles.is_handle(key, value):
                return handles.URL_PIECE.sub(take_handle, value)
            return self._quotes.replaced(value, take_quote)

        path, query = (handles.URL_PIECE.sub(take_handle, text) for text in (request.path, request.query))
        key = self._matcher.key_with(replace(request, path=path, query=query), with_strings(body, hollowed))
        return Skeleton(digest_of(key), tuple(gaps))

    def kind_of(self, call: Outline) -> tuple[int, str]:
        """Equal for calls with equal skeletons, and for few others."""
        return call.depth, digest(self._quotes.replaced(call.compared, lambda _: MASKED))

    def given_by(self, call: Outline) -> dict[str, str]:
        """The turn and the ids that a later request can take from this answer, each by its place in the answer."""
        if call.answer is None:
            return call.ids
        turns = {"turn": call.answer, "stripped turn": replace(call.answer, text=call.answer.text.strip())}
        return call.ids | {place: self._turn_value(call.asked, turn) for place, turn in turns.items()}

    def _without_turns(self, body: Json, step: Step, gaps: list[Gap]) -> Json:
        """The model's turns are what cutting a conversation to its opening would start at."""
        dialect = step.view.dialect
        opening = dialect.opening(body)
        if not step.depth or not isinstance(body, dict):
            return body
        key = next((key for key, items in body.items() if isinstance(items, list) and opening.get(key) != items), None)
        if key is None:
            return body
        values = self._turn_values(step.view.turns)
        left: list[Json] = []
        for is_the_models, run in groupby(body[key], lambda item: not dialect.opening({key: [item]}).get(key)):
            items = list(run)
            if is_the_models:
                spelled = dumps([_without_own_id(item) for item in items], sort_keys=True)
                gaps.append(Gap("turn", next(values, ""), digest_of(spelled)))
            left += [MASKED] if is_the_models else items
        return body | {key: left}

    def _turn_values(self, turns: Sequence[Turn]) -> Iterator[str]:
        asked = ""
        for turn in turns:
            if turn.role == "user":
                asked = turn.text
            elif turn.role == "assistant":
                yield self._turn_value(asked, turn)

    def _turn_value(self, asked: str, turn: Turn) -> str:
        """With the question, since a `Yes.` to one question is no answer to another."""
        asked = self._quotes.replaced(self._matcher.mask(asked), lambda _: MASKED)
        calls = [call.id or [call.name, call.arguments] for call in _in_fixed_order(turn.tool_calls)]
        # The text as a digest, so that it also agrees when the request is stored with `prompts = true`.
        return digest_of(dumps([asked, digest(self._matcher.mask(turn.text)), calls], sort_keys=True))


def ids_hidden_in_calls(turns: Sequence[Turn]) -> dict[str, str]:
    """With `prompts = true`, a call with no `type` holds the digest of the id that its result has in the clear."""
    calls = call_numbers(turns)
    unknown = (turn.call_id for turn in turns if turn.call_id and turn.call_id not in calls)
    hidden = {digest(call_id): call_id for call_id in unknown}
    return {hidden[call_id]: call_id for call_id in calls if call_id in hidden}


def _last_asked(turns: Sequence[Turn]) -> str:
    return next((turn.text for turn in reversed(turns) if turn.role == "user"), "")


def _in_fixed_order(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """A model lists parallel calls in any order."""
    return tuple(sorted(calls, key=lambda call: (call.name or "", dumps(call.arguments, sort_keys=True))))


def _without_own_id(item: Json) -> Json:
    """Where a tool call has an id besides the one for its result, an app that makes up one makes up both."""
    is_call = isinstance(item, dict) and "call_id" in item
    return {key: child for key, child in item.items() if key != "id"} if is_call else item
