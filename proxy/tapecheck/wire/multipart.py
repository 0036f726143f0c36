"""Multipart bodies, cut into their parts' headers and bytes."""

from __future__ import annotations

from email.message import Message
from email.utils import collapse_rfc2231_value

RawPart = tuple[dict[str, str], bytes]


def parameter(header: str, name: str) -> str | None:
    """A parameter of a header's value, such as a content type's `boundary`."""
    message = Message()
    message["value"] = header
    found = message.get_param(name, header="value")
    return None if found is None else collapse_rfc2231_value(found)


def read(raw: bytes, boundary: str) -> list[RawPart]:
    """Raises ValueError if the body is not well formed."""
    delimiter = b"\r\n--" + boundary.encode()
    opening = delimiter[2:]
    position = len(opening) if raw.startswith(opening) else raw.index(delimiter) + len(delimiter)
    parts = []
    while not raw.startswith(b"--", position):
        end = raw.index(delimiter, position)
        if not raw.startswith(b"\r\n", position):
            raise ValueError("text follows a boundary")
        blank_line = raw.index(b"\r\n\r\n", position, end + 2)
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
