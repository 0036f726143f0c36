"""Replay: CPU, start, memory and misses."""

import functools
import random
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from proxy_bench import stores, traffic
from proxy_bench.client import Call, calls_for, send_all
from proxy_bench.rows import Row, ratio
from proxy_bench.servers import BARE, TAPECHECK, Server, running, tapecheck

ROUNDS = 5
ROUNDS_AGAINST_BARE = 25  # with five, these ratios moved by a third between runs
REPLAY = tapecheck("replay")


@functools.cache
def store_of(scratch: Path, count: int, name: str | None = None) -> Path:
    return stores.write_cassettes(scratch / f"store-{count}-{name}", stores.plain_calls(count), name)


def spread(count: int, calls: int) -> list[int]:
    """Distinct while the store has that many, and in no order."""
    numbers = random.sample(range(count), min(count, calls))
    return (numbers * -(-calls // len(numbers)))[:calls]


def last_call(count: int, *, checked: bool = True) -> Call:
    return next(iter(calls_for([count - 1], checked=checked)))


async def ready(server: Server, call: Call) -> None:
    await server.first_answer(call)
    await server.idle()


def medians(rounds: Iterable[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


async def start_times(*rivals: tuple[Sequence[str], Path, Call], rounds: int = ROUNDS) -> list[float]:
    async def once(command: Sequence[str], folder: Path, call: Call) -> float:
        async with running(command, folder) as server:
            return await server.first_answer(call)

    return medians([[await once(*rival) for rival in rivals] for _ in range(rounds)])


async def cpu(scratch: Path, peers: Path) -> AsyncIterator[Row]:
    """The servers take turns, round by round, so that a busy moment of the machine falls on all alike."""
    sizes = (1, 1000, 10_000, 100_000)
    stream = stores.interaction(traffic.request(0), b"".join(traffic.stream(0, 200)), "text/event-stream")
    folders = [*(store_of(scratch, size) for size in sizes), stores.write_cassettes(scratch / "stream", [stream])]
    async with (
        running(BARE, scratch) as bare,
        running(REPLAY, folders[0]) as one,
        running(REPLAY, folders[1]) as thousand,
        running(REPLAY, folders[2]) as many,
        running(REPLAY, folders[3]) as most,
        running(REPLAY, folders[4]) as streaming,
    ):
        counts = {bare: 10_000, one: 1, thousand: 1000, many: 10_000, most: 100_000, streaming: 1}
        costs: dict[Server, list[float]] = {server: [] for server in counts}
        for server, count in counts.items():
            await ready(server, last_call(count, checked=server is not bare))
        reading = (many.cpu() - one.cpu()) / 10_000 * 1e6
        for _ in range(ROUNDS_AGAINST_BARE):
            for server, count in counts.items():
                costs[server].append(await server.cost(calls_for(spread(count, 10_000), checked=server is not bare)))
        cost = {server: statistics.median(rounds) for server, rounds in costs.items()}
        changed = [(traffic.request(n, seed=1), f"ticket-{n:07}".encode(), 400) for n in spread(10_000, 200)]
        miss = await many.cost(changed)

    yield Row("Replay CPU a request at 1 and at 1,000", f"{cost[one]:.0f} µs and {cost[thousand]:.0f} µs")
    yield Row("Reading the folder, once, in the background", f"{reading:.0f} µs of CPU a recording")
    yield ratio("Replay CPU a request at 10,000", cost[many], cost[bare], "µs", "bare aiohttp", 1.5)
    yield ratio("Replay CPU a request at 100,000", cost[most], cost[thousand], "µs", "the cost at 1,000", 1.2)
    yield ratio("Replay of the 200-event stream", cost[streaming], cost[bare], "µs", "bare aiohttp", 2)
    yield ratio("A miss at 10,000, explained", miss, cost[many], "µs", "a hit", 1000)

    ours = [(REPLAY, folder, last_call(10_000)) for folder in (folders[2], store_of(scratch, 10_000, "all"))]
    bare_rival = BARE, scratch, last_call(1, checked=False)
    start, in_one, bare_start = await start_times(*ours, bare_rival, rounds=ROUNDS_AGAINST_BARE)
    yield ratio("Start to first answer at 10,000", start, bare_start, "s", "bare aiohttp", 2)
    yield ratio("The same with all 10,000 in one cassette", in_one, bare_start, "s", "bare aiohttp", 2)


async def against_peers(scratch: Path, peers: Path) -> AsyncIterator[Row]:
    folder = store_of(scratch, 10_000)
    for name, prepare in stores.PEERS.items():
        (home := scratch / name).mkdir()
        if (command := prepare(peers, home, 10_000)) is None:
            yield Row(f"Against {name}", "skipped: it is not installed (`make bench-peers`)")
            continue
        costs = []
        async with running(REPLAY, folder) as ours, running(command, home) as theirs:
            for server in (ours, theirs):
                await ready(server, last_call(10_000))
                await send_all(server.port, calls_for(spread(10_000, 100)))
            for _ in range(3):
                our_cost = await ours.cost(calls_for(spread(10_000, 10_000)))
                costs.append([our_cost, await theirs.cost(calls_for(spread(10_000, 300)))])
        yield ratio(f"Replay CPU at 10,000, against {name}", *medians(costs), "µs", "its cost", 0.1)
        starts = await start_times((REPLAY, folder, last_call(10_000)), (command, home, last_call(10_000)))
        yield ratio(f"Start at 10,000, against {name}", *starts, "s", "its time", 1)


async def memory(scratch: Path, peers: Path) -> AsyncIterator[Row]:
    calls = list(calls_for(range(10_000)))
    async with running(REPLAY, store_of(scratch, 10_000)) as server:
        await ready(server, calls[0])
        await send_all(server.port, calls)
        early = server.megabytes()
        await send_all(server.port, (call for _ in range(99) for call in calls))
        late = server.megabytes()
    result = f"{early:.1f} MB after 10,000 requests, {late:.1f} MB after a million"
    yield Row("Memory at 10,000", result, "under 100 MB, and flat", late < min(100, early * 1.02))


async def help_time(scratch: Path, peers: Path) -> AsyncIterator[Row]:
    def seconds(*command: str) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    pairs = [(seconds(TAPECHECK, "--help"), seconds(sys.executable, "-c", "import click")) for _ in range(21)]
    ours, theirs = (seconds * 1000 for seconds in medians(pairs))
    yield ratio("`tapecheck --help`", ours, theirs, "ms", "importing click", 1.5)
