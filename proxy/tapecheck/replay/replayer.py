"""Answers from cassettes. This mode is given no upstream, so it cannot go live."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, final

from tapecheck.core.call import Call, Reply
from tapecheck.core.context import Context
from tapecheck.core.ledger import Ledger
from tapecheck.model.report import Unused
from tapecheck.replay.faults import Faults
from tapecheck.replay.recordings import Recordings
from tapecheck.report.outline import kept_answers, live_links

if TYPE_CHECKING:
    from tapecheck.replay.fault_player import FaultPlayer


@final
class Replayer:
    name = "replay"
    is_live = False

    def __init__(self, context: Context) -> None:
        self.recordings = Recordings(context)
        self.faults = Faults(context)
        self._is_paced = context.settings.pace is not None
        self._player: FaultPlayer | None = None  # made when needed, since it takes long to import
        self._uses_the_whole_folder = False

    async def handle(self, call: Call) -> Reply:
        if call.live.messages is not None:
            return await self.recordings.converse(call, self.faults)
        queue = self.recordings.find(call.live, call.cassette)
        if self._is_paced or self.faults.concern(call):
            from tapecheck.replay.fault_player import FaultPlayer

            self._player = self._player or FaultPlayer(self.recordings, self.faults)
            return await self._player.play(call, queue)
        if queue is None or self.recordings.is_spent(queue):
            return self.recordings.miss(call, queue)
        return self.recordings.play(call, queue)

    def load(self) -> Iterator[None]:
        self._uses_the_whole_folder = True
        return self.recordings.load()

    def start(self) -> None:
        pass

    def rewind(self, cassette: str | None = None) -> None:
        self.recordings.rewind(cassette)
        if cassette is not None:  # other tests may be in the middle of a fault
            return
        self.faults.reset()
        if self._player:
            self._player.bent_turns.clear()

    async def finish(self, succeeded: bool) -> None:
        await self.foresee_end(self.recordings.context.ledger)
        if self._uses_the_whole_folder:
            self.recordings.library.rescan()
        library, playback = self.recordings.library, self.recordings.playback
        used, context = list(filter(playback.was_used, library.recordings())), self.recordings.context
        context.ledger.notes += kept_answers(one.cassette for one in used if one.prepared.is_kept)
        if not context.settings.capture:
            context.ledger.notes += live_links({one.cassette for one in used if one.prepared.leads_live})

    async def foresee_end(self, ledger: Ledger) -> None:
        self.faults.judge_the_rest(ledger)

    def unused(self) -> list[Unused]:
        return self.recordings.playback.unused(self.recordings.library.recordings())
