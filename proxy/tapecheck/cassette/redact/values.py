"""Redacts JSON values, and finds the secrets that a stream has cut into pieces.

No dialect is needed: strings that stand at the same path in successive events, under the same indexes, form a lane.
Each lane is searched as one text, so the pieces of any provider's deltas are seen whole.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable
from itertools import accumulate

from tapecheck.cassette.redact import places
from tapecheck.cassette.redact.places import REDACTED
from tapecheck.cassette.redact.scrubber import Scrubber, Span, merged, replaced
from tapecheck.wire.exact_json import Json

STRUCTURAL = frozenset({"type", "role", "object"})
_WHOLE_IN_EACH_EVENT = STRUCTURAL | {"model", "system_fingerprint", "service_tier", "obfuscation", "p", "created_at"}
_TELLS_LANES_APART = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_PROVIDER_ID = re.compile(r"[A-Za-z][\w-]*")


def blanked(value: Json, key: str = "") -> Json:
    """The same types and structure, with nothing in them."""
    if isinstance(value, dict):
        return {name: blanked(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [blanked(child, key) for child in value]
    if isinstance(value, str):
        return value if not value or key in STRUCTURAL or value.startswith(REDACTED) else REDACTED
    if value is None or isinstance(value, bool):
        return value
    return 0.0 if isinstance(value, float) else 0


def strings_in(value: Json) -> list[str]:
    if isinstance(value, dict):
        return [text for key, child in value.items() if key not in STRUCTURAL for text in strings_in(child)]
    if isinstance(value, list):
        return [text for child in value for text in strings_in(child)]
    return [value] if isinstance(value, str) else []


class Survey:
    """One walk over a body's values. Most bodies hold nothing to redact, and this is how that is found out quickly."""

    def __init__(self, documents: list[Json], is_stream: bool, scrubber: Scrubber) -> None:
        self.documents = documents
        self.secret_members: list[tuple[str, Json]] = []
        self._is_stream = is_stream
        self._is_secret = scrubber.is_secret
        self._keys: set[str] = set()
        self._texts: list[str] = []  # in the order of the walk, which `_rebuilt` repeats
        self._text_keys: list[str] = []
        self._lanes: dict[Hashable, list[int]] = {}
        self._visit(documents, "", ())

    def redacted(self, scrubber: Scrubber) -> list[Json]:
        """The documents themselves if nothing had to go."""
        found = self._spans(scrubber)
        keys_are_clean = not scrubber.spans("\n".join(self._keys))
        if not found and not self.secret_members and keys_are_clean:
            return self.documents
        texts = iter([replaced(text, found[n]) if n in found else text for n, text in enumerate(self._texts)])
        rebuilt: list[Json] = self._rebuilt(
            self.documents, "", texts.__next__, str if keys_are_clean else scrubber.text
        )
        return rebuilt

    def _visit(self, value: Json, key: str, lane: tuple[Hashable, ...]) -> None:
        if isinstance(value, str):
            if key == "token" or (self._is_stream and key not in _WHOLE_IN_EACH_EVENT and not places.is_id(key)):
                self._lanes.setdefault(lane, []).append(len(self._texts))
            self._texts.append(value)
            self._text_keys.append(key)
        elif isinstance(value, dict):
            self._keys.update(value)
            if self._is_stream:
                lane += tuple(value[name] for name in _TELLS_LANES_APART if isinstance(value.get(name), int))
            for name, child in value.items():
                if self._is_secret(name) and self._holds_secret(key, child):
                    self.secret_members.append((name, child))
                elif isinstance(child, str | dict | list):
                    self._visit(child, name, (*lane, name))
        elif isinstance(value, list):
            for child in value:
                if isinstance(child, str | dict | list):
                    self._visit(child, key, lane)

    @staticmethod
    def _holds_secret(parent_key: str, value: Json) -> bool:
        """A schema's property named `api_key` describes a secret and holds none."""
        return not (parent_key in _SCHEMA_MAPS and isinstance(value, dict))

    def _rebuilt(self, value: Json, key: str, next_text: Callable[[], str], clean: Callable[[str], str]) -> Json:
        if isinstance(value, str):
            return next_text()
        if isinstance(value, list):
            return [self._rebuilt(child, key, next_text, clean) for child in value]
        if not isinstance(value, dict):
            return value
        copy: dict[str, Json] = {}
        for name, child in value.items():
            new_name = clean(name)
            while new_name in copy:
                new_name += "_"
            is_secret = self._is_secret(name) and self._holds_secret(key, child)
            copy[new_name] = blanked(child) if is_secret else self._rebuilt(child, name, next_text, clean)
        if copy.get("token") != value.get("token"):  # a log probability spells its token out twice more
            copy |= {name: [] for name in ("bytes", "top_logprobs") if isinstance(copy.get(name), list)}
        return copy

    def _spans(self, scrubber: Scrubber) -> dict[int, list[Span]]:
        found: dict[int, list[Span]] = {}
        distinct = dict.fromkeys(self._texts)
        # A user's pattern may be anchored, so it has to see each text alone.
        if scrubber.user_patterns or scrubber.spans("\n".join(distinct)):
            searched: dict[tuple[str, str], list[Span]] = {}
            for number, item in enumerate(zip(self._text_keys, self._texts, strict=True)):
                if item not in searched:
                    searched[item] = _spans_under(*item, scrubber)
                if searched[item]:
                    found[number] = list(searched[item])
        by_key: dict[str, list[int]] = {}
        for lane in self._lanes.values():
            key = self._text_keys[lane[0]]
            by_key.setdefault(key, []).extend(lane)
            self._search_joined(lane, scrubber.known_spans if places.is_sealed(key) else scrubber.spans, found)
        for lane in by_key.values():  # a text may run on from one block into the next
            self._search_joined(sorted(lane), scrubber.known_spans, found)
        return found

    def _search_joined(
        self, lane: list[int], search: Callable[[str], list[Span]], found: dict[int, list[Span]]
    ) -> None:
        if len(lane) < 2:
            return
        pieces = [self._texts[number] for number in lane]
        spans = merged(search("".join(pieces)))
        starts = [0, *accumulate(map(len, pieces))] if spans else []
        for span in spans:
            piece, replacement = bisect_right(starts, span.start) - 1, span.replacement
            while starts[piece] < span.end:
                start, end = max(span.start - starts[piece], 0), min(span.end, starts[piece + 1]) - starts[piece]
                found.setdefault(lane[piece], []).append(Span(start, end, span.kind, replacement))
                piece, replacement = piece + 1, ""


def _spans_under(key: str, text: str, scrubber: Scrubber) -> list[Span]:
    if places.is_sealed(key):
        return scrubber.known_spans(text)
    if key in STRUCTURAL or (places.is_id(key) and _PROVIDER_ID.fullmatch(text)):
        return scrubber.key_spans(text)
    return scrubber.spans(text)
