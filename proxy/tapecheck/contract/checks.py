"""One check of a contract or an eval: `{ at = PATH, KIND = ARGUMENT }`."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tapecheck.contract import custom, judges
from tapecheck.contract.judges import Judge, Options
from tapecheck.contract.selection import REQUEST_PARTS, CallPath, Selector, into_a_call, is_call_path, names_along
from tapecheck.model.paths import path_of
from tapecheck.model.settings import PatternText, Section
from tapecheck.model.values import NOTHING, Failure, is_number, strings_in
from tapecheck.wire.exact_json import Json

_TEXT = ("ignore_case", "strip")
_OPTIONS = (*_TEXT, "tolerance", "allow_extra")
_COMPARING_WITH_VALUES = ("equals", "one_of", "keys", "contains", "excludes", "matches")
_MOST_FAILURES = 10  # of one check on one call: a path may select thousands of values


@dataclass(frozen=True, slots=True)
class CheckKind:
    """Marks a field of Check as a kind of check."""

    judge_for: Callable[[Any, Options], Judge]
    options: tuple[str, ...] = ()
    relates: bool = False  # a text as its argument is the path of another value
    gathers: bool = False  # numbers that the path selects one by one are judged together


def _number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise ValueError(f"{value!r} is not a number")
    return value


def _path_or_length(value: Any) -> Any:
    if isinstance(value, str):
        return into_a_call(value)
    if type(value) is not int or value < 1:
        raise ValueError("it takes a path, or a length of 1 or more")
    return value


ONE_OR_MORE = BeforeValidator(lambda value: value if value is None or isinstance(value, list) else [value])
_SOME = Field(min_length=1)
_Number = Annotated[Any, AfterValidator(_number)]  # not float, which would quote the bound 2 as 2.0
_Limit = Annotated[Any, AfterValidator(_path_or_length)]
_TypeName = Literal["string", "number", "integer", "boolean", "array", "object", "null"]


class Check(Section):
    """The fields are the table of checks: a new one is a function and a line here."""

    at: CallPath

    equals: Annotated[JsonValue, CheckKind(judges.equals, (*_TEXT, "tolerance"))] = None
    one_of: Annotated[list[JsonValue] | None, _SOME, CheckKind(judges.one_of, _TEXT)] = None
    type: Annotated[list[_TypeName] | None, _SOME, ONE_OR_MORE, CheckKind(judges.of_type)] = None
    not_empty: Annotated[Literal[True] | None, CheckKind(judges.not_empty)] = None
    keys: Annotated[list[str] | None, CheckKind(judges.keys, ("allow_extra",))] = None
    between: Annotated[list[_Number] | None, Field(min_length=2, max_length=2), CheckKind(judges.between)] = None
    sums_to: Annotated[_Number | None, CheckKind(judges.sums_to, ("tolerance",), gathers=True)] = None
    contains: Annotated[list[JsonValue] | None, _SOME, ONE_OR_MORE, CheckKind(judges.contains, _TEXT)] = None
    excludes: Annotated[list[JsonValue] | None, _SOME, ONE_OR_MORE, CheckKind(judges.excludes, _TEXT)] = None
    matches: Annotated[PatternText | None, CheckKind(judges.matches, _TEXT)] = None
    same_as: Annotated[CallPath | None, CheckKind(judges.same_as, (*_TEXT, "tolerance"), relates=True)] = None
    occurs_in: Annotated[CallPath | None, CheckKind(judges.occurs_in, _TEXT, relates=True)] = None
    shorter_than: Annotated[_Limit | None, CheckKind(judges.shorter_than, relates=True)] = None
    argmax_of: Annotated[CallPath | None, CheckKind(judges.argmax_of, _TEXT, relates=True)] = None
    schema_: Annotated[JsonValue, CheckKind(custom.fits_schema)] = Field(None, alias="schema")
    model: Annotated[str | None, CheckKind(custom.fits_model)] = None
    call: Annotated[str | None, CheckKind(custom.satisfies)] = None

    ignore_case: bool = False
    strip: bool = False
    tolerance: float = Field(0, ge=0, allow_inf_nan=False)
    allow_extra: bool = False
    optional: bool = False

    _rule: Rule = PrivateAttr()

    @property
    def rule(self) -> Rule:
        return self._rule

    def failures(self, document: Json) -> list[Failure]:
        """Empty if the check holds. The document is `View.document`, with `case` added in an eval."""
        return self._rule.failures(document)

    def paths_taken_as_text(self) -> list[str]:
        """A sentence for each value that looks like a path, in a check that takes none."""
        kind = self._rule.name
        if kind not in _COMPARING_WITH_VALUES:
            return []
        return [
            f'{kind} takes "{text}" as text, and not as a path; {self._spelling_for(text)}'
            for text in strings_in(getattr(self, kind))
            if is_call_path(text)
        ]

    def _spelling_for(self, path: str) -> str:
        kind, (part, *field) = self._rule.name, names_along(path)
        if part == "case" and field:
            return f'for that field of the case, write "{{{{ {".".join(field)} }}}}"'
        if kind == "equals":
            return f'write same_as = "{path}"'
        if kind == "one_of":
            return f'write occurs_in = "{path}"'
        if kind == "contains":
            return f'write {{ at = "{path}", occurs_in = "{self.at}" }}'
        return 'to compare the two places, write { at = "$", call = "module:function" }'

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        known = ["at", *_kinds(), *_OPTIONS, "optional"]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the checks are {', '.join(_kinds())}"
                refuse((key,), f"there is no such check; {hint}")
        return table

    @model_validator(mode="after")
    def _compile(self, info: ValidationInfo) -> Self:
        if hasattr(self, "_rule"):  # an instance that is passed on keeps what it imported from its own folder
            return self
        given = [name for name, (field, _) in _kinds().items() if getattr(self, field) is not None]
        if not given and "equals" in self.model_fields_set:
            given = ["equals"]  # null, which JSON cases can write
        if len(given) != 1:
            found = f"not {' and '.join(given)}" if given else f"one of {', '.join(_kinds())}"
            raise ValueError(f"a table takes exactly one check, {found}")
        field, kind = _kinds()[given[0]]
        for option in _OPTIONS:
            if getattr(self, option) and option not in kind.options:
                refuse((option,), f"it has no effect on {given[0]}")
        folder = Path((info.context or {}).get("folder") or ".")
        argument = getattr(self, field)
        options = Options(self.ignore_case, self.strip, self.tolerance, self.allow_extra, folder)
        try:
            judge = kind.judge_for(argument, options)
        except ValueError as error:
            refuse((given[0],), str(error))
        other = Selector(argument) if kind.relates and isinstance(argument, str) else None
        self._rule = Rule(given[0], Selector(self.at), judge, other, gathers=kind.gathers, optional=self.optional)
        return self


@cache
def _kinds() -> dict[str, tuple[str, CheckKind]]:
    """By the name in a config file: the field, and its kind."""
    return {
        field.alias or name: (name, mark)
        for name, field in Check.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, CheckKind)
    }


def refuse(place: tuple[str | int, ...], reason: str) -> NoReturn:
    """From a validator of a whole table, raises an error that points at one of its keys."""
    raise ValidationError.from_exception_data(
        "contract", [{"type": "value_error", "loc": place, "input": None, "ctx": {"error": ValueError(reason)}}]
    )


class Rule:
    """A check in the form that runs."""

    def __init__(
        self, name: str, at: Selector, judge: Judge, other: Selector | None, *, gathers: bool, optional: bool
    ) -> None:
        self.name = name
        self.at = at
        self.selectors = (at, other) if other else (at,)
        self.parts = frozenset(part for selector in self.selectors for part in selector.parts)
        self.is_about_request = self.parts <= REQUEST_PARTS
        self.optional = optional
        self.names = judge.names if isinstance(judge, custom.ShapeJudge) else frozenset()  # of members below `at`
        self._judge = judge
        self._gathers = gathers and not at.is_singular

    def failures(self, document: Json) -> list[Failure]:
        """Every value that the path selects must pass, and there must be one unless the check is optional."""
        at = self.at.text
        found = self.at.find(document)
        if not found:
            return [] if self.optional else [Failure(self.name, at, at, NOTHING, f"a value for the check {self.name}")]
        if self._gathers and all(is_number(value) for _, value in found):
            misses = self._judge([value for _, value in found], document)
            return [Failure.of(self.name, at, at, miss) for miss in misses or ()]
        failures: list[Failure] = []
        for location, value in found:
            if misses := self._judge(value, document):
                failures += [Failure.of(self.name, at, path_of(location), miss) for miss in misses]
                if len(failures) >= _MOST_FAILURES:
                    break
        return failures
