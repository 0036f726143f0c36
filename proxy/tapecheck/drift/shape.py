"""The structure of answers with their content taken out: what stood at each place, and how often."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tapecheck.dialects.anatomy import Anatomy
from tapecheck.dialects.loose import tag_of
from tapecheck.dialects.view import View
from tapecheck.drift.outline import AnswerOutline, are_numbers
from tapecheck.wire.exact_json import Json, Spelled
from tapecheck.wire.numbers import Vector

_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    Spelled: "number",
    str: "string",
    list: "array",
    Vector: "array",
    dict: "object",
}
# No API names a field like this: it is a number, a date, an id, a file's name or a phrase.
_KEY_IS_DATA = re.compile(r"^[\d/-]|[\s:]|/[^/]{0,40}[\d.]|\d{4}|(\d[A-Za-z]{1,8}){3}")
_DEEPEST = 48  # what lies deeper is data, and would take the walks past Python's recursion limit


class Occurrences:
    """How many instances there were, and in how many answers."""

    __slots__ = ("_last_answer", "answers", "count")

    def __init__(self) -> None:
        self.count = self.answers = 0
        self._last_answer = -1

    def note(self, answer: int) -> None:
        self.count += 1
        if answer != self._last_answer:
            self._last_answer = answer
            self.answers += 1


class ObjectKind(Occurrences):
    """The objects at one place that have the same tag, or none."""

    __slots__ = ("fields", "tag_key", "trail")

    def __init__(self, tag_key: str | None, trail: str) -> None:
        super().__init__()
        self.trail = trail
        self.tag_key = tag_key
        self.fields: dict[str, Node] = {}


class Node(Occurrences):
    """All values at one place."""

    __slots__ = (
        "blanks",
        "depth",
        "filled",
        "has_float",
        "has_fraction",
        "is_map",
        "is_opaque",
        "is_tagged",
        "items",
        "kinds",
        "longest",
        "owner",
        "place",
        "sample",
        "trail",
        "types",
        "valued",
    )

    def __init__(self, place: str, trail: str, anatomy: Anatomy, depth: int = 0, *, repeats: bool) -> None:
        super().__init__()
        self.place = place
        self.trail = trail  # the place with the kinds on the way to it, by which all answers know the same field
        self.owner: str | None = None  # the tag of the objects that have this field
        self.depth = depth
        self.types: set[str] = set()
        self.filled = 0  # instances that held data: not null, not empty, and not made of such alone
        self.valued = Occurrences()  # instances that were not null
        self.blanks = 0  # empty strings
        self.has_float = self.has_fraction = False
        self.sample: Json = None  # the last scalar, by which a renamed field may be known again
        self.kinds: dict[str | None, ObjectKind] = {}
        self.items: Node | None = None  # of arrays, and of objects whose keys are data
        self.longest = 0
        self.is_opaque = depth >= _DEEPEST or self.place in anatomy.opaque
        self.is_map = self.place in anatomy.maps
        self.is_tagged = repeats and self.place not in anatomy.untagged

    @property
    def value_types(self) -> set[str]:
        return self.types - {"null"}

    def below(self) -> Iterator[Node]:
        children = [child for kind in self.kinds.values() for child in kind.fields.values()]
        for child in [*children, self.items] if self.items else children:
            yield child
            yield from child.below()


class Shape:
    """Takes in any number of answers. Of a stream's like events it counts two, since only one, some and all matter."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.root = Node("$", "$", anatomy, repeats=False)  # a body, or each event of a stream
        self._answer = 0

    def take(self, view: View) -> Shape:
        body = view.interaction.response.body
        if not body.is_stream:
            return self.take_value(body.value) if body.form in ("json", "text") else self
        self._answer += 1
        for event in view.derived(AnswerOutline).specimens:
            kind = view.dialect.kind_of(event)
            if kind in self.anatomy.fillers:
                continue
            if isinstance(event.data, dict):
                self.root.note(self._answer)
                self.root.valued.note(self._answer)
                self.root.types.add("object")
                self.root.filled += self._add_object(self.root, event.data, tag_of(event.data)[0], kind, repeats=True)
            elif kind is None and (event.data is not None or event.text):
                self._add(self.root, event.data if event.data is not None else event.text, repeats=True)
        return self

    def take_value(self, value: Json) -> Shape:
        self._answer += 1
        self._add(self.root, value, repeats=False)
        return self

    def _add(self, node: Node, value: Json, repeats: bool) -> bool:
        node.note(self._answer)
        name = _TYPES.get(type(value), "string")
        node.types.add(name)
        if value is not None:
            node.valued.note(self._answer)
        if name not in ("object", "array"):
            if filled := value is not None and value != "":
                node.sample = value
            node.blanks += value == ""
            if isinstance(value, float):
                node.has_float = True
                node.has_fraction |= not value.is_integer()
        elif node.is_opaque:
            filled = bool(value)
        elif name == "array":
            filled = self._add_items(node, value, node.place)
        elif node.is_map:
            filled = self._add_items(node, list(value.values()), f"{node.place}.*")
        else:
            tag_key, tag = tag_of(value) if node.is_tagged else (None, None)
            filled = self._add_object(node, value, tag_key, tag, repeats)
        node.filled += filled
        return filled

    def _add_items(self, node: Node, items: list[Json], place: str) -> bool:
        if not items:
            return False
        if node.items is None:
            node.items = Node(place, f"{node.trail}[]", self.anatomy, node.depth + 1, repeats=True)
        node.longest = max(node.longest, len(items))
        if are_numbers(items):
            items = items[:1]  # an embedding has thousands
        return sum(self._add(node.items, item, True) for item in items) > 0

    def _add_object(self, node: Node, value: Json, tag_key: str | None, tag: str | None, repeats: bool) -> bool:
        kind = node.kinds.get(tag)
        if kind is None:
            kind = node.kinds[tag] = ObjectKind(tag_key, f"{node.trail}<{(tag or '')[:80]}>")
        kind.note(self._answer)
        filled, entries = False, []
        for key, member in value.items():
            child = kind.fields.get(key)
            if child is None:
                if _KEY_IS_DATA.search(key):
                    entries.append(member)
                    continue
                place, trail = f"{node.place}.{key[:80]}", f"{kind.trail}.{key[:80]}"
                child = kind.fields[key] = Node(place, trail, self.anatomy, node.depth + 1, repeats=repeats)
                child.owner = tag
            filled |= self._add(child, member, repeats)
        return self._add_items(node, entries, f"{node.place}.*") or filled


def shape_of(view: View) -> Shape:
    return Shape(view.dialect.anatomy).take(view)


def trails_with_data(root: Node) -> set[str]:
    """Every field that holds data, and every kind of item or event."""
    nodes = [root, *root.below()]
    kinds = {kind.trail for node in nodes for tag, kind in node.kinds.items() if tag}
    return kinds | {node.trail for node in nodes if node.filled}


def sketch(node: Node) -> str:
    """A node as a short text, such as `array of {id, name}`."""
    words = []
    for name in sorted(node.types):
        keys = list(dict.fromkeys(key for kind in node.kinds.values() for key in kind.fields))
        if name == "object" and keys:
            words.append("{" + ", ".join(key[:40] for key in keys[:6]) + (", …}" if len(keys) > 6 else "}"))
        elif name == "array" and not node.is_opaque:
            words.append(f"array of {sketch(node.items)}"[:160] if node.items else "empty array")
        else:
            words.append(name)
    return " or ".join(words)
