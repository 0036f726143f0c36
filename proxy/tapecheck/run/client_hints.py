"""Which client an app had when it was recorded, where the variables that tapecheck sets would leave that open."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path

from tapecheck.core.context import Context
from tapecheck.dialects.quirks import choice_of_client
from tapecheck.errors import CassetteError
from tapecheck.model.lazy import lazy

_MOST_CASSETTES = 200  # reading more would slow the start
_MOST_BYTES = 32 << 10  # of each
_PATH = re.compile(rb'"path":\s*"/([^/"]+)/')


class CassetteSample:
    """The start of the cassette that `--name` gives, or else of some of the folder's. It is read when first asked."""

    def __init__(self, context: Context) -> None:
        self._store, self._name = context.store, context.settings.name

    def has_calls_below(self, pattern: str) -> bool:
        """The pattern is for the first segment of a path."""
        return any(re.fullmatch(pattern, segment) for segment in self._first_segments)

    def only_value_of(self, field: str) -> str | None:
        """Of a field in the calls' queries, unless they disagree."""
        pattern = re.compile(rb'"query":\s*"(?:[^"]*&)?%b=([\w.-]+)' % re.escape(field).encode())
        values = {value for start in self._starts for value in pattern.findall(start)}
        return values.pop().decode() if len(values) == 1 else None

    @lazy
    def _first_segments(self) -> set[str]:
        return {segment.decode(errors="replace") for start in self._starts for segment in _PATH.findall(start)}

    @lazy
    def _starts(self) -> list[bytes]:
        store, starts = self._store, []
        with contextlib.suppress(OSError, CassetteError):  # whoever reads the cassettes reports it
            is_named = self._name and store.exists(self._name)
            for name in [self._name or ""] if is_named else itertools.islice(store.walk(), _MOST_CASSETTES):
                with open(store.location(name), "rb") as file:
                    starts.append(file.read(_MOST_BYTES))
        return starts


def variables_to_tell_apart(context: Context, sample: CassetteSample, is_live: bool) -> dict[str, str]:
    """Those that the user has not set."""
    variables, dotenv = choice_of_client(context.environment, sample, is_live), dotenv_text(Path())
    return {name: value for name, value in variables.items() if not (context.environment.get(name) or name in dotenv)}


def dotenv_text(folder: Path) -> str:
    """A variable that `.env` names is best left unset, or the app could not load it from there."""
    try:
        return (folder / ".env").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
