"""A number that is taken from each answer, and whose average is held against the baseline's."""

from __future__ import annotations

import contextlib
from statistics import fmean
from typing import Literal, Self

from pydantic import Field, FiniteFloat, JsonValue, PrivateAttr, model_validator

from tapecheck.contract.judges import Options
from tapecheck.contract.selection import CallPath, Selector
from tapecheck.model.settings import Section
from tapecheck.model.values import as_text, is_number, quoted
from tapecheck.wire.exact_json import Json

_TOLERANCES = {"rate": 0.08, "mean": 0.25}
_REMEDIES = {
    "ignore_case = true": (True, False),
    "strip = true": (False, True),
    "ignore_case = true and strip = true": (True, True),
}
_LARGEST = 1e100  # sums of anything smaller cannot overflow


class Metric(Section):
    name: str = Field(min_length=1)
    at: CallPath
    rate_of: JsonValue = None
    rate_above: FiniteFloat | None = None
    mean: Literal[True] | None = None
    tolerance: FiniteFloat | None = Field(None, ge=0)
    ignore_case: bool = False
    strip: bool = False

    _selector: Selector = PrivateAttr()

    @property
    def kind(self) -> Literal["rate", "mean"]:
        return "mean" if self.mean else "rate"

    @property
    def allowed_move(self) -> float:
        return _TOLERANCES[self.kind] if self.tolerance is None else self.tolerance

    @property
    def selector(self) -> Selector:
        return self._selector

    def value(self, document: Json) -> float | None:
        """For one answer. None if the path selects nothing of use."""
        values = [value for _, value in self._selector.find(document)]
        if self.rate_of is not None:
            same = Options(self.ignore_case, self.strip).same
            numbers = [float(same(value, self.rate_of)) for value in values]
        else:
            numbers = [number for number in map(_number, values) if number is not None]
            if self.rate_above is not None:
                numbers = [float(number > self.rate_above) for number in numbers]
        return fmean(numbers) if numbers else None

    def near_miss(self, document: Json) -> str | None:
        """What would make `rate_of` count a value in this answer that it now passes over."""
        same = Options(self.ignore_case, self.strip).same
        for _, value in self._selector.find(document) if self.rate_of is not None else ():
            if same(value, self.rate_of):
                continue
            for remedy, (ignore_case, strip) in _REMEDIES.items():
                options = Options(self.ignore_case or ignore_case, self.strip or strip)
                if options.same(value, self.rate_of):
                    return remedy
            if as_text(value).strip().lower() == as_text(self.rate_of).lower():
                return f"rate_of = {quoted(value)}"
        return None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.rate_of, self.rate_above, self.mean)) != 1:
            raise ValueError("a metric takes exactly one of rate_of = VALUE, rate_above = NUMBER and mean = true")
        if not self.mean and self.allowed_move >= 1:
            raise ValueError("the tolerance of a rate is a share below 1: write 0.08 for 8 points")
        self._selector = Selector(self.at)
        return self


def _number(value: Json) -> float | None:
    """A model that is asked for a score answers with a text."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value)
    return float(value) if is_number(value) and abs(value) < _LARGEST else None
