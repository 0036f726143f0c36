"""Judges the differences between two shapes, and words them as findings."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tapecheck.dialects.anatomy import COUNTS, NONE, PROMPT_COUNTS, Anatomy, Excuse, Names
from tapecheck.drift.differences import ShapeDifference
from tapecheck.drift.moves import Move, moves
from tapecheck.drift.night import digest_of, severity_alone
from tapecheck.drift.rules import finding
from tapecheck.drift.shape import Node, sketch
from tapecheck.model.finding import SEVERITIES, Finding, Grounds, Severity, Standing

_LOSSES = {
    "gone": "field-removed",
    "gone in some": "field-removed",
    "kind gone": "field-removed",
    "emptied": "field-removed",
    "null": "nullability-changed",
    "blank": "value-invalid",
}
_SIDES = {"fraction": ("whole number", "fraction"), "blank": ("string", "empty string")}  # where the types are equal
_MOST = 100  # findings for one call


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What else is known of the live call, and explains or worsens a loss."""

    speechless: bool = False  # its answer has neither text nor a tool call
    answer_lost: bool = False  # and nothing shows that the model chose so, as an empty text would
    reasoned: bool = False  # though it has the text of some reasoning
    excused: bool = False  # it was refused, or ran out of tokens while reasoning
    cut: bool = False  # its stream ends early
    other_phase: bool = False  # it is a job with another status, such as queued for completed
    chose_otherwise: bool = False  # it has a tool call and the recording has none, or the other way round
    asked_for: Names = NONE  # the fields that its request asks for
    has_tools: bool = False  # its request offers some


@dataclass(frozen=True, slots=True)
class Ruling:
    difference: ShapeDifference
    rule: str
    severity: Severity  # as far as this call can tell
    standing: Standing | None = None  # for a loss, which the whole night may weigh otherwise
    at_most: Severity = "breaking"
    move: Move | None = None


def judge(found: list[ShapeDifference], anatomy: Anatomy, given: Circumstances) -> list[Ruling]:
    verdicts = {one: _verdict(one, anatomy, given) for one in found}
    new = [one for one in found if one.what == "new"]
    gone = [one for one in found if one.what == "gone" and one.node.value_types]
    missed = [one for one in gone if (verdict := verdicts[one]) and verdict.severity == "breaking"]
    paired = moves(missed, [one for one in new if one.node.place not in anatomy.answer], sure=True)
    # A field that comes and goes may be absent by chance, but not when an unseen one takes its place under a near name.
    used = {move.source for move in paired.values()}
    unseen = [one for one in new if one not in used and not one.varies and one.node.place not in anatomy.known]
    paired |= moves([one for one in gone if one not in paired and one.node.filled], unseen, sure=False)
    for lost, move in paired.items():
        standing: Standing = "essential" if _is_essential(lost, anatomy, given) else "steady"
        verdicts[lost] = Ruling(
            lost, "field-renamed" if move.is_rename else "field-moved", "breaking", standing, move=move
        )
        verdicts[move.source] = None
    return [verdict for verdict in verdicts.values() if verdict]


def _is_ordinary(node: Node, anatomy: Anatomy) -> bool:
    return node.place in anatomy.answer or anatomy.excuse_for(node.place, node.owner) is not None


def _verdict(one: ShapeDifference, anatomy: Anatomy, given: Circumstances) -> Ruling | None:
    if one.what in _LOSSES:
        return _loss(one, anatomy, given)
    if one.varies:
        return None
    match one.what:
        case "retyped":
            return Ruling(one, "type-changed", "breaking")
        case "in parts":
            return Ruling(one, "type-changed", "info" if "array" in one.node.types else "warning")
        case "fraction":
            return Ruling(one, "value-invalid", "warning")
        case "kind renamed":
            return Ruling(one, "kind-renamed", "breaking")
        case "new kind":
            return Ruling(one, "kind-added", "warning")
    if _is_ordinary(one.node, anatomy):
        return None
    return Ruling(one, "field-added" if one.what == "new" else "nullability-changed", "info")


def _loss(one: ShapeDifference, anatomy: Anatomy, given: Circumstances) -> Ruling | None:
    was = one.node
    holds_the_answer = was.place in anatomy.answer or any(node.place in anatomy.answer for node in was.below())
    if (given.cut and not one.always) or (given.excused and (holds_the_answer or one.what == "emptied")):
        return None  # the early end or the finish reason is the finding
    rule = "event-lost" if one.what == "kind gone" and not one.spot.path else _LOSSES[one.what]
    standing: Standing
    at_most: Severity = "warning" if given.other_phase else "breaking"
    if _is_essential(one, anatomy, given):
        rule = rule if one.what.startswith("gone") else "essential-empty"
        standing = "optional" if _follows_from_silence(one, given) else "essential"
    elif not was.filled:
        return None if one.varies or _is_ordinary(was, anatomy) else Ruling(one, rule, "info")
    elif one.what == "emptied" and _excuse(one, anatomy) is None:
        return None  # a list that is still there, with nothing to list today
    elif _breaks_nothing(one, anatomy, given):
        standing, at_most = "varying", "warning"
    else:
        standing = _standing(one, anatomy, given)
    return Ruling(one, rule, severity_alone(standing, at_most), standing, at_most)


def _is_essential(one: ShapeDifference, anatomy: Anatomy, given: Circumstances) -> bool:
    was = one.node
    if one.what == "kind gone" or not was.value_types:
        return False
    is_missed = given.answer_lost and was.place in anatomy.answer and was.filled > 0
    is_spared = (excuse := _excuse(one, anatomy)) is not None and excuse.in_kind is not None
    is_needed = one.is_tag or is_missed or (was.place in anatomy.essential and not is_spared)
    if one.what == "emptied":
        return is_needed and any(node.place in anatomy.never_empty for node in (was, *was.below()))
    return is_needed


