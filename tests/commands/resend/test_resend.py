"""What a resend sends, how often and in which order, and what it then reports."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tapecheck.client import backoff
from tests.support.agents import LOOPS, Model, chat_loop, fresh, stored_responses_loop
from tests.support.provider import JSON, Reply, ask, chat
from tests.support.proxy import TAPECHECK, serving, stored, wait_until
from tests.support.verifying import record, renamed, resend, run

pytestmark = pytest.mark.usefixtures("project")
BUSY = Reply({"error": {"message": "Slow down"}}, 429, [*JSON, ("Retry-After", "0")])


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(backoff, "_FIRST_WAIT", 0.001)


def record_many(provider, count):
    with serving("record", provider) as client:
        for number in range(count):
            client.send(ask(f"Question {number}"), cassette=f"c{number:02}")


def lines(provider):
    return [f"{request.method} {request.target}" for request in provider.seen]


def test_an_unchanged_api_passes_with_one_request_each_and_the_tokens_spent(provider):
    record_many(provider, 3)
    result = resend(provider)
    assert (result.exit_code, len(provider.seen), result.report.partial) == (0, 3, False)
    assert "Tokens spent: 15 in, 6 out." in result.stderr
    assert "Resending" not in result.output
    assert result.report.model_dump()["tokens"] == {"input": 15, "output": 6}


@pytest.mark.parametrize(
    ("answers", "spent"),
    [
        ([renamed(), renamed()], "4 out (a count is missing in 2 answers)"),
        ([renamed(), chat()], "5 in, 4 out (a count is missing in 1 answer)"),
    ],
)
def test_a_count_that_an_answer_lacks_is_not_given_as_zero(provider, answers, spent):
    record(provider)
    provider.answers(*answers)
    assert f"Tokens spent: {spent}." in resend(provider).stderr


@pytest.mark.parametrize(
    ("answers", "code", "findings"),
    [
        ([renamed(), renamed()], 1, [("field-renamed", "breaking")]),
        ([renamed(), chat()], 0, [("field-renamed", "warning")]),
        ([renamed(), Reply(b"", 401)], 3, [("could-not-check", "warning"), ("field-renamed", "warning")]),
        ([BUSY, Reply(b"{", cut=True), {"error": {"message": "overloaded"}}, chat()], 0, []),
        ([BUSY] * backoff.ATTEMPTS, 3, [("could-not-check", "warning")]),
        ([Reply(b"", 429, [("Retry-After", "3600")])], 3, [("could-not-check", "warning")]),
    ],
)
def test_asking_again(provider, answers, code, findings):
    record(provider)
    provider.answers(*answers)
    result = resend(provider)
    assert (result.exit_code, len(provider.seen)) == (code, len(answers))
    assert [(finding.rule, finding.severity) for finding in result.report.interactions[0].findings] == findings


def test_it_waits_as_long_as_the_provider_asks(provider):
    record(provider)
    times, replies = [], [chat(), Reply(b"", 429, [("retry-after-ms", "300")])]
    provider.script = lambda request: (times.append(time.monotonic()), replies.pop())[1]
    assert resend(provider).exit_code == 0
    assert times[1] - times[0] >= 0.3


def test_it_gives_up_on_an_upstream_that_refuses_everything(provider):
    record_many(provider, 14)
    provider.answers(Reply(b"", 401))
    assert (resend(provider, "--concurrency", 1).exit_code, len(provider.seen)) == (3, 10)


@pytest.mark.parametrize("answers", [[chat()], [BUSY, chat()], [BUSY, renamed()]])
def test_max_calls_counts_every_request_and_an_incomplete_run_is_no_pass(provider, answers):
    record_many(provider, 3)
    provider.answers(*answers)
    result = resend(provider, "--max-calls", 2, "--concurrency", 1)
    assert (result.exit_code, len(provider.seen), len(result.report.interactions)) == (3, 2, 3)
    assert "--max-calls 2 was reached" in result.stderr


def test_calls_run_side_by_side_up_to_the_limit(provider):
    record_many(provider, 6)
    barrier, finished, ahead = threading.Barrier(3, timeout=30), [], []

    def script(request):
        ahead.append(len(provider.seen) - len(finished))
        barrier.wait()
        finished.append(request)
        return chat()

    provider.script = script
    assert (resend(provider, "--concurrency", 3).exit_code, max(ahead)) == (0, 3)


@pytest.mark.parametrize("loop", LOOPS)
def test_agent_loops_follow_todays_ids(provider, loop):
    provider.script = Model()
    with serving("record", provider) as client:
        loop(client.url, "Oslo?", fresh)
    provider.script = Model()  # which knows none of the recorded ids
    result = resend(provider)
    assert (result.exit_code, result.rules, len(provider.seen)) == (0, [], 3)


@pytest.mark.parametrize(("loop", "sent"), [(chat_loop, 3), (stored_responses_loop, 1)])
def test_text_in_place_of_a_tool_call_is_no_alarm(provider, loop, sent):
    provider.script = Model()
    with serving("record", provider) as client:
        loop(client.url, "Oslo?", fresh)
    provider.script = Model(rounds=0)
    result = resend(provider)
    assert (result.exit_code, len(provider.seen), len(result.report.unused)) == (0, sent, 3 - sent)


def test_a_signature_stays_with_the_words_that_it_signs(provider):
    provider.script = lambda request: {
        "content": [{"type": "thinking", "thinking": (x := fresh()), "signature": x * 2}]
    }
    with serving("record", provider) as client:
        first = client.send(None, "/v1/messages").json()
        client.send(ask(messages=[*ask()["messages"], {"role": "assistant"} | first]), "/v1/messages")
    resend(provider)
    assert provider.seen[1].json()["messages"][1]["content"] == first["content"]


def record_a_files_life(provider):
    """As a session's fixture would: the upload and the delete are in one cassette, and the use is in another."""
    made = []

    def script(request):
        made.extend([f"file-{fresh()}1"] if request.target == "/v1/files" else [])
        return {"id": made[-1]} if "files" in request.target else chat()

    provider.script = script
    with serving("record", provider) as client:
        file = client.send({"purpose": "x"}, "/v1/files", cassette="b").json()["id"]
        client.send(ask("Read it", file_id=file), cassette="c")
        client.send(None, f"/v1/files/{file}", "DELETE", cassette="b")
        client.send(cassette="a")
    return made


