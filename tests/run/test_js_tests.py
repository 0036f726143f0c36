"""The proxy's end of a JavaScript test. The real runners are in tests/clients/heavy."""

import contextlib
import json
import os
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from tapecheck.cassette.store import Store
from tapecheck.config.load import load_settings
from tapecheck.core.context import Context
from tapecheck.core.dispatcher import Dispatcher
from tapecheck.run.background import BackgroundRun
from tapecheck.run.js_tests import JsTests
from tapecheck.run.run import run_for
from tests.support.provider import Reply, ask, chat
from tests.support.proxy import Client, everything_in, stored, wait_until
from tests.support.secrets import bearer, made_up, shows

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def suite(provider):
    @contextlib.contextmanager
    def running(mode, **flags):
        context = Context(load_settings(None, {"upstream": provider.url, **flags}), os.environ)
        run = run_for(mode, context, around_command=True)
        run.dispatcher.tests = JsTests(run.dispatcher, shlex.join)
        background = BackgroundRun(run)
        proxy = Client(run.url)
        try:
            yield proxy
        finally:
            proxy.report = background.stop()

    return running


def mark(*titles, **facts):
    usual = {"id": "1", "folder": os.getcwd(), "file": "a.test.ts", "twin": 0, "rerun": ["only", *titles]}
    return {"X-Tapecheck-Test": quote(json.dumps(usual | {"titles": titles} | facts))}


def end(proxy, test, passed="true"):
    return proxy.send(b"", f"/__tapecheck/test?passed={passed}", headers=test).json()["message"]


def run_test(proxy, test, *prompts, passed="true"):
    for prompt in prompts:
        proxy.send(ask(prompt), headers=test)
    return end(proxy, test, passed)


def prompts_in(name):
    return [call["request"]["json"]["messages"][-1]["content"] for call in stored(name)]


def test_only_a_test_that_ends_well_replaces_its_cassette(suite):
    with suite("record") as proxy:
        for title in ("passes", "fails", "crashes"):
            run_test(proxy, mark(title), "Old")
    with suite("record") as proxy:
        proxy.send(ask("New"), headers=mark("crashes"))
        proxy.send(ask("Of no test"), headers=mark())
        run_test(proxy, mark("fails"), "New", passed="false")
        run_test(proxy, mark("passes"), "New")
    names = ["passes", "fails", "crashes", "outside-tests"]
    assert [prompts_in(f"a.test/{name}") for name in names] == [["New"], ["Old"], ["Old"], ["Of no test"]]


def test_only_a_test_that_ends_well_keeps_its_answers(suite, provider):
    titles = ("passes", "fails", "crashes", "is-retried")
    with suite("record") as proxy:
        for title in titles:
            run_test(proxy, mark(title), "Tell the tide")
    with suite("record", keep_answers=True) as proxy:
        proxy.send(ask("Tell the tide now"), headers=mark("crashes"))
        for title in ("fails", "is-retried"):
            run_test(proxy, mark(title), "Tell the tide now", passed="false")
        run_test(proxy, mark("is-retried", id="2", earlier="1"), "Tell the tide now")
        run_test(proxy, mark("passes"), "Tell the tide now")
    assert [prompts_in(f"a.test/{title}")[0].endswith("now") for title in titles] == [True, False, False, True]
    assert len(stored()) == len(provider.seen) == len(titles)


def test_a_miss_is_told_to_its_own_test_with_its_own_command(suite):
    with suite("record") as proxy:
        run_test(proxy, mark("left"), "Go left")
        run_test(proxy, mark("right"), "Go right")
    with suite("replay") as proxy:
        proxy.send(ask("Go far left"), headers=mark("left"))
        assert run_test(proxy, mark("right"), "Go right") is None
        assert end(proxy, mark("left")).endswith("to do: record it with: only left")


def test_a_broken_contract_fails_its_test_which_is_then_not_saved(suite):
    Path("tapecheck.toml").write_text('[[contract]]\nname = "curt"\nchecks = [{ at = "$.text", one_of = ["No"] }]\n')
    with suite("record") as proxy:
        assert "curt" in run_test(proxy, mark("chatty"), "Hi")
    assert stored() == []


