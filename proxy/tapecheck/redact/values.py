"""Redacts JSON values. Most hold nothing that has to go, so each kind has a quick way to find that out."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import lru_cache

from tapecheck.redact import places
from tapecheck.redact.document_search import SPELLS_OUT, DocumentSearch, any_spans, is_row
from tapecheck.redact.names import holds_credentials
from tapecheck.redact.rules import Rules
from tapecheck.redact.scrubber import Scrubber
from tapecheck.redact.secrets import Secrets
from tapecheck.redact.selection import leaves
from tapecheck.wire.exact_json import Json

_NAMES_REMEMBERED = 4096  # characters of one body's names


def redact_documents(documents: list[Json], is_stream: bool, scrubber: Scrubber) -> list[Json]:
    """The very same list if nothing had to go."""
    if not is_stream and not scrubber.has_user_rules and _is_clean(documents, scrubber):
        return documents
    return DocumentSearch(documents, is_stream, scrubber, {}).redacted()


def is_clean_stream(batches: Iterable[list[Json]], scrubber: Scrubber) -> bool:
    """Whether `redact_documents` would change nothing. It holds one batch at a time, and the strands' texts."""
    noted = len(scrubber.found)
    strand_numbers: dict[Hashable, int] = {}
    strands: dict[tuple[str, int | None], list[str]] = {}
    try:
        for batch in batches:
            search = DocumentSearch(batch, True, scrubber, strand_numbers)
            if search.finds_something_whole():
                return False
            for strand, text in search.strand_texts():
                strands.setdefault(strand, []).append(text)
        return not any(
            scrubber.known_spans("".join(texts)) if strand is None else scrubber.spans_under(key, "".join(texts))
            for (key, strand), texts in strands.items()
        )
    finally:
        del scrubber.found[noted:]  # a batch's edge may have cut what was noted


def own_strings_in(value: Json) -> list[str]:
    """Without the protocol's own words."""
    return [leaf for key, leaf in leaves(value) if isinstance(leaf, str) and key not in places.VOCABULARY]


def _is_clean(documents: list[Json], scrubber: Scrubber) -> bool:
    """Most bodies hold nothing to redact, and this finds that out with one search."""
    names: set[str] = set()
    texts: list[str] = []
    waiting: list[Json] = [documents]
    for value in waiting:
        if type(value) is dict:
            names.update(value)
            value = value.values()
        elif is_row("", value, scrubber):
            return False
        for child in value:
            if (sort := type(child)) is str:
                texts.append(child)
            elif sort is dict or sort is list:
                waiting.append(child)
    judge = _doubtful_among if sum(map(len, names)) > _NAMES_REMEMBERED else _remembered_doubtful_among
    doubtful = judge(frozenset(names), scrubber.rules, scrubber.known, scrubber.known.count)
    if doubtful is None:
        return False
    for name in doubtful:  # such as `code` and `value`, which mostly name a schema's properties
        if any(type(value) is dict and type(value.get(name)) in (str, list) for value in waiting):
            return False
    return not any_spans(texts, scrubber)


def _doubtful_among(names: frozenset[str], rules: Rules, known: Secrets, known_count: int) -> list[str] | None:
    """The names whose values decide. None if the names alone call for a closer look."""
    doubtful = list(filter(rules.may_be_secret, names))
    if not names.isdisjoint(SPELLS_OUT) or any(map(holds_credentials, names)) or any(map(places.is_secret, doubtful)):
        return None
    return None if any_spans(list(names), Scrubber(known, rules=rules)) else doubtful


# An API uses the same names in call after call. With the count, no verdict outlasts a new secret.
_remembered_doubtful_among = lru_cache(maxsize=64)(_doubtful_among)
