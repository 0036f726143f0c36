"""Walks two shapes side by side and lists where they differ. How much each difference matters is judged later."""

from __future__ import annotations

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from tapecheck.dialects.anatomy import COUNTS, LABELS, Anatomy
from tapecheck.drift.evidence import Witnesses
from tapecheck.drift.shape import Node, ObjectKind
from tapecheck.model.paths import step
from tapecheck.model.values import is_wholly_redacted
from tapecheck.wire.exact_json import to_text

What = Literal[
    "gone",
    "gone in some",
    "null",
    "no longer null",
    "blank",
    "emptied",
    "retyped",
    "in parts",
    "fraction",
    "new",
    "new kind",
    "kind gone",
    "kind renamed",
]


@dataclass(frozen=True, slots=True)
class Spot:
    """Where the walk is."""

    path: str = ""  # below the body or the event
    general: str = ""  # the same with a wildcard for each choice of a kind
    event: str | None = None  # the event's kind
    event_selector: str = "[*]"
    in_chunks: bool = False  # like chunks share one answer out among them, so that none need have every field
    parent: str = ""  # the path one step up

    def at(self, more: str) -> Spot:
        general = "[*]" if more.startswith("[?") else more
        return Spot(
            self.path + more, self.general + general, self.event, self.event_selector, self.in_chunks, self.path
        )


@dataclass(frozen=True, slots=True)
class ShapeDifference:
    what: What
    spot: Spot
    was: Node | None
    now: Node | None
    varies: bool = False  # the recording or the evidence shows that it comes and goes
    always: bool = True  # every recorded instance had a value here
    is_tag: bool = False
    kinds: tuple[str, ...] = ()  # a kind that is new or gone; or the old and the new name of one

    @property
    def node(self) -> Node:
        node = self.was or self.now
        assert node is not None
        return node

    @property
    def place(self) -> str:
        """A kind counts as a member of the place where it stands."""
        return f"{self.node.place}.{self.kinds[0]}" if self.what == "kind gone" else self.node.place

    @property
    def trail(self) -> str:
        return self.node.kinds[self.kinds[0]].trail if self.what == "kind gone" else self.node.trail


def differences(
    was: Node, now: Node, anatomy: Anatomy, others: Witnesses[Node], *, stream: bool
) -> list[ShapeDifference]:
    walk = _ShapeWalk(anatomy, was if stream else None)
    walk.values(was, now, Spot(), others)
    return walk.found


def selector(key: str | None, tag: str | None) -> str:
    """The JSONPath step that picks the items of one kind."""
    if key is None or tag is None:
        return "[*]"
    quoted = (
        f"'{tag}'"
        if tag.isprintable() and not {"'", "\\"} & set(tag)
        else to_text(tag.encode(errors="replace").decode())
    )
    return f"[?@.{key}=={quoted}]"


