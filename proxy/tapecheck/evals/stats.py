"""The two pieces of statistics behind a verdict. The unit is always the case, never one of its repeats."""

from __future__ import annotations

import math

_Z = 1.959964  # for 95%


def wilson(rate: float, cases: int) -> tuple[float, float]:
    """The 95% interval of a rate. Where cases have scores between 0 and 1, it errs on the wide side."""
    spread = _Z * _Z / cases
    middle = (rate + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(rate * (1 - rate) / cases + spread / (4 * cases)) / (1 + spread)
    return 0.0 if rate == 0 else middle - half, 1.0 if rate == 1 else middle + half


def sign_test(worse: int, better: int) -> float:
    """The exact chance of so many of the flips being for the worse, if nothing had changed: one-sided McNemar."""
    flips = worse + better
    ways, total = 1, 1
    for count in range(better):
        ways = ways * (flips - count) // (count + 1)
        total += ways
    return total / (1 << flips)
