"""The reports of eval and compare, for the terminal and as files."""

from __future__ import annotations

from pathlib import Path

from tapecheck.errors import TapecheckError


def write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise TapecheckError(f"cannot write the report {path}: {error.strerror}") from None
