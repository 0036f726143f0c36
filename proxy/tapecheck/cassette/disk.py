"""Writing that survives a crash, a full disk and a second writer."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Call it under `locked`. The scratch file then needs just one name, so crashes cannot pile them up."""
    scratch = path.with_name(".saving.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        scratch.unlink(missing_ok=True)
        with scratch.open("xb") as file:
            file.write(content)
            if path.exists():  # only then can a power cut cost something that was there before
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            scratch.unlink()
        raise


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes and threads out of the folder. The system lets go when a process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(folder / ".lock"):
            yield
    else:
        import fcntl

        # Locking the folder itself leaves no lock file to end up in a commit.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
