"""What tapecheck asks of an API that is spoken over a WebSocket. The defaults are for one of which nothing is known.

A socket is one call. Its request is `{"websocket": [...]}` with the app's messages, and its answer is the stream of
the server's.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

from tapecheck.dialects.anatomy import Anatomy
from tapecheck.dialects.base import Dialect, Piece, Turn
from tapecheck.dialects.failure import is_error, reason_in
from tapecheck.dialects.loose import Object, at, objects_at, tag_of
from tapecheck.model.paths import REMOVE, Location, edited
from tapecheck.model.values import with_strings
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json
from tapecheck.wire.messages import CLOSED_WITH, SENT, audio_size

FILLERS = (*Anatomy().fillers, "close")
_ORDINARY_CLOSES = (1000, 1001, 1005)
_REFUSING_CLOSES = (1003, 1007, 1008)  # the app has sent what the server does not take


class PlainSocket(Dialect):
    name = "websocket"
    asks_a_model = False
    answers_in_words = False
    anatomy = Anatomy(fillers=FILLERS, is_duplex=True)
    path = re.compile("")  # what the URL's path ends in

    # About one message.

    def audio_in(self, message: Object) -> list[Location]:
        """Where it holds audio in base64."""
        return []

    def streams_audio(self, message: Object) -> bool:
        """Whether it is just a piece of the app's sound, which may be cut otherwise on another day."""
        return False

    def greets(self, message: Json) -> bool:
        """Whether the server sends it unasked, so that it is due at once even if the app happened to speak first."""
        return False

    def named_by_app(self, message: Object) -> list[Location]:
        """The ids that the app has made up for things, and that later messages of either side may repeat."""
        return []

    def answers_the_model(self, message: Object) -> bool:
        """Whether it depends on what the model did, as a tool's result does."""
        return False

    def turns_in(self, message: Object) -> Iterable[Turn]:
        return ()

    def without_server_ids(self, message: Object) -> Object:
        return message

    def is_sound(self, stored: Json) -> bool:
        """Whether a stored message of the app's stands for the audio that it streamed."""
        return audio_size(stored) is not None or (isinstance(stored, dict) and self.streams_audio(stored))

    # About the whole socket.

    def turns(self, request: Json) -> list[Turn]:
        turns: list[Turn] = []
        for message in at(request, SENT):
            if self.is_sound(message):
                turns += [Turn("user", "(audio)")] if self.asks_a_model else []
            elif isinstance(message, dict):
                turns += self.turns_in(message)
        return turns

    def normalise(self, request: Json) -> Json:
        """Without what the model has a part in, so that a socket is known again when the model answers otherwise.

        Replay does not go by this. It compares each message as it comes.
        """
        kept: list[Json] = []
        for message in map(MadeUpIds(self).neutral, at(request, SENT)):
            if not isinstance(message, dict):
                kept.append(message)
            elif not self.answers_the_model(message):
                kept.append(self.without_server_ids(message))
        # After each round of tools, an app asks for an answer once more.
        return {SENT: [message for message, _ in groupby(kept)]}

    def kind_of(self, event: Event) -> str | None:
        return event.name or tag_of(event.data)[1] or ("error" if is_error(event.data) else None)

    def pieces_of(self, event: Event, kind: str | None) -> Iterable[Piece]:
        return ()

    def is_in_an_answer(self, event: Event) -> bool:
        """Whether one that `closes` is bound to follow it."""
        return False

    def closes(self, event: Event) -> bool:
        """Whether the message ends one of the socket's answers."""
        return False

    def changes_nothing(self, path: str, request: Json) -> bool:
        return False

    def error_in(self, payload: Json) -> str | None:
        code = at(payload, CLOSED_WITH)
        if code is None:
            return super().error_in(payload)
        reason = reason_in(at(payload, "reason"))
        return None if code in _ORDINARY_CLOSES else f"closed with {code}" + (f": {reason}" if reason else "")

    def is_refusal(self, response: Json) -> bool:
        errors = (message for message in objects_at(response) if self.error_in(message))
        first = next(errors, None)
        return at(first, CLOSED_WITH) in _REFUSING_CLOSES or at(first, "error", "type") == "invalid_request_error"


class MadeUpIds:
    """Takes the ids that an app makes up out of its messages, which it is given in order."""

    def __init__(self, dialect: PlainSocket) -> None:
        self.by_label: dict[str, str] = {}  # a label tells where an id first stood, and so is the same on every day
        self._dialect = dialect
        self._labels: dict[str, str] = {}  # of those that the app's own later messages may repeat
        self._count = 0

    def neutral(self, message: Json) -> Json:
        if not isinstance(message, dict):
            return message
        event_id = message.get("event_id")
        if event_id is not None:
            message = {name: value for name, value in message.items() if name != "event_id"}
        if self._dialect.streams_audio(message):
            return message
        self._count += 1
        if isinstance(event_id, str):
            self.by_label[f"#event {self._count}"] = event_id
        if places := self._dialect.named_by_app(message):
            for place in places:
                label, made_up = f"#item {self._count}", at(message, *map(str, place))
                self.by_label[label], self._labels[made_up] = made_up, label
            message = edited(message, places, lambda _: REMOVE)
        return swapped(message, self._labels) if self._labels else message


def swapped(value: Json, new: dict[str, str]) -> Json:
    """A copy in which these whole strings are replaced."""
    return with_strings(value, lambda _, text: new.get(text, text))
