"""Placeholders: `{{ name }}`, `{{ name | typed }}` and `{{ file("path") }}`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from tapecheck.config.file import text_of
from tapecheck.model.values import as_text, strings_in, with_strings
from tapecheck.wire.exact_json import Json

PLACEHOLDER = re.compile(r"\{\{\s*(?P<name>\w[\w .-]*?)\s*(?P<typed>\|\s*typed\s*)?\}\}")
_FILE = re.compile(r"""\{\{\s*file\(\s*(["'])(?P<path>.*?)\1\s*\)\s*\}\}""")
_FILTER = re.compile(r"\{\{\s*\w[\w.]*\s*\|[^{}]*\}\}")
# What other template languages would fill: a call, an index, a filter, a path, or a statement.
_FOREIGN = re.compile(r"\{\{\s*(\$\.\w|\w[\w.]*\s*[(\[|])[^{}]*\}\}|\{%-?\s*(if|for|include)\b[^{}]*%\}")
_DEEPEST_FILE = 8


def field_name(written: str) -> str:
    """`Verified By` and `verified-by` are both `verified_by`."""
    return "_".join(written.replace("-", " ").lower().split())


def field_of(fields: Mapping[str, Json], name: str) -> Json:
    """None if there is none. `customer.email` is the field of that name, or else a member of `customer`."""
    if name in fields or "." not in name:
        return fields.get(name)
    value: Json = fields
    for key in name.split("."):
        members = value.items() if isinstance(value, dict) else ()
        value = next((member for written, member in members if field_name(written) == key), None)
    return value


def variables_in(template: Json) -> list[str]:
    found = (match for text in strings_in(template) for match in PLACEHOLDER.finditer(text))
    return list(dict.fromkeys(field_name(match["name"]) for match in found))


def never_filled_in(template: Json) -> list[str]:
    """What looks like a placeholder and is none."""
    texts = (PLACEHOLDER.sub("", text) for text in strings_in(template))
    return [match[0] for text in texts for match in _FOREIGN.finditer(text)]


def refuse_filters(template: Json) -> None:
    """Raises ValueError."""
    for text in strings_in(template):
        for match in PLACEHOLDER.finditer(text):
            if match["typed"] and match[0] != text.strip():
                raise ValueError(f"{match[0]} stands for a whole value, so there can be no text around it")
        if found := _FILTER.search(PLACEHOLDER.sub("", text)):
            raise ValueError(f"{found[0]} has a filter; the only one is typed, as in {{{{ history | typed }}}}")


def with_files(template: Json, folder: Path, depth: int = 0) -> Json:
    """With each file's text in place of its placeholder. Raises ValueError."""

    def text_in(found: re.Match[str]) -> str:
        if depth == _DEEPEST_FILE:
            raise ValueError(f"{found['path']} includes itself, or files are nested more than {_DEEPEST_FILE} deep")
        try:
            text = text_of(folder / found["path"])
        except ValueError as error:
            raise ValueError(f"{folder / found['path']}: {error}") from None
        return str(with_files(text, folder, depth + 1))

    return with_strings(template, lambda _, text: _FILE.sub(text_in, text))


def filled(template: Json, fields: Mapping[str, Json], typed: Mapping[str, Json] | None = None) -> Json:
    """In one pass over parsed strings, so that quotes and braces in a value stay what they are.

    `typed` has a table's cells as numbers, booleans or JSON.
    """

    def fill(_key: str, text: str) -> Json:
        if (whole := PLACEHOLDER.fullmatch(text.strip())) and whole["typed"]:
            return field_of(typed or fields, field_name(whole["name"]))
        return substituted(text, lambda name: as_text(field_of(fields, name)))

    return with_strings(template, fill)


def substituted(text: str, text_for: Callable[[str], str | None]) -> str:
    """A placeholder for whose name there is no text stays as it is."""

    def replacement(found: re.Match[str]) -> str:
        value = text_for(field_name(found["name"]))
        return found[0] if value is None else value

    return PLACEHOLDER.sub(replacement, text)
