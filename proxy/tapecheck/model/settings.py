"""What every package's settings model is built from."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from tapecheck.model.paths import JsonPath, path_of


class Section(BaseModel):
    """A table of a config file. An unknown key is an error, since a typo would switch a rule off unseen."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _valid_path(text: str) -> str:
    JsonPath(text)
    return text


def _valid_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


PathText = Annotated[str, AfterValidator(_valid_path)]
PatternText = Annotated[str, AfterValidator(_valid_pattern)]


def first_mistake(error: ValidationError) -> str:
    """Its place and cause, without the value."""
    first = error.errors(include_input=False)[0]
    return f"{path_of(first['loc'])}: {first['msg']}"
