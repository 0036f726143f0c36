"""The conversations that a bent answer has taken off their course, and the recordings that stand in for their turns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Generic

from tapecheck.conversation.steps import Step
from tapecheck.dialects.base import Turn
from tapecheck.dialects.loose import string_at
from tapecheck.dialects.view import View
from tapecheck.matching.library import Indexed, Library, T
from tapecheck.matching.match import Key, Matcher, text_of
from tapecheck.replay.faults import MOST_OPEN
from tapecheck.wire.exact_json import dumps


@dataclass(frozen=True, slots=True)
class BentTurn(Generic[T]):
    sent: Step  # the app's request, with the answer that it got
    recorded: Step  # what that answer was made from
    recording: Indexed[T]
    is_judged: bool  # whether the tool calls in the answer are whole, so that the app owes each a result


class BentTurns(Generic[T]):
    def __init__(self, library: Library[T], matcher: Matcher) -> None:
        self._library = library
        self._matcher = matcher
        self._open: dict[tuple[str | None, Key], BentTurn[T]] = {}

    def clear(self) -> None:
        self._open.clear()

    def add(self, named: str | None, bent_turn: BentTurn[T]) -> None:
        self._open[named, bent_turn.sent.key] = bent_turn
        if len(self._open) > MOST_OPEN:
            del self._open[next(iter(self._open))]

    def before(self, named: str | None, request: Step) -> BentTurn[T] | None:
        """The one that this request continues. A request that comes again starts its turn afresh."""
        self._open.pop((named, request.key), None)
        latest_first = (bent_turn for (name, _), bent_turn in reversed(self._open.items()) if name == named)
        return next((bent_turn for bent_turn in latest_first if _follows(request, bent_turn.sent)), None)

    def recording_for(self, named: str | None, request: Step, bent_turn: BentTurn[T]) -> Indexed[T] | None:
        """The recording at that place in the conversation. Only after tool calls may the user's words differ."""
        call_ids = {call.id for call in bent_turn.recorded.view.answer.tool_calls}
        ranked = []
        for recording in self._candidates(named, bent_turn):
            step = Step(View(self._library.interaction(recording)), self._matcher)
            if _follows(step, bent_turn.recorded) and _can_stand_in(step, request):
                says_the_same = _last_words(step) == _last_words(request)
                # One opening may have been recorded twice, each time with call ids of its own.
                has_its_call_ids = call_ids - {None} <= {turn.call_id for turn in step.view.turns}
                if says_the_same and has_its_call_ids:
                    return recording
                ranked.append((says_the_same, has_its_call_ids, recording))
        return max(ranked, key=lambda entry: entry[:2])[2] if ranked and call_ids else None

    def _candidates(self, named: str | None, bent_turn: BentTurn[T]) -> Iterator[Indexed[T]]:
        cassette, index = bent_turn.recording.cassette, bent_turn.recording.index
        yield from sorted(self._library.recordings(cassette), key=lambda recording: recording.index <= index)
        if named:
            return
        # A turn whose settings changed is recorded under another name. Only the files that could hold it are read.
        view = bent_turn.recorded.view
        calls = [*view.answer.tool_calls, *(call for turn in view.turns for call in turn.tool_calls)]
        if trace := next((call.id or call.name for call in calls), view.answer.text):
            self._library.rescan()
            spelled = dumps(trace)
            yield from (r for r in self._library.recordings() if r.cassette != cassette and spelled in text_of(r.key))


def _follows(later: Step, earlier: Step) -> bool:
    """Whether a request is the next turn after a call, whatever it says that the model answered."""
    if later.view.dialect is not earlier.view.dialect:
        return False
    if _follows_on_the_server(later, earlier):
        return True
    if later.place.depth != earlier.place.depth + 1:
        return False
    # The opening allows for what matching ignores, and the turns for settings that change, such as tool_choice.
    before, place = earlier.view.turns, earlier.place
    goes_on = later.place.opening == place.opening and later.place.said[: len(place.said)] == place.said
    return goes_on or later.view.turns[: len(before)] == before


def _can_stand_in(recorded: Step, follow_up: Step) -> bool:
    """The app must be able to read the answer: a stream is no answer to a request for none."""
    forms = [(step.interaction.request.path, step.view.asks_for_a_stream) for step in (recorded, follow_up)]
    return forms[0] == forms[1]


def _last_words(step: Step) -> list[Turn]:
    """What the user has said since the model's last turn."""
    return [turn for turn in newest_turns(step) if turn.role == "user"]


def newest_turns(step: Step) -> list[Turn]:
    return list(takewhile(lambda turn: turn.role != "assistant", reversed(step.view.turns)))[::-1]


def _follows_on_the_server(later: Step, earlier: Step) -> bool:
    """Where the provider keeps the history, a request names the answer before it, or only answers its calls."""
    if previous := later.view.dialect.previous_answer(later.view.request):
        return previous == string_at(earlier.view.response, "id")
    asked = {call.id for call in earlier.view.answer.tool_calls if call.id}
    return not later.place.depth and any(turn.call_id in asked for turn in later.view.turns)
