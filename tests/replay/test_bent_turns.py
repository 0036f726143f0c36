"""The turns after a bent answer, which were never recorded."""

import pytest

from tests.support.faults import FAULT, answer_as
from tests.support.provider import ask, chat
from tests.support.proxy import serving
from tests.support.samples import SAMPLES, TEXT

pytestmark = pytest.mark.usefixtures("project")


def calling(id):
    return chat(None, [{"id": id, "type": "function", "function": {"name": "step", "arguments": '{"n": 1}'}}])


def converse(proxy, fault="", prompt="Go", then=(), cassette=None, **later_settings):
    """Runs tools until the model speaks, then says the next thing. Gives what the model said."""
    request, said, then = ask(prompt), [], list(then)
    while True:
        got = proxy.send(request, headers={FAULT: fault}, cassette=cassette)
        if got.status != 200:
            return [*said, got.json()["message"]]
        message = got.json()["choices"][0]["message"]
        request = request | later_settings | {"messages": [*request["messages"], message]}
        for call in message.get("tool_calls", ()):
            request["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": str(call["function"])})
        if not message.get("tool_calls"):
            said.append(message["content"])
            if not then:
                return said
            request["messages"].append({"role": "user", "content": then.pop(0)})


@pytest.mark.parametrize("fault", ["unknown-tool", "parallel-tools", "malformed-arguments@2"])
@pytest.mark.parametrize(
    "options", [{}, {"cassette": "named"}, {"tool_choice": "none"}], ids=["unnamed", "named", "other settings"]
)
@pytest.mark.parametrize("prompts", [False, True], ids=["clear", "digests"])
def test_the_conversation_runs_to_its_end(provider, fault, options, prompts):
    provider.answers(
        calling("call_a"), chat("Other."), calling("call_a"), calling("call_b"), chat("Done."), chat("Bye.")
    )
    with serving("record", provider, redact={"prompts": prompts}) as proxy:
        converse(proxy, prompt="Another matter", **options)
        converse(proxy, then=["Thanks"], **options)
    with serving("replay", strict=True, redact={"prompts": prompts}) as proxy:
        assert converse(proxy, fault, then=["Thanks"], **options) == ["Done.", "Bye."]
    assert proxy.report.verdict == "ok"
    assert len(proxy.report.unused) == 2


def test_of_two_takes_the_one_that_was_bent_goes_on(provider):
    provider.answers(calling("call_a"), chat("One."), calling("call_b"), chat("Two."))
    with serving("record", provider, name="twice") as proxy:
        assert converse(proxy) + converse(proxy) == ["One.", "Two."]
    with serving("replay", name="twice") as proxy:
        assert converse(proxy, "unknown-tool") + converse(proxy, "unknown-tool") == ["One.", "Two."]


def test_a_question_that_was_never_recorded_is_still_a_miss(provider):
    provider.answers(chat("Hello there."), chat("Bye now."))
    with serving("record", provider) as proxy:
        converse(proxy, then=["Thanks"])
    with serving("replay") as proxy:
        assert converse(proxy, "truncated", then=["Thanks"]) == ["Hello ", "Bye "]
        assert "follows a bent answer" in converse(proxy, "truncated", then=["What?"])[1]


def test_a_follow_up_is_not_judged_by_the_fault_of_an_earlier_test(provider):
    provider.answers(calling("call_a"), chat("Done."))
    with serving("record", provider) as proxy:
        converse(proxy)
    with serving("replay") as proxy:
        assert converse(proxy, "parallel-tools") == converse(proxy) == ["Done."]
    assert proxy.report.verdict == "ok"


def test_dropping_calls_from_the_history_does_not_answer_them(provider):
    provider.answers(calling("call_a"), chat("Done."))
    message = calling("call_a")["choices"][0]["message"]
    follow_up = ask()
    follow_up["messages"] += [message, {"role": "tool", "tool_call_id": "call_a", "content": "ok"}]
    for mode, headers in [("record", {}), ("replay", {FAULT: "parallel-tools"})]:
        with serving(mode, provider) as proxy:
            proxy.send(headers=headers)
            assert proxy.send(follow_up).status == 200
    [finding] = [finding for finding in proxy.findings if finding.severity == "breaking"]
    assert finding.message == "the follow-up has no result for 2 of 3 tool calls: 'step'"


@pytest.mark.parametrize(("answered", "rules"), [(3, []), (2, ["unanswered-tool-call"])])
@pytest.mark.parametrize(
    "link", [{"previous_response_id": "id_1"}, {"conversation": "conv_1"}], ids=lambda one: min(one)
)
def test_a_history_that_the_provider_keeps(provider, link, answered, rules):
    sample, provider.script = SAMPLES["responses"], answer_as("responses")
    for mode, fault in [("record", ""), ("replay", "parallel-tools")]:
        with serving(mode, provider) as proxy:
            first = proxy.send(sample.request(tools=True), sample.path(), headers={FAULT: fault}).json()
            results = [
                {"type": "function_call_output", "call_id": c["call_id"], "output": mode} for c in first["output"]
            ]
            last = proxy.send({"model": "m", "input": results[:answered]} | link, sample.path()).json()
    assert (last["output"][0]["content"][0]["text"], proxy.rules) == (TEXT, rules)
