"""Finds the words of an answer where an app has put them into a later prompt."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable

from tapecheck.dialects.view import View
from tapecheck.redact.selection import leaves

_SHORTEST_DISTINCT = 6  # characters; a shorter answer, such as `yes` or `42`, also turns up in prompts by chance
Spelling = Callable[[str], str]
# Apps also list answers with a JSON writer, or with Python's `str` of a list.
_SPELLINGS: tuple[Spelling, ...] = (
    str,
    lambda words: json.dumps(words, ensure_ascii=False)[1:-1],
    lambda words: json.dumps(words)[1:-1],
    lambda words: repr(words)[1:-1],
)


def quotable(view: View) -> dict[str, str]:
    """The answer's text, and each string in its JSON output and its tool calls, by its place in the answer."""
    places = {}
    if view.output or view.answer.tool_calls:
        structured = [view.output, *(call.arguments for call in view.answer.tool_calls)]
        strings = [(key, leaf) for key, leaf in leaves(structured) if isinstance(leaf, str)]
        places = {f"{key} {number}": words for number, (key, words) in enumerate(strings)}
    places["text"] = view.answer.text or ""
    return {place: words.strip() for place, words in places.items() if words.strip()}


def spellings(words: str) -> set[str]:
    return {spell(words) for spell in _SPELLINGS}


def is_distinct(words: str) -> bool:
    """Whether a prompt that holds these words can be taken to quote them."""
    return len(words) >= _SHORTEST_DISTINCT


class Quotes:
    def __init__(self, wanted: Iterable[str]) -> None:
        self._by_spelling: dict[str, tuple[str, Spelling]] = {}
        for words in wanted:
            for spell in _SPELLINGS:
                self._by_spelling.setdefault(spell(words), (words, spell))

    def replaced(self, text: str, replacement: Callable[[str], str]) -> str:
        """With `replacement(words)`, spelled as the quote was, for each quote. Of overlapping ones the longest wins."""
        present = sorted((spelled for spelled in self._by_spelling if spelled in text), key=len, reverse=True)
        if not present:
            return text

        def replace(match: re.Match[str]) -> str:
            words, spell = self._by_spelling[match[0]]
            return spell(replacement(words))

        return re.sub("|".join(map(_pattern, present)), replace, text)


def _pattern(spelled: str) -> str:
    return re.escape(spelled) if is_distinct(spelled) else rf"(?<!\w){re.escape(spelled)}(?!\w)"
