"""Compares a live answer with its recording: the status, the form, the structure, and what the model said."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tapecheck.dialects.anatomy import Anatomy
from tapecheck.dialects.view import View
from tapecheck.drift import answers, envelopes, streams, values
from tapecheck.drift.differences import ShapeDifference, differences
from tapecheck.drift.evidence import Evidence
from tapecheck.drift.fields import Circumstances, Ruling, judge, worded
from tapecheck.drift.night import group_of
from tapecheck.drift.notices import notices
from tapecheck.drift.outline import AnswerOutline
from tapecheck.drift.rules import finding
from tapecheck.drift.shape import Node, shape_of
from tapecheck.model.finding import SEVERITIES, Finding, Grounds, reaches
from tapecheck.model.interaction import header
from tapecheck.wire.body import media_type

_FOR_A_TOOL = "Read the server's reason; change the call or pin the server's version, then record again."
_NOTHING_TO_EXPLAIN = Circumstances()


def compare(recorded: View, live: View, evidence: Evidence) -> list[Finding]:
    """For answers that `outage_in` lets through. The worst findings come first.

    A loss has the severity that it would have in a night of this one call. `weighed` gives the final one.
    """
    if not live.dialect.has_envelope:
        found = _changes(recorded, live, evidence)
    elif envelopes.has_nothing_to_compare(recorded, live):
        found = list(envelopes.declined(recorded, live))
    else:
        found = _changes(recorded.unframed, live.unframed, evidence) + list(envelopes.remark_changes(recorded, live))
        found = [envelopes.naming_the_subject(one, live) for one in found]
        found += envelopes.changes_of_whole_lists(recorded, live)
    return sorted(dict.fromkeys(found), key=lambda one: SEVERITIES.index(one.severity))


def read_ahead(view: View, *, with_shape: bool = False) -> None:
    """Makes the passes over an answer that comparing it takes. The view keeps the results, and a shape is large."""
    _ = view.error, view.has_ended, view.output, view.derived(AnswerOutline)
    if with_shape:
        view.derived(shape_of)


def same_shape(a: View, b: View) -> bool:
    """Whether two answers differ at most in wording, lengths, and how a stream is cut into events."""
    return _summary(a) == _summary(b)


def _changes(recorded: View, live: View, evidence: Evidence) -> list[Finding]:
    found = [*_status(recorded, live), *notices(recorded, live)]
    # A socket goes on after an error, so its other messages can still be compared.
    if _class_of(recorded) == _class_of(live) or _class_of(recorded)[0] == _class_of(live)[0] == 1:
        found += _form(recorded, live)
        if not found or not reaches(found):
            found += _in_group(_content(recorded, live, evidence), recorded, live)
    return found


def _in_group(found: list[Finding], recorded: View, live: View) -> list[Finding]:
    group = group_of(recorded, live) if found else ""
    return [replace(one, grounds=replace(one.grounds or Grounds(), group=group)) for one in found]


def _class_of(view: View) -> tuple[int, bool]:
    return view.interaction.response.status // 100, view.error is None


def _status(recorded: View, live: View) -> Iterator[Finding]:
    was, now = recorded.interaction.response.status, live.interaction.response.status
    before, after = recorded.error or f"HTTP {was}", live.error or f"HTTP {now}"
    if recorded.error is None and (now >= 400 or (live.error and (live.dialect.has_envelope or now == 101))):
        what = f"a request for {live.asked_model}" if live.asked_model else "a request"
        refused = finding(
            "request-refused", "breaking", "$.status", f"{what} that worked is now refused: {after}", before, after
        )
        yield replace(refused, recorded="a result", advice=_FOR_A_TOOL) if live.dialect.has_envelope else refused
    elif was != now:
        is_lost = recorded.error is None and was < 300 <= now
        message = f"the status changed from {was} to {now}"
        yield finding("status-changed", "breaking" if is_lost else "warning", "$.status", message, before, after)
    elif recorded.error and not live.error:
        yield finding("status-changed", "warning", "$.status", "the recorded error no longer comes", before, after)


def _form(recorded: View, live: View) -> Iterator[Finding]:
    (old_form, was), (new_form, now) = _form_of(recorded), _form_of(live)
    if old_form not in (new_form, "empty") and {old_form, new_form} != {"text", "binary"}:
        before, after = f"{old_form} ({was})", f"{new_form} ({now})"
        yield finding(
            "content-type-changed", "breaking", "$.response", f"the body was {before} and is now {after}", before, after
        )
    elif was != now:
        yield finding(
            "content-type-changed", "warning", "$.response", f"the content type changed from {was} to {now}", was, now
        )


def _form_of(view: View) -> tuple[str, str]:
    response = view.interaction.response
    return response.body.form, media_type(header(response.headers, "content-type")) or "no content type"


def _content(recorded: View, live: View, evidence: Evidence) -> list[Finding]:
    anatomy, is_stream = recorded.dialect.anatomy, recorded.interaction.response.body.is_stream
    root = "$.events" if is_stream else "$.response"
    changes, bare_chunks = _structure(recorded, live, evidence)
    if live.error:  # a stream may fail at any point
        return worded(judge(changes, anatomy, Circumstances(cut=is_stream)), root)
    has_news = changes or answers.has_fallen_silent(recorded, live)
    given = answers.circumstances(recorded, live) if has_news else _NOTHING_TO_EXPLAIN
    verdicts = judge(changes, anatomy, given) if changes else []

    framing: list[Finding] = []
    if is_stream:
        before, after = streams.Frame(recorded), streams.Frame(live)
        ending = streams.lost_ending(before, after)
        if not any(_explains_the_frame(verdict, anatomy.end_mark, bool(ending)) for verdict in verdicts):
            if ending and live.answer.finish is None:  # all else that is missing follows from the early end
                return [ending, *worded(judge(changes, anatomy, Circumstances(cut=True, excused=True)), root)]
            framing = [ending] if ending else list(streams.frame_findings(before, after))
        if framing:  # these say more about the events that no longer come
            verdicts = [verdict for verdict in verdicts if verdict.rule != "event-lost"]
        framing += [*bare_chunks, *streams.unfinished_event(before, after)]

    found = [*framing, *worded(verdicts, root), *answers.finish_changed(recorded, live)]
    found += [*values.zero_prompt(recorded, live), *values.other_width(recorded, live)]
    if not any(_breaks_the_answer(verdict, anatomy) for verdict in verdicts):
        found += [*answers.nothing_said(recorded, live, given, verdicts), *answers.inner_json(recorded, live)]
        found += values.unusable_calls(recorded, live)
        found += () if reaches(framing) else values.loose_ties(recorded, live)
    return found


def _structure(recorded: View, live: View, evidence: Evidence) -> tuple[list[ShapeDifference], list[Finding]]:
    """How the shapes differ, and what is to be said of a stream's bare chunks."""
    if recorded.derived(AnswerOutline).fingerprint == live.derived(AnswerOutline).fingerprint:
        return [], []
    anatomy, is_stream = recorded.dialect.anatomy, recorded.interaction.response.body.is_stream
    was, now = (view.derived_or_fresh(shape_of).root for view in (recorded, live))
    changes = differences(was, now, anatomy, evidence.around(recorded), stream=is_stream)
    return changes, list(streams.bare_chunks(was, now, anatomy)) if is_stream else []


