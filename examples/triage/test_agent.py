"""The seven fixtures that every LLM app needs, from two recorded conversations.

Run with `tapecheck replay -- pytest examples`. Under record and verify, the tests with a fault are skipped.
"""

import json
import os
from urllib.request import Request, urlopen

import openai
import pytest
from agent import answer

GREETING = "Hello, can you help me?"
ORDER = "Where is order 1042?"
SHIPPED = "Order 1042 is shipped on Monday."


def tapecheck(route, method="GET"):
    with urlopen(Request(f"{os.environ['BASE_URL']}/__tapecheck/{route}", method=method)) as response:
        return json.load(response)


def client(cassette, fault=None):
    if fault and tapecheck("health")["mode"] != "replay":
        pytest.skip("faults are played in replay only")
    tapecheck("reset", "POST")
    headers = {"X-Tapecheck-Cassette": f"agent/{cassette}"} | ({"X-Tapecheck-Fault": fault} if fault else {})
    return openai.OpenAI(default_headers=headers)


def sent():
    return [request["body"] for request in tapecheck("requests")]


def test_a_text_answer_is_passed_on():
    reply = answer(client("greeting"), GREETING)
    assert reply.text.strip()
    assert reply.tool_results == []


def test_a_tool_call_is_run_and_its_result_goes_back():
    reply = answer(client("order"), ORDER)
    *_, asked, answered = sent()[1]["messages"]
    assert answered == {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": SHIPPED}
    assert reply.text.strip()


def test_each_of_several_tool_calls_gets_its_own_result():
    reply = answer(client("order", "parallel-tools"), ORDER)
    _, _, asked, *answered = sent()[1]["messages"]
    assert [result["tool_call_id"] for result in answered] == [call["id"] for call in asked["tool_calls"]]
    assert reply.tool_results == [SHIPPED] * 3


def test_malformed_arguments_go_back_as_an_error():
    reply = answer(client("order", "malformed-arguments"), ORDER)
    assert reply.tool_results == ['Error: give the arguments as {"order": NUMBER}.']


def test_an_unknown_tool_goes_back_as_an_error():
    reply = answer(client("order", "unknown-tool"), ORDER)
    assert reply.tool_results == ["Error: there is no tool no_such_tool."]


def test_a_429_is_retried():
    reply = answer(client("greeting", "rate-limit"), GREETING)
    assert reply.text.strip()
    assert len(sent()) == 2


def test_a_401_is_not_retried():
    with pytest.raises(openai.AuthenticationError):
        answer(client("greeting", "unauthorized"), GREETING)
    assert len(sent()) == 1
