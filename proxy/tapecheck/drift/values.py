"""What must hold of an answer's values, and no type shows. Each is reported only if it held in the recording."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.dialects.anatomy import PROMPT_COUNTS, VECTORS, WIDTHS, Names
from tapecheck.dialects.loose import at
from tapecheck.dialects.view import View
from tapecheck.drift.outline import NUMBERS, AnswerOutline
from tapecheck.drift.rules import finding
from tapecheck.model.finding import Finding, Severity
from tapecheck.model.paths import step
from tapecheck.model.values import is_redacted
from tapecheck.wire.exact_json import Json

_DEEPEST = 3  # objects around a count or a vector
_FLOAT_BYTES = 4


def zero_prompt(recorded: View, live: View) -> Iterator[Finding]:
    """Some providers count only what did not come from their cache, which may be nothing."""
    for keys in _zeros(live.response):
        was = at(recorded.response, *keys)
        if not (type(was) in NUMBERS and was and ".".join(["$", *keys]) in PROMPT_COUNTS):
            continue
        if _cached(at(live.response, *keys[:-1])) <= _cached(at(recorded.response, *keys[:-1])):
            path = "".join(map(step, keys))
            message = f"{path.removeprefix('.')} is zero, though there was a prompt"
            yield finding("value-invalid", "warning", f"$.response{path}", message, "above zero", "0")


def other_width(recorded: View, live: View) -> Iterator[Finding]:
    if not live.dialect.anatomy.has_vectors:
        return
    before = _widths(recorded.response)
    for path, widths in _widths(live.response).items():
        if path not in before or widths <= before[path]:
            continue
        asked = {owner[key] for _, owner, key in _members(live.request, WIDTHS) if type(owner[key]) is int}
        if widths <= asked:
            continue
        was, now = min(before[path]), min(widths - before[path])
        message = f"{path.removeprefix('.')} has a width of {now}, and had {was}"
        # Another model may well have another width, but the app's stored vectors still have the old one.
        severity: Severity = "breaking" if asked or recorded.asked_model == live.asked_model else "warning"
        yield finding("width-changed", severity, f"$.response{path}", message, str(was), str(now))


def unusable_calls(recorded: View, live: View) -> Iterator[Finding]:
    """The app ties each result to its call by the id, and picks the tool by the name."""
    if not recorded.answer.tool_calls:
        return
    before = _flaws_of_calls(recorded)
    for (member, flaw), severity in _flaws_of_calls(live).items():
        if (member, flaw) not in before:
            rule = "essential-empty" if severity == "breaking" else "value-invalid"
            yield finding(rule, severity, f"$.tool_calls[*].{member}", f"a tool call's {member} {flaw}")


def loose_ties(recorded: View, live: View) -> Iterator[Finding]:
    before = recorded.derived(AnswerOutline).loose_ties
    for path, flaw in live.derived(AnswerOutline).loose_ties.items():
        if path not in before:
            yield finding("stream-inconsistent", "warning", f"$.events[*].{path}", f"{path} {flaw}")


def _flaws_of_calls(view: View) -> dict[tuple[str, str], Severity]:
    calls = view.answer.tool_calls
    flaws: dict[tuple[str, str], Severity] = {}
    ids = [call.id for call in calls if call.id and call.id.strip()]
    if len(ids) < len(calls):
        flaws["id", "is blank"] = "breaking"
    if not all(call.name and call.name.strip() for call in calls):
        flaws["name", "is blank"] = "breaking"
    if len(set(ids)) < len(ids) and not is_redacted(ids):
        flaws["id", "is that of another call"] = "warning"
    return flaws


def _zeros(value: Json, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each zero near the top, outside of arrays."""
    for key, member in value.items() if isinstance(value, dict) else ():
        if member == 0 and member is not False:
            yield (*above, key)
        elif type(member) is dict and len(above) < _DEEPEST:
            yield from _zeros(member, (*above, key))


def _cached(usage: dict[str, Json]) -> float:
    return float(sum(count for key, count in usage.items() if "cache" in key.lower() and type(count) is int))


def _widths(response: Json) -> dict[str, set[int]]:
    widths: dict[str, set[int]] = {}
    for path, owner, key in _members(response, VECTORS):
        for width in _widths_in(owner[key]):
            widths.setdefault(path, set()).add(width)
    return widths


def _widths_in(value: Json) -> Iterator[int]:
    """Of a vector, as numbers or as floats in base64, or of a list of vectors."""
    if isinstance(value, str) and value and not is_redacted(value):
        yield len(value.rstrip("=")) * 3 // 4 // _FLOAT_BYTES
    elif isinstance(value, list) and value:
        if type(value[0]) in NUMBERS:
            yield len(value)
        else:
            for item in value:
                yield from _widths_in(item)


def _members(
    value: Json, names: Names, place: str = "$", path: str = "", depth: int = 0
) -> Iterator[tuple[str, dict[str, Json], str]]:
    """The path, the owner and the key of each member near the top that has one of the names."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from _members(item, names, place, f"{path}[*]", depth)
    elif isinstance(value, dict):
        for key, member in value.items():
            inner = f"{place}.{key}"
            if inner in names:
                yield path + step(key), value, key
            if isinstance(member, (dict, list)) and depth < _DEEPEST:
                yield from _members(member, names, inner, path + step(key), depth + 1)
