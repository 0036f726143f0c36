"""The pytest plugin. Every pytest run loads this module, so the rest is imported only once it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tapecheck.pytest_plugin.tape import Tape

_MODES = ("record", "replay", "verify", "off")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tapecheck", "record, replay and verify LLM calls")
    group.addoption("--tapecheck", choices=_MODES, help="Run the tests through tapecheck, with one cassette for each.")
    group.addoption(
        "--tapecheck-report",
        action="append",
        default=[],
        metavar="PATH",
        help="Write a .json, .md, .xml or .html report. Repeatable.",
    )
    group.addoption("--tapecheck-config", metavar="PATH", help="Default: tapecheck.toml, else pyproject.toml.")
    parser.addini("tapecheck", f"The mode when --tapecheck is not given: {', '.join(_MODES)}.", default="off")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before any conftest.py is imported, since importing one may build a client."""
    options = early_config.known_args_namespace
    mode = options.tapecheck or early_config.getini("tapecheck")
    if mode not in _MODES:
        raise pytest.UsageError(f"the setting tapecheck is {mode!r}, and must be one of {', '.join(_MODES)}")
    if mode != "off" and not (options.help or options.version):
        from tapecheck.pytest_plugin.start import start

        start(early_config, mode)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "tapecheck(cassette=None, fault=None): name the test's cassette, or bend its answers into a failure."
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    """The fixture is what applies the marker under `tapecheck replay -- pytest`, where this plugin runs no proxy."""
    if isinstance(item, pytest.Function) and item.get_closest_marker("tapecheck"):
        item.fixturenames = ["_tapecheck_marker", *item.fixturenames]


@pytest.fixture
def _tapecheck_marker(request: pytest.FixtureRequest) -> None:
    from tapecheck.pytest_plugin.tape import apply_marker

    apply_marker(request)


@pytest.fixture(name="tape")  # a function of that name would give way to the module, once that is imported
def tape_fixture(request: pytest.FixtureRequest) -> Iterator[Tape]:
    """This test's side of tapecheck: `base_url`, `requests` and `fault(name)`."""
    from tapecheck.pytest_plugin.tape import tape_for

    yield from tape_for(request)
