"""What is said of a fault, and of how the app took it."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.dialects.base import ToolCall, Turn
from tapecheck.faults.spec import Fault
from tapecheck.model.finding import NOT_FIRED, Finding, Severity

RETRIED_UNAUTHORIZED = Finding(
    "retried-unauthorized",
    "breaking",
    "$.request",
    "the app sent the request again after its key had been refused",
    advice="Leave authentication errors out of the retry loop. If these were two tests, give each its own cassette.",
)
GAVE_UP = Finding(
    "gave-up-on-rate-limit",
    "warning",
    "$.request",
    "the app did not try again after a 429",
    advice="Switch on the SDK's retries, or retry with a backoff.",
)


def unanswered(calls: Sequence[ToolCall], turns: Sequence[Turn]) -> list[Finding]:
    """Whether the turns that follow the calls hold a result for each: by id, or without one by name."""
    waiting = list(calls)
    results = [turn for turn in turns if turn.role == "tool"]
    for result in sorted(results, key=lambda turn: not turn.call_id):
        if answered := next((call for call in waiting if _answers(result, call)), None):
            waiting.remove(answered)
    if not waiting:
        return []
    names = ", ".join(dict.fromkeys(repr(call.name) for call in waiting))
    message = f"the follow-up has no result for {len(waiting)} of {len(calls)} tool calls: {names}"
    advice = "Send one result for each call, with an error as the result where the tool could not run."
    return [Finding("unanswered-tool-call", "breaking", "$.request", message, advice=advice)]


def _answers(result: Turn, call: ToolCall) -> bool:
    if result.call_id and call.id:
        return result.call_id == call.id
    return result.tool_name in (None, call.name)


def does_not_fit(fault: Fault, reason: str, severity: Severity) -> Finding:
    message = f"the fault {fault} does not fit this call: {reason}"
    advice = f"Use a recording that it fits, or aim it at another call, as in {fault.name}@{(fault.nth or 1) + 1}."
    return Finding("fault-does-not-fit", severity, "$.response", message, advice=advice)


def never_fired(fault: Fault, calls: int) -> Finding:
    if not calls:
        why = "no call came that it applies to"
    else:
        why = f"the last call was number {calls}" if fault.nth else "it fits none of the calls"
    advice = "The failure was not tested. Set the fault before a call that it fits."
    return Finding(NOT_FIRED, "breaking", "$", f"the fault {fault} never fired: {why}", advice=advice)
