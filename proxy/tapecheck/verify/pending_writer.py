"""Writes one verify's part of the pending folder, and clears away those of earlier ones."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tapecheck.cassette import disk
from tapecheck.cassette.writing import Files, LineWriter
from tapecheck.dialects.view import View
from tapecheck.errors import CassetteError
from tapecheck.redact import Redactor
from tapecheck.verify.pending import CALLS, About, Pairing, read_lines
from tapecheck.wire.exact_json import dumps

if TYPE_CHECKING:
    from filelock import BaseFileLock

_RUN_FOLDER = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")
_Written = tuple[bytes, Files]  # a call as it stands in its line, and the bodies that lie beside it


class PendingWriter:
    """Its methods raise OSError."""

    def __init__(self, folder: Path, *, resent: bool, shard: str | None, group: str | None) -> None:
        self._about = About(started=datetime.now(UTC), resent=resent, shard=shard, group=group)
        self._own = folder / f"{self._about.started:%Y%m%dT%H%M%SZ}-{os.urandom(6).hex()}"
        self._open = contextlib.ExitStack()
        self._file: IO[bytes] | None = None
        self._lines = LineWriter()
        self._ready: tuple[View, _Written] | None = None

    @classmethod
    def of_ended(cls, run: Path) -> PendingWriter:
        """For the part that another process has written, to redact that again."""
        writer = cls(run.parent, resent=False, shard=None, group=None)
        with (run / CALLS).open("rb") as file:
            writer._own, writer._about, writer._file = run, About.model_validate_json(file.readline()), file
        return writer

    @property
    def folder(self) -> Path | None:
        """None until it has a call."""
        return self._own if self._file else None

    def clear_older(self) -> None:
        """Removes what earlier runs left, and nothing that a run did not put there."""
        folder = self._own.parent
        if not folder.is_dir():
            return
        with disk.locked(folder):
            for other in [Path(parent) for parent, _, _ in os.walk(folder)][1:]:
                if _RUN_FOLDER.fullmatch(other.name) and other.exists() and not self._spares(other):
                    shutil.rmtree(other)

    def read_ahead(self, call: View) -> None:
        """Does the slow part of the `add` that is expected next, and touches no file."""
        self._ready = call, self._written(call)

    def add(self, pairing: Pairing, call: View) -> None:
        file = self._file or self._begin()
        self._write(file, pairing, call)
        file.flush()  # a run that is killed has still paid for it

    def redact_again(self, redactor: Redactor, max_body_bytes: int) -> None:
        """For the end of a run. If that fails, the calls are deleted, since they may hold a secret."""
        if self._file is None:
            return
        self._file.close()
        self._lines.start_over()
        path, scratch = self._own / CALLS, self._own / ".saving.tmp"
        unused = {body.name for body in self._own.glob("*.bin")}
        clean = redactor.in_hindsight()
        try:
            with scratch.open("xb") as file:
                file.write(self._first_line())
                for line in read_lines(path, max_body_bytes):
                    if not isinstance(line, About):
                        pairing, call = line
                        unused -= self._write(file, pairing.scrubbed(clean), View(redactor.again(call))).keys()
            disk.replace(scratch, path)
        except (OSError, CassetteError) as error:
            unused = {file.name for file in self._own.glob("[!.]*")} | {scratch.name}
            raise error if isinstance(error, OSError) else OSError(0, str(error)) from None
        finally:
            for name in unused:
                disk.remove(self._own / name)

    def close(self) -> None:
        self._open.close()

    def discard(self) -> None:
        """After a failure, since a secret that comes later could no longer be taken out. It raises nothing."""
        with contextlib.suppress(OSError):
            self.close()
        shutil.rmtree(self._own, ignore_errors=True)

    def _write(self, file: IO[bytes], pairing: Pairing, call: View) -> Files:
        text, bodies = self._written(call)
        for name, content in bodies.items():
            (self._own / name).write_bytes(content)
        file.writelines([dumps(vars(pairing))[:-1], b',"call":', text, b"}\n"])
        return bodies

    def _written(self, call: View) -> _Written:
        ready, self._ready = self._ready, None
        if ready and ready[0] is call:
            return ready[1]
        if ready:  # it never got into the file
            self._lines.start_over()
        bodies: Files = {}
        return self._lines.text_of(call.interaction, bodies), bodies

    def _first_line(self) -> bytes:
        return self._about.model_dump_json(exclude_none=True).encode() + b"\n"

    def _begin(self) -> IO[bytes]:
        with disk.locked(self._own.parent):
            disk.make_unseen_by_git(self._own)
            self._open.enter_context(_lock_of(self._own))
        self._file = self._open.enter_context((self._own / CALLS).open("xb"))
        self._file.write(self._first_line())
        return self._file

    def _spares(self, other: Path) -> bool:
        try:
            with _lock_of(other), (other / CALLS).open("rb") as file:
                return self._about.goes_with(About.model_validate_json(file.readline(4096)))
        except TimeoutError:  # it is still running
            return True
        except (OSError, ValueError):
            return False


def _lock_of(run: Path) -> BaseFileLock:
    from filelock import FileLock

    return FileLock(run / ".lock", timeout=0, thread_local=False)
