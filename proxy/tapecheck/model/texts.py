"""Comparing texts."""

from __future__ import annotations

from collections.abc import Sequence


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many characters, or words, the two have alike before they part."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((number for number, (a, b) in pairs if a != b), min(len(one), len(other)))