def test_side_effects_and_what_builds_on_them_are_left_out_and_named(provider):
    record_a_files_life(provider)
    result = resend(provider)
    assert (result.exit_code, [request.json() for request in provider.seen]) == (0, [ask()])
    assert "Left out 2 calls with side effects (--side-effects sends them): POST /v1/files in b" in result.stderr
    assert "Left out 1 call building on one that is left out: POST /v1/chat/completions in c" in result.stderr


def test_side_effects_on_request_follow_the_new_id_across_cassettes(provider):
    made = record_a_files_life(provider)
    assert resend(provider, "--side-effects", "--concurrency", 1).exit_code == 0
    assert lines(provider)[1:] == ["POST /v1/files", "POST /v1/chat/completions", f"DELETE /v1/files/{made[1]}"]
    assert provider.seen[2].json()["file_id"] == made[1]


def test_a_side_effect_is_not_repeated_and_nothing_builds_on_its_failure(provider):
    record_a_files_life(provider)
    provider.script = lambda request: Reply(b"", 500) if "files" in request.target else chat()
    result = resend(provider, "--side-effects")
    assert (result.exit_code, sorted(lines(provider))) == (3, ["POST /v1/chat/completions", "POST /v1/files"])


def test_the_last_poll_waits_for_the_job(provider):
    running, done = {"status": "running", "result": None}, {"status": "done", "result": {"file": "x"}}
    provider.answers(running, done, running, running, running, done)
    with serving("record", provider) as client:
        client.get("/v1/jobs/j1"), client.get("/v1/jobs/j1")
    result = resend(provider)
    assert (result.exit_code, result.rules, len(provider.seen)) == (0, [], 4)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("prompts = true", "stored as digests"),
        ("patterns = ['Hi']", "redacted value"),
        ("paths = ['$.request.user']", ""),
    ],
)
def test_a_redacted_request_is_sent_only_if_its_answer_cannot_depend_on_it(provider, rule, words):
    Path("tapecheck.toml").write_text(f"[redact]\n{rule}")
    record(provider, ask(user="someone"))
    result = resend(provider)
    assert (result.exit_code, len(provider.seen)) == ((3, 0) if words else (0, 1))
    assert words in result.stderr


