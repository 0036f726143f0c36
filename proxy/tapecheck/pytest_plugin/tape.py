"""The fixture `tape` and the marker, with the plugin's own proxy or under `tapecheck MODE -- pytest`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

import pytest

from tapecheck.config import OWN_URL
from tapecheck.errors import TapecheckError
from tapecheck.pytest_plugin.names import PLUGIN_NAME, marker_of
from tapecheck.run.remote import control


class OuterProxy(NamedTuple):
    """That of `tapecheck MODE -- pytest`, seen from inside pytest."""

    url: str
    mode: str


def outer_proxy() -> OuterProxy | None:
    if url := os.environ.get(OWN_URL):
        with contextlib.suppress(TapecheckError, LookupError, TypeError):
            return OuterProxy(url, control(url, "GET", "health")["mode"])
    return None


class Tape:
    def __init__(self, base_url: str, listing: Callable[[], list[Any]], set_fault: Callable[[str], None]) -> None:
        self.base_url = base_url
        self._listing = listing
        self._set_fault = set_fault

    @property
    def requests(self) -> list[dict[str, Any]]:
        """What the test has sent so far, redacted, each with `cassette`, `method`, `path` and `body`."""
        return self._listing()

    def fault(self, name: str) -> None:
        """Bends the answers to the test's next calls into a failure. `NAME@2` is for the second call alone."""
        __tracebackhide__ = True
        try:
            self._set_fault(name)
        except TapecheckError as error:
            raise pytest.fail.Exception(f"tapecheck: {error}", pytrace=False) from None


def tape_for(request: pytest.FixtureRequest) -> Iterator[Tape]:
    if testing := request.config.pluginmanager.get_plugin(PLUGIN_NAME):
        yield Tape(testing.suite_run.run.url, testing.requests, testing.set_fault)
    elif outer := outer_proxy():
        yield from _outer_tape(outer, marker_of(request.node).cassette)
    else:
        pytest.skip("it needs tapecheck: run pytest --tapecheck=replay")


def apply_marker(request: pytest.FixtureRequest) -> None:
    marker = marker_of(request.node)
    if marker.fault:
        request.getfixturevalue("tape").fault(marker.fault)
    elif not request.config.pluginmanager.has_plugin(PLUGIN_NAME) and outer_proxy():
        request.getfixturevalue("tape")


def _outer_tape(outer: OuterProxy, cassette: str | None) -> Iterator[Tape]:
    base_url = f"{outer.url}/__tapecheck/cassette/{quote(cassette, safe='')}" if cassette else outer.url
    faults: list[str] = []

    def set_fault(spec: str) -> None:
        if outer.mode != "replay":
            pytest.skip(f"tapecheck: the fault {spec} exists only in replay")
        control(outer.url, "POST", "fault", {"fault": spec})
        faults.append(spec)

    def requests() -> list[Any]:
        """The proxy forgets the oldest. A reset is no way out, as it would also rewind the answers for other tests."""
        now: list[Any] = control(outer.url, "GET", "requests")
        left = next(size for size in range(len(earlier), -1, -1) if now[:size] == earlier[len(earlier) - size :])
        return now[left:]

    earlier = control(outer.url, "GET", "requests")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in list(os.environ.items()):
            if f"{value}/".startswith(f"{outer.url}/"):
                patch.setenv(name, base_url + value.removeprefix(outer.url))
        yield Tape(base_url, requests, set_fault)
    if faults:
        control(outer.url, "DELETE", "fault")
