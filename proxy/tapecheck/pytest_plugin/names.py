"""The cassette of a test or a fixture. A name depends on nothing else that the run collects."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

import pytest

from tapecheck.cassette.names import FIXTURES, OUTSIDE_TESTS, file_of, part_for
from tapecheck.core.context import Context
from tapecheck.errors import CassetteError

PLUGIN_NAME = "tapecheck-run"  # of the hooks that exist only while the plugin is on


class Marker(NamedTuple):
    cassette: str | None = None
    fault: str | None = None


def marker_of(node: pytest.Item) -> Marker:
    """The nearest marker wins for each of the two, so a module can name the cassette and a test the fault."""
    cassette = fault = None
    for mark in node.iter_markers("tapecheck"):
        values = [*mark.args, *mark.kwargs.values()]
        try:
            given = Marker(*mark.args, **mark.kwargs)
        except TypeError:
            given = None
        if given is None or not all(value is None or isinstance(value, str) for value in values):
            pytest.fail('the marker is tapecheck(cassette="NAME", fault="NAME"), with either or both', pytrace=False)
        cassette, fault = cassette or given.cassette, fault or given.fault
    try:
        file_of(cassette or OUTSIDE_TESTS)
    except CassetteError as error:
        raise pytest.fail.Exception(f"tapecheck: {error}", pytrace=False) from None
    return Marker(cassette, fault)


def cassette_named_by(item: pytest.Item) -> str | None:
    with contextlib.suppress(pytest.fail.Exception):  # the test's own set-up reports a bad marker
        return marker_of(item).cassette
    return None


def classes_of(node: pytest.Item | pytest.Collector) -> list[str]:
    return [parent.name for parent in node.listchain() if isinstance(parent, pytest.Class)]


class CassetteNames:
    def __init__(self, root: Path, context: Context) -> None:
        self._root = root
        self._context = context

    def of_test(self, item: pytest.Item) -> str:
        """Such as `tests/test_billing/TestRefund/test_partial[eur]`."""
        return self._joined(item, item.name)

    def of_fixture(self, request: pytest.FixtureRequest) -> str:
        """Such as `tests/test_billing/fixtures/corpus`, by the module, class or session that shares it."""
        number = f"[{request.param_index}]" if hasattr(request, "param") else ""  # type: ignore[attr-defined]
        return self._joined(request.node, f"{request.fixturename}{number}", FIXTURES)

    def _joined(self, node: pytest.Item | pytest.Collector, name: str, *between: str) -> str:
        path = node.path if node.path.is_relative_to(self._root) else self._root / node.path.name
        folders = [] if isinstance(node, pytest.Session) else list(path.relative_to(self._root).parts)
        above = [*(folder.removesuffix(".py") for folder in folders), *classes_of(node), *between]
        redactor = self._context.redactor
        title = redactor.name(name)
        as_released = redactor.name("/".join([*above, part_for(title)]))
        today = redactor.name("/".join([*above, part_for(title, redactor.title)]))
        return as_released if as_released != today and self._context.is_stored(as_released) else today
