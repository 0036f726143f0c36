"""Bends the sample calls at random, so that odd values reach the places that the code reads."""

import copy

from tapecheck.dialects import DIALECTS
from tapecheck.wire.event import Event

_KEYS = """type role content text index delta message error status name id function arguments input parts parameters
tools tool_choice response_format format schema json_schema finish_reason partialArgs jsonPath stringValue item
responseSchema generationConfig toolConfig assets state citation prompt chat_history generations it's 2026""".split()
_SCALARS = (None, True, False, 0, -1, 1.5, 10**30, "", "text", "assistant", "tool", "error", "{", "{}", "$.a[0]", "'\n")
_WORDS = [kind for dialect in DIALECTS for kind in dialect.anatomy.named_kinds]


def any_json(rng, depth=2):
    match rng.randrange(5 if depth else 3):
        case 0 | 1:
            return rng.choice(_SCALARS)
        case 2:
            return rng.choice(_WORDS)
        case 3:
            return [any_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {rng.choice(_KEYS): any_json(rng, depth - 1) for _ in range(rng.randrange(4))}


def bent(value, rng, chance=0.06):
    """A copy of a JSON value or a list of events, with some members replaced, dropped or added."""
    if isinstance(value, Event):
        data = bent(value.data, rng, chance) if value.data else None
        return Event(data, value.name, value.text) if isinstance(data, dict | list) else copy.deepcopy(value)
    if isinstance(value, list) and value and isinstance(value[0], Event):
        return [bent(event, rng, chance) for event in value if rng.random() > chance]
    if rng.random() < chance:
        return any_json(rng)
    if isinstance(value, dict):
        more = {rng.choice(_KEYS): any_json(rng)} if rng.random() < 3 * chance else {}
        return {key: bent(child, rng, chance) for key, child in value.items() if rng.random() > chance / 2} | more
    return [bent(item, rng, chance) for item in value] if isinstance(value, list) else value
