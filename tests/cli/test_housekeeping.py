"""ls, show and status."""

import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store
from tapecheck.cli import main
from tapecheck.errors import CassetteError
from tests.support.pages import bash, fenced
from tests.support.provider import Reply, ask, chat
from tests.support.proxy import serving, wait_until
from tests.support.samples import PROMPT, SAMPLES, TEXT, WEATHER

pytestmark = pytest.mark.usefixtures("project")


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def record(provider, name, *calls):
    provider.answers(*(answer for _, answer in calls))
    with serving("record", provider) as proxy:
        for request, _ in calls:
            proxy.send(request, "/openai/chat/completions", cassette=name)


def age(name, days):
    file = Path(f"cassettes/{name}.json")
    file.write_text(file.read_text().replace(str(date.today()), str(date.today() - timedelta(days))))


def test_the_page(provider):
    second = ask("Refund order 7")
    second["messages"] += [{"role": "assistant", "content": "Which item?"}, {"role": "user", "content": "The lamp"}]
    record(provider, "billing/refund", (ask("Refund order 7"), chat("Which item?")), (second, chat("Done.")))
    listing, reading, _, schemas = fenced("housekeeping.md", "sh")
    for script, shown in zip((listing, reading), fenced("housekeeping.md", "text"), strict=True):
        done = bash(script)
        assert done.returncode == 0
        steady = [re.sub(r"\d{4}-\d\d-\d\d|\d\.\d kB", "", text) for text in (done.stdout, shown)]
        assert steady[0] == steady[1]
    assert len(list(Path(bash(schemas).stdout.strip()).glob("*.schema.json"))) == 3


def test_ls_finds_what_is_stale(provider):
    for name, days in (("fresh", 90), ("old/one", 91)):
        record(provider, name, (ask(), chat()))
        age(name, days)
    assert json.loads(run("ls", "--stale", "--json").stdout) == [
        {"cassette": "old/one", "calls": 1, "models": ["m1"], "age_days": 91, "stale": True}
        | {"bytes": Path("cassettes/old/one.json").stat().st_size, "input_tokens": 5, "output_tokens": 2}
        | {"kept_answers": 0}
    ]
    assert "stale 91d" in run("ls").stdout
    codes = [run("ls", *more).exit_code for more in ([], ["--fail-stale"], ["--fail-stale", "fresh"])]
    assert codes == [0, 1, 0]
    assert run("ls", "--fail-stale", "--max-age", "91").exit_code == 0


def test_no_cassettes_are_no_pass_and_a_bad_one_is_named():
    assert [run("ls").exit_code, run("ls", "--fail-stale").exit_code, run("show", "absent").exit_code] == [0, 3, 2]
    Path("cassettes").mkdir()
    Path("cassettes/bad.json").write_text("<<<<<<< HEAD")
    for result in (run("ls"), run("show", "bad")):
        assert result.exit_code == 2 and "bad.json" in result.stderr


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic", "gemini", "ollama", "bedrock", "cohere"])
def test_show_reads_alike_in_every_dialect(dialect, stream):
    calls = [SAMPLES[dialect].interaction(stream=stream), SAMPLES[dialect].interaction(calls=[WEATHER], stream=stream)]
    Store(Path("cassettes")).write(Cassette("a", calls))
    said = [line.strip() for line in run("show", "cassettes/a.json").stdout.splitlines() if " | " in line]
    asked = f"user | {PROMPT}"
    assert said == [asked, f"assistant | {TEXT}", asked, 'assistant | calls get_weather({"city":"Oslo"})']


def test_show_keeps_text_as_text_and_says_what_it_leaves_out(provider):
    refused = Reply({"error": {"message": "Slow down"}}, 429)
    calls = [(ask("\x1b[2J\n::error::x"), chat("y" * 2500, model="\x1b[31m")), (ask("b"), refused)]
    record(provider, "a", *calls, ({"input": "vector"}, Reply(b"\xff\x00", headers=[("Content-Type", "audio/wav")])))
    output = run("show", "a").stdout
    for words in ("\\x1b[2J", "500 more characters", "error | HTTP 429: Slow down", "vector", "(2 bytes)"):
        assert words in output
    assert "::error" not in output and "\\x1b[31m" in run("ls").stdout
    assert "y" * 2500 in run("show", "a", "--full").stdout


def test_status_exits_with_the_verdict_so_far(provider):
    with serving("record", provider) as proxy:
        proxy.send()
    with serving("replay") as proxy:
        codes = [run("status", proxy.url).exit_code]
        proxy.send()
        codes.append(run("status", f"{proxy.url}/openai").exit_code)
        proxy.send(ask("new"))
        result = run("status", proxy.url.removeprefix("http://"), "--report", "status.json")
    assert [*codes, result.exit_code] == [3, 0, 1]
    assert "replay-miss" in result.stderr and json.loads(Path("status.json").read_text())["verdict"] == "breaking"


def test_status_knows_of_a_fault_that_has_not_fired_and_leaves_it_to_fire(provider):
    with serving("record", provider) as proxy:
        proxy.send()
    with serving("replay", fault="server-error@2") as proxy:
        proxy.send()
        early = run("status", proxy.url)
        assert proxy.get("/__tapecheck/report").json()["verdict"] == "ok"
        assert proxy.send().status >= 500 and run("status", proxy.url).exit_code == 0
    assert (early.exit_code, proxy.report.exit_code) == (1, 0) and "fault-not-fired" in early.stderr


def test_status_knows_of_an_error_that_record_has_kept_out(provider):
    with serving("record", provider) as proxy:
        proxy.send()
    provider.answers(Reply({"error": "Slow down."}, 429))
    with serving("record", provider) as proxy:
        proxy.send()
        result = run("status", proxy.url, "--report", "status.json")
    assert (result.exit_code, proxy.report.exit_code) == (3, 3) and "the good recording was kept" in result.stderr
    assert (
        json.loads(Path("status.json").read_text())["interactions"]
        == proxy.report.model_dump(mode="json")["interactions"]
    )


def test_status_does_not_pass_a_call_that_is_still_open(provider):
    may_answer = threading.Event()
    with serving("record", provider) as proxy, ThreadPoolExecutor() as app:
        proxy.send()
        provider.script = lambda request: may_answer.wait(60) and chat()
        app.submit(proxy.send, ask("slow"))
        wait_until(lambda: len(provider.seen) == 2)
        result = run("status", proxy.url)
        may_answer.set()
    assert (result.exit_code, proxy.report.exit_code) == (3, 0) and "1 call still open" in result.stderr


def test_status_knows_of_a_cassette_that_could_not_be_saved(provider, monkeypatch):
    with serving("record", provider) as proxy, monkeypatch.context() as patch:
        patch.setattr(Store, "write", Mock(side_effect=CassetteError("the disk is full")))
        proxy.send()
        result = run("status", proxy.url)
    assert (result.exit_code, proxy.report.exit_code) == (3, 0) and "the disk is full" in result.stderr


@pytest.mark.parametrize("answer", [Reply(b"<html>"), Reply({"a": 1}), Reply(b"[]", 404), Reply(b"", 302)])
def test_status_of_something_else(provider, answer):
    provider.answers(answer)
    assert run("status", provider.url).exit_code == 2


def test_status_of_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert run("status", f"http://127.0.0.1:{closed.getsockname()[1]}").exit_code == 3
    assert {run("status", url).exit_code for url in ("ftp://127.0.0.1", "http://", "http://127.0.0.1:port")} == {2}
