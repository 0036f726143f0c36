"""Frozen dataclasses, for the types of which every call makes several."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """mypy holds that it is never changed. With `frozen=True`, making one would take over three times as long."""
    return dataclass(slots=True, unsafe_hash=True)(cls)
