"""While a large call is read, the app goes on with its next ones, and they are read in their order."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tapecheck.core import forwarder
from tapecheck.core.relay import IN_A_THREAD_FROM
from tapecheck.redact import Redactor
from tests.support.provider import JSON, ask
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
