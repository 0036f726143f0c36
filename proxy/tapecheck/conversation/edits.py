"""Which recording an edited request was made from. Where that is not certain, none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic

from tapecheck.conversation.steps import S, Step
from tapecheck.matching.match import Key, Matcher, RequestLine, digest_of
from tapecheck.model.lazy import lazy
from tapecheck.model.values import strings_in
from tapecheck.model.words import UNSPACED
from tapecheck.wire.exact_json import Json, to_text

WordSet = frozenset[str]  # a word that comes again has its number after it, so that a set holds all
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_ATTACHMENT = re.compile(r"(data|https?|gs|s3):\S+|file[-_]\w{16,}|[A-Za-z0-9+/_=-]{64,}")  # by address, id or value
_ESCAPE = re.compile(r"\\[nrt]")
# The words of so few rivals are read anew. Kept for each turn, they would take the square of a conversation's size.
_FEW = 8


@dataclass(frozen=True, slots=True)
class NoOriginal:
    reason: str


class _Question(Generic[S]):
    """The recordings in which the user and the tools said the same. Their instructions and settings may differ."""

    def __init__(self, said: tuple[str, ...]) -> None:
        self._said = said
        self.requests: dict[Key, list[S]] = {}

    @lazy
    def words(self) -> WordSet:
        return _words(" ".join(self._said))

    def forget_words(self) -> None:
        vars(self).pop("words", None)


class Originals(Generic[S]):
    """An original has the same endpoint, form and turn, and each rival would take the same edit and more.

    Recordings that are already used count as rivals too, so the order of the calls changes nothing.
    """

    def __init__(self, recordings: Iterable[S], matcher: Matcher) -> None:
        self._matcher = matcher
        self._questions: dict[Hashable, dict[tuple[str, ...], _Question[S]]] = {}
        self._words: dict[Key, WordSet] = {}
        for step in recordings:
            questions, said = self._questions.setdefault(turn_of(step), {}), self._said(step)
            questions.setdefault(said, _Question(said)).requests.setdefault(step.key, []).append(step)

    def find(self, edited: Step, *, are_its_own: bool) -> list[S] | NoOriginal:
        """The recordings of the original request, in order. `are_its_own` if a cassette's name vouches for that."""
        questions, said = self._questions.get(turn_of(edited), {}), self._said(edited)
        if not questions:
            return NoOriginal("nothing was recorded for this endpoint and turn")
        question = questions.get(said) or _reworded(_words(" ".join(said)), list(questions.values()), are_its_own)
        for rival in questions.values() if len(questions) <= _FEW else ():
            rival.forget_words()
        if isinstance(question, NoOriginal):
            return question
        # After a run that failed, a recording and its edited copy lie side by side. The copy stands for both.
        copies = [steps[0].interaction for steps in question.requests.values() if steps[0].interaction.kept_answer]
        requests = [
            steps
            for steps in question.requests.values()
            if steps[0].interaction.kept_answer or all(steps[0].interaction.response != c.response for c in copies)
        ]
        best = _least(self._edits([steps[0] for steps in requests], edited)) if requests[1:] else 0
        if best is None:
            return NoOriginal("several recordings fit it alike")
        if not (are_its_own or _are_alike(_instructions(requests[best][0]), _instructions(edited))):
            return NoOriginal("the recording that asks the same has other instructions altogether")
        return requests[best]

    def edit(self, recording: Step, edited: Step) -> WordSet:
        """The words that only one of the two requests has."""
        return self._edits([recording], edited)[0]

    def _edits(self, recordings: Sequence[Step], edited: Step) -> list[WordSet]:
        known = self._words if len(recordings) > _FEW else {}
        known |= {step.key: self._words_of(step) for step in recordings if step.key not in known}
        words = self._words_of(edited)
        return [known[step.key] ^ words for step in recordings]

    def _words_of(self, step: Step) -> WordSet:
        return _words(_without_escapes(self._matcher.comparable(step.interaction.request)))

    def _said(self, step: Step) -> tuple[str, ...]:
        """Of a request that carries no conversation, such as one for embeddings, all of its values."""
        view, mask = step.view, self._matcher.mask
        if view.turns:
            said = [mask(turn.text) for turn in view.turns if turn.role in ("user", "tool")]
            opening = view.dialect.opening(self._matcher.comparable(step.interaction.request))
            attached = filter(_ATTACHMENT.fullmatch, strings_in(opening))
            return (*said, *(digest_of(text.encode(errors="replace")) for text in attached))
        body = self._matcher.comparable(step.interaction.request)
        if isinstance(body, dict):  # its names and the model would make any two requests look alike
            body = [value for name, value in body.items() if name != "model"]
        return (_without_escapes(body),)


def turn_of(step: Step) -> Hashable:
    """Equal for calls whose answers have the same form and the same place in a conversation."""
    line = RequestLine.of(step.key)
    roles = tuple(turn.role for turn in step.view.turns if turn.role != "system")
    return line.method, line.path, line.query, line.range, step.view.asks_for_a_stream, roles


def _reworded(words: WordSet, questions: list[_Question[S]], are_its_own: bool) -> _Question[S] | NoOriginal:
    alike = [question for question in questions if _are_alike(question.words, words)]
    if not alike:
        return NoOriginal("no recording asks anything like it")
    best = _least([question.words ^ words for question in alike])
    if best is None:
        return NoOriginal("several recordings fit it alike")
    # An edit of one question looks just like a new question beside an old one. An edit of a template does not.
    original = alike[best]
    edit = original.words ^ words
    witnesses = questions if edit & original.words else alike
    if are_its_own or any(edit < other.words ^ words for other in witnesses):
        return original
    return NoOriginal("it may be a new question as well as an edited one, since it names no cassette")


def _least(edits: list[WordSet]) -> int | None:
    """The place of the edit that is a part of every other one."""
    least = min(range(len(edits)), key=lambda place: len(edits[place]))
    return least if sum(edits[least] < edit for edit in edits) == len(edits) - 1 else None


def _are_alike(one: WordSet, other: WordSet) -> bool:
    return 2 * len(one & other) >= min(len(one), len(other))


def _without_escapes(value: Json) -> str:
    return _ESCAPE.sub(" ", to_text(value))


def _instructions(step: Step) -> WordSet:
    return _words(" ".join(turn.text for turn in step.view.turns if turn.role == "system"))


def _words(text: str) -> WordSet:
    counts = Counter(_WORD.findall(text.lower()))
    return frozenset(
        f"{word} {number}" if number else word for word, count in counts.items() for number in range(count)
    )
