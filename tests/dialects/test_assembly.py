"""Streams as particular servers send them."""

from tapecheck.dialects import DIALECTS
from tapecheck.dialects.base import ToolCall
from tapecheck.wire.event import Event
from tests.support.samples import SAMPLES, TEXT, WEATHER

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}


def answer(name, payloads, event_name=None):
    dialect = BY_NAME[name]
    return dialect.answer(dialect.assemble([Event(payload, event_name) for payload in payloads]))


def deltas(*members):
    return [{"choices": [{"delta": delta}]} for delta in members]


def test_calls_that_share_an_index_stay_apart():
    calls = ({"tool_calls": [{"index": 0, "id": id, "function": {"name": "f", "arguments": "{}"}}]} for id in "ab")
    assert answer("chat", deltas(*calls)).tool_calls == (ToolCall("a", "f", {}), ToolCall("b", "f", {}))


def test_reasoning_is_not_text():
    blocks = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}
    assert answer("chat", deltas(blocks, {"reasoning": "Hm."}, {"content": "Ye"}, {"content": "s"})).text == "Yes"
    parts = [{"text": "Hm.", "thought": True}, {"text": "Ye"}, {"text": "s"}]
    assert answer("gemini", [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]).text == "Yes"


def test_arguments_that_vertex_sends_value_by_value():
    pieces = [("$.city", "stringValue", "Os"), ("$.city", "stringValue", "lo"), ("$.days[0].n", "numberValue", 2)]
    calls = [{"partialArgs": [{"jsonPath": path, key: value}], "willContinue": True} for path, key, value in pieces]
    calls = [{"name": "f", "willContinue": True}, *calls, {}]
    found = answer("gemini", [{"candidates": [{"content": {"parts": [{"functionCall": call}]}}]} for call in calls])
    assert found.tool_calls == (ToolCall(None, "f", {"city": "Oslo", "days": [{"n": 2}]}),)


def test_a_responses_stream_without_its_end_gives_what_came():
    events = SAMPLES["responses"].events(TEXT, calls=[WEATHER])
    found = answer("responses", [event.data for event in events if not event.name.endswith(("done", "completed"))])
    assert (found.text, found.tool_calls[0].arguments) == (TEXT, WEATHER.arguments)


def test_converse_events_through_invoke():
    assert answer("bedrock", [{event.name: event.data} for event in SAMPLES["bedrock"].events()], "chunk").text == TEXT


def test_the_older_apis():
    streams = {
        "completions": [{"choices": [{"text": "Ye"}]}, {"choices": [{"text": "s", "finish_reason": "stop"}]}],
        "anthropic-complete": [{"completion": "Ye"}, {"completion": "s", "stop_reason": "stop_sequence"}],
        "ollama": [{"response": "Ye", "done": False}, {"response": "s", "done": True}],
        "cohere-v1": [{"event_type": "stream-end", "finish_reason": "COMPLETE", "response": {"text": "Yes"}}],
        "interactions": [
            {"event_type": "content.start", "content": {"type": "text"}},
            {"event_type": "content.delta", "delta": {"type": "text", "text": "Yes"}},
            {"event_type": "interaction.complete", "interaction": {"status": "completed"}},
        ],
    }
    for name, payloads in streams.items():
        found = answer(name, payloads)
        assert (found.text, found.finish) == ("Yes", "stop"), name
