"""While a call is under way, those that end wait to be read. Nobody may be able to tell."""

import contextlib
import threading
from pathlib import Path

import pytest

from tapecheck.server import backlog
from tapecheck.server.record import Record
from tests.support.provider import SSE, Reply, ask, chat, chat_chunks
from tests.support.proxy import serving, stored, wait_until

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(backlog, "_LONGEST_WAIT", 3600)


@contextlib.contextmanager
def beside_an_open_stream(client, provider):
    go_on = threading.Event()

    def chunks():
        first, *rest = chat_chunks("a", "b")
        yield first
        go_on.wait(60)
        yield from rest

    provider.answers(Reply(chunks(), headers=SSE))
    with client.open(ask("slow", stream=True), cassette="slow") as response:
        try:
            yield
        finally:
            go_on.set()
            response.read()


def test_a_call_is_saved_without_waiting_for_a_slow_one(provider):
    with serving("record", provider) as client, beside_an_open_stream(client, provider):
        provider.answers(chat("quick"))
        client.send(cassette="quick")
        wait_until(Path("cassettes/quick.json").exists)
    assert client.report.verdict == "ok"


@pytest.mark.parametrize(("replies", "verdict"), [("good cut", "inconclusive"), ("cut good", "ok")])
def test_only_a_later_answer_makes_a_failure_good(provider, patient, replies, verdict):
    with serving("record", provider) as client, beside_an_open_stream(client, provider):
        for reply in replies.split():
            provider.answers(Reply(chat(), cut=reply == "cut"))
            with contextlib.suppress(Exception):
                client.send(cassette="twice")
    assert client.report.verdict == verdict


def test_the_list_of_requests_lacks_what_a_waiting_answer_shows_to_be_secret(provider, patient):
    token = "t0ken-that-was-handed-out"
    with serving("record", provider) as client, beside_an_open_stream(client, provider):
        provider.answers({"access_token": token}, chat())
        client.send({}, "/login")
        client.send(ask(f"Use {token}"))
        listing = client.get("/__tapecheck/requests").body.decode()
    assert "Use _redacted_" in listing and token not in listing


def test_a_crash_on_one_call_fails_the_run_and_loses_no_other(provider, patient, monkeypatch):
    answered = Record.answered
    monkeypatch.setattr(
        Record,
        "answered",
        lambda self, call, view: {}["private"] if call.cassette == "a" else answered(self, call, view),
    )
    with serving("record", provider) as client, beside_an_open_stream(client, provider):
        provider.answers(chat())
        statuses = [client.send(cassette=name).status for name in "ab"]
    assert statuses == [200, 200] and len(stored("b")) == len(stored("slow")) == 1
    assert (client.report.verdict, client.rules) == ("breaking", ["internal-error"])
    assert "private" not in client.findings[0].message
