"""Multipart bodies, cut into their parts' headers and bytes."""

from __future__ import annotations

import re
from urllib.parse import unquote

from tapecheck.errors import LimitError

RawPart = tuple[dict[str, str], bytes]
MOST_PARTS = 10_000
MOST_HEADER_BYTES = 16_384
# Not the email package's parser: that one takes quadratic time, and raises on some extended parameters.
_PARAMETER = re.compile(r';\s*+([^\s=;]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^;]*+))')
_QUOTED_PAIR = re.compile(r'\\(["\\])')


def parameter(header: str, name: str) -> str | None:
    """A parameter of a header's value, such as a content type's `boundary`."""
    extended = None
    for key, quoted, bare in _PARAMETER.findall(header):
        value: str = _QUOTED_PAIR.sub(r"\1", quoted) or bare.strip()
        if key.lower() == name:
            return value
        if key.lower() == f"{name}*":  # charset'language'text, and RFC 8187 allows only UTF-8
            extended = unquote(value.split("'", 2)[-1], errors="backslashreplace")
    return extended


def read(raw: bytes, boundary: str) -> list[RawPart]:
    """Raises ValueError if the body is not well formed."""
    delimiter = b"\r\n--" + boundary.encode()
    opening = delimiter[2:]
    position = len(opening) if raw.startswith(opening) else raw.index(delimiter) + len(delimiter)
    parts: list[RawPart] = []
    while not raw.startswith(b"--", position):
        end = raw.index(delimiter, position)
        if not raw.startswith(b"\r\n", position):
            raise ValueError("text follows a boundary")
        blank_line = raw.index(b"\r\n\r\n", position, end + 2)
        if len(parts) == MOST_PARTS:
            raise LimitError(f"it has more than {MOST_PARTS:,} parts")
        if blank_line - position > MOST_HEADER_BYTES:
            raise LimitError(f"a part's headers are larger than {MOST_HEADER_BYTES:,} bytes")
        lines = raw[position + 2 : blank_line].decode().split("\r\n") if blank_line > position else []
        headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        if len(headers) < len(lines) or not all(":" in line for line in lines):
            raise ValueError("a part's headers are malformed")
        parts.append((headers, raw[blank_line + 4 : end]))
        position = end + len(delimiter)
    return parts


def write(parts: list[RawPart], boundary: str) -> bytes:
    pieces = []
    for headers, content in parts:
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        pieces += [f"--{boundary}\r\n{head}\r\n".encode(), content, b"\r\n"]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()])
