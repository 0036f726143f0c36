"""A long stream, kept as its bytes. Parsed, it would take ten times the memory."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

from tapecheck.wire.event import Event, check_lines

PAGE_BYTES = 64 << 10
PAGED_FROM = 1 << 20


def read_events(raw: bytes, read: Callable[[str], list[Event]], boundary: re.Pattern[bytes]) -> Sequence[Event]:
    """`boundary` matches where an event is sure to end. Whatever `read` raises for any part is raised here."""
    check_lines(raw)
    if len(raw) < PAGED_FROM:
        return read(raw.decode())
    cuts = [0]
    while cuts[-1] < len(raw):
        match = boundary.search(raw, cuts[-1] + PAGE_BYTES)
        cuts.append(match.end() if match else len(raw))
    pages = list(pairwise(cuts))

    def whole(number: int) -> list[Event]:
        return read(raw[slice(*pages[number])].decode())

    sizes = [(len(page), len(without_fillers(page))) for page in map(whole, range(len(pages)))]
    real = PagedEvents(lambda number: without_fillers(whole(number)), [size for _, size in sizes])
    return PagedEvents(whole, [size for size, _ in sizes], real)


def without_fillers(events: Sequence[Event]) -> Sequence[Event]:
    if isinstance(events, PagedEvents):
        return events.real
    return [event for event in events if not event.is_filler]


class PagedEvents(Sequence[Event]):
    """Parses a page at a time, anew for each pass."""

    def __init__(
        self, page: Callable[[int], Sequence[Event]], sizes: list[int], real: PagedEvents | None = None
    ) -> None:
        self._real = real
        self._page = page
        self._starts = [0, *accumulate(sizes)]
        self._last: tuple[int, Sequence[Event]] = -1, ()

    @property
    def real(self) -> PagedEvents:
        """The same without the fillers."""
        return self if self._real is None else self._real

    def __len__(self) -> int:
        return self._starts[-1]

    def pages(self) -> Iterator[Sequence[Event]]:
        return map(self._page, range(len(self._starts) - 1))

    def __iter__(self) -> Iterator[Event]:
        return chain.from_iterable(self.pages())

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[position] for position in found]
        number, last = bisect_right(self._starts, found) - 1, self._last
        if last[0] != number:
            last = self._last = number, self._page(number)
        return last[1][found - self._starts[number]]