def test_a_retry_starts_from_the_top_and_only_it_counts(suite):
    with suite("record") as proxy:
        run_test(proxy, mark("flaky"), "Hi")
        run_test(proxy, mark("other"), "Hi")
    with suite("replay", strict=True) as proxy:
        proxy.send(ask("Hi"), headers=mark("other"))
        assert run_test(proxy, mark("flaky"), "Hi", "Unheard of")
        assert run_test(proxy, mark("flaky", id="2", earlier="1"), "Hi") is None
        assert proxy.get("/__tapecheck/report").json()["verdict"] == "ok"
        assert "used up" in run_test(proxy, mark("other"), "Hi")


def test_a_test_that_a_watching_runner_repeats_starts_from_the_top(suite):
    with suite("record") as proxy:
        run_test(proxy, mark("watched"), "Hi")
    with suite("replay", strict=True) as proxy:
        assert [run_test(proxy, mark("watched", id=number), "Hi") for number in "12"] == [None, None]


def test_no_title_gives_a_bad_name_or_shows_a_key(suite):
    key = "Made.Up-Key-0123456789"
    titles = ["", "..", "a/b", "A/B", "x" * 500, "\ud83d", "con", f"takes {key}"]
    with suite("record") as proxy:
        for title in titles:
            proxy.send(headers=mark(title) | {"Authorization": f"Bearer {key}"})
            assert end(proxy, mark(title)) is None
    assert [name.count("/") for name in Store(Path("cassettes")).names()] == [1] * len(titles)
    assert b"0123456789" not in everything_in("cassettes")


@pytest.mark.parametrize("mode", ["record", "verify"])
def test_a_secret_in_a_title_reaches_no_file_and_such_titles_stay_apart(suite, mode):
    secrets = [made_up(seed, 24) for seed in range(3)]
    titles = [f"takes API_KEY={secrets[0]}", f"takes API_KEY={secrets[1]}", f"takes {secrets[2]}"]
    with suite(mode) as proxy:
        for number, title in enumerate(titles):
            run_test(proxy, mark(title), f"Call {number}")
        run_test(proxy, mark("later") | bearer(secrets[2]), "Hi")
    assert b"Call 2" in everything_in() and not any(shows(one, (everything_in(), proxy.report)) for one in secrets)
    if mode == "record":
        with suite("replay") as proxy:
            assert not any(run_test(proxy, mark(title), f"Call {number}") for number, title in enumerate(titles))


@pytest.mark.parametrize("header", ["nonsense", "[]", "{}"])
def test_a_header_that_is_not_ours_is_refused(suite, header):
    with suite("replay") as proxy:
        assert proxy.send(headers={"X-Tapecheck-Test": header}).status == 400
    assert proxy.rules == ["request-refused"]


def test_an_error_that_comes_after_its_test_has_ended_is_reported_once(suite, provider, monkeypatch):
    test, has_ended = mark("audits"), threading.Event()
    with suite("record") as proxy:
        run_test(proxy, test, "first", "audit")

    def script(request):
        if request.json() == ask("first"):
            return chat()
        has_ended.wait(60)
        return Reply({"error": "Slow down."}, 429)

    provider.script, settle = script, Dispatcher.settle
    provider.seen.clear()
    monkeypatch.setattr(Dispatcher, "settle", lambda self, _, *more, **named: settle(self, 0.01, *more, **named))
    with suite("record") as proxy, ThreadPoolExecutor() as app:
        proxy.send(ask("first"), headers=test)
        late = app.submit(proxy.send, ask("audit"), headers=test)
        wait_until(lambda: len(provider.seen) == 2)
        end(proxy, test)
        has_ended.set()
        late.result(60)
    kept_out = [entry.count for entry in proxy.report.interactions if entry.verdict == "inconclusive"]
    assert (proxy.report.exit_code, kept_out) == (3, [1])
