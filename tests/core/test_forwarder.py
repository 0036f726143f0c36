"""While a large call is read, the app goes on with its next ones, and they are read in their order."""

import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tapecheck.core import forwarder, relay
from tapecheck.core.relay import IN_A_THREAD_FROM
from tapecheck.redact import Redactor
from tests.support.provider import JSON, ask, chat
from tests.support.proxy import CHAT, serving, stored, wait_until

pytestmark = pytest.mark.usefixtures("project")
LARGE = "word " * (IN_A_THREAD_FROM // 5)


@pytest.fixture
def reading(monkeypatch):
    """Reads no call until `may_go_on` is set. `sizes` has the requests' sizes, in the order of reading."""

    state, view = SimpleNamespace(may_go_on=threading.Event(), sizes=[]), Redactor.view

    def held(redactor, exchange):
        state.may_go_on.wait(60)
        state.sizes.append(len(exchange.request.body))
        return view(redactor, exchange)

    monkeypatch.setattr(Redactor, "view", held)
    return state


@contextlib.contextmanager
def one_connection(proxy):
    def send(prompt):
        connection.request("POST", CHAT, body := json.dumps(ask(prompt)), dict(JSON))
        response = connection.getresponse()
        assert response.status == 200 and response.read()
        return len(body)

    with contextlib.closing(http.client.HTTPConnection(urlsplit(proxy.url).netloc, timeout=30)) as connection:
        yield send


@pytest.mark.parametrize("mode", ["record", "verify"])
def test_a_connection_is_free_while_its_large_call_is_read(provider, reading, mode):
    with serving(mode, provider) as proxy, one_connection(proxy) as send:
        sizes = [send(prompt) for prompt in (LARGE, "a", "bb", "ccc")]
        assert reading.sizes == []
        reading.may_go_on.set()
    assert reading.sizes == sizes
    assert len(proxy.report.interactions) == 4 and "could-not-check" not in proxy.rules


def test_calls_do_not_pile_up_behind_one_that_is_being_read(provider, reading, monkeypatch):
    monkeypatch.setattr(forwarder, "_MOST_BYTES_WAITING", 2000)
    with serving("record", provider) as proxy, one_connection(proxy) as send, ThreadPoolExecutor() as app:
        for prompt in (LARGE, "small", "past the limit " * 200):
            send(prompt)
        held_back = app.submit(send, "last")
        wait_until(lambda: len(proxy.run.dispatcher.under_way) == 4)
        with pytest.raises(TimeoutError):
            held_back.result(0.2)
        assert len(provider.seen) == 3
        reading.may_go_on.set()
        held_back.result(60)
    assert len(stored()) == 4 and proxy.report.exit_code == 0


def test_the_wait_to_be_read_is_no_part_of_a_calls_time(provider, reading, monkeypatch):
    with serving("record", provider) as proxy, one_connection(proxy) as send:
        send(LARGE), send("small")
        wait_until(lambda: all(call.is_over for call in list(proxy.run.dispatcher.under_way)))
        monkeypatch.setattr(relay, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))
        reading.may_go_on.set()
    assert [call.get("total_ms", 0) < 3_600_000 for call in stored()] == [True, True]


@pytest.mark.parametrize(
    "way", [{"missing": True}, {"scratch": Path(), "name": "c"}], ids=["--missing", "a shared cassette"]
)
def test_a_call_is_looked_up_with_the_secrets_that_the_answer_before_it_has_shown(provider, reading, way):
    old, new = "Zq81mVw0Lk27xPb4Tn", "Hd52rYc9Jf63sGa7Ue"
    Path("tapecheck.toml").write_text("[redact]\nprompts = true\n")
    provider.answers(chat(access_token=old), chat(), chat(access_token=new), chat())
    reading.may_go_on.set()
    with serving("record", provider, name=way.get("name")) as proxy, one_connection(proxy) as send:
        send("Log in."), send(f"Use {old} now.")

    reading.may_go_on.clear()
    with serving("record", provider, **way) as proxy, one_connection(proxy) as send, ThreadPoolExecutor() as app:
        if sharing := proxy.run.mode.sharing:
            sharing.settled.add("c")
        send(LARGE)
        recorded = app.submit(send, f"Use {new} now.")
        wait_until(lambda: recorded.done() or len(proxy.run.dispatcher.under_way) == 2)
        reading.may_go_on.set()
        recorded.result(60)
    assert len(provider.seen) == 3