class _ShapeWalk:
    def __init__(self, anatomy: Anatomy, events: Node | None) -> None:
        self.anatomy = anatomy
        self.events = events
        self.found: list[ShapeDifference] = []

    def values(self, was: Node, now: Node, spot: Spot, others: Witnesses[Node], *, listed: bool = False) -> None:
        """`listed` says that the values are an array's items, whose own step is not yet on the path."""
        here = spot.at("[*]") if listed else spot
        novel = now.value_types - was.value_types
        if novel and was.value_types and not self._may_be_anything(was, now):
            varies = others.saw(lambda node: novel <= node.types, lambda node: bool(node.types & was.value_types))
            what: What = "in parts" if self._is_text_among_blocks(was, now) else "retyped"
            self.found.append(ShapeDifference(what, here, was, now, varies))
        if now.has_fraction and "number" in was.types and not was.has_float and was.place in COUNTS:
            varies = others.saw(lambda node: node.has_fraction, lambda node: not node.has_float)
            self.found.append(ShapeDifference("fraction", here, was, now, varies))
        if was.items and now.items:
            inside = replace(here, in_chunks=here.in_chunks and was.longest == 1)
            self.values(was.items, now.items, inside, others.at(lambda node: node.items), listed=True)
        if was.kinds:
            for tag in now.kinds:
                self._kind(was, now, tag, spot, others, listed)
        if was.kinds.keys() - now.kinds.keys() and now.kinds and None not in now.kinds.keys() - was.kinds.keys():
            self._gone_kinds(was, now, here, others)

    def _is_text_among_blocks(self, was: Node, now: Node) -> bool:
        if was.place in self.anatomy.text_or_blocks and was.value_types | now.value_types == {"string", "array"}:
            return any(tag != "text" for node in (was, now) if node.items for tag in node.items.kinds)
        return False

    def _may_be_anything(self, was: Node, now: Node) -> bool:
        # A rule of redaction may be newer than the recording, and makes a string of anything.
        return was.place in self.anatomy.any_type or (now.types == {"string"} and is_wholly_redacted(now.sample))

    def _kind(self, was: Node, now: Node, tag: str | None, spot: Spot, others: Witnesses[Node], listed: bool) -> None:
        new, old = now.kinds[tag], was.kinds.get(tag)
        here = spot.at("[*]") if listed else spot
        if old is not None:
            if was is self.events:
                here = Spot("", "", tag, selector(old.tag_key, tag), in_chunks=tag is None)
            elif listed:
                here = spot.at(selector(old.tag_key, tag))
            self._fields(old, new, here, others.at(lambda node: node.kinds.get(tag)))
        elif tag is None and (like := _untagged_likeness(was, new)):
            self._lost_tag(like, new, here)
        elif None in was.kinds and was is not self.events:
            self._fields(was.kinds[None], new, here, Witnesses())  # the tag is a new field, and no more than that
        elif tag is None or tag not in self.anatomy.kinds:
            earlier = self._earlier_name(was, now, tag) if tag else None
            seen = others.saw(lambda node: tag in node.kinds, lambda node: tag not in node.kinds)
            names = (earlier, tag or "") if earlier else (tag or "",)
            self.found.append(
                ShapeDifference("kind renamed" if earlier else "new kind", here, was, now, seen, kinds=names)
            )

    def _gone_kinds(self, was: Node, now: Node, spot: Spot, others: Witnesses[Node]) -> None:
        renamed = {one.kinds[0] for one in self.found if one.what == "kind renamed" and one.was is was}
        for tag in was.kinds:
            if tag and tag not in now.kinds and tag not in renamed:
                varies = _kind_varies(tag, others)
                self.found.append(ShapeDifference("kind gone", spot, was, now, varies, always=False, kinds=(tag,)))

    def _lost_tag(self, old: ObjectKind, new: ObjectKind, spot: Spot) -> None:
        """Objects of several kinds may now be mixed, so only the tag is compared, and what may have replaced it."""
        alone = _ShapeWalk(self.anatomy, None)
        alone._fields(old, new, spot, Witnesses())
        for one in alone.found:
            if one.spot == spot.at(step(old.tag_key or "")):
                self.found.append(replace(one, is_tag=True))
            elif one.what == "new":
                self.found.append(replace(one, varies=True))

    def _earlier_name(self, was: Node, now: Node, tag: str) -> str | None:
        """A well-known kind that is gone, and had just the members that an unknown one has."""
        gone = [name for name in self.anatomy.named_kinds if name in was.kinds and name not in now.kinds]
        alike = [name for name in gone if was.kinds[name].fields.keys() == now.kinds[tag].fields.keys()]
        return next(iter(get_close_matches(tag[:100], alike, 1, cutoff=0)), None)

    def _fields(self, old: ObjectKind, new: ObjectKind, spot: Spot, others: Witnesses[ObjectKind]) -> None:
        for key in old.fields:
            self._field(old, new, key, spot.at(step(key)), others)
        for key, now in new.fields.items():
            if key not in old.fields:
                self._new_field(key, now, spot, others)

    def _new_field(self, key: str, now: Node, spot: Spot, others: Witnesses[ObjectKind]) -> None:
        seen = others.saw(lambda kind: key in kind.fields, lambda kind: key not in kind.fields)
        self.found.append(ShapeDifference("new", spot.at(step(key)), None, now, seen))

    def _field(self, old: ObjectKind, new: ObjectKind, key: str, spot: Spot, others: Witnesses[ObjectKind]) -> None:
        was, now = old.fields[key], new.fields.get(key)
        nodes = others.at(lambda kind: kind.fields.get(key))
        always = was.count == old.count and "null" not in was.types

        def note(what: What, varies: bool) -> None:
            self.found.append(ShapeDifference(what, spot, was, now, varies, always, key == old.tag_key))

        def lacks(kind: ObjectKind) -> bool:
            node = kind.fields.get(key)
            return node is None or (node.answers < kind.answers if spot.in_chunks else node.count < kind.count)

        def was_null(node: Node) -> bool:
            return node.valued.answers < node.answers if spot.in_chunks else "null" in node.types

        if now is None:
            note("gone", lacks(old) or others.saw(lacks, lambda kind: key in kind.fields))
            return
        if now.count < new.count and was.count == old.count and not spot.in_chunks:
            note("gone in some", others.saw(lacks, lambda kind: key in kind.fields))
        is_blank = now.blanks and (not now.filled or (was.filled == was.count and not spot.in_chunks))
        if is_blank and was.filled and "string" in was.types and was.place in LABELS:
            note("blank", nodes.saw(lambda node: node.blanks > 0 and not spot.in_chunks, lambda node: node.filled > 0))
            return
        in_some = "null" in now.types and always and (not spot.in_chunks or "array" in was.types)
        if was.value_types and (in_some or not now.value_types):
            is_unsteady = lacks(old) or was_null(was) or others.saw(lacks, lambda kind: key in kind.fields)
            note("null", is_unsteady or nodes.saw(was_null, lambda node: bool(node.value_types)))
        elif now.filled and not was.value_types:
            note("no longer null", nodes.saw(lambda node: bool(node.value_types), lambda node: "null" in node.types))
        elif was.items and not now.items and now.value_types == was.value_types:
            note("emptied", nodes.saw(lambda node: node.filled < node.count, lambda node: node.filled > 0))
        self.values(was, now, spot, nodes)


def _kind_varies(tag: str, others: Witnesses[Node]) -> bool:
    def lacks(node: Node) -> bool:
        return tag not in node.kinds or node.kinds[tag].answers < node.answers

    return others.saw(lacks, lambda node: tag in node.kinds)


def _untagged_likeness(was: Node, new: ObjectKind) -> ObjectKind | None:
    """The recorded kind that objects without a tag would be, had they kept it."""
    alike = [old for old in was.kinds.values() if old.fields.keys() - {old.tag_key} <= new.fields.keys()]
    best = max(alike, key=lambda old: len(old.fields), default=None)
    return best if best and (len(best.fields) > 1 or best.tag_key in new.fields) else None
