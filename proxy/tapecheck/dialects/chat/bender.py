"""Bends chat completions and legacy completions."""

from __future__ import annotations

from copy import deepcopy

from tapecheck.dialects.bender import (
    REFUSAL,
    Bender,
    CallSlots,
    DoesNotFit,
    Spread,
    another_id,
    copy_of,
    pieces,
    strings,
)
from tapecheck.dialects.loose import Object, at, count_at, object_at, objects_at
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import to_text

_SAID = ("content", "tool_calls", "function_call", "audio")
_InEvent = tuple[Object, Event]


class ChatBender(Bender):
    def text(self) -> Spread:
        spread = Spread()
        for choice, event in self._choices():
            message = _message(choice)
            blocks = [block for block in objects_at(message, "content") if block.get("type") == "text"]
            if isinstance(message.get("content"), dict):  # some servers parse JSON output, which half of it is not
                message["content"] = to_text(message["content"])
            spread.pieces += strings(blocks, "text") or pieces([(message, _if_only_a_delta(event))], "content").pieces
        return spread

    def calls(self) -> list[CallSlots]:
        found = []
        for call in self._calls():
            functions = [(_function(piece), _if_only_a_delta(event)) for piece, event in call]
            names = strings((function for function, _ in functions if function.get("name")), "name")
            arguments = pieces(((one, None if one.get("name") else event) for one, event in functions), "arguments")
            found.append(CallSlots(names, arguments))
        return found

    def repeat_last_call(self) -> None:
        calls = self._calls()
        last_event = calls[-1][-1][1]
        listed = _message(_first_choice(last_event)).get("tool_calls")
        if not isinstance(listed, list):
            raise DoesNotFit("function_call holds a single call")
        index = 1 + max(count_at(call[0][0], "index") for call in calls)
        chunks = []
        for piece, event in calls[-1]:
            copy = another_id(deepcopy(piece), "id") | ({"index": index} if "index" in piece else {})
            if not self.is_stream or _first_choice(last_event).get("finish_reason"):
                listed.append(copy)
            else:
                chunks.append(chunk := copy_of(event))
                chunk.data["choices"] = [_first_choice(chunk) | {"delta": {"tool_calls": [copy]}}]
        self.insert_after(last_event, chunks)

    def stop_for_length(self) -> None:
        self._finish("length")

    def refuse(self) -> None:
        choices = self._choices()
        said = [pair for pair in choices if any(_message(pair[0]).get(key) for key in _SAID)] or choices[-1:]
        self.drop(event for _, event in said[1:] if _if_only_a_delta(event))
        for choice, _ in choices:
            message = _message(choice)
            message.update(dict.fromkeys(message.keys() & _SAID))
            message.pop("tool_calls", None)
        for choice, _ in said[:1]:
            choice.setdefault("delta" if self.is_stream else "message", {"role": "assistant", "content": None})
            _message(choice)["refusal"] = REFUSAL
        self._finish("stop")

    def _finish(self, reason: str) -> None:
        choices = [choice for choice, _ in self._choices()]
        for choice in [choice for choice in choices if choice.get("finish_reason")] or choices[-1:]:
            choice["finish_reason"] = reason
            if choice.get("native_finish_reason"):
                choice["native_finish_reason"] = reason

    def _choices(self) -> list[_InEvent]:
        """The first choice, as each event has it. Any others stay as they are."""
        return [(choice, event) for event in self.events if (choice := _first_choice(event))]

    def _calls(self) -> list[list[_InEvent]]:
        calls: list[list[_InEvent]] = []
        at_index: dict[int, list[_InEvent]] = {}
        for choice, event in self._choices():
            message = _message(choice)
            for piece in objects_at(message, "tool_calls") or filter(None, [object_at(message, "function_call")]):
                index = count_at(piece, "index")
                known = at_index.get(index)
                is_new = _function(piece).get("name") and (
                    not known or not self.is_stream or piece.get("id") not in (None, "", known[0][0].get("id"))
                )
                if is_new:
                    calls.append(known := [])
                    at_index[index] = known
                if known is not None:
                    known.append((piece, event))
        return calls


class CompletionsBender(ChatBender):
    def text(self) -> Spread:
        texts = pieces(((choice, _if_only_a_delta(event)) for choice, event in self._choices()), "text")
        return texts if texts.pieces else super().text()  # some gateways answer here as they do to a chat

    def refuse(self) -> None:
        self.rewrite(self.text(), "")
        self._finish("content_filter")


def _first_choice(event: Event) -> Object:
    return next((choice for choice in objects_at(event.data, "choices") if not count_at(choice, "index")), {})


def _message(choice: Object) -> Object:
    return object_at(choice, "delta" if choice.get("delta") or not choice.get("message") else "message")


def _function(call: Object) -> Object:
    return object_at(call, "function") or object_at(call, "custom") or call


def _if_only_a_delta(event: Event) -> Event | None:
    choices = objects_at(event.data, "choices")
    has_more = len(choices) > 1 or choices[0].get("finish_reason") or at(event.data, "usage")
    return None if has_more or len(objects_at(choices[0], "delta", "tool_calls")) > 1 else event
