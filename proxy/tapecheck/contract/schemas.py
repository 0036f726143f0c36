"""JSON Schema: compiled once, and never fetching what a reference points to."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from tapecheck.model.values import NOTHING, Mismatch, is_redacted, listed, quoted
from tapecheck.wire.exact_json import Json, dumps

_MOST_MISSES = 5
_ABOUT_CONTENT = frozenset({"anyOf", "const", "contains", "enum", "not", "oneOf", "uniqueItems"})


class Schema:
    """Raises ValueError if the value is no usable schema."""

    def __init__(self, schema: Json, *, formats: bool = False) -> None:
        import jsonschema_rs

        try:
            self._validator = jsonschema_rs.validator_for(_plain(schema), validate_formats=formats, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"not a usable JSON Schema (other documents are never fetched): {reason}") from None

    def misses(self, value: Json) -> list[Mismatch]:
        try:
            if self._validator.is_valid(value):
                return []
        except ValueError:
            pass  # it holds something that _plain takes out
        errors = self._validator.iter_errors(_plain(value))
        return list(islice((miss for error in errors for miss in _explain(error)), _MOST_MISSES))


def schema_or_none(schema: Json) -> Schema | None:
    """For a request's schema, which comes again with every call and may be in a provider's own variant."""
    return _cached(dumps(schema)) if isinstance(schema, dict) else None


def names_declared_in(schema: Json) -> frozenset[str]:
    """The names of the members that a schema describes or requires, at any depth."""
    names: set[str] = set()
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
            for declared in (part.get("properties"), part.get("required")):
                if isinstance(declared, dict | list):
                    names.update(name for name in declared if isinstance(name, str))
    return frozenset(names)


@lru_cache(maxsize=512)
def _cached(text: bytes) -> Schema | None:
    try:
        return Schema(json.loads(text))
    except ValueError:
        return None


def _plain(value: Json) -> Json:
    """Without what the validator refuses: numbers that keep their spelling, and halves of surrogate pairs."""
    if isinstance(value, dict):
        return {_plain(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_plain(child) for child in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return float(value) if isinstance(value, float) else value


def _explain(error: Any) -> Iterator[Mismatch]:
    keyword, facts, value, below = error.kind.name, error.kind.as_dict(), error.instance, tuple(error.instance_path)
    if keyword == "required":
        key = facts["property"]
        yield Mismatch(NOTHING, "it, as the schema requires", (*below, key), is_redacted(key))
    elif keyword in ("additionalProperties", "unevaluatedProperties") and isinstance(value, dict):
        expected = "no such key, as the schema allows no others"
        for key in facts["unexpected"]:
            yield Mismatch(value.get(key), expected, (*below, key), is_redacted(key))
    elif (meant := _meant_alternative(value, below, facts.get("context", []))) is not None:
        for inner in meant:
            yield from _explain(inner)
    else:
        by_content = isinstance(value, str) or keyword in _ABOUT_CONTENT
        expected = _expectation(keyword, facts)
        yield Mismatch(value, expected, below, is_redacted(expected) or (by_content and is_redacted(value)))


def _meant_alternative(value: Json, below: tuple[str | int, ...], alternatives: list[list[Any]]) -> list[Any] | None:
    """The errors of the only alternative that has the value's type, as in the usual "this object or null"."""
    fitting = [
        errors
        for errors in alternatives
        if not any(error.kind.name == "type" and tuple(error.instance_path) == below for error in errors)
    ]
    return fitting[0] if isinstance(value, dict | list) and len(fitting) == 1 and fitting[0] else None


def _expectation(keyword: str, facts: dict[str, Any]) -> str:
    if keyword == "type":
        return f"the type {' or '.join(facts['types'])}"
    if keyword == "enum":
        return f"one of {listed(facts['options'])}"
    if keyword == "const":
        return quoted(facts["expected_value"])
    terms = [fact for fact in facts.values() if isinstance(fact, str | int | float)]
    return f"it to meet the schema's {keyword} {listed(terms)}".rstrip()
