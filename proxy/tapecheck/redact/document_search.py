"""Searches JSON values string by string, and finds the secrets that a stream has cut into pieces.

No dialect is needed: strings that stand at the same path in successive events, under the same indexes, form a strand.
Each strand is searched as one text, so the pieces of any provider's deltas are seen whole.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate

from tapecheck.redact import places
from tapecheck.redact.names import holds_credentials
from tapecheck.redact.scrubber import BETWEEN_TEXTS, BY_PATH, Scrubber, Span, merged, replaced
from tapecheck.redact.selection import blanked
from tapecheck.wire.exact_json import Json
from tapecheck.wire.messages import audio_size

_WHOLE_IN_EACH_EVENT = places.VOCABULARY | {"model", "system_fingerprint", "service_tier", "obfuscation", "created_at"}
_TELLS_LANES_APART = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought")
SPELLS_OUT = ("token", "tokens")  # log probabilities cut a text into pieces, streamed or not
_NAMES_ARE_DATA = ("properties", "$defs", "definitions", "parameter_definitions")
_INSIDE_A_SECRET = re.compile(r"(value|token|key|data|credentials?)$", re.I)
_TOOL_CALL_HAS = frozenset({"function", "arguments", "args", "input"})
_JOINED_UP_TO = 1 << 16  # a longer text is searched where it is
_JOINED_AT_ONCE = 256  # texts; a search makes copies, and thousands of embeddings in base64 are a huge text


def any_spans(texts: list[str], scrubber: Scrubber) -> bool:
    """Never misses what a search of each text would find. What it notes on the way may run across two texts."""
    noted = len(scrubber.found)
    if sum(map(len, texts)) <= _JOINED_UP_TO:
        result = bool(scrubber.spans(BETWEEN_TEXTS.join(texts)))
    else:
        short = [text for text in texts if len(text) <= _JOINED_UP_TO]
        batches = (short[start : start + _JOINED_AT_ONCE] for start in range(0, len(short), _JOINED_AT_ONCE))
        result = any(scrubber.spans(BETWEEN_TEXTS.join(batch)) for batch in batches)
        result = result or any(scrubber.spans_under("", text) for text in texts if len(text) > _JOINED_UP_TO)
    del scrubber.found[noted:]
    return result


def is_row(key: str, items: list[Json], scrubber: Scrubber) -> bool:
    """Whether the items are strings that make up one text."""
    return len(items) > 1 and all(type(item) is str for item in items) and scrubber.rules.is_one_text(key, items)


@lru_cache(maxsize=4096)
def _may_be_cut(key: str) -> bool:
    return key not in _WHOLE_IN_EACH_EVENT and not places.is_id(key)


class DocumentSearch:
    """Numbers the strings of some documents, searches them alone and in their strands, and rebuilds the documents."""

    def __init__(
        self, documents: list[Json], is_stream: bool, scrubber: Scrubber, strand_numbers: dict[Hashable, int]
    ) -> None:
        """The batches of one stream share their `strand_numbers`."""
        self._documents = documents
        self._is_stream = is_stream
        self._scrubber = scrubber
        self._names: dict[str, bool] = {}  # whether a member of that name may have to go
        self._blanks: dict[tuple[int, str], Json] = {}  # new values, by their object's identity and their name
        self._texts: list[str] = []  # in the order of the walk, which `_rebuilt` repeats
        self._keys: list[str] = []
        self._strand_numbers = strand_numbers
        self._strands: dict[tuple[int, str], list[int]] = {}
        self._rows: list[range] = []  # lists whose strings are read together
        self._found: dict[int, list[Span]] = {}
        self._visit(documents, "", 0)

    def redacted(self) -> list[Json]:
        self._search_alone()
        self._search_strands()
        self._search_rows()
        new_names = self._new_names()
        if not (self._found or self._blanks or new_names):
            return self._documents
        texts = (replaced(text, self._found.get(number, [])) for number, text in enumerate(self._texts))
        rebuilt: list[Json] = self._rebuilt(self._documents, texts.__next__, new_names)
        return rebuilt

    def finds_something_whole(self) -> bool:
        self._search_alone()
        self._search_rows()
        return bool(self._found or self._blanks or self._new_names())

    def strand_texts(self) -> Iterator[tuple[tuple[str, int | None], str]]:
        """Each strand's text under its key, and under None the text of all strands with that key."""
        by_key: dict[str, list[int]] = {}
        for (strand, key), numbers in self._strands.items():
            by_key.setdefault(key, []).extend(numbers)
            yield (key, strand), "".join(map(self._texts.__getitem__, numbers))
        for key, numbers in by_key.items():
            yield (key, None), "".join(map(self._texts.__getitem__, sorted(numbers)))

    def _visit(self, value: Json, key: str, strand: int) -> None:
        if isinstance(value, str):
            if key in SPELLS_OUT or (self._is_stream and _may_be_cut(key) and audio_size(value) is None):
                self._strands.setdefault((strand, key), []).append(len(self._texts))
            self._texts.append(value)
            self._keys.append(key)
        elif isinstance(value, dict):
            strand, is_table = self._strand_below(strand, key, value), holds_credentials(key)
            for name, child in value.items():
                if name not in self._names:
                    self._names[name] = self._scrubber.is_wanted(name)
                if (is_table or self._names[name]) and (blank := self._blanked(key, value, name, child)) != child:
                    self._blanks[id(value), name] = child = blank
                if type(child) in (str, dict, list):
                    self._visit(child, _role_of(name, value) if name in ("id", "data") else name, strand)
        elif isinstance(value, list):
            if is_row(key, value, self._scrubber):
                self._rows.append(range(len(self._texts), len(self._texts) + len(value)))
            for child in value:
                if type(child) in (str, dict, list):
                    self._visit(child, key, strand)

    def _strand_below(self, strand: int, key: str, value: dict[str, Json]) -> int:
        step: tuple[Hashable, ...] = (strand, key)
        if self._is_stream:
            for name in _TELLS_LANES_APART:
                if name in value and value[name] and isinstance(value[name], int):  # some leave an index of 0 out
                    step += (name, value[name])
            if isinstance(kind := value.get("type"), str) and kind.endswith(".delta"):  # on a socket, they interleave
                step += (kind,)
        return self._strand_numbers.setdefault(step, len(self._strand_numbers) + 1)

    def _blanked(self, parent: str, owner: dict[str, Json], name: str, value: Json, inner: str | None = None) -> Json:
        """The value of `owner`'s member without its secrets. `inner` names a member further inside."""
        scrubber = self._scrubber
        if isinstance(value, list):
            return [self._blanked(parent, owner, name, item, inner) for item in value]
        are_labels = parent == "criteria"  # a classifier's
        if isinstance(value, dict):
            # A schema's property `api_key` only describes a secret.
            if not places.is_secret(name) or are_labels or parent in _NAMES_ARE_DATA:
                return value
            return {key: self._blanked(parent, owner, name, child, key) for key, child in value.items()}
        if inner is None and scrubber.is_selected(name, value):
            return blanked(value)
        if value is None or are_labels or not _could_be_it(inner, value):
            return value
        is_text = isinstance(value, str)
        is_secret = scrubber.rules.is_secret_member(parent, name, value, owner) if is_text else places.is_secret(name)
        if is_secret and scrubber.holds_secret(name, value):
            scrubber.found.append((name, str(value)))
            return blanked(value)
        return value

    def _search_alone(self) -> None:
        scrubber = self._scrubber
        # A user's pattern may be anchored, so it has to see each text alone.
        if not scrubber.has_user_rules and not any_spans(list(set(self._texts)), scrubber):
            return
        pieces = {number for strand in self._strands.values() if len(strand) > 1 for number in strand}
        search = lru_cache(maxsize=None)(scrubber.spans_under)
        for number, (key, text) in enumerate(zip(self._keys, self._texts, strict=True)):
            if spans := search(key, text, number not in pieces):  # a member is judged whole, in its strand
                self._found[number] = list(spans)

    def _search_strands(self) -> None:
        by_key: dict[str, list[list[int]]] = {}
        for strand in self._strands.values():
            key = self._keys[strand[0]]
            by_key.setdefault(key, []).append(strand)
            self._search_joined(strand, partial(self._scrubber.spans_under, key))
        for strands in by_key.values():
            if len(strands) > 1:  # a text may run on from one block into the next
                self._search_joined(sorted(n for strand in strands for n in strand), self._scrubber.known_spans)

    def _search_rows(self) -> None:
        for row in self._rows:
            self._search_joined(row, self._scrubber.spans, "\n")

    def _search_joined(self, strand: Sequence[int], search: Callable[[str], list[Span]], ending: str = "") -> None:
        if len(strand) < 2:
            return
        pieces = [self._texts[number] + ending for number in strand]
        spans = merged(search("".join(pieces)))
        starts = [0, *accumulate(map(len, pieces))] if spans else []
        for span in spans:
            piece, replacement = bisect_right(starts, span.start) - 1, span.replacement
            while starts[piece] < span.end:
                start, end = max(span.start - starts[piece], 0), min(span.end, starts[piece + 1]) - starts[piece]
                self._found.setdefault(strand[piece], []).append(Span(start, end, span.kind, replacement))
                piece, replacement = piece + 1, ""

    def _new_names(self) -> dict[str, str]:
        """A name may be data, such as an address in a map. One that merely spells a selected word is none."""
        scrubber = self._scrubber
        if not scrubber.has_user_rules and not any_spans(list(self._names), scrubber):
            return {}
        return {
            name: replaced(name, spans)
            for name in self._names
            if (spans := [span for span in scrubber.spans(name) if span.kind != BY_PATH or not name.isidentifier()])
        }

    def _rebuilt(self, value: Json, next_text: Callable[[], str], new_names: dict[str, str]) -> Json:
        if isinstance(value, str):
            return next_text()
        if type(value) is list:  # a Vector holds no text, and stays as it is
            return [self._rebuilt(child, next_text, new_names) for child in value]
        if not isinstance(value, dict):
            return value
        copy: dict[str, Json] = {}
        for name, child in value.items():
            new_name: str = new_names.get(name) or name
            if new_name in copy:
                new_name += f"_{len(copy)}"
            copy[new_name] = self._rebuilt(self._blanks.get((id(value), name), child), next_text, new_names)
        if any(copy.get(name) != value.get(name) for name in SPELLS_OUT):  # these spell the token out twice more
            copy |= {name: [] for name in ("bytes", "top_logprobs") if isinstance(copy.get(name), list)}
        return copy


def _role_of(name: str, parent: dict[str, Json]) -> str:
    """Two members that must come back untouched, and that only their neighbours tell from ordinary ones."""
    if name == "id":
        return name if _TOOL_CALL_HAS.isdisjoint(parent) else "call_id"
    return "encrypted" if parent.get("type") in ("redacted_thinking", "reasoning.encrypted") else name


def _could_be_it(inner: str | None, value: Json) -> bool:
    """An object under a secret's name holds the secret beside words about it, such as its type or its expiry."""
    if inner is None or _INSIDE_A_SECRET.search(inner):
        return True
    return isinstance(value, str) and len(value) >= 12 and " " not in value and any(map(str.isdigit, value))
