"""Every rule that works on text, as one search for spans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tapecheck.cassette.redact import patterns, places
from tapecheck.cassette.redact.known import KnownSecrets, occurrences
from tapecheck.cassette.redact.places import REDACTED


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # what it is, in words that are safe to print
    replacement: str = REDACTED


@dataclass(frozen=True, slots=True)
class Scrubber:
    known: KnownSecrets
    user_patterns: Sequence[tuple[str, Callable[[str], Iterator[patterns.Range]]]] = ()
    # What the user's paths selected in the call at hand, to be removed wherever else it stands.
    selected_values: frozenset[str] = frozenset()
    selected_keys: frozenset[str] = frozenset()

    def is_secret(self, key: str) -> bool:
        return places.is_secret(key) or key in self.selected_keys

    def known_spans(self, text: str) -> list[Span]:
        return [Span(*found, "a known credential") for found in self.known.spans(text)]

    def key_spans(self, text: str) -> list[Span]:
        """The rules that are sure enough for ids and binary data."""
        return self.known_spans(text) + [Span(*found, "an API key") for found in patterns.keys_by_form(text)]

    def spans(self, text: str) -> list[Span]:
        found = self.key_spans(text)
        found += [Span(*span, "a masked credential") for span in self.known.masked_spans(text)]
        found += [Span(*span, "a credential in a URL") for span in patterns.url_credentials(text)]
        for span, is_number in patterns.members(text, self.is_secret):
            found.append(Span(*span, "a secret member of embedded JSON", "0" if is_number else REDACTED))
        for kind, find in self.user_patterns:
            found += [Span(*span, kind) for span in find(text) if not _inside_placeholder(text, *span)]
        for value in self.selected_values:
            found += [Span(*span, "a [redact] path") for span in occurrences(value, text) if _is_word(text, *span)]
        return [span for span in found if text[span.start : span.end] not in ("", span.replacement)]

    def text(self, text: str) -> str:
        return replaced(text, self.spans(text))

    def binary(self, raw: bytes) -> bytes:
        """Keeps the length, since binary formats count their bytes."""
        text = raw.decode("latin-1")
        found = self.key_spans(text) if "\0" in text else self.spans(text)
        padded = [
            s._replace(replacement=REDACTED.ljust(s.end - s.start, "*")[: s.end - s.start]) for s in merged(found)
        ]
        return replaced(text, padded).encode("latin-1") if found else raw


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, and with overlapping ones joined."""
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(span.end, result[-1].end))
        else:
            result.append(span)
    return result


def replaced(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for span in merged(spans):
        pieces += [text[position : span.start], span.replacement]
        position = span.end
    return "".join([*pieces, text[position:]]) if pieces else text


def _is_word(text: str, start: int, end: int) -> bool:
    follows_escape = text[max(0, start - 2) : start] in ("\\n", "\\t")
    return (follows_escape or not text[max(0, start - 1) : start].isalnum()) and not text[end : end + 1].isalnum()


def _inside_placeholder(text: str, start: int, end: int) -> bool:
    """A broad pattern must not eat what an earlier pass left, or redacting twice would differ from once."""
    mark = text.rfind(REDACTED, max(0, start - 48), start + len(REDACTED))
    if mark < 0:
        return False
    is_digest = mark == 0 and text.startswith(":", len(REDACTED))
    return end <= (len(text) if is_digest and text[len(REDACTED) + 1 :].isalnum() else mark + len(REDACTED))
