"""A cassette's name and its file. The file's name is valid on Linux, macOS and Windows, and gives the name back."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import unquote

from tapecheck.errors import CassetteError

SUFFIX = ".json"
BODIES_SUFFIX = ".files"
EVALS = "evals/"  # the folder of the cassettes that `tapecheck eval` records
OUTSIDE_TESTS = "outside-tests"  # in a test suite, the cassette of the calls that no test or fixture makes
FIXTURES = "fixtures"  # under pytest, each folder for the cassettes of fixtures that tests share
_LONGEST_PART = 200
_LONGEST_NAME = 700
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"\\|?*%]|^[. ]|[. ]\Z|\.(?=(json|files)\Z)', re.I)
_PLAIN = re.compile(r"([\w-]{7,}+/)*+[\w-]{7,}+", re.ASCII)  # as made-up names are; too long for a device
_PLAIN_TITLE = re.compile(r"(?!\.\.?\Z)[a-z0-9_.,=+\[\]-]{1,100}")
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|com[\d¹²³]|lpt[\d¹²³]) *(\.|\Z)", re.I)


@lru_cache(maxsize=256)
def file_of(name: str) -> str:
    """The path below the cassette folder, with forward slashes. Raises CassetteError for a name that has none."""
    if len(name) <= _LONGEST_PART and _PLAIN.fullmatch(name):
        return name + SUFFIX
    parts = name.split("/")
    if any(part in ("", ".", "..") for part in parts) or ".." in name.split("\\"):
        raise CassetteError(f"the cassette name {name!r} must be a relative path with no empty, '.' or '..' part")
    try:
        escaped = [_escaped(part) for part in parts]
        sizes = [len(part.encode()) for part in escaped]
    except UnicodeError:
        raise CassetteError(f"the cassette name {name!r} is not UTF-8") from None
    if max(sizes) > _LONGEST_PART or sum(sizes) + len(sizes) > _LONGEST_NAME:
        limits = f"{_LONGEST_PART} bytes for a part, {_LONGEST_NAME} in all"
        raise CassetteError(f"the cassette name {name[:60]!r}... is too long for a file ({limits})")
    return "/".join(escaped) + SUFFIX


def name_of(file: str) -> str:
    return unquote(file.removesuffix(SUFFIX))


def part_for(title: str, shown: Callable[[str], str] = str) -> str:
    """Of a test. A digest tells apart titles that are not shown whole, or would be one file on macOS and Windows."""
    words = shown(title)
    if words == title and _PLAIN_TITLE.fullmatch(title):
        return title
    words = re.sub(r"[^a-z0-9_]+", "-", words.lower())[:80].strip("-")
    return f"{words}-{hashlib.sha256(title.encode(errors='backslashreplace')).hexdigest()[:8]}"


def is_shared_by_tests(name: str) -> bool:
    return name == OUTSIDE_TESTS or name.split("/")[-2:-1] == [FIXTURES]


def is_of_an_eval(name: str) -> bool:
    """No run of the app is expected to use such a cassette."""
    return name.startswith(EVALS)


def _escaped(part: str) -> str:
    escaped = _UNSAFE.sub(lambda match: _percent(match[0]), part)
    if _DEVICE.match(escaped):
        escaped = _percent(escaped[0]) + escaped[1:]
    if not unicodedata.is_normalized("NFC", escaped):  # macOS takes both spellings of é for one
        escaped = "".join(letter if letter.isascii() else _percent(letter) for letter in escaped)
    return escaped


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


class CaseGuard:
    """Refuses a name that differs from another only in letter case: macOS and Windows would make them one file."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def note(self, name: str) -> None:
        for path in _with_folders(file_of(name)):
            self._spellings.setdefault(path.casefold(), path)

    def claim(self, name: str) -> None:
        for path in _with_folders(file_of(name)):
            if (taken := self._spellings.get(path.casefold(), path)) != path:
                raise CassetteError(f"the cassette name {name!r} differs from {taken!r} only in letter case")
        self.note(name)


def _with_folders(file: str) -> list[str]:
    return [file[: match.start()] for match in re.finditer("/", file)] + [file]
