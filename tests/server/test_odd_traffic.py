"""Rare answers and surroundings that must not spoil a run."""

import os
import threading

import pytest

from tests.support.provider import SSE, Reply
from tests.support.proxy import serving

pytestmark = pytest.mark.usefixtures("project")


def test_a_redirect_to_a_malformed_url_is_passed_on(provider):
    provider.answers(Reply({}, 302, [("Location", "http://[bad/x")]))
    for mode in ("record", "replay"):
        with serving(mode, provider) as proxy:
            assert proxy.send().header("location") == "http://[bad/x"


def test_a_malformed_proxy_variable_is_named(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:port")
    monkeypatch.setenv("no_proxy", "other.example")
    with serving("record", upstream="https://127.0.0.1:1") as proxy:
        assert b"HTTPS_PROXY does not hold a valid URL" in proxy.send().body


def test_a_recording_stays_used_when_its_file_is_saved_again(provider):
    with serving("record", provider) as proxy:
        proxy.send(cassette="a")
    with serving("replay", fail_unused=True) as proxy:
        proxy.send(cassette="a")
        os.utime("cassettes/a.json", (1, 1))
    assert proxy.report.exit_code == 0


def test_a_local_servers_connection_is_not_used_again_after_a_stream(provider):
    connections, has_begun = [], threading.Event()

    def chunks():
        yield b"data: 1\n\n"
        has_begun.wait(30)
        yield b"data: [DONE]\n\n"

    def script(request):
        connections.append(threading.current_thread())  # the provider has one for each connection
        return Reply(chunks(), headers=SSE) if request.target == "/stream" else {}

    provider.script = script
    with serving("record", provider) as proxy:
        proxy.send({}, "/plain")
        with proxy.open({}, "/stream") as response:
            has_begun.set()
            response.read()
        proxy.send({}, "/plain")
    assert connections[0] is connections[1] is not connections[2]