def _explains_the_frame(verdict: Ruling, end_mark: str, ending_is_lost: bool) -> bool:
    """An event that seems lost may have come after all, with another name or with a changed mark."""
    one = verdict.difference
    if verdict.severity != "breaking" or one.what == "kind gone":
        return False
    if end_mark and any(node.place.endswith(f".{end_mark}") for node in (one.node, *one.node.below())):
        return ending_is_lost and (one.always or verdict.rule not in ("field-removed", "essential-empty"))
    return one.spot.event is None and one.node.place in ("$", "$.type", "$.event_type")


def _breaks_the_answer(verdict: Ruling, anatomy: Anatomy) -> bool:
    """Then the text and the tool calls cannot be read, and what seems wrong with them has the same cause."""
    one = verdict.difference
    place = one.node.place
    if one.what == "kind gone":
        return False
    holds_it = place in anatomy.answer or (place in anatomy.essential and "usage" not in place.lower())
    return verdict.severity == "breaking" and (holds_it or one.is_tag or bool(one.kinds) or place == "$")


def _summary(view: View) -> object:
    response = view.interaction.response
    inner = {f"{name}()": values for name, values in answers.arguments_by_tool(view).items()} | {"": [view.output]}
    return (
        response.status,
        _form_of(view),
        view.error is None,
        view.answer.finish,
        bool(view.answer.text),
        # Whether a stream has a chunk with null in some place depends on how it was cut.
        _typed_places(shape_of(view).root, nulls=not response.body.is_stream),
        set(streams.Frame(view).kinds),
        {name: _typed_places(answers.shape_of_values(values), nulls=True) for name, values in inner.items()},
    )


def _typed_places(node: Node, *, nulls: bool) -> object:
    kinds = {
        tag: {key: _typed_places(child, nulls=nulls) for key, child in kind.fields.items()}
        for tag, kind in node.kinds.items()
    }
    return node.types if nulls else node.value_types, kinds, node.items and _typed_places(node.items, nulls=nulls)
