"""What a transport asks of a mode, and what a mode asks of the parts that it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from tapecheck.core.call import Call, Reply
from tapecheck.core.ledger import Ledger
from tapecheck.matching.match import Key
from tapecheck.model.report import Unused


class Mode(Protocol):
    name: str
    is_live: bool

    async def handle(self, call: Call) -> Reply:
        """The call's outcome must be in the ledger by the time that the reply is closed.

        May raise BodyError or CassetteError, and the call is then refused.
        """

    def load(self) -> Iterator[None]:
        """Reads the cassettes a little at a time, and raises CassetteError at a damaged one."""

    def start(self) -> None:
        """Nothing else keeps the run from starting. May raise TapecheckError."""

    def rewind(self, cassette: str | None = None) -> None:
        """Equal requests start from their first recording again, in one cassette or in all."""

    async def finish(self, succeeded: bool) -> None:
        """For `Run.finish` alone: no more calls will come, and late secrets have been taken out."""

    async def foresee_end(self, ledger: Ledger) -> None:
        """Enters the findings that `finish` would enter now, and changes nothing else, since calls may still come."""

    def unused(self) -> list[Unused]: ...


class UpstreamError(Exception):
    """No whole answer came. Its message says why. The status and the code are those of the reply to the app."""

    def __init__(
        self, reason: str, status: int = 502, code: str = "upstream_unreachable", *, never_connected: bool = False
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.code = code
        self.never_connected = never_connected


class RecordedAnswers(Protocol):
    """Replay, as far as record needs it."""

    def answer(self, call: Call, is_wanted: Callable[[Key], bool] | None = None) -> Reply | None:
        """None if the call has no recording, or if `is_wanted` says no to that recording's key."""

    def played(self) -> dict[str, bool]:
        """The cassettes that have answered a call, and for each whether all its recordings have."""

    def load(self) -> Iterator[None]: ...

    def rewind(self, cassette: str | None = None) -> None: ...
