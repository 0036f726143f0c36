import json

import pytest

from tapecheck.contract.implied import implied_findings
from tapecheck.dialects.view import View
from tests.support.samples import PARAMETERS, SAMPLES, TYPESAFE, WEATHER, Call

CHAT = SAMPLES["chat"]
CLOSED = PARAMETERS | {"additionalProperties": False}
GOOD, RENAMED = '{"city": "Oslo"}', '{"town": "Oslo"}'


def structured(text, *, schema=CLOSED, strict=True, finish="stop"):
    wish = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema, "strict": strict}}
    answer = CHAT.value(text)
    answer["choices"][0]["finish_reason"] = finish
    return View(CHAT.carrying(answer, request=CHAT.request() | {"response_format": wish}))


def with_tools(*calls, strict=False, arguments=None, **wishes):
    request, answer = CHAT.request(tools=True) | wishes, CHAT.value(calls=calls)
    request["tools"][0]["function"]["strict"] = strict
    if arguments is not None:
        answer["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = arguments
    return View(CHAT.carrying(answer, request=request))


def graded(view, recorded=None):
    return {(finding.rule, finding.severity) for finding in implied_findings(view, recorded)}


def test_a_broken_strict_schema_names_the_keys():
    findings = implied_findings(structured(RENAMED), structured(GOOD))
    assert {(finding.path, finding.severity) for finding in findings} == {
        ("$.output.city", "breaking"),
        ("$.output.town", "breaking"),
    }


@pytest.mark.parametrize(
    ("live", "recorded"),
    [
        (structured(RENAMED), None),
        (structured(RENAMED), structured("{}")),
        (structured(RENAMED), structured('{"ci', finish="length")),
        (structured(RENAMED, strict=False), structured(GOOD, strict=False)),
        (structured("No JSON."), None),
    ],
)
def test_it_is_a_warning_without_a_guarantee_or_an_obedient_recording(live, recorded):
    assert graded(live, recorded) == {("output-schema", "warning")}


@pytest.mark.parametrize(
    "live",
    [
        structured(GOOD),
        structured('{"ci', finish="length"),
        structured("I will not.", finish="content_filter"),
        structured('"Oslo"', schema={"type": "string"}),
        structured('{"city": "_redacted_"}', schema={"properties": {"city": {"enum": ["Oslo"]}}}),
        structured(GOOD, schema={"properties": {"city": {"enum": ["_redacted_:0a1b"]}}}),
        structured("_redacted_"),
        structured(GOOD, schema={"type": "no such type"}),
        structured(GOOD, schema={"$ref": "other.json"}),
    ],
)
def test_no_breach(live):
    assert implied_findings(live, structured(GOOD)) == []


def test_a_redacted_neighbour_hides_no_breach():
    assert graded(structured('{"town": "_redacted_"}'), structured(GOOD)) == {("output-schema", "breaking")}


def test_a_stream_that_was_cut_is_no_breach():
    request = structured(GOOD).request
    assert implied_findings(View(CHAT.carrying(CHAT.events(GOOD)[:2], request=request))) == []
    assert implied_findings(View(CHAT.carrying(CHAT.events(RENAMED), request=request))) != []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_tool_calls_are_checked_in_every_dialect(name, stream):
    def rules(call):
        return [
            finding.rule for finding in implied_findings(View(SAMPLES[name].interaction(calls=[call], stream=stream)))
        ]

    assert rules(WEATHER) == []
    assert rules(Call(name="get_time")) == ["unknown-tool"]
    assert rules(Call(arguments={"city": 7})) == ["tool-arguments"]


@pytest.mark.parametrize(("strict", "severity"), [(True, "breaking"), (False, "warning")])
def test_only_strict_tools_are_guaranteed(strict, severity):
    recorded = with_tools(WEATHER, strict=strict)
    assert graded(with_tools(WEATHER, strict=strict, arguments='{"city": '), recorded) == {("tool-arguments", severity)}
    assert graded(with_tools(Call(name="other"), strict=strict), recorded) == {("unknown-tool", severity)}


@pytest.mark.parametrize(
    ("choice", "obedient", "disobedient"),
    [
        ("none", [], [WEATHER]),
        ("required", [WEATHER], []),
        ({"type": "function", "function": {"name": WEATHER.name}}, [WEATHER], []),
    ],
)
def test_tool_choice(choice, obedient, disobedient):
    recorded = with_tools(*obedient, tool_choice=choice)
    assert implied_findings(recorded) == []
    assert graded(with_tools(*disobedient, tool_choice=choice), recorded) == {("tool-choice", "breaking")}


@pytest.mark.parametrize(
    ("question", "change", "place"),
    [
        ("angry", None, "angry"),
        ("extra", {"type": "noul", "noul": 0.5}, "extra"),
        ("angry", {"noul": 1.2}, "angry.noul"),
        ("angry", {"noul": True}, "angry.noul"),
        ("angry", {"type": "score"}, "angry.type"),
        ("team", {"confidence": -0.1}, "team.confidence"),
        ("team", {"choice": "sales"}, "team.choice"),
        ("team", {"choice": "technical"}, "team.choice"),
        ("team", {"probabilities": {"billing": 1.0}}, "team.probabilities"),
        ("team", {"probabilities": {"billing": 0.8, "technical": 0.1}}, "team.probabilities"),
        ("urgency", {"score": 1.5}, "urgency.score"),
        ("urgency", {"probabilities": {"1": 0.5, "2": 0.5}}, "urgency.probabilities"),
    ],
)
def test_typed_answers(question, change, place):
    recorded, answer = View(TYPESAFE.interaction()), TYPESAFE.value()
    assert implied_findings(recorded) == []
    old = answer["answers"].pop(question, {})
    if change:
        answer["answers"][question] = old | change
    [finding] = implied_findings(View(TYPESAFE.carrying(answer)), recorded)
    assert (finding.rule, finding.severity, finding.path) == ("typed-answer", "breaking", f"$.response.answers.{place}")


def test_rounded_typed_probabilities_pass_within_the_tolerance():
    answer = TYPESAFE.value()
    answer["answers"]["team"]["probabilities"] = {"billing": 0.49, "technical": 0.49}
    assert implied_findings(View(TYPESAFE.carrying(answer))) == []


def test_an_unknown_question_type_is_a_warning_even_on_the_error_that_it_causes():
    request = json.loads(json.dumps(TYPESAFE.request()).replace('"noul"', '"boolean"'))
    live = View(TYPESAFE.carrying({"detail": "unknown type"}, request=request, status=422))
    [finding] = implied_findings(live, View(TYPESAFE.interaction()))
    assert (finding.rule, finding.severity) == ("unknown-question-type", "warning")
    assert finding.path == "$.request.questions.angry.type"
