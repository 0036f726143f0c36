"""The cassette folder."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from tapecheck.cassette import disk, formats, heads, names
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.reading import parsed, read_cassette
from tapecheck.cassette.writing import Files, cassette_text, file_name, fingerprint
from tapecheck.errors import CassetteError

Signature = tuple[int, int, int]  # changes whenever the file does
_BINARY: int = getattr(os, "O_BINARY", 0)  # Windows would hide the CRs


def signature_of(path: str | Path) -> Signature | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def read_file(path: Path | str, name: str | None = None) -> Cassette:
    """Any cassette file, in a folder or not."""

    def read_body(file: str) -> bytes:
        body_path = _bodies_of(path) / file
        content = body_path.read_bytes()
        if file_name(content) != file:
            raise ValueError(f"{body_path} has changed since it was recorded; tell git that *.bin is binary")
        return content

    try:
        with open(path, "rb", buffering=0) as file:
            raw = file.read()
        return read_cassette(name or names.name_of(Path(path).name), raw, read_body)
    except OSError as error:
        raise CassetteError(f"{path}: cannot read {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise CassetteError(f"{path}: {error}") from None


def size_of(path: Path | str) -> int:
    """With the large bodies that lie beside the file."""
    return sum(map(os.path.getsize, [path, *_bodies_of(path).glob("*.bin")]))


def write_file(path: Path | str, cassette: Cassette, *, migrate: bool = False) -> bool:
    """Call it with the folder locked. Returns whether the file changed.

    A file in an older format stays in it while its calls stay the same, unless it is to `migrate`.
    """
    try:
        if not os.path.exists(path):
            return _write(path, cassette, is_new=True)
        if not migrate and (old := _older_file_with_calls_of(cassette, path)):
            return _renew(path, old.oldest, cassette.oldest)
        return _write(path, cassette, is_new=False)
    except OSError as error:
        raise CassetteError(f"{path}: cannot write it: {error.strerror}") from None


def _write(path: Path | str, cassette: Cassette, *, is_new: bool) -> bool:
    files: Files = {}
    text = cassette_text(cassette, files)
    if not is_new:
        if b"\r\n" in _start_of(path):  # such a checkout must not show every line as changed
            text = text.replace(b"\n", b"\r\n")
        if _holds(path, text):
            return False
    # The bodies go first and leave last, so that the cassette is whole at every moment.
    for file, content in files.items():
        if not (_bodies_of(path) / file).exists():
            disk.write_atomically(_bodies_of(path) / file, content)
    disk.write_atomically(path, text)
    if not is_new:
        _remove_bodies(path, files)
    return True


def _holds(path: Path | str, text: bytes) -> bool:
    """By digest, so that a huge file is not in memory twice."""
    if os.path.getsize(path) != len(text):
        return False
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest() == hashlib.sha256(text).digest()


def _older_file_with_calls_of(cassette: Cassette, path: Path | str) -> Cassette | None:
    try:
        stored = None if _is_newest(path) else read_file(path)
    except (ValueError, CassetteError):
        return None
    if stored is None or len(stored.interactions) != len(cassette.interactions):
        return None
    pairs = zip(stored.interactions, cassette.interactions, strict=True)
    return stored if all(fingerprint(old) == fingerprint(new) for old, new in pairs) else None


def _renew(path: Path | str, was: date | None, day: date | None) -> bool:
    if day is None or day == was:
        return False
    disk.write_atomically(path, heads.with_checked(Path(path).read_bytes(), day))
    return True


def _is_newest(path: Path | str) -> bool:
    version = heads.version_in(_start_of(path)) or formats.version_of(parsed(Path(path).read_bytes()))
    return version == formats.NEWEST


def _start_of(path: Path | str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | _BINARY)  # cheaper than `open`, which counts in a large folder
    try:
        return os.read(descriptor, heads.SIZE)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._prefix = os.path.join(folder, "")
        self._writable: set[str] = set()

    def path(self, name: str) -> Path:
        return self.folder / names.file_of(name)

    def location(self, name: str) -> str:
        """The path as text. Making a Path costs more than reading a small file does."""
        return self._prefix + names.file_of(name)

    def names(self) -> list[str]:
        return sorted(self.walk())

    def walk(self) -> Iterator[str]:
        """The names as the system lists them, without waiting for the whole of a large folder."""
        return map(self._name, self._files())

    def heads(self) -> Iterator[heads.Head]:
        """Of each cassette, as soon as it is found. It reads only the start of each file."""
        for file in self._files():
            path = self._prefix + file
            try:
                head = heads.head_in(_start_of(path))
                if head is None:
                    cassette = read_file(path)
                    head = heads.Head(sorted(cassette.hosts), cassette.has_sockets)
            except (OSError, CassetteError):  # whoever reads the cassettes reports it
                continue
            yield head

    def exists(self, name: str) -> bool:
        return os.path.exists(self.location(name))

    def read(self, name: str) -> Cassette:
        """Raises CassetteError if the file is missing or damaged."""
        return read_file(self.location(name), name)

    def read_or_empty(self, name: str) -> Cassette:
        return self.read(name) if self.exists(name) else Cassette(name)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold it from reading a cassette until it is written again. It is not re-entrant."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(disk.locked(self.folder))
            except OSError as error:
                raise CassetteError(f"{self.folder}: cannot write there: {error.strerror}") from None
            yield

    def check_writable(self, name: str | None = None) -> None:
        """Of the folder that a cassette lies in or, with no name, of the store's own. Raises CassetteError."""
        below = names.file_of(name).rpartition("/")[0] if name else ""
        if below not in self._writable:
            try:
                disk.check_writable(self.folder / below)
            except OSError as error:
                raise CassetteError(f"{error.filename}: cannot write there: {error.strerror}") from None
            self._writable.add(below)

    def has_read_only_folders(self) -> bool:
        """Among those directly inside, where the cassettes of unnamed calls lie."""
        return not all(os.access(folder, os.W_OK) for folder in self.folder.glob("*/"))

    def check_inside(self, name: str) -> None:
        if not self.path(name).resolve().is_relative_to(self.folder.resolve()):
            raise CassetteError(f"the cassette name {name!r} leads out of {self.folder} through a link")

    def write(self, cassette: Cassette) -> bool:
        """Call it under `locked`. Returns whether the file changed."""
        return write_file(self.location(cassette.name), cassette)

    def migrate(self, name: str) -> bool:
        """Call it under `locked`. Returns whether the file had an older format."""
        cassette = self.read(name)
        if _is_newest(self.path(name)):
            return False
        return write_file(self.path(name).resolve(), cassette, migrate=True)

    def delete(self, name: str) -> None:
        """Call it under `locked`."""
        try:
            disk.remove(self.path(name))
            _remove_bodies(self.path(name), {})
        except OSError as error:
            raise CassetteError(f"{self.path(name)}: cannot delete it: {error.strerror}") from None

    def _files(self, below: str = "") -> Iterator[str]:
        try:
            with os.scandir(self.folder / below) as entries:
                for entry in entries:
                    if entry.name[0] == "." or entry.name.endswith(names.BODIES_SUFFIX):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        yield from self._files(f"{below}{entry.name}/")
                    elif entry.name.endswith(names.SUFFIX):
                        yield below + entry.name
        except FileNotFoundError:
            return
        except NotADirectoryError:
            raise CassetteError(f"{self.folder}: the cassette folder is a file") from None
        except OSError as error:
            raise CassetteError(f"{self.folder / below}: cannot list it: {error.strerror}") from None

    def _name(self, file: str) -> str:
        name = names.name_of(file)
        if (proper := names.file_of(name)) != file:
            raise CassetteError(f"{self.folder / file}: not every system can hold this name; rename it to {proper}")
        return name


def _bodies_of(path: Path | str) -> Path:
    return Path(path).with_suffix(names.BODIES_SUFFIX)


def _remove_bodies(path: Path | str, keep: Files) -> None:
    for file in _bodies_of(path).glob("*.bin"):
        if file.name not in keep:
            disk.remove(file)
    with contextlib.suppress(OSError):
        _bodies_of(path).rmdir()
