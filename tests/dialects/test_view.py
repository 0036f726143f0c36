import pytest

from tapecheck.dialects.view import View
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.wire.body import Body
from tapecheck.wire.event import Event
from tapecheck.wire.eventstream import exception_headers
from tests.support.samples import INPUT_TOKENS, OUTPUT_TOKENS, PARAMETERS, PROMPT, SAMPLES, TYPESAFE, Call, typed

CALLS = [Call(), Call("call_2", arguments={"city": "Tromsø", "days": [1, 2]})]
each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@each_sample
@pytest.mark.parametrize("stream", [False, True])
def test_every_dialect_gives_the_same_view(sample, stream):
    view = View(sample.interaction('{"sky": "clear and blue"}', calls=CALLS, stream=stream))
    assert (view.dialect.name, view.asked_model, view.error) == (sample.name, sample.model, None)
    assert view.document["input"] == PROMPT
    assert view.document["output"] == {"sky": "clear and blue"}
    assert view.document["finish"] == "tool_calls"
    assert view.document["tool_calls"] == [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in CALLS]
    assert (view.answer.input_tokens, view.answer.output_tokens) == (INPUT_TOKENS, OUTPUT_TOKENS)
    assert view.dialect.demands(view.request).tools["get_weather"].parameters == PARAMETERS


@each_sample
@pytest.mark.parametrize("details", [{}, {"calls": CALLS}, {"text": "Let me look.", "calls": CALLS}])
def test_a_stream_assembles_into_the_unstreamed_response(sample, details):
    streamed = sample.interaction(stream=True, **details)
    assert View(streamed).response == sample.value(**details)
    assert streamed == sample.interaction(stream=True, **details)


@each_sample
def test_only_the_end_of_a_stream_closes_it(sample):
    view = View(sample.interaction(stream=True))
    closes = [view.dialect.closes(event) for event in sample.events()]
    assert closes[-1]
    assert not any(closes[:-2])


def test_typesafe_has_a_model_and_no_text():
    view = View(TYPESAFE.interaction(prompt="I was charged twice."))
    assert (view.dialect.name, view.answer.model, view.answer.text) == ("typesafe", "jev-1", None)
    assert view.document["input"] == "I was charged twice."


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ("Here it is:\r\n```\r\n[1]\r\n```\r\nAnything else?", [1]),
        ('```python\nx = 1\n```\n```JSON\n{"a": 1}\n```', {"a": 1}),
        ('```json\n{"code": "```sh\\nls\\n```"}\n```', {"code": "```sh\nls\n```"}),
        ('It is {"a": 1}', None),
        ("[" * 5000, None),
    ],
)
def test_output_is_json_bare_or_in_a_fence(text, output):
    assert View(SAMPLES["chat"].interaction(text)).document.get("output") == output


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (429, Body("json", {"error": {"message": "Slow\ndown", "code": "x"}}), "HTTP 429: Slow down"),
        (404, Body("json", {"error": "no such model"}), "HTTP 404: no such model"),
        (400, Body("json", [{"error": {"status": "INVALID_ARGUMENT"}}]), "HTTP 400: INVALID_ARGUMENT"),
        (422, Body("json", {"detail": [{"msg": "Field required"}]}), "HTTP 422: Field required"),
        (502, Body("text", "Bad gateway"), "HTTP 502: Bad gateway"),
        (503, Body(), "HTTP 503"),
        (200, Body("json", {"error": {"message": "No capacity"}}), "No capacity"),
        (200, Body("sse", [Event({"n": 1}), Event(name="error", text="Gone")]), "Gone"),
        (200, Body("json", {"error": None, "message": "Hello"}), None),
        (200, Body("json", {"error": {"code": None, "message": None}}), None),
    ],
)
def test_plain_http_errors_give_the_providers_reason(status, body, reason):
    assert View(Interaction(Request("GET", "/things"), Response(status, (), body))).error == reason


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("chat", Event({"error": {"message": "Busy"}})),
        ("chat", Event({"choices": [{"finish_reason": "error", "error": {"message": "Busy"}}]})),
        ("responses", typed("response.failed", response={"status": "failed", "error": {"message": "Busy"}})),
        ("responses", typed("error", code="server_error", message="Busy")),
        ("anthropic", typed("error", error={"type": "overloaded_error", "message": "Busy"})),
        ("gemini", Event({"error": {"code": 503, "message": "Busy"}})),
        ("interactions", Event({"event_type": "error", "error": {"message": "Busy"}})),
        ("ollama", Event({"error": "Busy"})),
        (
            "bedrock",
            Event({"message": "Busy"}, "throttlingException", headers=exception_headers("throttlingException")),
        ),
        ("cohere", typed("message-end", delta={"finish_reason": "ERROR", "error": "Busy"})),
    ],
)
def test_an_error_inside_a_stream_is_found(name, last):
    sample = SAMPLES[name]
    assert View(sample.carrying([*sample.events()[:2], last])).error == "Busy"