def test_shards_share_out_whole_conversations(provider):
    provider.script = Model()
    with serving("record", provider, name="all") as client:
        for city in ("Oslo", "Rome", "Lima"):
            stored_responses_loop(client.url, city, fresh)
    sent = []
    for shard in ("1/2", "2/2"):
        result = resend(provider, "--shard", shard)
        assert (result.exit_code, result.report.shard, result.report.unused) == (0, shard, [])
        sent.append(len(provider.seen))
    assert sent == [6, 3]


def test_a_dry_run_lists_and_sends_nothing(provider):
    record_a_files_life(provider)
    result = resend(provider, "--dry-run")
    assert (result.exit_code, provider.seen, Path(".tapecheck").exists()) == (0, [], False)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["send", "leave", "leave", "leave"]
    assert "1 call; as recorded, 5 tokens in and 2 out" in result.stderr


@pytest.mark.parametrize("arguments", [["--dry-run"], ["--max-calls", "0"], ["--resend"]])
def test_a_limit_that_would_not_hold_is_refused(provider, arguments):
    result = run("verify", "--upstream", provider.url, *arguments, "--", sys.executable, "-c", "")
    assert (result.exit_code, "--resend" in result.stderr) == (2, True)


def test_no_cassettes_is_no_pass(provider):
    result = resend(provider)
    assert (result.exit_code, "nothing to send in cassettes" in result.stderr) == (3, True)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_keeps_what_was_paid_for(provider):
    record_many(provider, 3)
    provider.seen.clear()
    provider.answers(chat("First."), Reply(chat("Under way."), delay=1))
    command = [*TAPECHECK, "verify", "--resend", "--upstream", provider.url, "--concurrency", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(provider.seen) == 2)
        process.send_signal(signal.SIGINT)
        assert "the run was stopped" in process.communicate()[1]
    assert (process.returncode, len(provider.seen)) == (3, 2)
    run("accept")
    texts = [call["response"]["json"]["choices"][0]["message"]["content"] for call in stored()]
    assert texts == ["First.", "Under way.", "Hello."]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_terminal_shows_progress(provider):
    record(provider)
    reader, terminal = os.openpty()
    command = [*TAPECHECK, "verify", "--resend", "--upstream", provider.url]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Resending" in os.read(reader, 65536)
    os.close(reader), os.close(terminal)


def test_an_upstream_that_only_replays_draws_a_warning(provider):
    record(provider)
    with serving("replay") as replay:
        result = resend(None, "--upstream", replay.url)
    assert [finding.rule for finding in result.report.findings] == ["upstream-is-tapecheck"]


def test_a_refusal_of_an_id_that_could_not_be_followed_is_no_drift(provider):
    provider.script = Model(rounds=1)
    with serving("record", provider) as client:
        stored_responses_loop(client.url, "Oslo?", fresh)
    provider.script = model = Model(rounds=1)
    model.edit = lambda answer, depth: answer | {"id": None}
    first, second = resend(provider).report.interactions
    assert (first.verdict, second.verdict) == ("breaking", "inconclusive")


@pytest.mark.parametrize("failure", [BUSY, Reply(b"", 498), Reply({"error": {"message": "Rate limit reached."}}, 400)])
def test_a_failure_that_the_recorded_retry_made_good_is_not_sent_or_kept(provider, failure):
    provider.answers(failure, chat(), chat("New."))
    with serving("record", provider) as client:
        client.send(), client.send()
    assert (resend(provider).rules, len(provider.seen)) == ([], 1)
    assert run("accept").exit_code == 0
    assert [call["response"]["json"] for call in stored()] == [chat("New.")]
