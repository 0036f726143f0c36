"""Very large calls in all three modes: their time, their memory, and what they do to other calls."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from proxy_bench import traffic
from proxy_bench.client import Connection
from proxy_bench.forwarding import emptied, stored_calls
from proxy_bench.replaying import last_call, ready
from proxy_bench.rows import Row
from proxy_bench.servers import PROVIDER, running, tapecheck

MODES = ("record", "replay", "verify")
REQUESTS = {  # by the share of the full size
    "A 50 MB answer": lambda share: traffic.request(1, size=int(50e6 * share)),
    "A 50 MB request": lambda share: traffic.request(1, document=traffic.SENTENCE * int(610_000 * share)),
    "A stream of 100,000 events": lambda share: traffic.request(1, events=int(100_000 * share)),
}


class Cost(NamedTuple):
    seconds: float  # of CPU, from the start of the process to its end
    peak: float  # megabytes
    slowest: float  # milliseconds, of the small calls meanwhile
    size: float  # megabytes of the call


async def cost_of(mode: str, upstream: str, folder: Path, request: bytes) -> Cost:
    """Replay and verify have the recording to read too, and that is counted in."""
    slowest = 0.0

    async def keep_calling() -> None:
        nonlocal slowest
        async with Connection(server.port) as connection:
            while True:
                sent = time.perf_counter()
                await connection.call(*last_call(1))
                slowest = max(slowest, time.perf_counter() - sent)
                await asyncio.sleep(0.02)

    async with running(tapecheck(mode, "--upstream", upstream), folder) as server:
        await ready(server, last_call(1))
        # The provider takes long over a large call, and would itself hold up the others until it has answered.
        async with Connection(server.port) as connection:
            others = asyncio.create_task(keep_calling()) if mode == "replay" else None
            size = len(request) + len(await connection.call(request, traffic.mark(1).encode()))
        others = others or asyncio.create_task(keep_calling())
        await server.idle(1.5, trickle=0.3)  # the small calls go on
        if others.done():
            others.result()
        others.cancel()
        peak = server.peak_megabytes()
        code, seconds = server.finish()
    if code != 0 or stored_calls(folder) < 2:
        raise RuntimeError(f"{mode} ended with {code} and {stored_calls(folder)} recordings")
    return Cost(seconds, peak, slowest * 1000, size / 1e6)


async def calls(scratch: Path, peers: Path) -> AsyncIterator[Row]:
    async def in_each_mode(request: bytes) -> list[Cost]:
        folder = emptied(scratch / "live")
        return [await cost_of(mode, provider.url, folder, request) for mode in MODES]

    async with running(PROVIDER, scratch) as provider:
        await provider.first_answer(last_call(1))
        bases = await in_each_mode(traffic.request(1))
        for name, request in REQUESTS.items():
            fifths, wholes = await in_each_mode(request(0.2)), await in_each_mode(request(1))
            for mode, base, fifth, whole in zip(MODES, bases, fifths, wholes, strict=True):
                memory = (whole.peak - base.peak) / whole.size
                yield Row(
                    f"{name} in {mode}",
                    f"{whole.seconds:.1f} s (a fifth: {fifth.seconds:.1f} s); {memory:.1f}×; {whole.slowest:,.0f} ms",
                    "5 fifths; 4×; 500 ms",
                    whole.seconds <= 5 * fifth.seconds and memory <= 4 and whole.slowest < 500,
                )
