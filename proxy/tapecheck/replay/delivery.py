"""The ways of sending an answer other than whole and at once."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator
from typing import NoReturn

from tapecheck.core import body_links
from tapecheck.core.call import Call, HangUp, Reply
from tapecheck.faults.pace import Pace
from tapecheck.model.interaction import Interaction
from tapecheck.replay.prepared import headers_for, prepare, reply_to

_LOOK_EVERY = 0.02  # seconds; a transport does not tell when its app has left


async def deliver(
    call: Call, interaction: Interaction, cassette: str, pace: Pace | None, cut_at: int | None = None
) -> Reply:
    """With `cut_at`, the connection breaks after that many chunks or, if 0, halfway through the first."""
    body, prepared = interaction.response.body, prepare(interaction.response, cassette, call.live.method)
    if pace is None and cut_at is None:
        return reply_to(call, prepared)
    chunks, headers = [body_links.completed(chunk, call) for chunk in body.chunks()], headers_for(call, prepared)
    size = sum(map(len, chunks))
    if not body.is_stream:
        headers.setdefault("Content-Length", str(size))
    times = pace.schedule(interaction, len(chunks)) if pace else [0.0] * len(chunks)
    if cut_at is not None:
        if not size:  # the headers would be the whole answer
            raise HangUp
        chunks = chunks[:cut_at] or [chunks[0][: len(chunks[0]) // 2]]
    started = asyncio.get_running_loop().time()

    async def in_time() -> AsyncIterator[bytes]:
        for number, chunk in enumerate(chunks):
            if number:
                await _wait(call, started + times[number])
            yield chunk
        if cut_at is not None:
            raise HangUp

    if times:  # the headers wait with the first chunk
        await _wait(call, started + times[0])
    return Reply(interaction.response.status, headers, in_time(), cassette=cassette)


async def stall(call: Call) -> NoReturn:
    """Says nothing for as long as the app waits."""
    await _wait(call, math.inf)
    raise HangUp


async def _wait(call: Call, until: float) -> None:
    loop = asyncio.get_running_loop()
    while (left := until - loop.time()) > 0 and not call.is_hurried and not call.peer.has_left:
        await asyncio.sleep(min(left, _LOOK_EVERY))
