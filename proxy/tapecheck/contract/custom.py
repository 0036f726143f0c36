"""The checks that hand a value to something of the user's: a schema, a pydantic class or a function."""

from __future__ import annotations

import contextlib
import copy
import importlib
import inspect
import json
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from tapecheck.contract.judges import Judge, Options, composed, missed
from tapecheck.contract.schemas import Schema, names_declared_in
from tapecheck.model.values import NOTHING, Mismatch, is_redacted, with_texts
from tapecheck.wire.exact_json import Json, dumps


@dataclass(frozen=True, slots=True)
class ShapeJudge:
    """A judge that looks inside a value, and knows the names of the members that it expects there."""

    judge: Judge
    names: frozenset[str]

    def __call__(self, value: Json, document: Json) -> list[Mismatch] | None:
        return self.judge(value, document)


def fits_schema(schema: dict[str, Json] | str, options: Options) -> Judge:
    if isinstance(schema, str):
        try:
            schema = json.loads((options.folder / schema).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"cannot read the schema file {schema}: {error}") from None
    if not isinstance(schema, dict):
        raise ValueError("a schema must be a JSON object")
    schema = with_texts(schema, composed)
    compiled = Schema(schema, formats=True)
    return ShapeJudge(lambda value, _: compiled.misses(with_texts(value, composed)), names_declared_in(schema))


def fits_model(reference: str, options: Options) -> Judge:
    model = _imported(reference, options.folder)
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ValueError(f"{reference} is not a pydantic class")

    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        try:
            model.model_validate_json(dumps(value))
        except ValidationError as error:
            return [_pydantic_miss(value, reference, detail) for detail in error.errors()[:5]]
        except Exception as error:
            return missed(value, f"it to fit {reference}, which raised {error!r}")
        return None

    names = frozenset(model.model_fields)
    with contextlib.suppress(PydanticUserError):  # a class may have fields that no JSON Schema describes
        names |= names_declared_in(model.model_json_schema())
    return ShapeJudge(judge, names)


def satisfies(reference: str, options: Options) -> Judge:
    function = imported_function(reference, options.folder)

    def judge(value: Json, _: Json) -> list[Mismatch] | None:
        try:
            result = function(copy.deepcopy(value))  # the original is the app's, or is about to be stored
            return None if result else missed(value, f"{reference} to return true, but it returned {result!r}")
        except Exception as error:
            return missed(value, f"{reference} to return true, but it raised {error!r}")

    return judge


def _pydantic_miss(value: Json, reference: str, detail: Any) -> Mismatch:
    below = []
    for key in detail["loc"]:  # it also holds labels, such as the names of a union's members
        is_item = isinstance(value, list) and isinstance(key, int) and key < len(value)
        if is_item or (isinstance(value, dict) and key in value):
            value = value[key]
            below.append(key)
    expected = f"it to fit {reference}: {detail['msg']}"
    if detail["type"] == "missing":
        return Mismatch(NOTHING, expected, (*below, *detail["loc"][-1:]))
    return Mismatch(value, expected, tuple(below), is_redacted(value))


def imported_function(reference: str, folder: Path) -> Callable[..., Any]:
    """Raises ValueError."""
    function: Callable[..., Any] = _imported(reference, folder)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ValueError(f"{reference} is not a plain function")
    return function


def _imported(reference: str, folder: Path) -> Any:
    if ":" not in reference:
        raise ValueError(f"{reference!r} should have the form module:name")
    place = str(folder.resolve())
    sys.path.insert(0, place)
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {reference}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(place)
