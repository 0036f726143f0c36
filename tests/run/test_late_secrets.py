"""A value that one call shows to be secret leaves the others, however the calls overlap."""

import json
import sys
import threading
from pathlib import Path

import pytest

from tapecheck.core import journal
from tapecheck.redact import Redactor
from tests.support.capture import fetch
from tests.support.golden import cases, evaluate, write_suite
from tests.support.provider import JSON, Reply, ask, chat
from tests.support.proxy import cli, serving, stored, wait_until
from tests.support.secrets import bearer, made_up, on_disk, shows
from tests.support.suite import APP
from tests.support.verifying import record, resend

pytestmark = pytest.mark.usefixtures("project")
LATE = "correcthorsebatterystaple"
SETS_THE_COOKIE = [*JSON, ("Set-Cookie", f"session={LATE}")]


@pytest.mark.parametrize("mode", ["record", "verify"])
def test_it_is_learnt_while_a_large_call_is_read_in_a_thread(provider, monkeypatch, mode):
    is_redacted, may_go_on, view = threading.Event(), threading.Event(), Redactor.view

    def slowly(redactor, exchange):
        redacted = view(redactor, exchange)
        if len(exchange.body) > 300_000:
            is_redacted.set()
            may_go_on.wait(60)
        return redacted

    monkeypatch.setattr(Redactor, "view", slowly)
    provider.answers(chat(f"Take {LATE}. " + "More. " * 60_000), chat("Thanks."))
    with serving(mode, provider) as proxy:
        proxy.send(cassette="large")
        is_redacted.wait(60)
        proxy.send(cassette="small", headers=bearer(LATE))
        proxy.get("/__tapecheck/health")
        may_go_on.set()
    assert b"More. More." in on_disk() and not shows(LATE, on_disk())


def test_it_leaves_the_paths_of_findings_and_the_name_of_a_failed_call(provider):
    record(provider, cassette="known")
    provider.answers(chat("Hello.", **{LATE: True}), Reply({"error": "down"}, 500), chat("Hello."))
    with serving("verify", provider) as proxy:
        proxy.send(cassette="known")
        proxy.send(ask("Other"), cassette=f"n-{LATE}")
        proxy.send(cassette="known", headers=bearer(LATE))
    assert {"field-added", "could-not-check"} <= set(proxy.rules)
    assert shows("$.response._redacted_", proxy.report), "`shows` must see into a report's calls"
    assert not shows(LATE, proxy.report) and not shows(LATE, on_disk())


def test_a_resend_learns_it_between_two_tries_of_an_earlier_call(provider):
    record(provider, cassette="a")
    provider.answers(chat(f"Take {LATE}", usage=None), Reply({"error": "no"}, 403, SETS_THE_COOKIE))
    resend(provider)
    assert len(provider.seen) == 2 and b"Take" in on_disk() and not shows(LATE, on_disk())


@pytest.mark.parametrize("flags", [("--record",), ("--max-calls", 2)], ids=["cassette", "unfinished run"])
def test_an_eval_learns_it_from_a_later_answer(provider, flags):
    write_suite(3)
    provider.answers(chat(f"YES, take {LATE}"), Reply(chat("YES"), headers=SETS_THE_COOKIE))
    evaluate(provider, "--concurrency", 1, *flags)
    folder = "cassettes" if "--record" in flags else ".tapecheck/unfinished"
    assert len(stored(folder=folder)) >= 2 and not shows(LATE, on_disk(folder))


def test_the_first_call_of_an_apps_next_process_does_not_hide_that_it_came_late(provider):
    Path("app.py").write_text(f"{APP}def run(case): return ask(case['text'])")
    variants = '[[variant]]\nname = "a"\n[[variant]]\nname = "b"\n'
    write_suite(2, 'function = "app:run"\n', request="", tail=variants)
    provider.answers(chat(f"Take {LATE} now"), Reply(chat("YES"), headers=SETS_THE_COOKIE))
    reports = [word for form in ("html", "md", "xml") for word in ("--report", f"r.{form}")]
    ran = evaluate(provider, "--concurrency", 1, "--record", "--save-baseline", *reports, env={"OPENAI_API_KEY": "x"})
    assert b"Take _redacted_ now" in on_disk("cassettes") and not shows(LATE, on_disk() + ran.output.encode())


def test_it_leaves_an_input_that_a_report_had_cut_inside_it(provider):
    late = made_up("late", 24)
    write_suite([{"id": "a", "text": f"{'. ' * 990}{late} 1", "expected": "YES"}, *cases(1)])
    provider.answers(chat("YES"), Reply(chat("YES"), headers=[*JSON, ("Set-Cookie", f"session={late}")]))
    ran = evaluate(provider, "--concurrency", 1)
    assert ran.report["cases"][0]["input"].startswith(". . ") and not shows(late, ran.report)


@pytest.mark.parametrize("mode", ["record", "verify"])
def test_it_is_not_pushed_out_by_the_secrets_that_follow(provider, mode):
    with serving(mode, provider) as proxy:
        proxy.send(ask(f"Before: {LATE}"), cassette="before")
        proxy.send(cassette="login", headers=bearer(LATE))
        for number in range(100):
            proxy.send(cassette="others", headers=bearer(f"token-number-{number:04}-of-many"))
        proxy.send(ask(f"After: {LATE}"), cassette="after")
    assert b"Before: _redacted_" in on_disk() and b"After: _redacted_" in on_disk() and not shows(LATE, on_disk())


