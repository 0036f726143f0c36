"""Builds a response from a stream's deltas, in linear time and without changing the events."""

from __future__ import annotations

from collections.abc import Container

from tapecheck.dialects.loose import Object
from tapecheck.wire.exact_json import Json


class Pieces(list[str]):
    """A string that is still arriving."""


def add(target: Object, delta: Object, texts: Container[str] = ()) -> Object:
    """Strings under a key in `texts` and arrays grow, objects merge, and any other value replaces the earlier one."""
    for key, value in delta.items():
        held = target.get(key)
        if isinstance(value, dict):
            target[key] = add(held if isinstance(held, dict) else {}, value, texts)
        elif isinstance(value, list):
            target[key] = held = held if type(held) is list else []
            held.extend(value)
        elif isinstance(value, str) and key in texts:
            target[key] = held = held if isinstance(held, Pieces) else Pieces([held] if isinstance(held, str) else [])
            held.append(value)
        elif held is None or value not in (None, ""):
            target[key] = value
    return target


def joined(value: Json) -> Json:
    """What `add` built, as plain JSON."""
    if isinstance(value, Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: joined(child) for key, child in value.items()}
    return [joined(child) for child in value] if isinstance(value, list) else value


def in_order(slots: dict[int, Object]) -> list[Object]:
    return [joined(slots[index]) for index in sorted(slots)]
