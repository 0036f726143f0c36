"""The frame of a stream: the events that open and close it and its parts, and their order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from tapecheck.dialects.anatomy import Anatomy
from tapecheck.dialects.loose import tag_of
from tapecheck.dialects.view import View
from tapecheck.drift.differences import selector
from tapecheck.drift.outline import AnswerOutline
from tapecheck.drift.rules import finding
from tapecheck.drift.shape import Node
from tapecheck.model.finding import Finding
from tapecheck.model.paths import step
from tapecheck.wire.event import Event

_BLANK_LINE = re.compile(r"\n\r|\n\n|\r\r")


class Frame:
    def __init__(self, view: View) -> None:
        self.view = view
        outline = view.derived(AnswerOutline)
        self.kinds, self.examples = outline.kinds, outline.examples
        self.counts = Counter(self.kinds)

    def closes(self, opener: str, closer: str) -> bool:
        is_run = (opener, closer) in self.view.dialect.anatomy.runs
        needed = min(self.counts[opener], 1) if is_run else self.counts[opener]
        return self.counts[closer] >= needed

    def path_to(self, kind: str) -> str:
        return "$.events" + selector(*tag_of(self.examples[kind].data)).removeprefix("[*]")

    def only_once(self, place: int) -> tuple[str, ...]:
        """Of an unknown API's stream, the first and the last kind of event frame it if they do not recur."""
        kind = self.kinds[place] if len(self.kinds) > 1 else None
        return (kind,) if kind and self.counts[kind] == 1 else ()


def lost_ending(was: Frame, now: Frame) -> Finding | None:
    lost = _missing_end(was, now)
    # Whether the end of an answer reaches an app that hangs up without waiting for it is a matter of timing.
    if lost and was.view.dialect.anatomy.is_duplex and all(kind != "close" and was.counts[kind] for kind in now.counts):
        return replace(lost, severity="warning", message=f"the app left the socket before {lost.recorded} had come")
    return lost


def _missing_end(was: Frame, now: Frame) -> Finding | None:
    anatomy = was.view.dialect.anatomy
    for group in reversed(_closing(was)):
        had = [kind for kind in group.split("|") if was.counts[kind]]
        if had and not any(now.counts[kind] for kind in group.split("|")):
            message = f"the stream no longer ends with {had[0]}"
            return finding("closing-event-lost", "breaking", was.path_to(had[0]), message, had[0], _last_of(now))
    if anatomy.end_mark and was.view.has_ended and not now.view.has_ended:
        message = f"no event marks the end of the stream with {anatomy.end_mark}"
        return finding("closing-event-lost", "breaking", "$.events", message, anatomy.end_mark, "absent")
    return None


def frame_findings(was: Frame, now: Frame) -> Iterator[Finding]:
    """For a stream that has its ending."""
    anatomy = was.view.dialect.anatomy
    if anatomy.is_duplex:  # the order of its events depends on when the app spoke
        return
    needed = list(_opening(was))
    if was.view.answer.text and now.view.answer.text:
        needed += anatomy.text_events
    needed += [opener for opener, closer in anatomy.brackets if now.counts[closer]]
    for kind in needed:
        if was.counts[kind] and not now.counts[kind]:
            yield finding(
                "event-lost", "breaking", was.path_to(kind), f"the event {kind} no longer comes", kind, "absent"
            )
    # An answer that is cut off or refused may leave its last part open.
    is_whole = now.view.answer.finish in ("stop", "tool_calls", was.view.answer.finish)
    for opener, closer in (*anatomy.brackets, *anatomy.runs) if is_whole else ():
        if was.counts[opener] and was.closes(opener, closer) and not now.closes(opener, closer):
            message = f"{opener} is no longer closed by {closer}"
            yield finding("closing-event-lost", "breaking", was.path_to(closer), message, closer, "absent")
    usual = set(_out_of_order(was, was))
    for message in sorted(set(_out_of_order(now, was)) - usual)[:1]:
        yield finding("event-order", "breaking", "$.events", message, _outline(was), _outline(now))
    # Some clients go by the `event:` line alone.
    for name, event in was.examples.items():
        if name and event.name == name and name in now.examples and now.examples[name].name != name:
            message = "events no longer have their type as their name"
            yield finding("event-lost", "breaking", "$.events", message, name, now.examples[name].name or "no name")
            break


def unfinished_event(was: Frame, now: Frame) -> Iterator[Finding]:
    """SDKs drop a last event that no blank line ends, which matters unless it only says that the stream is over."""
    if _drops_its_last(now.view) and not _drops_its_last(was.view) and now.kinds:
        kind = now.kinds[-1]
        message = f"no blank line ends the last event{f', {kind}' if kind else ''}, so SDKs drop it"
        path = now.path_to(kind) if kind else "$.events"
        yield finding("closing-event-lost", "warning", path, message, "a blank line", "the end of the stream")


def _drops_its_last(view: View) -> bool:
    body = view.interaction.response.body
    if body.form != "sse" or not body.content:
        return False
    last: Event = body.content[-1]
    return last.data is not None and last.after is not None and not _BLANK_LINE.search(last.after)


def bare_chunks(was: Node, now: Node, anatomy: Anatomy) -> Iterator[Finding]:
    """Apps that read `choices[0]` fail on a chunk that has none."""
    old, new = was.kinds.get(None), now.kinds.get(None)
    if old is None or new is None:
        return
    for key, before in old.fields.items():
        after = new.fields.get(key)
        is_list = before.items is not None and before.place in anatomy.essential
        if (
            is_list
            and after
            and before.filled == old.count
            and 0 < after.filled < new.count
            and "null" not in after.types
        ):
            message = f"a new kind of chunk: one with empty {key}"
            yield finding("kind-added", "warning", f"$.events[*]{step(key)}", message, "never empty", "empty in some")


def _opening(was: Frame) -> tuple[str, ...]:
    anatomy = was.view.dialect.anatomy
    return anatomy.opening if anatomy.closing or anatomy.end_mark else was.only_once(0)


def _closing(was: Frame) -> tuple[str, ...]:
    anatomy = was.view.dialect.anatomy
    return anatomy.closing if anatomy.closing or anatomy.end_mark or anatomy.is_duplex else was.only_once(-1)


def _out_of_order(frame: Frame, was: Frame) -> Iterator[str]:
    """Kinds that the recording lacks have no known place, and are passed over."""
    anatomy = was.view.dialect.anatomy
    ranks: dict[str | None, int] = dict.fromkeys(_opening(was), -1)
    ranks |= {kind: rank for rank, group in enumerate(_closing(was), 1) for kind in group.split("|")}
    openers = {closer: opener for opener, closer in anatomy.brackets}
    seen: Counter[str | None] = Counter()
    furthest, rank = None, -1
    for kind, run in groupby(filter(was.counts.__contains__, frame.kinds)):
        earlier = seen[kind]
        seen[kind] += len(list(run))
        if ranks.get(kind, 0) < rank:
            yield f"{kind or 'a chunk'} now comes after {furthest or 'a chunk'}"
        elif ranks.get(kind, 0) > rank:
            furthest, rank = kind, ranks.get(kind, 0)
        if kind in openers and min(frame.counts[openers[kind]], seen[kind]) > max(earlier, seen[openers[kind]]):
            yield f"{kind} now comes before {openers[kind]}"


def _outline(frame: Frame) -> str:
    return ", ".join(kind or "chunks" for kind in dict.fromkeys(frame.kinds))


def _last_of(frame: Frame) -> str:
    return f"ends with {frame.kinds[-1] or 'a chunk'}" if frame.kinds else "no events"
