"""`{{ name }}` in the strings of a request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from tapecheck.wire.exact_json import Json, to_text

_VARIABLE = re.compile(r"\{\{\s*(\w[\w .-]*?)\s*\}\}")
_FILTER = re.compile(r"\{\{\s*\w[\w.]*\s*\|[^{}]*\}\}")


def field_name(written: str) -> str:
    """`Verified By` and `verified-by` are both `verified_by`."""
    return "_".join(written.replace("-", " ").lower().split())


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else to_text(value)


def variables_in(template: Json) -> list[str]:
    """Raises ValueError for what looks like a variable and would be sent as it stands."""
    names: list[str] = []
    for text in _strings(template):
        if found := _FILTER.search(text):
            raise ValueError(f"{found[0]} has a filter; a template takes only plain names, such as {{{{ text }}}}")
        names += map(field_name, _VARIABLE.findall(text))
    return list(dict.fromkeys(names))


def filled(template: Json, values: Mapping[str, Json]) -> Json:
    """In one pass over parsed strings, so that quotes and braces in a value stay what they are."""
    if isinstance(template, str):
        return _VARIABLE.sub(lambda found: as_text(values[field_name(found[1])]), template)
    if isinstance(template, list):
        return [filled(item, values) for item in template]
    if isinstance(template, dict):
        return {key: filled(child, values) for key, child in template.items()}
    return template


def _strings(template: Json) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, list | dict):
        for child in template.values() if isinstance(template, dict) else template:
            yield from _strings(child)