def _follows_from_silence(one: ShapeDifference, given: Circumstances) -> bool:
    """A model may stop before it says anything. Servers then leave out a count of zero, or send null for the text."""
    is_output_count = one.place in COUNTS and one.place not in PROMPT_COUNTS and one.what == "gone"
    return given.speechless and (is_output_count or (given.reasoned and one.what == "null"))


def _excuse(one: ShapeDifference, anatomy: Anatomy) -> Excuse | None:
    return anatomy.excuse_for(one.place, one.node.owner)


def _breaks_nothing(one: ShapeDifference, anatomy: Anatomy, given: Circumstances) -> bool:
    """Text for a tool call and what goes with either, one kind of item for another, or a null that is allowed."""
    if one.place in anatomy.answer:
        return True
    excuse = _excuse(one, anatomy)
    if excuse is None:
        return one.what == "kind gone"
    if one.what == "null" and excuse.is_nullable:
        return True
    return excuse.is_chosen and given.chose_otherwise and one.place not in given.asked_for


def _standing(one: ShapeDifference, anatomy: Anatomy, given: Circumstances) -> Standing:
    is_still_in_some = one.what != "kind gone" and one.now is not None and one.now.filled > 0
    if one.varies or is_still_in_some:
        return "varying"
    excuse = _excuse(one, anatomy)
    if excuse is None:
        may_be_zero = anatomy.omits_defaults and one.node.value_types <= {"number", "boolean"}
        return "optional" if may_be_zero or one.what in ("null", "blank") else "steady"
    if one.place in given.asked_for:
        # Around a tool's call and its result, models skip even the reasoning that they were asked for.
        return "steady" if excuse.is_promised and not (excuse.is_chosen and given.has_tools) else "optional"
    return "chosen" if excuse.is_chosen else "optional"


def worded(verdicts: list[Ruling], root: str) -> list[Finding]:
    """The same change in several kinds of event or item is one finding, and so are the kinds that one place lost."""
    causes: dict[object, list[Ruling]] = {}
    for verdict in verdicts:
        one = verdict.difference
        kinds = one.what if one.what == "kind gone" else one.kinds
        weight = verdict.severity, verdict.standing, verdict.at_most
        key = verdict.rule, weight, one.spot.general, kinds, verdict.move and verdict.move.node.place
        causes.setdefault(key, []).append(verdict)
    worst_first = sorted(causes.values(), key=lambda same: SEVERITIES.index(same[0].severity))
    return [replace(_finding(same, root), grounds=_grounds(same)) for same in worst_first[:_MOST]]


def _grounds(same: list[Ruling]) -> Grounds | None:
    if same[0].standing is None:
        return None
    fields = sorted({digest_of(verdict.difference.trail) for verdict in same})
    return Grounds(fields=tuple(fields), standing=same[0].standing, at_most=same[0].at_most)


def _finding(same: list[Ruling], root: str) -> Finding:
    verdict = same[0]
    one, spot = verdict.difference, verdict.difference.spot
    if len({other.difference.spot.event for other in same}) > 1:
        spot = replace(spot, event=None, event_selector="[*]")
    if len({other.difference.spot.path for other in same}) > 1:
        spot = replace(spot, path=spot.general)
    start = root + spot.event_selector if root == "$.events" else root
    name = _name(spot.path) or {"$.events": "an event", "$.response": "the body"}.get(root, root)
    what = "event" if root == "$.events" and not spot.path else name
    recorded, live = (sketch(node) if node else "absent" for node in (one.was, one.now))
    if move := verdict.move:
        target = _name(move.spot.path if spot.path == one.spot.path else move.spot.general)
        news = f"{name} is {'renamed' if move.is_rename else 'moved'} to {target}"
        recorded, live = f"{name}: {recorded}", f"{target}: {sketch(move.node)}"
    elif one.what == "kind gone":
        recorded, live = ", ".join(sorted({other.difference.kinds[0] for other in same})), "absent"
        news = f"no {what} is of the kind {recorded} any more"
    elif one.kinds:
        before, after = one.kinds[0], one.kinds[-1] or "one without a type"
        is_new = one.what == "new kind"
        news = f"a new kind of {what}: {after}" if is_new else f"the kind of {what} {before} is now called {after}"
        recorded, live = "absent" if is_new else before, after
    else:
        news = f"{name} {_what_happened(one)}"
        recorded, live = _SIDES.get(one.what, (recorded, live))
    message = f"in the event {spot.event}, {news}" if spot.event else news
    return finding(verdict.rule, verdict.severity, start + spot.path, message, recorded, live)


def _name(path: str) -> str:
    return path.removeprefix(".")


def _what_happened(one: ShapeDifference) -> str:
    was = " or ".join(sorted(one.was.value_types)) if one.was else ""
    now = " or ".join(sorted(one.now.value_types - one.node.value_types)) if one.now else ""
    return {
        "gone": "is gone" if one.node.filled else "is gone; it held no data",
        "gone in some": "is missing from some items",
        "null": f"changed from {was} to null",
        "no longer null": f"changed from null to {now}",
        "blank": "is blank",
        "fraction": "is no longer a whole number",
        "in parts": f"changed from {was} to {now}",
        "emptied": "is now empty",
        "retyped": f"changed from {was} to {now}",
        "new": "is new",
    }[one.what]
