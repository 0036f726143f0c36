"""What the model said: whether it said anything, why it stopped, and the JSON that it wrote."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tapecheck.dialects.anatomy import REASONING, Anatomy, Names
from tapecheck.dialects.loose import string_at
from tapecheck.dialects.view import View
from tapecheck.drift.differences import differences
from tapecheck.drift.evidence import Witnesses
from tapecheck.drift.fields import Circumstances, Ruling, judge, worded
from tapecheck.drift.outline import outline_of
from tapecheck.drift.rules import ADVICE, finding
from tapecheck.drift.shape import Node, Shape, shape_of, sketch
from tapecheck.model.finding import Finding, Severity
from tapecheck.model.paths import Location, path_of
from tapecheck.wire.exact_json import Json

_NO_KNOWLEDGE = Anatomy()
_ORDINARY = (None, "stop", "tool_calls")


def has_fallen_silent(recorded: View, live: View) -> bool:
    return not _speaks(live) and _speaks(recorded) and not _holds(live, live.dialect.anatomy.media)


def circumstances(recorded: View, live: View) -> Circumstances:
    answer = live.answer
    if answer.finish == "length":
        excused = _holds(live, REASONING)
    else:
        excused = answer.finish not in _ORDINARY and answer.finish != recorded.answer.finish
    silent = has_fallen_silent(recorded, live) and not excused and answer.finish != "tool_calls"
    chose_no_call = not recorded.answer.text and _stop_reason(recorded)[1] != _stop_reason(live)[1]
    phases = () if answer.finish in ("stop", "tool_calls") else {_phase(recorded.response), _phase(live.response)}
    return Circumstances(
        speechless=silent,
        answer_lost=silent and answer.text is None and not chose_no_call,
        reasoned=silent and _holds(live, REASONING, "string"),
        excused=excused,
        other_phase=len(phases) == 2 and all(phases),
        chose_otherwise=bool(recorded.answer.tool_calls) != bool(answer.tool_calls),
        has_tools=bool(live.demands.tools or live.demands.open_toolset),
        asked_for=live.dialect.anatomy.asked_for(live.request),
    )


def finish_changed(recorded: View, live: View) -> Iterator[Finding]:
    (_, was), (location, now) = _stop_reason(recorded), _stop_reason(live)
    before, after = recorded.answer, live.answer
    is_another_choice = {before.finish, after.finish} == {"stop", "tool_calls"}
    if was and now and was != now and not is_another_choice:
        path = path_of(location, "$.response")
        yield finding("finish-changed", "warning", path, f"the finish reason changed from {was} to {now}", was, now)
    elif after.finish == "refusal" and before.finish != "refusal":
        yield finding("finish-changed", "warning", "$.finish", "the model now refuses", before.finish, "refusal")


def nothing_said(recorded: View, live: View, given: Circumstances, news: list[Ruling]) -> Iterator[Finding]:
    """For answers in whose structure nothing broke. A model may say nothing, but hardly just when a new field comes."""
    if _lacks_its_call(live) and not _lacks_its_call(recorded):
        message = f"the finish reason is {_stop_reason(live)[1]}, but the answer has no tool call"
        was = "a tool call" if recorded.answer.tool_calls else "text"
        yield finding("tool-call-missing", "breaking", "$.tool_calls", message, was, "no tool call")
    elif given.speechless:
        message = "the answer has neither text nor a tool call"
        heirs = [one.difference for one in news if one.rule == "kind-added" or _is_new_text(one)]
        if heirs:
            message += f"; it may now be in {heirs[0].kinds[0] if heirs[0].kinds else heirs[0].spot.path.lstrip('.')}"
        yield finding("answer-empty", "breaking" if heirs else "warning", "$.text", message, "an answer", "nothing")


def _is_new_text(verdict: Ruling) -> bool:
    """Beside the fields that hold an answer, and not in the envelope."""
    node = verdict.difference.node
    is_text = any(one.filled and "string" in one.types for one in (node, *node.below()))
    return verdict.rule == "field-added" and is_text and node.place.count(".") > 2


def inner_json(recorded: View, live: View) -> Iterator[Finding]:
    """Under a strict schema the schema is the judge, and what it allows is no change."""
    if live.answer.finish not in _ORDINARY:
        return
    demands = live.demands
    if (
        recorded.output is not None
        and live.answer.text
        and not (live.answer.tool_calls or live.answer.awaits_app)
        and not demands.output_guaranteed
    ):
        if live.output is None:
            was = sketch(shape_of_values([recorded.output]))
            yield finding("output-changed", "warning", "$.output", "the text is no longer JSON", was, "text")
        else:
            yield from value_changes([recorded.output], [live.output], "$.output", "output-changed", "in the output")
    before = arguments_by_tool(recorded)
    for name, arguments in arguments_by_tool(live).items():
        if name not in before or (name in demands.tools and demands.tools[name].strict):
            continue
        root = "$.tool_calls[*].arguments"
        if any(isinstance(one, str) for one in arguments) and not any(isinstance(one, str) for one in before[name]):
            message = f"in calls to {name}, the arguments do not assemble into JSON"
            yield finding("arguments-changed", "warning", root, message, "JSON", "text")
        else:
            yield from value_changes(before[name], arguments, root, "arguments-changed", f"in calls to {name}")


def arguments_by_tool(view: View) -> dict[str, list[Json]]:
    arguments: dict[str, list[Json]] = {}
    for call in view.answer.tool_calls:
        if call.name and call.arguments is not None:
            arguments.setdefault(call.name, []).append(call.arguments)
    return arguments


def shape_of_values(values: list[Json]) -> Node:
    shape = Shape(_NO_KNOWLEDGE)
    for value in values:
        shape.take_value(value)
    return shape.root


def value_changes(before: list[Json], after: list[Json], root: str, rule: str, where: str) -> Iterator[Finding]:
    """In the structure of values of which no dialect knows anything. None is worse than a warning."""
    if outline_of(before) == outline_of(after):
        return
    found = differences(shape_of_values(before), shape_of_values(after), _NO_KNOWLEDGE, Witnesses(), stream=False)
    # Here a `type`, and any value, is the model's wording.
    found = [one for one in found if not one.kinds and one.what not in ("blank", "fraction")]
    for one in worded(judge(found, _NO_KNOWLEDGE, Circumstances()), root):
        one = replace(one, message=finding(rule, "warning", root, f"{where}, {one.message}").message, grounds=None)
        severity: Severity = "info" if one.severity == "info" else "warning"
        yield one if one.rule == "field-added" else replace(one, rule=rule, severity=severity, advice=ADVICE[rule])


def _phase(response: Json) -> str | None:
    """How far a job has come. Google's long-running operations say it with `done`."""
    if "operations/" in (string_at(response, "name") or ""):
        return "done" if response.get("done") else "running"
    return string_at(response, "status") or string_at(response, "state") or string_at(response, "metadata", "state")


def _holds(view: View, names: Names, of_type: str | None = None) -> bool:
    nodes = (node for node in view.derived_or_fresh(shape_of).root.below() if of_type in (None, *node.types))
    return any(node.filled and node.sample != 0 and node.place in names for node in nodes)


def _speaks(view: View) -> bool:
    if not view.dialect.asks_a_model:  # or none that is known
        return _holds(view, view.dialect.anatomy.answer)
    return bool(view.answer.text or view.answer.tool_calls or view.answer.awaits_app)


def _lacks_its_call(view: View) -> bool:
    return view.answer.finish == "tool_calls" and not view.answer.tool_calls


def _stop_reason(view: View) -> tuple[Location, str | None]:
    """Where it is in the response, and the provider's own word."""
    for location in view.dialect.anatomy.stop_reason:
        value = view.response
        for key in location:
            if isinstance(value, dict):
                value = value.get(key)
            else:
                value = value[0] if isinstance(value, list) and key == 0 and value else None
        if value and isinstance(value, (str, int)):
            return location, str(value)
    return (), None
