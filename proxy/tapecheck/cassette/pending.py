"""The pending folder: what the last verify saw, redacted, until `accept` takes it.

Each process has a folder of its own there, so joining those of shards is copying them together. In it, `calls.jsonl`
has a line about the run and then one for each call. Large binary bodies lie beside it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from tapecheck.cassette import disk
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.reading import read_cassette
from tapecheck.cassette.schema import VERSION
from tapecheck.cassette.writing import Files, file_name, fingerprint, stored_interaction
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError, CassetteError
from tapecheck.model.interaction import Interaction
from tapecheck.model.lazy import lazy
from tapecheck.model.settings import first_mistake
from tapecheck.wire.exact_json import DEEPEST, dumps, loads

if TYPE_CHECKING:
    from filelock import BaseFileLock

_CALLS = "calls.jsonl"
_RUN_FOLDER = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")


@dataclass(eq=False)
class Edition:
    """A cassette as it was when it was read."""

    cassette: Cassette

    @lazy
    def digest(self) -> str:
        """Of the calls alone, so another checkout's line endings are no change, and neither is a renewed age."""
        return hashlib.sha256(b"".join(map(fingerprint, self.cassette.interactions))).hexdigest()[:32]


class _Line(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)


class About(_Line):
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


class Pairing(_Line):
    cassette: str
    index: int | None = None  # of the recording; None for a call that has none
    edition: str | None = None
    problem: str | None = None  # why the call could not be checked


@dataclass(frozen=True, slots=True)
class PendingRun:
    about: About
    calls: list[tuple[Pairing, Interaction]]


class PendingWriter:
    """Its methods raise OSError."""

    def __init__(self, folder: Path, *, resent: bool, shard: str | None, group: str | None) -> None:
        self._about = About(started=datetime.now(UTC), resent=resent, shard=shard, group=group)
        self._own = folder / f"{self._about.started:%Y%m%dT%H%M%SZ}-{os.urandom(6).hex()}"
        self._open = contextlib.ExitStack()
        self._file: IO[bytes] | None = None

    def clear_older(self) -> None:
        """Removes what earlier runs left, and nothing that a run did not put there."""
        folder = self._own.parent
        if not folder.is_dir():
            return
        with disk.locked(folder):
            for other in [Path(parent) for parent, _, _ in os.walk(folder)][1:]:
                if _RUN_FOLDER.fullmatch(other.name) and other.exists() and not self._spares(other):
                    shutil.rmtree(other)

    def add(self, pairing: Pairing, call: View) -> None:
        file = self._file or self._begin()
        text, bodies = call.derived_or_fresh(written)
        for name, content in bodies.items():
            (self._own / name).write_bytes(content)
        members = dumps({name: value for name, value in vars(pairing).items() if value is not None})
        file.writelines([members[:-1], b',"call":', text, b"}\n"])
        file.flush()  # a run that is killed has still paid for it

    def close(self) -> None:
        self._open.close()

    def _begin(self) -> IO[bytes]:
        with disk.locked(self._own.parent):
            self._own.mkdir()
            self._open.enter_context(_lock_of(self._own))
        (self._own / ".gitignore").write_text("*\n", encoding="utf-8")
        self._file = self._open.enter_context((self._own / _CALLS).open("xb"))
        self._file.write(self._about.model_dump_json(exclude_none=True).encode() + b"\n")
        return self._file

    def _spares(self, other: Path) -> bool:
        try:
            with _lock_of(other), (other / _CALLS).open("rb") as file:
                return self._about.goes_with(About.model_validate_json(file.readline(4096)))
        except TimeoutError:  # it is still running
            return True
        except (OSError, ValueError):
            return False


def written(call: View) -> tuple[bytes, Files]:
    """The call as it stands in its line, and the bodies that lie beside it."""
    bodies: Files = {}
    return dumps(stored_interaction(call.interaction, bodies)), bodies


def _lock_of(run: Path) -> BaseFileLock:
    from filelock import FileLock

    return FileLock(run / ".lock", timeout=0, thread_local=False)


def read_pending(folder: Path, max_body_bytes: int) -> list[PendingRun]:
    """The runs at any depth below the folder, oldest first. It trusts nothing there, and raises CassetteError."""
    paths = [Path(parent, _CALLS) for parent, _, files in os.walk(folder) if _CALLS in files]
    runs = (_read_run(path, max_body_bytes) for path in sorted(paths))
    return sorted(filter(None, runs), key=lambda run: run.about.started)


def _read_run(path: Path, max_body_bytes: int) -> PendingRun | None:
    def read_body(name: str) -> bytes:
        with _opened(path.with_name(name)) as file:
            content = file.read(max_body_bytes + 1)
        if file_name(content) != name:
            raise ValueError(f"{name} has changed since it was written, or is past limits.max_body_bytes")
        return content

    about, calls, number = None, [], 1
    try:
        for line in _lines(path, 8 * max_body_bytes):  # two bodies, with their escapes and framing
            document = loads(line, DEEPEST + 10)
            if about is None:
                about = About.model_validate(document)
            else:
                pairing = Pairing.model_validate(document)
                alone = dumps({"version": VERSION, "interactions": [document.get("call")]})
                call = read_cassette(pairing.cassette, alone, read_body).interactions[0]
                call.response.body.encode()  # what cannot be replayed must not get into a cassette
                calls.append((pairing, call))
            number += 1
    except OSError as error:
        raise CassetteError(f"{path}: cannot read {error.filename}: {error.strerror}") from None
    except ValidationError as error:
        raise CassetteError(f"{path}: line {number}: at {first_mistake(error)}") from None
    except (ValueError, OverflowError, BodyError) as error:
        raise CassetteError(f"{path}: line {number}: {error}") from None
    return PendingRun(about, calls) if about else None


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
