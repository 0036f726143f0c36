"""The conversations that a bent answer has taken off their recorded course."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

from tapecheck.cassette.conversation import Step
from tapecheck.cassette.library import Library, Recording, T
from tapecheck.cassette.match import Key, Matcher
from tapecheck.dialects.view import View
from tapecheck.faults.follow_ups import can_stand_in, follows, last_words
from tapecheck.server.faults import MOST_OPEN
from tapecheck.wire.exact_json import dumps


@dataclass(frozen=True, slots=True)
class Detour(Generic[T]):
    sent: Step  # the app's request, with the answer that it got
    recorded: Step  # what that answer was made from
    recording: Recording[T]
    is_judged: bool  # whether the tool calls in the answer are whole, so that the app owes each a result


class Detours(Generic[T]):
    def __init__(self, library: Library[T], matcher: Matcher) -> None:
        self._library = library
        self._matcher = matcher
        self._open: dict[tuple[str | None, Key], Detour[T]] = {}

    def clear(self) -> None:
        self._open.clear()

    def add(self, named: str | None, detour: Detour[T]) -> None:
        self._open[named, detour.sent.key] = detour
        if len(self._open) > MOST_OPEN:
            del self._open[next(iter(self._open))]

    def before(self, named: str | None, request: Step) -> Detour[T] | None:
        """The one that this request continues. A request that comes again starts its turn afresh."""
        self._open.pop((named, request.key), None)
        latest_first = (detour for (name, _), detour in reversed(self._open.items()) if name == named)
        return next((detour for detour in latest_first if follows(request, detour.sent)), None)

    def recording_for(self, named: str | None, request: Step, detour: Detour[T]) -> Recording[T] | None:
        """The recording at that place in the conversation. Only after tool calls may the user's words differ."""
        call_ids = {call.id for call in detour.recorded.view.answer.tool_calls}
        ranked = []
        for recording in self._candidates(named, detour):
            step = Step(View(self._library.interaction(recording)), self._matcher)
            if follows(step, detour.recorded) and can_stand_in(step, request):
                says_the_same = last_words(step) == last_words(request)
                # One opening may have been recorded twice, each time with call ids of its own.
                is_same_take = call_ids - {None} <= {turn.call_id for turn in step.view.turns}
                if says_the_same and is_same_take:
                    return recording
                ranked.append((says_the_same, is_same_take, recording))
        return max(ranked, key=lambda entry: entry[:2])[2] if ranked and call_ids else None

    def _candidates(self, named: str | None, detour: Detour[T]) -> Iterator[Recording[T]]:
        cassette, index = detour.recording.cassette, detour.recording.index
        yield from sorted(self._library.recordings(cassette), key=lambda recording: recording.index <= index)
        if named:
            return
        # A turn whose settings changed is recorded under another name. Only the files that could hold it are read.
        view = detour.recorded.view
        calls = [*view.answer.tool_calls, *(call for turn in view.turns for call in turn.tool_calls)]
        if trace := next((call.id or call.name for call in calls), view.answer.text):
            self._library.rescan()
            spelled = dumps(trace)
            yield from (r for r in self._library.recordings() if r.cassette != cassette and spelled in r.key)
