import json
from dataclasses import replace
from datetime import date

import pytest

from tapecheck.dialects.view import View
from tapecheck.drift.diff import same_shape
from tapecheck.drift.notices import age_finding
from tapecheck.drift.outages import outage_in
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import Event
from tests.support.drift import findings, plain, summary
from tests.support.samples import SAMPLES, WEATHER, Call, typed

CHAT, RESPONSES = SAMPLES["chat"], SAMPLES["responses"]


def error(status, message="No.", **members):
    return CHAT.carrying({"error": {"message": message, **members}}, status=status)


@pytest.mark.parametrize(
    "live",
    [
        *(error(status) for status in (401, 402, 403, 408, 429, 500, 503, 529, 200)),
        error(400, "API key not valid."),
        error(400, "Your credit balance is too low."),
        error(400, code="tool_use_failed"),
        error(413, code="rate_limit_exceeded"),
    ],
)
def test_an_outage_is_neither_drift_nor_a_pass(live):
    for recorded in (None, View(CHAT.interaction()), View(error(400, "Unknown parameter"))):
        found = outage_in(recorded, View(live))
        assert (found.rule, found.severity) == ("could-not-check", "warning")
        assert live.response.body.value["error"]["message"] in found.message
    assert outage_in(View(live), View(live)) is None


@pytest.mark.parametrize(
    ("message", "is_an_outage"),
    [
        ("Invalid schema for function 'get_billing': 'quota' is required", False),
        ("tools.0.input_schema.properties.quota is not valid", False),
        ("The tool get_billing is not supported", False),
        ("The property billingCycle is not supported", False),
        ("You have exceeded your quota.", True),
        ("Cannot run get_billing: rate_limit_exceeded", True),
    ],
)
def test_the_names_in_a_request_do_not_make_an_outage_of_its_refusal(message, is_an_outage):
    live = error(400, message)
    tool = {
        "type": "function",
        "function": {"name": "get_billing", "parameters": {"properties": {"quota": {}, "billingCycle": {}}}},
    }
    request = replace(live.request, body=Body("json", live.request.body.content | {"tools": [tool]}))
    assert (outage_in(None, View(replace(live, request=request))) is not None) == is_an_outage


def test_a_failed_stream_could_not_be_checked_and_the_next_attempt_passes():
    good = RESPONSES.interaction(stream=True)
    failed = typed("response.failed", response={"status": "failed", "error": {"message": "Try again"}})
    assert "Try again" in outage_in(View(good), View(RESPONSES.carrying([RESPONSES.events()[0], failed]))).message
    assert outage_in(View(good), View(good)) is None
    assert summary(good, good) == []


@pytest.mark.parametrize("status", [400, 404, 410, 422])
def test_a_request_that_worked_and_is_refused_is_breaking(status):
    live = error(status, "The model is retired.")
    assert outage_in(View(CHAT.interaction()), View(live)) is None
    [found] = findings(CHAT.interaction(), live)
    assert (found.rule, found.severity) == ("request-refused", "breaking")
    assert "The model is retired." in found.message


def test_a_recorded_error_is_compared_like_any_answer():
    recorded = error(429, code="slow_down")
    assert summary(recorded, error(429, "Other words.", code="other")) == []
    assert summary(recorded, error(429, code=7)) == [("type-changed", "breaking", "$.response.error.code")]
    assert summary(recorded, CHAT.interaction()) == [("status-changed", "warning", "$.status")]


def test_status_and_content_type():
    assert summary(plain({}), plain({}, status=201)) == [("status-changed", "warning", "$.status")]
    assert summary(plain({}), plain(Body(), status=308)) == [("status-changed", "breaking", "$.status")]
    other_form = [("content-type-changed", "breaking", "$.response")]
    assert summary(plain({"a": 1}), plain(Body("text", "<html>"))) == other_form
    assert summary(CHAT.interaction(stream=True), CHAT.interaction()) == other_form
    audio = [plain(Body("binary", b"\0"), headers=[("content-type", kind)]) for kind in ("audio/mpeg", "audio/wav")]
    assert summary(*audio) == [("content-type-changed", "warning", "$.response")]


