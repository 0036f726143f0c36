from dataclasses import replace

import pytest
from pydantic import ValidationError

from tapecheck.contract.contracts import Contract
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError
from tests.support import triage
from tests.support.samples import SAMPLES, WEATHER
from tests.support.triage import contracts

CHAT = SAMPLES["chat"]
FAILS = [{"at": "$.text", "equals": "something else"}]
TOTAL_TOKENS = {
    "anthropic": "usage.output_tokens",
    "bedrock": "usage.totalTokens",
    "cohere": "usage.billed_units",
    "gemini": "usageMetadata.totalTokenCount",
    "ollama": "eval_count",
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_one_set_of_checks_serves_every_dialect(name, stream):
    # Only the path and the provider's own shape differ.
    own = {"when": {}, "depends_on": f"$.response.{TOTAL_TOKENS.get(name, 'usage.total_tokens')}"}
    rules = contracts(triage.TABLE if name == "chat" else triage.TABLE | own)
    assert rules.check(View(triage.call(SAMPLES[name], stream=stream))) == []
    assert rules.unmatched() == []

    bad = f"Here it is:\n```json\n{triage.text(department='sales')}\n```"
    findings = rules.check(View(triage.call(SAMPLES[name], bad, stream=stream)))
    assert [(finding.severity, finding.path) for finding in findings] == [("breaking", "$.output.department")] * 2
    assert findings[0].message == (
        """contract 'triage': $.output.department is "sales"; expected one of "billing", "technical\""""
    )


def test_an_answer_without_json_is_one_finding():
    [finding] = contracts(triage.TABLE).check(View(triage.call(CHAT, "I cannot say.")))
    assert (finding.path, finding.severity) == ("$.output", "breaking")
    assert "I cannot say." in finding.message


@pytest.mark.parametrize(
    ("status", "answer", "faulted"),
    [
        (429, {"error": {"message": "slow down"}}, False),
        (200, {"error": {"message": "overloaded"}}, False),
        (307, {}, False),
        (200, CHAT.value("cut"), True),
    ],
)
def test_errors_and_faults_leave_only_the_checks_on_the_request(status, answer, faulted):
    view = View(CHAT.carrying(answer, request=triage.request(CHAT, temperature=1), status=status))
    findings = contracts(triage.TABLE).check(view, faulted=faulted)
    assert [finding.path for finding in findings] == ["$.request.temperature"]


@pytest.mark.parametrize(
    "check",
    [
        {"at": "$.request.model", "same_as": "$.model"},
        {"at": "$.request.messages[?@.content == $.text]", "not_empty": True},
        {"at": "$", "keys": []},
    ],
)
def test_a_check_that_also_reads_the_answer_is_skipped_on_errors(check):
    assert contracts({"checks": [check]}).check(View(CHAT.carrying({}, status=500))) == []
    assert contracts({"checks": [check]}).check(View(CHAT.carrying({}))) != []


@pytest.mark.parametrize(
    ("when", "applies"),
    [
        ({}, True),
        ({"path": "*/chat/completions"}, True),
        ({"path": "/chat/completions"}, False),
        ({"path": ["*/responses", "/v1/*"]}, True),
        ({"cassette": "billing/*"}, True),
        ({"cassette": "billing/test[eur]"}, True),
        ({"cassette": "billing"}, False),
        ({"model": "gpt-4o-2024-*"}, True),
        ({"model": "snapshot"}, True),
        ({"model": "claude*"}, False),
        ({"finish": "stop"}, True),
        ({"finish": ["length", "tool_calls"]}, False),
        ({"path": "*", "finish": "length"}, False),
    ],
)
def test_when_picks_the_calls_and_a_contract_without_any_is_reported(when, applies):
    rules = contracts({"when": when, "checks": FAILS})
    assert bool(rules.check(View(CHAT.interaction(model="snapshot")), "billing/test[eur]")) is applies
    reported = [(finding.severity, finding.message) for finding in rules.unmatched()]
    assert reported == ([] if applies else [("warning", "contract 'c0' matched no call")])


def test_a_path_may_be_written_without_percent_encoding():
    rules = contracts({"when": {"path": "*-v1:0/converse"}, "checks": FAILS})
    assert rules.check(View(SAMPLES["bedrock"].interaction()))


def test_a_check_on_a_redacted_value_is_only_a_warning():
    digest = {"messages": [{"role": "user", "content": "_redacted_:0a1b"}]}
    findings = contracts(triage.TABLE).check(View(triage.call(CHAT, **digest)))
    assert [(finding.rule, finding.severity) for finding in findings] == [("contract-redacted", "warning")]


def test_redaction_elsewhere_in_a_text_excuses_nothing():
    prompt = {"messages": [{"role": "user", "content": f"From _redacted_: {triage.TICKET}"}]}
    answer = triage.text(ticket_id="T-7", summary="guaranteed to _redacted_")
    findings = contracts(triage.TABLE).check(View(triage.call(CHAT, answer, **prompt)))
    assert [finding.severity for finding in findings] == ["breaking", "breaking"]


def test_a_dependency_must_be_there():
    call = triage.call(CHAT)
    answer = CHAT.value(triage.text()) | {"usage": {}}
    [finding] = contracts(triage.TABLE).check(View(replace(call, response=CHAT.carrying(answer).response)))
    assert (finding.severity, finding.path) == ("breaking", "$.response.usage.total_tokens")


def test_an_empty_array_is_no_missing_dependency():
    assert contracts({"depends_on": "$.tool_calls[*].absent"}).check(View(CHAT.interaction())) == []
    assert contracts({"depends_on": "$.tool_calls[*].absent"}).check(View(CHAT.interaction(calls=[WEATHER]))) != []


@pytest.mark.parametrize(
    ("table", "place"),
    [
        ({"checks": FAILS, "trim": True}, ("trim",)),
        ({}, ()),
        ({"checks": FAILS, "name": " "}, ("name",)),
        ({"checks": FAILS, "when": {"url": "*"}}, ("when", "url")),
        ({"checks": FAILS, "when": {"finish": "end_turn"}}, ("when", "finish", 0)),
        ({"checks": [*FAILS, {"at": "$.text", "between": [1, 0]}]}, ("checks", 1, "between")),
        ({"checks": [{"at": "$.text", "same_as": "$.case.expected"}]}, ("checks", 0)),
        ({"depends_on": ["$.text", "$.usage"]}, ("depends_on", 1)),
        ({"depends_on": ["$.request.model"]}, ("depends_on", 0)),
    ],
)
def test_a_mistake_has_its_place(table, place):
    with pytest.raises(ValidationError) as raised:
        Contract.model_validate({"name": "a"} | table)
    assert [error["loc"] for error in raised.value.errors()] == [place]


def test_names_are_unique():
    assert not contracts()
    with pytest.raises(ConfigError, match="'triage'"):
        contracts(triage.TABLE, triage.TABLE)
