"""A golden set's cases, checked before any call is paid for."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

from tapecheck.contract.selection import Selector, names_along
from tapecheck.errors import ConfigError
from tapecheck.evals.case_checks import CaseCheck, WrittenCheck
from tapecheck.evals.rows import CaseRow, parsed, read_rows
from tapecheck.evals.template import field_name, field_of
from tapecheck.model.values import as_text
from tapecheck.wire.exact_json import Json

CATEGORIES = ("happy path", "edge", "adversarial")
OWN_FIELDS = ("id", "category", "expected", "checks", "verified_by", "verified_at", "verified_on")
_SPELLINGS = {"happy": "happy path", "edge case": "edge", "edge cases": "edge", "": "no category"}
_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?:[T ].*)?")
_DAY_ZERO = date(1899, 12, 30)  # of spreadsheets
_WITH_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y")


@dataclass(frozen=True, slots=True)
class Case:
    row: CaseRow
    id: str
    category: str
    checks: list[CaseCheck]  # the suite's, and then its own
    verified_by: str
    verified_days: list[date]  # two, if the date could have the day or the month first

    @property
    def expected(self) -> Json:
        """A number or a boolean is the same whichever kind of file held it."""
        return (self.row.typed or self.row.fields).get("expected")

    @property
    def verified_at(self) -> date | None:
        return min(self.verified_days, default=None)


def read_cases(
    path: Path,
    folder: Path,
    variables: Sequence[str] = (),
    reads: Sequence[Selector] = (),
    checks: Sequence[WrittenCheck] = (),
) -> list[Case]:
    """Each case must have the `variables` of the templates, and whatever `reads` and the checks want of `$.case`."""
    rows = read_rows(path)
    dates = _Dates(map(written_date, rows))
    cases: dict[str, Case] = {}
    for row in rows:
        category = field_name(_word(row, "category")).replace("_", " ")
        case = Case(
            row,
            _word(row, "id"),
            _SPELLINGS.get(category, category),
            [check.for_case(row) for check in (*checks, *_own_checks(row, folder))],
            _word(row, "verified_by"),
            _days(row, dates),
        )
        if not case.id:
            raise ConfigError(f"{row.place}: the case has no id")
        if first := cases.get(case.id):
            raise ConfigError(f"{row.place}: the id {case.id!r} is repeated; it is first used in {first.row.place}")
        _check_variables(case, variables)
        required = [selector for check in case.checks if not check.rule.optional for selector in check.rule.selectors]
        for selector in (*reads, *required):
            if selector.parts == {"case"} and selector.is_singular and not _has(row, selector):
                lack = f"{row.place}: the case {case.id!r} has nothing at {selector.text}, which is checked"
                raise ConfigError(lack + _hint(names_along(selector.text)[-1], row))
        cases[case.id] = case
    return list(cases.values())


def written_date(row: CaseRow) -> str:
    return _word(row, "verified_at") or _word(row, "verified_on")


def _days(row: CaseRow, dates: _Dates) -> list[date]:
    written = written_date(row)
    days = dates.readings(written) if written else []
    if written and not days:
        raise ConfigError(f"{row.place}: verified_at {written!r} is not a date; write it as YYYY-MM-DD")
    return days


def _has(row: CaseRow, selector: Selector) -> bool:
    if row.typed is None:
        return bool(selector.find({"case": row.fields}))
    return any(value != "" for _, value in selector.find({"case": row.typed}))


def _word(row: CaseRow, name: str) -> str:
    value = row.fields.get(name)
    if isinstance(value, dict | list):
        raise ConfigError(f"{row.place}: {name} must be a text")
    return "" if value is None else as_text(value).strip().encode(errors="backslashreplace").decode()


def _check_variables(case: Case, variables: Sequence[str]) -> None:
    row = case.row
    for name in variables:
        lack = f"{row.place}: the case {case.id!r} has no value for {{{{ {name} }}}}"
        value = field_of(row.fields, name)
        if value is None:
            raise ConfigError(lack + _hint(name, row))
        # A table cannot tell a cell that was forgotten from an empty text that is the point of the case.
        if row.typed is not None and value == "" and case.category not in CATEGORIES[1:]:
            raise ConfigError(f"{lack}; an empty cell is sent only in the categories edge and adversarial")


def _hint(name: str, row: CaseRow) -> str:
    similar = difflib.get_close_matches(name, row.fields.keys() - {name}, 1)
    return f"; did you mean its {similar[0]}?" if similar else ""


def _own_checks(row: CaseRow, folder: Path) -> list[WrittenCheck]:
    written = row.fields.get("checks") or []
    if isinstance(written, str):
        written = parsed(f"{row.place}: checks", written)
    tables = written if isinstance(written, list) else [written]
    return [WrittenCheck(table, folder, row.place, number) for number, table in enumerate(tables)]


class _Dates:
    """A spreadsheet saves dates in its own order. Any date with a day past the 12th shows which."""

    def __init__(self, column: Iterable[str]) -> None:
        found = [match for written in column if (match := _DATE.fullmatch(written)) and len(match[1]) < 3]
        self._day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
        self._month_first = any(int(match[3]) > 12 for match in found)

    def readings(self, written: str) -> list[date]:
        """The days that it may mean, the oldest first. Empty if it is no date."""
        for form in _WITH_MONTH_NAMES if re.search("[A-Za-z]{3}", written) else ():
            with contextlib.suppress(ValueError):
                return [datetime.strptime(written, form).date()]
        if re.fullmatch(r"[3-6]\d{4}", written):  # a cell that has lost its date format
            return [_DAY_ZERO + timedelta(int(written))]
        match = _DATE.fullmatch(written)
        if match is None:
            return []
        first, second, last = int(match[1]), int(match[3]), int(match[4])
        year = last + 2000 if last < 100 else last
        day_first, month_first = (year, second, first), (year, first, second)
        if len(match[1]) == 4:
            orders = [(first, second, last)]
        elif self._day_first == self._month_first:
            orders = [day_first, month_first]
        else:
            orders = [day_first if self._day_first else month_first]
        days = set()
        for order in orders:
            with contextlib.suppress(ValueError):
                days.add(date(*order))
        return sorted(days)
