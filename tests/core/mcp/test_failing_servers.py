"""A server over HTTP that has a bad day in the middle of a session."""

import contextlib

import pytest

from tests.support.mcp import HttpClient, OverHttp
from tests.support.mcp_server import message, text
from tests.support.provider import JSON, SSE, Reply
from tests.support.proxy import everything_in, serving, wait_until

PROGRESS = b'data: {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}\n\n'
TROUBLES = {
    "a page": Reply(b"<html>Sign in</html>", headers=[("Content-Type", "text/html")]),
    "other JSON": Reply({"status": "ok"}),
    "nothing": Reply(b""),
    "a stream with no result": Reply([PROGRESS], headers=SSE),
    "junk in a stream": Reply([b"data: Working on it...\n\n"], headers=SSE),
    "an outage": Reply(b"", 503),
    "a key that has expired": Reply({"error": "invalid_token"}, 401),
    "a lost session": Reply(message(id=None, error={"code": -32001, "message": "Session not found"}), 404),
    "an internal error": Reply(message(id=1, error={"code": -32603, "message": "Internal error"})),
    "a tool's rate limit": Reply(message(id=1, result=text("Rate limit exceeded", isError=True))),
}


def session(mode, provider, cassette):
    with serving(mode, provider, succeeded=True) as proxy, HttpClient(proxy, cassette=cassette) as client:
        client.start()
        with contextlib.suppress(ValueError):  # the answer is no JSON
            client.request("tools/call", name="echo", arguments={"words": "Hi"})
        wait_until(lambda: not proxy.run.dispatcher.under_way)
    return proxy


def test_an_error_of_a_server_on_aws_is_not_taken_for_our_own(project, provider):
    server, body = OverHttp(), {"message": "No such tool"}
    refusal = Reply(body, 404, [*JSON, ("x-amzn-errortype", "ResourceNotFoundException")])
    provider.script = lambda request: refusal if b"tools/call" in request.body else server(request)
    for mode in ("record", "replay"):
        with serving(mode, provider, succeeded=True) as proxy, HttpClient(proxy, cassette="notes") as client:
            client.start()
            client.request("tools/call", name="echo", arguments={})
            assert (mode, client.next()) == (mode, body)


@pytest.mark.parametrize("cassette", ["notes", None])
@pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)
def test_it_could_not_be_checked_and_costs_no_recording(project, provider, trouble, cassette):
    server = provider.script = OverHttp()
    assert session("record", provider, cassette).findings == []
    before = everything_in("cassettes")
    provider.script = lambda request: trouble if b"tools/call" in request.body else server(request)
    for mode in ("record", "verify"):
        proxy = session(mode, provider, cassette)
        assert (mode, proxy.report.verdict, everything_in("cassettes")) == (mode, "inconclusive", before), (
            proxy.findings
        )
