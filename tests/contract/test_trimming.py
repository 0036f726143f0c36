import pytest
from anthropic.types import Message
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response

from tapecheck.dialects.view import View
from tapecheck.wire.event import Event
from tests.support.samples import SAMPLES, TYPESAFE, WEATHER
from tests.support.triage import contracts

CHAT = SAMPLES["chat"]
EXTRAS = {"unread": "drop me", "tier": {"name": "gold", "unread": "drop me"}}
SDK_TYPES = {"chat": ChatCompletion, "responses": Response, "anthropic": Message, "gemini": GenerateContentResponse}


def trim(interaction, *paths, **table):
    return contracts({"depends_on": list(paths), "trim": True} | table).trim(View(interaction), "tape")


def padded(name, stream):
    sample = SAMPLES[name]
    if not stream:
        return sample.carrying(sample.value("Hi.", calls=[WEATHER]) | EXTRAS)
    events = sample.events("Hi.", calls=[WEATHER])
    holder = {"responses": "response", "anthropic": "message", "interactions": "interaction", "cohere": "delta"}
    for event in events:
        if event.data:
            (event.data.get(holder[name], {}) if name in holder else event.data).update(EXTRAS)
    return sample.carrying(events)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_what_nobody_reads_goes_and_the_answer_stays(name, stream):
    whole = padded(name, stream)
    smaller = trim(whole, "$.response.tier.name")
    assert b"drop me" in whole.response.body.encode()
    assert b"drop me" not in smaller.response.body.encode()
    assert View(smaller).response["tier"] == {"name": "gold"}
    for part in ("request", "text", "tool_calls", "model", "finish"):
        assert View(smaller).document.get(part) == View(whole).document.get(part)
    assert [event.name for event in smaller.response.body.events] == [e.name for e in whole.response.body.events]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", SDK_TYPES)
def test_the_sdks_own_types_accept_it(name, stream):
    view = View(trim(padded(name, stream), "$.text"))
    SDK_TYPES[name].model_validate(view.response)
    if name == "chat" and stream:
        assert [ChatCompletionChunk.model_validate(event) for event in view.document["events"][:-1]]


def test_the_models_turn_stays_whole_since_the_app_sends_it_back():
    answer = CHAT.value(calls=[WEATHER])
    answer["choices"][0]["message"] |= {"refusal": None, "reasoning_details": [{"signature": "c2lnbmVk"}]}
    message = View(trim(CHAT.carrying(answer | EXTRAS), "$.tool_calls")).response["choices"][0]["message"]
    assert message == answer["choices"][0]["message"]


def test_what_the_checks_of_any_contract_read_stays():
    answer = CHAT.value() | EXTRAS | {"region": "eu", "home": "eu", "notes": [{"kind": "a", "body": 1}]}
    others = [
        {"at": "$.response.region", "same_as": "$.response.home"},
        {"at": "$.response.notes[?@.kind == 'a'].body", "equals": 1},
    ]
    rules = contracts({"depends_on": "$.text", "trim": True}, {"checks": others})
    view = View(rules.trim(View(CHAT.carrying(answer)), "tape"))
    assert rules.check(view) == []
    assert "unread" not in view.response


def test_a_path_into_the_events_stays():
    events = [Event(event.data | EXTRAS) for event in CHAT.events()[:-1]]
    smaller = trim(CHAT.carrying(events), "$.events[*].tier.name")
    assert {str(event.data["tier"]) for event in smaller.response.body.events} == {"{'name': 'gold'}"}


def test_typed_answers_stay_whole():
    assert View(trim(TYPESAFE.carrying(TYPESAFE.value() | EXTRAS), "$.response.model")).response == TYPESAFE.value()


@pytest.mark.parametrize(
    ("status", "path", "table"),
    [(200, "$.text", {"trim": False}), (200, "$.text", {"when": {"cassette": "other"}}), (429, "$.text", {})],
)
def test_other_calls_are_untouched(status, path, table):
    whole = CHAT.carrying(CHAT.value() | EXTRAS, status=status)
    assert trim(whole, path, **table) is whole
