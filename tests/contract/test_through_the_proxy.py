import json

import anthropic
import openai
import pytest

from tests.support import triage
from tests.support.provider import Reply
from tests.support.proxy import cli, everything_in, serving
from tests.support.samples import SAMPLES, WEATHER

CHAT = SAMPLES["chat"]
REQUEST = triage.request(CHAT)
TRIMMING = '[[contract]]\nname = "lean"\ndepends_on = ["$.model"]\ntrim = true'


@pytest.fixture(autouse=True)
def config(project):
    (project / "tapecheck.toml").write_text(triage.CONFIG)
    return project / "tapecheck.toml"


def reply(text, *, stream=False):
    raw, content_type = CHAT.answer(text, stream=stream)
    return Reply(raw, headers=[("Content-Type", content_type)])


def run(mode, provider, request=REQUEST):
    with serving(mode, provider) as proxy:
        proxy.answer = proxy.send(request, cassette="tape")
    return proxy


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("urgency", "verdict"), [(1, "ok"), (7, "breaking")])
def test_a_contract_holds_in_every_mode_and_the_app_still_gets_its_answer(provider, stream, urgency, verdict):
    given = reply(triage.text(urgency=urgency), stream=stream)
    provider.answers(given)
    for mode in ("record", "replay", "verify"):
        proxy = run(mode, provider, triage.request(CHAT, stream=stream))
        assert (proxy.answer.status, proxy.answer.body) == (200, given.body)
        assert proxy.report.verdict == verdict
        assert [finding.path for finding in proxy.findings] == ([] if verdict == "ok" else ["$.output.urgency"])


def test_an_outage_is_no_violation_but_a_bad_request_is(provider):
    provider.answers(reply(triage.text()), Reply({"error": {"message": "slow down"}}, 429))
    run("record", provider)
    assert run("verify", provider).report.verdict == "inconclusive"
    assert run("verify", provider, REQUEST | {"temperature": 1}).report.verdict == "breaking"


def test_a_contract_that_matched_no_call_is_reported(provider):
    with serving("record", provider) as proxy:
        proxy.send(target="/v1/other")
    assert (proxy.report.verdict, proxy.rules) == ("ok", ["contract-unmatched"])


@pytest.mark.parametrize("command", [["record"], ["check"]])
def test_a_mistake_is_exit_2_at_start_up_with_its_place(config, command):
    config.write_text(triage.CONFIG.replace("[0, 2]", "[2, 0]"))
    result = cli(*command)
    assert result.returncode == 2
    assert "tapecheck.toml: contract[0].checks[6].between: the lower bound comes first" in result.stderr


def test_depends_on_decides_which_drift_is_breaking(provider):
    good = CHAT.value(triage.text())
    usages = [{"total_tokens": 19}, good["usage"] | {"total_tokens": None}]
    provider.answers(good, *(good | {"usage": usage} for usage in usages))
    run("record", provider)
    elsewhere, depended_on = run("verify", provider), run("verify", provider)
    assert (elsewhere.report.verdict, set(elsewhere.rules)) == ("ok", {"field-removed"})
    assert (depended_on.report.verdict, depended_on.rules) == ("breaking", ["dependency-changed"])


def test_a_broken_strict_schema_needs_no_contract(provider, config):
    config.unlink()
    schema = {"type": "object", "required": ["urgency"]}
    request = REQUEST | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}}
    provider.answers(reply(triage.text()), reply("{}"))
    run("record", provider, request)
    assert [(finding.rule, finding.severity) for finding in run("verify", provider, request).findings] == [
        ("output-schema", "breaking")
    ]


def chat_turn(url, messages, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    wishes = {"model": CHAT.model, "messages": messages, "tools": CHAT.request(tools=True)["tools"]}
    if not stream:
        return client.chat.completions.create(**wishes).choices[0].message.to_dict()
    with client.chat.completions.stream(**wishes) as events:
        return events.get_final_completion().choices[0].message.to_dict()


def anthropic_turn(url, messages, stream):
    sample, client = SAMPLES["anthropic"], anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    wishes = sample.request(tools=True) | {"messages": messages}
    if stream:
        with client.messages.stream(**wishes) as events:
            message = events.get_final_message()
    else:
        message = client.messages.create(**wishes)
    return {"role": "assistant", "content": [block.to_dict() for block in message.content]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("name", "turn"), [("chat", chat_turn), ("anthropic", anthropic_turn)])
def test_a_trimmed_conversation_replays_through_the_sdk_and_verifies_quietly(provider, config, name, turn, stream):
    config.write_text(TRIMMING)
    raw, content_type = SAMPLES[name].answer("Let me look.", calls=[WEATHER], stream=stream)
    padded = raw.replace(b'"model":', b'"unread":"drop me","model":')
    provider.answers(Reply(padded, headers=[("Content-Type", content_type)]))
    talks = []
    for mode in ("record", "replay", "verify"):
        with serving(mode, provider) as proxy:
            messages = [{"role": "user", "content": "Weather?"}]
            messages += [turn(proxy.url, messages, stream), {"role": "user", "content": "Go on."}]
            talks.append(json.dumps([*messages, turn(proxy.url, messages, stream)]))
        assert (proxy.report.verdict, proxy.findings) == ("ok", [])
    assert talks == [talks[0]] * 3
    assert WEATHER.id in talks[0]
    assert b"drop me" in padded
    assert b"drop me" not in everything_in("cassettes")
