"""The pending folder: what the last verify saw, redacted, until `accept` takes it.

Each process has a folder of its own there, so joining those of shards is copying them together. In it, `calls.jsonl`
has a line about the run and then one for each call. Large binary bodies lie beside it.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, TypeAdapter, ValidationError

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.reading import CallReader
from tapecheck.cassette.writing import file_name, fingerprint
from tapecheck.errors import BodyError, CassetteError
from tapecheck.model.interaction import Interaction
from tapecheck.model.lazy import lazy
from tapecheck.model.settings import first_mistake
from tapecheck.wire.exact_json import DEEPEST, loads

CALLS = "calls.jsonl"
NamedBy = Literal["marker", "flag"]


@dataclass(eq=False)
class Edition:
    """A cassette as it was when it was read."""

    cassette: Cassette

    @lazy
    def digest(self) -> str:
        """Of the calls alone, so another checkout's line endings are no change, and neither is a renewed age."""
        return hashlib.sha256(b"".join(map(fingerprint, self.cassette.interactions))).hexdigest()[:32]


class About(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)

    version: Literal[1] = 1
    started: AwareDatetime
    resent: bool = False  # the requests came from the cassettes, and not from an app that read the answers
    shard: str | None = None
    group: str | None = None  # equal for the processes of one test run

    def goes_with(self, other: About) -> bool:
        """Whether the two are parts of one verify, even if one ended before the other began."""
        if self.shard and other.shard:
            return self.shard != other.shard and self.shard.partition("/")[2] == other.shard.partition("/")[2]
        return self.group is not None and self.group == other.group


@dataclass
class Pairing:
    cassette: str
    index: int | None = None  # of the recording; None for a call that has none
    edition: str | None = None
    problem: str | None = None  # why the call could not be checked
    test: str | None = None  # that made the call, under the pytest plugin
    named_by: NamedBy | None = None  # what named the cassette, where record would need the same

    def scrubbed(self, clean: Callable[[str], str]) -> Pairing:
        """The name of a cassette that exists must stay as it is."""
        cassette = clean(self.cassette) if self.index is None else self.cassette
        problem, test = (text and clean(text) for text in (self.problem, self.test))
        return replace(self, cassette=cassette, problem=problem, test=test)


@dataclass(frozen=True, slots=True)
class PendingRun:
    about: About
    calls: list[tuple[Pairing, Interaction]]


def read_pending(folder: Path, max_body_bytes: int) -> list[PendingRun]:
    """The runs at any depth below the folder, oldest first. It trusts nothing there, and raises CassetteError."""
    paths = [Path(parent, CALLS) for parent, _, files in os.walk(folder) if CALLS in files]
    runs = (_read_run(path, max_body_bytes) for path in sorted(paths))
    return sorted(filter(None, runs), key=lambda run: run.about.started)


def _read_run(path: Path, max_body_bytes: int) -> PendingRun | None:
    lines = list(read_lines(path, max_body_bytes))
    calls = [line for line in lines if not isinstance(line, About)]
    return PendingRun(lines[0], calls) if lines and isinstance(lines[0], About) else None


def read_lines(path: Path, max_body_bytes: int) -> Iterator[About | tuple[Pairing, Interaction]]:
    def read_body(name: str) -> bytes:
        with _opened(path.with_name(name)) as file:
            content = file.read(max_body_bytes + 1)
        if file_name(content) != name:
            raise ValueError(f"{name} has changed since it was written, or is past limits.max_body_bytes")
        return content

    number, reader, pairings = 1, CallReader(read_body), TypeAdapter(Pairing)
    try:
        for line in _lines(path, 8 * max_body_bytes):  # two bodies, with their escapes and framing
            document = loads(line, DEEPEST + 10)
            if number == 1:
                yield About.model_validate(document)
            else:
                pairing = pairings.validate_python(document)
                call = reader.call_in_line(document.get("call"), len(line))
                call.response.body.encode()  # what cannot be replayed must not get into a cassette
                yield pairing, call
            number += 1
    except OSError as error:
        raise CassetteError(f"{path}: cannot read {error.filename}: {error.strerror}") from None
    except ValidationError as error:
        raise CassetteError(f"{path}: line {number}: at {first_mistake(error)}") from None
    except (ValueError, OverflowError, BodyError) as error:
        raise CassetteError(f"{path}: line {number}: {error}") from None


def _lines(path: Path, longest: int) -> Iterator[bytes]:
    """Without a last line that a killed run left unfinished."""
    with _opened(path) as file:
        while line := file.readline(longest):
            if line.endswith(b"\n"):
                yield line
            elif len(line) == longest:
                raise ValueError("it is longer than limits.max_body_bytes allows")


def _opened(path: Path) -> IO[bytes]:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise ValueError(f"{path.name} is a link or a device, and verify writes only plain files")
    return path.open("rb")
