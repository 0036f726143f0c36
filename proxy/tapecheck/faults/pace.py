"""When each chunk of an answer is due, for a replay that takes its time."""

from __future__ import annotations

import re
from typing import NamedTuple

from tapecheck.errors import ConfigError
from tapecheck.model.interaction import Interaction


class Pace(NamedTuple):
    speed: float
    is_relative: bool  # times the recorded speed; else events a second

    def schedule(self, interaction: Interaction, chunks: int) -> list[float]:
        """Seconds from the request. A cassette holds the times of the first and last byte, and none in between."""
        if not self.is_relative:
            return [number / self.speed for number in range(chunks)]
        first = interaction.first_byte_ms / 1000 / self.speed
        last = max(first, interaction.total_ms / 1000 / self.speed)
        return [last] if chunks == 1 else [first + (last - first) * number / (chunks - 1) for number in range(chunks)]


def parse_pace(spec: str | float) -> Pace:
    text = str(spec).strip().lower()
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(x?)", "1x" if text == "recorded" else text)
    if not found or not float(found[1]):
        raise ConfigError(
            "give the pace as `recorded`, as a multiple of that such as 2x, or in events a second such as 20"
        )
    return Pace(float(found[1]), bool(found[2]))
