"""A named, ordered list of interactions."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from tapecheck.model.interaction import Interaction
from tapecheck.wire.frozen import frozen


@frozen
class Cassette:
    name: str
    interactions: Sequence[Interaction] = ()
    # Every call was seen live on this day or later. It is the one line that recording an unchanged API changes.
    checked: date | None = None

    def last_seen(self, interaction: Interaction) -> date:
        """The day from which a recording's age counts."""
        return max(interaction.recorded, self.checked or date.min)

    @property
    def hosts(self) -> set[str]:
        """Those of its captured calls."""
        return {interaction.host for interaction in self.interactions if interaction.host}

    @property
    def has_sockets(self) -> bool:
        return any(interaction.is_socket for interaction in self.interactions)

    @property
    def oldest(self) -> date | None:
        return min(map(self.last_seen, self.interactions), default=None)
