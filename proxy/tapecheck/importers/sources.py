"""Finds the files to import, names their cassettes, and tells their kind by content."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tapecheck.config.file import text_of
from tapecheck.dialects.loose import at
from tapecheck.errors import LimitError
from tapecheck.importers import safe_yaml
from tapecheck.importers.foreign import ForeignCall, har_call, vcr_call
from tapecheck.wire.exact_json import DEEPEST, loads

LARGEST_FILE = 256 << 20
_SUFFIXES = (".yaml", ".yml", ".har", ".json")


class NoRecordingError(ValueError):
    """A well-formed file that none of the other tools wrote."""


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    name: str  # of its cassette
    is_given: bool  # as against found in a folder

    def entries(self) -> tuple[list[Any], Callable[[Any], ForeignCall]]:
        """The file's entries, and what reads one of them. Raises ValueError with the reason."""
        document = _document(self.path)
        kinds = (
            (at(document, "log", "entries"), har_call),
            (at(document, "http_interactions"), vcr_call),
            (at(document, "interactions"), vcr_call),
        )
        for entries, read in kinds:
            if isinstance(entries, list):
                with contextlib.suppress(LookupError, TypeError):
                    if "recorded" in entries[0] and "path" in entries[0]["request"]:
                        raise NoRecordingError("it is a tapecheck cassette already")
                return entries, read
        raise NoRecordingError("it is no vcrpy, Ruby VCR or HAR recording: it has no list of interactions or entries")


def sources_in(path: Path) -> Iterator[Source]:
    """A file's cassette is named after it. A folder's files keep their place below the folder."""
    if not path.is_dir():
        yield Source(path, _name(Path(path.absolute().parent.name, path.name)).rpartition("/")[2], is_given=True)
        return
    for file in sorted(path.rglob("*")):
        relative = file.relative_to(path)
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not any(part[0] == "." for part in relative.parts):
            yield Source(file, _name(relative), is_given=False)


def _name(file: Path) -> str:
    if file.name == "recording.har" and file.parent.name:  # Polly's name for every file
        return file.parent.as_posix()
    return (file.with_suffix("") if file.suffix.lower() in _SUFFIXES else file).as_posix()


def _document(path: Path) -> Any:
    text = text_of(path, LARGEST_FILE)
    if not text.strip():
        raise ValueError("it is empty")
    if not text.lstrip().startswith("{"):
        return safe_yaml.load(text)
    try:
        return loads(text)
    except LimitError:
        raise ValueError(f"it is nested more than {DEEPEST} levels deep") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