@pytest.mark.parametrize("late", [made_up("late", 24), "9f2c41d7-60be-4a13-b7c5-e08d3a6f15b2"], ids=["whole", "cut"])
@pytest.mark.parametrize("mode", ["record", "verify", "replay"])
def test_it_leaves_a_name_that_was_made_of_the_prompt(provider, mode, late):
    Path("cassettes").mkdir()
    with serving(mode, provider) as proxy:
        proxy.send(ask(f"Please use {late}"))
        proxy.send(headers=bearer(late))
    assert "/please-use-" in proxy.report.model_dump_json()
    assert not shows(late, proxy.report) and not shows(late, on_disk())


@pytest.mark.parametrize("succeeded", [True, False])
@pytest.mark.parametrize("cassette", [None, "named"])
def test_it_leaves_the_recording_of_a_run_that_did_not_learn_it(provider, cassette, succeeded):
    provider.answers(chat("Old."), chat("New."))
    with serving("record", provider) as proxy:
        proxy.send(ask(f"Use {LATE}"), cassette=cassette)
    with serving("record", provider, succeeded=succeeded) as proxy:
        proxy.send(ask(f"Use {LATE}"), cassette=cassette)
        proxy.send(cassette="between")
        wait_until(Path("cassettes/between.json").exists)
        proxy.send(headers=bearer(LATE), cassette="login")
    assert len(stored()) == 3 and not shows(LATE, on_disk())
    with serving("replay") as proxy:
        assert proxy.send(ask(f"Use {LATE}"), cassette=cassette).json() == chat("New." if succeeded else "Old.")


def test_show_learns_it_from_a_later_cassette(provider):
    late, later = made_up("late", 24), Path("cassettes/later.json")
    with serving("record", provider) as proxy:
        proxy.send(ask(f"Use {late}"))
        proxy.send(ask("API_KEY=xxx"), cassette="later")
    later.write_text(later.read_text().replace("xxx", late))
    shown = cli("show", "chat-completions", "later").stdout
    assert "Use _redacted_" in shown and not shows(late, shown)


@pytest.mark.parametrize(("mode", "flags"), [("record", {"missing": True}), ("replay", {})])
def test_a_call_that_is_replayed_shows_it_too(provider, mode, flags):
    with serving("record", provider) as proxy:
        proxy.send()
        proxy.get("/v1/models")
    with serving(mode, provider, **flags) as proxy:
        proxy.send(ask(f"Use {LATE}"))
        proxy.get("/v1/models", headers=bearer(LATE))
    written = on_disk() + proxy.report.model_dump_json().encode()
    assert b"Use _redacted_" in written and not shows(LATE, written)


@pytest.mark.parametrize("mode", ["replay", "verify"])
def test_it_leaves_the_report_of_a_proxy_that_is_still_running(provider, mode):
    record(provider, ask("Hello"), cassette="a")
    provider.answers(Reply({"error": f"No {LATE}"}, 503), chat())
    with serving(mode, provider if mode == "verify" else None) as proxy:
        proxy.send(ask(f"Hello {LATE}"), cassette="a")
        proxy.send(ask("Hello"), cassette="a", headers=bearer(LATE))
        report = json.dumps(proxy.get("/__tapecheck/report").json())
    assert " _redacted_" in report and not shows(LATE, report)


def test_it_leaves_the_flags_of_an_offered_command(provider):
    record(provider, cassette="left-over")
    upstream, env = f"openai={provider.url}/{LATE}", {"OPENAI_API_KEY": "none"}
    Path("app.py").write_text(f"{APP}ask('a', **{{'x-api-key': {LATE!r}}})")
    done = cli("record", "--upstream", upstream, "--report", "r.json", "--", sys.executable, "app.py", env=env)
    assert "/_redacted_" in done.stderr and not shows(LATE, done.stderr + Path("r.json").read_text())


def test_taking_it_out_of_an_eval_spares_the_digests_and_dates_of_the_baseline(provider):
    Path("tapecheck.toml").write_text("[redact]\npatterns = ['[0-9]{3,}']\n")
    write_suite(8, head="")
    provider.answers(Reply(chat("YES"), headers=SETS_THE_COOKIE))
    evaluate(provider, "--save-baseline")
    provider.answers(Reply(chat("NO"), headers=SETS_THE_COOKIE))
    ran = evaluate(provider)
    assert (ran.code, ran.rules, ran.report["flips"]["cases"]) == (1, ["pass-rate-dropped"], 8)
    assert "_redacted_" not in ran.report["baseline"]["time"]


@pytest.mark.parametrize("mode", ["record", "replay", "verify"])
def test_it_leaves_the_host_of_a_captured_call(provider, mode):
    host = f"{LATE}.example.test"
    upstreams = [] if mode == "replay" else [provider.url, f"{host}={provider.url}"]
    provider.answers(chat())
    with serving(mode, capture=True, upstream=upstreams) as proxy:
        fetch(proxy, f"http://{host}/find")
        proxy.get("/__tapecheck/report")
        proxy.send(headers=bearer(LATE))
    assert "_redacted_.example.test" in [entry.host for entry in proxy.report.interactions]
    assert not shows(LATE, on_disk() + proxy.report.model_dump_json().encode())


@pytest.mark.parametrize("unread", [1, 1000])
def test_replay_learns_it_from_a_request_that_it_no_longer_lists(provider, monkeypatch, unread):
    monkeypatch.setattr(journal, "MOST_REQUESTS", 1)
    monkeypatch.setattr(journal, "_MOST_UNREAD", unread)
    record(provider, ask("Hello"), cassette="a")
    with serving("replay") as proxy:
        proxy.send(ask(f"Hello {LATE}"), cassette="a")
        for headers in [bearer(LATE), {}]:
            proxy.send(ask("Hello"), cassette="a", headers=headers)
    report = proxy.report.model_dump_json()
    assert "Hello _redacted_" in report and not shows(LATE, report)