def test_notices_about_the_model():
    live = CHAT.carrying(CHAT.value(model="m2"), request=CHAT.request(model="m-latest"), headers=[("sunset", "May")])
    found = findings(CHAT.interaction(model="m1"), live)
    assert [(one.rule, one.severity, one.live) for one in found] == [
        ("model-changed", "warning", "m2"),
        ("floating-alias", "warning", "m2"),
        ("deprecated", "warning", "sunset: May"),
    ]


def test_age():
    assert age_finding(date(2026, 1, 1), date(2026, 1, 31), 30) is None
    old, older = (age_finding(date(2026, 1, day), date(2026, 3, 1), 30) for day in (2, 1))
    assert (old.rule, old.severity, old.message) == ("cassette-old", "warning", older.message)


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize("stream", [False, True])
def test_same_shape(sample, stream):
    def same(one, other):
        return same_shape(*(View(sample.interaction(stream=stream, **answer)) for answer in (one, other)))

    assert same({"text": "Yes."}, {"text": "Quite another answer, in many chunks.", "id": "id_2"})
    assert same({"calls": [WEATHER]}, {"calls": [Call("call_2", arguments={"city": "Bergen"})]})
    assert not same({}, {"calls": [WEATHER]})
    assert not same({"calls": [WEATHER]}, {"calls": [Call(arguments={"city": 1})]})
    assert not same({"text": '{"a": 1}'}, {"text": '{"b": 1}'})


def test_a_new_field_is_another_shape():
    assert not same_shape(View(plain({"a": 1})), View(plain({"a": 1, "b": None})))


@pytest.mark.parametrize(
    "body",
    [
        Body(),
        Body("text", " \n"),
        Body("sse", [Event(before=": waiting\n\n", after="")]),
        Body("sse", [Event(text="[DONE]")]),
        Body("json", {}),
        Body("json", None),
    ],
)
def test_a_blank_success_is_an_outage_and_no_change(body):
    recorded = SAMPLES["chat"].interaction()
    live = replace(recorded, response=replace(recorded.response, body=body))
    assert "its answer is blank" in outage_in(View(recorded), View(live)).message
    assert outage_in(View(live), View(live)) is None


def test_an_empty_list_of_choices_is_blank_and_still_compared():
    recorded = SAMPLES["chat"].interaction()
    body = Body("json", recorded.response.body.content | {"choices": []})
    live = View(replace(recorded, response=replace(recorded.response, body=body)))
    assert live.is_blank
    assert outage_in(View(recorded), live) is None


@pytest.mark.parametrize(
    ("words", "is_the_key"),
    [
        ("Unable to authenticate the caller", True),
        ("Authentication error", True),
        ("Invalid access token", True),
        ("max_tokens must be a number", False),
        ("Invalid token in the field stop", False),
    ],
)
def test_a_rejected_key_in_an_unusual_shape(words, is_the_key):
    live = CHAT.carrying({"success": False, "errors": [{"code": 4711, "message": words}]}, status=400)
    found = outage_in(View(CHAT.interaction()), View(live))
    assert (found and found.message) == (f"the key was rejected: HTTP 400: {words}" if is_the_key else None)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\n\ndata: [DONE]\n\n"])
def test_a_bare_error_after_some_events(indent, ending):
    recorded = CHAT.interaction(stream=True)
    bare = json.dumps({"error": {"code": 503, "message": "No capacity just now."}}, indent=indent)
    raw = b"".join(recorded.response.body.chunks()[:2]) + (bare + ending).encode()
    live = replace(recorded, response=replace(recorded.response, body=decode(raw, "text/event-stream")))
    assert "No capacity just now." in outage_in(View(recorded), View(live)).message


@pytest.mark.parametrize("status", ["completed", "failed"])
def test_a_step_that_holds_an_error(status):
    sample = SAMPLES["interactions"]
    step = {"type": "model_output", "error": {"code": 14, "message": "The model is overloaded."}}
    live = sample.carrying(sample.value() | {"status": status, "steps": [step]})
    assert "The model is overloaded." in outage_in(View(sample.interaction()), View(live)).message
    empty = sample.carrying(sample.value() | {"steps": [{"type": "model_output"}]})
    assert outage_in(View(sample.interaction()), View(empty)) is None
    assert findings(sample.interaction(), empty)[0].severity == "breaking"
