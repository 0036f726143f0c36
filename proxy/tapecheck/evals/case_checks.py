"""The checks of an eval, which may hold placeholders and so are made for each case."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tapecheck.config.file import key_path, validated
from tapecheck.contract.checks import Check, Rule
from tapecheck.errors import ConfigError
from tapecheck.evals.rows import CaseRow
from tapecheck.evals.template import (
    PLACEHOLDER,
    field_name,
    field_of,
    substituted,
    variables_in,
    with_files,
)
from tapecheck.model.values import Failure, as_text, with_strings
from tapecheck.wire.exact_json import Json

_SEARCHING = {"contains", "excludes", "matches"}  # an empty text is found in every answer


@dataclass(frozen=True, slots=True)
class CaseCheck:
    """A cell of a table has no type: `3` is right for the text and for the number. So a check has two readings."""

    written: WrittenCheck
    plain: Check
    typed: Check
    unfilled: tuple[str, ...] = ()  # the placeholders for which the case has no value

    @property
    def rule(self) -> Rule:
        return self.plain.rule

    def failures(self, document: dict[str, Json], row: CaseRow) -> list[Failure]:
        found = self.plain.failures(document | {"case": row.fields})
        if found and row.typed is not None and not self.typed.failures(document | {"case": row.typed}):
            return []
        return found


class WrittenCheck:
    def __init__(self, table: Json, folder: Path, place: str, number: int) -> None:
        """Raises ConfigError. `place` is the suite's file, or the row of a case that has the check to itself."""
        self.place = f"{place}: checks[{number}]"
        self._folder = folder
        if not isinstance(table, dict):
            raise ConfigError(f'{self.place}: a check is a table, such as {{ at = "$.text", not_empty = true }}')
        try:
            self.table: dict[str, Json] = with_files(table, folder)
        except ValueError as error:
            raise ConfigError(f"{self.place}: {error}") from None
        self.variables = variables_in(self.table)
        self._for_all = None if self.variables else self._compiled(self.table, "")

    def for_case(self, row: CaseRow) -> CaseCheck:
        """Raises ConfigError if the case's values make no sense in it."""
        if self._for_all:
            return CaseCheck(self, self._for_all, self._for_all)
        lacking: tuple[Json, ...] = (None, "") if _SEARCHING & self.table.keys() else (None,)
        unfilled = tuple(name for name in self.variables if field_of(row.fields, name) in lacking)
        texts = {name: field_of(row.fields, name) for name in self.variables if name not in unfilled}
        values = {name: field_of(row.typed or row.fields, name) for name in texts}
        tables = [self._filled(texts, texts), self._filled(texts, values)]
        if "excludes" in self.table:
            # It must hold in every reading. The braces themselves in an answer are a template that leaked.
            parts = [table["excludes"] for table in (*tables, self.table)]
            tables = [tables[1] | {"excludes": _flattened(parts)}]
        readings = self._readings(tables if tables[0] != tables[-1] else tables[:1], row)
        return CaseCheck(self, readings[0], readings[-1], unfilled)

    def _readings(self, tables: list[dict[str, Json]], row: CaseRow) -> list[Check]:
        """Those that make sense: bounds, for one, are never texts."""
        checks, errors = [], []
        for table in tables:
            try:
                checks.append(self._compiled(table, f" (filled from {row.place})"))
            except ConfigError as error:
                errors.append(error)
        if not checks:
            raise errors[-1]
        return checks

    def _filled(self, texts: Mapping[str, Json], values: Mapping[str, Json]) -> dict[str, Json]:
        def fill(text: str, escape: Callable[[str], str]) -> Json:
            if (whole := PLACEHOLDER.fullmatch(text)) and field_name(whole["name"]) in values:
                return values[field_name(whole["name"])]
            return substituted(text, lambda name: escape(as_text(texts[name])) if name in texts else None)

        table = with_strings(self.table, lambda _, text: fill(text, str))
        if isinstance(pattern := self.table.get("matches"), str):
            table["matches"] = fill(pattern, re.escape)
        return dict(table)

    def _compiled(self, table: dict[str, Json], remark: str) -> Check:
        def place_of(location: tuple[str | int, ...]) -> str:
            return ".".join(filter(None, (self.place, key_path(location)))) + remark

        return validated(Check, table, self._folder, place_of)


def _flattened(parts: list[Json]) -> list[Json]:
    """A field that holds a list excludes each of its items."""
    flat: list[Json] = []
    for part in parts:
        for item in _flattened(part) if isinstance(part, list) else [part]:
            if item != "" and item not in flat:
                flat.append(item)
    return flat
