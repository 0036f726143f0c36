"""How a new answer bears on the calls after it: they may quote it, or be steered by it.

An answer steers an app when it decides which call comes next, as a vector does that picks a passage. Nothing of such an
answer need stand in the later request. So any answer that says something else is taken to have steered the later calls
within its reach: its own cassette if that is named, and otherwise all unnamed cassettes. What tests share reaches every
cassette.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from tapecheck.cassette.names import is_of_an_eval, is_shared_by_tests
from tapecheck.conversation.quotes import Quotes, quotable
from tapecheck.conversation.sameness import is_a_turn, says_something_else
from tapecheck.conversation.steps import Step, groups_of, linked_to
from tapecheck.dialects.view import View
from tapecheck.model.lazy import lazy
from tapecheck.model.values import strings_in
from tapecheck.replay.bent_turns import newest_turns
from tapecheck.verify.pairing import Reference
from tapecheck.verify.threads import QUOTE_WORDS, Thread, quotes
from tapecheck.wire.exact_json import Json

_UNNAMED, _SHARED = "/unnamed", "/shared"  # reaches; no cassette's name starts with a slash
_SENTENCE = re.compile(r"[^\W\d][^\n.!?]*")
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class Seen:
    """A call that verify saw."""

    step: Step
    cassette: str
    recording: Reference | None

    @lazy
    def may_steer(self) -> bool:
        return self.recording is not None and says_something_else(self.recording.prepared.step.view, self.step.view)


class Steering:
    def __init__(self, recordings: Sequence[Reference], threads: Sequence[Thread]) -> None:
        self._parents = {one: parents for thread in threads for one, parents in thread.parents.items()}
        self._cassettes: dict[str, list[Reference]] = {}
        for recording in recordings:
            if not is_of_an_eval(recording.cassette):
                self._cassettes.setdefault(recording.cassette, []).append(recording)
        self._reaches = {name: _reach(name, own[0].prepared.step) for name, own in self._cassettes.items()}
        self._sent: dict[str, str] = {}

    def ties(self, calls: Sequence[Seen]) -> list[list[Seen]]:
        """Of the calls that an app made, in order, the groups that replay only if all of a group are taken or none.

        Each has requests that differ from the recorded ones, and the answers before them that may be the reason.
        """
        latest = {call.recording: call.step for call in calls if call.recording}
        # An app that names no cassette is also paired in named ones. Where it went another way, a part is left over.
        left_over = {one.cassette for one in latest if not all(map(latest.get, self._cassettes.get(one.cassette, ())))}
        steering: dict[str, list[Seen]] = {}
        relatives: dict[Seen, list[Seen]] = {}
        for call in calls:
            reach = self._reaches.get(call.cassette) or _reach(call.cassette, call.step)
            relatives[call] = []
            if call.recording is None or self._departs(call.recording, call.step, latest):
                for within in {reach, _SHARED, *(left_over if reach == _UNNAMED else ())}:
                    relatives[call] += steering.get(within, ())
                    del steering.get(within, [])[1:]  # the first stands for the group that they now are
            if call.may_steer:
                steering.setdefault(reach, []).append(call)
        return [group for group in groups_of(relatives) if len(group) > 1]

    def could_steer(self, recording: Reference) -> bool:
        """Whether recorded calls may depend on what this answer says. For a resend, where no app has shown it."""
        name, view = recording.cassette, recording.prepared.step.view
        # A follow-up is stored behind the call that it follows, so it may have come after those below it.
        before = linked_to([recording], self._parents)
        others = (one for one in self._cassettes.get(name, []) if one not in before and one.key != recording.key)
        if any(one.index > recording.index or self._parents[one] for one in others):
            return True
        # Cassettes have no order among them. Prose that no request quotes is let through, or nothing would be.
        reach = self._reaches.get(name, name)
        reached = [one for one in self._reaches if one != name and reach in (_SHARED, self._reaches[one])]
        if not reached or not _is_prose(view):
            return bool(reached)
        starts = _new_starts(view.answer.text or "", self._sent_in(name))
        return any(start in self._sent_in(other) for other in reached for start in starts)

    def _departs(self, recording: Reference, sent: Step, latest: Mapping[Reference, Step]) -> bool:
        earlier = [(parent.prepared.step, latest[parent]) for parent in self._parents[recording] if parent in latest]
        return _differs((recording.prepared.step, sent), earlier)

    def _sent_in(self, cassette: str) -> str:
        """The words of its requests. The model's turns are left out, since it begins many sentences alike."""
        if cassette not in self._sent:
            views = [recording.prepared.step.view for recording in self._cassettes[cassette]]
            texts = set(strings_in([view.request for view in views]))
            texts -= {view.answer.text for view in views}
            self._sent[cassette] = "\n".join(" ".join(_WORD.findall(text.casefold())) for text in texts)
        return self._sent[cassette]


def _reach(cassette: str, first: Step) -> str:
    if is_shared_by_tests(cassette):
        return _SHARED
    return _UNNAMED if cassette == first.own_name else cassette


def _is_prose(view: View) -> bool:
    """Words for a person. A label, a JSON value, a tool call or a vector is for the app to act on."""
    return is_a_turn(view) and not view.answer.tool_calls and view.output is None and _is_long(view.answer.text or "")


def _is_long(text: str) -> bool:
    return len(text.split()) >= QUOTE_WORDS


def _new_starts(text: str, asked: str) -> list[str]:
    """Of each sentence, the shortest start that was not asked. An app that cuts an answer short still quotes that."""
    found: list[str] = []
    for words in map(_WORD.findall, _SENTENCE.findall(text.casefold())):
        starts = (" ".join(words[:count]) for count in range(QUOTE_WORDS, len(words) + 1))
        found += islice((start for start in starts if start not in asked), 1)
    return found


def still_follows(later: tuple[Step, Step], earlier: tuple[Step, Step], *, resent: bool) -> bool:
    """Whether a later request is still the one that the app would send after a new answer.

    Each pair is a recording and what would take its place.
    """
    (old_request, request), (old_answer, answer) = later, earlier
    if request.mentioned & (old_answer.handed_out - answer.handed_out):
        return False
    carries = _carries(old_request, old_answer)
    if carries and not _carries(request, answer):
        return False
    if quotes(old_request, old_answer) and not quotes(request, answer):
        return False
    if not resent:
        return True
    # No app has read the new answer, so all that the request took from the old one must be in the new one too.
    taken = set(strings_in(request.view.request)).intersection(strings_in(old_answer.view.response))
    return (
        (not carries or old_answer.view.answer.text == answer.view.answer.text)
        and _calls(old_answer) == _calls(answer)
        and taken.issubset(strings_in([answer.view.response, answer.view.request]))
    )


def _differs(later: tuple[Step, Step], earlier: Sequence[tuple[Step, Step]]) -> bool:
    """Whether a live request differs from the recorded one in more than the answers that it builds on explain."""
    old_request, request = later
    if old_request.key == request.key or any(_calls(old) != _calls(new) for old, new in earlier):
        return False
    if not earlier and not old_request.place.depth:
        return True
    answers = Quotes(words for pair in earlier for answer in pair for words in quotable(answer.view).values())
    was, now = (sorted(answers.replaced(turn.text, lambda _: "") for turn in newest_turns(step)) for step in later)
    return was != now


def _calls(answer: Step) -> list[tuple[str | None, Json]]:
    return [(call.name, call.arguments) for call in answer.view.answer.tool_calls]


def _carries(request: Step, answer: Step) -> bool:
    return not set(request.history_marks).isdisjoint(answer.answer_marks)
