"""Bends answers of OpenAI's Responses API, whose streams repeat each value in several events."""

from __future__ import annotations

from copy import deepcopy
from typing import NamedTuple

from tapecheck.dialects.bender import BROKE_OFF, REFUSAL, BlockBender, CallSlots, Spread, another_id, pieces, strings
from tapecheck.dialects.loose import Object, count_at, object_at, objects_at
from tapecheck.dialects.responses.items import CALLS
from tapecheck.wire.body import Body
from tapecheck.wire.event import Event

_CLOSING = ("response.completed", "response.incomplete")


class _Item(NamedTuple):
    events: list[Event]
    finished: list[Object]  # as the event that closes it has it, and as the whole response does


class ResponsesBender(BlockBender):
    index_key = "output_index"

    def text(self) -> Spread:
        for item in self._items("message")[-1:]:
            last = max((count_at(event.data, "content_index") for event in item.events), default=0)
            events = [event for event in item.events if count_at(event.data, "content_index") == last]
            owners = [part for finished in item.finished for part in objects_at(finished, "content")[-1:]]
            owners += [event.data for event in _of(events, "output_text.done")]
            owners += [object_at(event.data, "part") for event in _of(events, "content_part.done")]
            return Spread(_deltas(events, "output_text.delta").pieces, strings(owners, "text"))
        return Spread()

    def calls(self) -> list[CallSlots]:
        calls = []
        for item in self._items(*CALLS):
            done = [event.data for event in _of(item.events, "function_call_arguments.done")] + item.finished
            added = [object_at(event.data, "item") for event in _of(item.events, "output_item.added")]
            arguments = _deltas(item.events, "function_call_arguments.delta")
            arguments.wholes = strings([*(one for one in added if one.get("arguments")), *done], "arguments")
            calls.append(CallSlots(strings(added + done, "name"), arguments))
        return calls

    def repeat_last_call(self) -> None:
        item = self._items(*CALLS)[-1]
        for data in self.repeat_block(item.events) if item.events else ():
            another_id(object_at(data, "item"), "id", "call_id")
            another_id(data, "item_id", "call_id")
        if objects_at(self._response(), "output") and item.finished:
            self._response()["output"].append(another_id(deepcopy(item.finished[-1]), "id", "call_id"))

    def stop_for_length(self) -> None:
        for item in (self._items(*CALLS) or self._items("message"))[-1:]:
            for finished in item.finished:
                finished["status"] = "incomplete"
        self._finish("incomplete", {"reason": "max_output_tokens"})

    def refuse(self) -> None:
        recorded = [finished for item in self._items("message") for finished in item.finished]
        part = {"type": "refusal", "refusal": REFUSAL}
        message_id = recorded[0].get("id") if recorded else "msg_refusal"
        message = {"id": message_id, "type": "message", "status": "completed", "content": [part], "role": "assistant"}
        if self.is_stream:
            place = {"item_id": message_id, "output_index": 0, "content_index": 0}
            opened = message | {"status": "in_progress", "content": []}
            events = [
                self._event("response.output_item.added", output_index=0, item=opened),
                self._event("response.content_part.added", **place, part=part | {"refusal": ""}),
                self._event("response.refusal.delta", **place, delta=REFUSAL),
                self._event("response.refusal.done", **place, refusal=REFUSAL),
                self._event("response.content_part.done", **place, part=part),
                self._event("response.output_item.done", output_index=0, item=message),
            ]
            self.replace_blocks(events)
        self._response()["output"] = [message]
        self._finish("completed", None)

    def stream_error(self) -> list[Event]:
        error = {"code": "server_error", "message": BROKE_OFF}
        started = object_at(self.payloads[0], "response")
        return [
            # The SDKs' types have the flat members, but only the nested ones make them raise.
            self._event("error", **error, param=None, error={"type": "server_error", **error, "param": None}),
            self._event("response.failed", response=started | {"status": "failed", "error": error}),
        ]

    def body(self) -> Body:
        if self.payloads and isinstance(first := self.payloads[0].get("sequence_number"), int):
            for number, payload in enumerate(self.payloads, first):
                payload["sequence_number"] = number
        return super().body()

    def _event(self, kind: str, **members: object) -> Event:
        return self.made_up({"type": kind, **members}, kind)

    def _response(self) -> Object:
        """The whole response, which in a stream the closing event holds."""
        if not self.is_stream:
            return self.payloads[0]
        return next((object_at(data, "response") for data in self.payloads if data.get("type") in _CLOSING), {})

    def _finish(self, status: str, details: Object | None) -> None:
        self._response().update(status=status, incomplete_details=details)
        for event in self.events:
            if self.members(event).get("type") in _CLOSING:
                event.data["type"] = kind = f"response.{status}"
                event.name, event.before = event.name and kind, None

    def _items(self, *kinds: str) -> list[_Item]:
        items = [
            _Item(block, [object_at(event.data, "item") for event in _of(block, "output_item.done")])
            for block in self.blocks()
            if object_at(block[0].data, "item").get("type") in kinds
        ]
        listed = [item for item in objects_at(self._response(), "output") if item.get("type") in kinds]
        for item, finished in zip(reversed(items), reversed(listed), strict=False):
            item.finished.append(finished)
        return items or [_Item([], [finished]) for finished in listed]


def _of(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event.data.get("type") == f"response.{kind}"]


def _deltas(events: list[Event], kind: str) -> Spread:
    return pieces(((event.data, event) for event in _of(events, kind)), "delta")
