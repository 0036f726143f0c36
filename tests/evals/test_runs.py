"""Runs of `tapecheck eval` against a scripted provider."""

import errno
import json
import signal
import subprocess
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from tapecheck.cassette import disk
from tapecheck.record.drafts import Drafts
from tests.support.golden import CHECKS, NO_ANSWERS, cases, error, evaluate, model, prompt_of, write_suite
from tests.support.provider import SSE, Provider, Reply, chat, chat_chunks
from tests.support.proxy import TAPECHECK, everything_in, stored, wait_until
from tests.support.samples import SAMPLES

pytestmark = pytest.mark.usefixtures("project")
KEY = "sk-proj-" + "Zq7x" * 10
FORMS = ("--report", "r.html", "--report", "r.md", "--report", "r.xml")


def test_a_recorded_run_replays_with_no_key_or_upstream(provider):
    write_suite()
    provider.script = model(wrong=[1])
    recorded = evaluate(provider, "--record")
    replayed = evaluate(None, "--replay")
    assert (recorded.code, replayed.code, len(provider.seen)) == (0, 0, 4)
    assert replayed.report["cases"] == recorded.report["cases"]
    assert [replayed.report[key] for key in ("version", "mode", "verdict")] == [1, "eval", "ok"]
    assert replayed.report["pass_rate"]["rate"] == 0.75
    assert [(entry["cassette"], entry["count"]) for entry in replayed.report["interactions"]] == [("evals/suite", 4)]


def test_a_live_run_leaves_only_its_history(provider, project):
    write_suite()
    provider.script = model(wrong=[0, 1, 2])
    ran = evaluate(provider)
    assert (ran.code, ran.rules) == (1, ["pass-rate-low"])
    files = {path.name for path in project.rglob("*.json*")}
    assert files == {"cases.jsonl", "report.json", "suite.history.jsonl"}


def test_a_case_without_a_recording_is_a_miss_until_it_is_recorded(provider):
    write_suite(2)
    provider.script = model()
    evaluate(provider, "--record")
    write_suite(3)
    missed = evaluate(None, "--replay")
    assert (missed.code, missed.rules, missed.outcomes()["c2"]) == (1, ["replay-miss"], ["unchecked"])
    assert "tapecheck eval suite.toml --record --missing" in missed.output
    assert evaluate(provider, "--record", "--missing").code == 0
    assert len(provider.seen) == 3
    assert evaluate(None, "--replay").code == 0
    assert evaluate(None, "--replay", "--repeat", 2).code == 1


def test_recording_again_drops_old_cases_but_never_for_a_failure(provider):
    write_suite(3)
    provider.script = model()
    evaluate(provider, "--record")
    before = Path("cassettes/evals/suite.json").read_bytes()
    provider.script = model(c1=error(500, "oops"))
    assert evaluate(provider, "--record").code == 3
    assert Path("cassettes/evals/suite.json").read_bytes() == before
    write_suite(1)
    evaluate(provider, "--record")
    assert len(stored("evals/suite")) == 1


def test_repeats_and_equal_cases_replay_as_they_were_recorded(provider):
    write_suite([case | {"text": "same"} for case in cases(3)])
    provider.answers(*(chat(word) for word in "YES NO YES YES NO NO".split()))
    recorded = evaluate(provider, "--record", "--repeat", 2)
    assert recorded.outcomes() == {"c0": ["passed", "failed"], "c1": ["passed"] * 2, "c2": ["failed"] * 2}
    assert evaluate(None, "--replay", "--repeat", 2).outcomes() == recorded.outcomes()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_every_dialect(provider, name, stream):
    sample = SAMPLES[name]
    request = json.dumps(sample.request("{{ text }}", stream=stream), separators=(",", "="))
    write_suite(2, f'path = "{sample.path(stream=stream)}"\nmin_pass_rate = 1\n', request=f"request = {request}\n")
    body, content_type = sample.answer("YES", stream=stream)
    provider.answers(Reply(body, headers=[("Content-Type", content_type)]))
    assert evaluate(provider, "--record").code == 0
    assert provider.seen[0].target == sample.path(stream=stream)
    assert bool(provider.seen[0].header("anthropic-version")) == (name == "anthropic")
    assert evaluate(None, "--replay").report["cases"][1]["input"] == "text 1"


def test_each_key_goes_to_its_own_upstream_alone(provider):
    write_suite(1)
    provider.script = model()
    keys = {"OPENAI_API_KEY": KEY, "OTHER": "other-key-12345"}
    evaluate(None, env=keys | {"OPENAI_BASE_URL": provider.url})
    evaluate(provider, env=keys)
    evaluate(provider, "--key-env", "OTHER", env=keys)
    write_suite(1, f'upstream = "{provider.url}/v1"\n')
    evaluate(None, env=keys)
    assert [r.header("authorization") for r in provider.seen] == [f"Bearer {KEY}", None, "Bearer other-key-12345", None]
    assert provider.seen[-1].target == "/v1/chat/completions"


def test_without_a_key_nothing_is_sent(provider):
    write_suite()
    ran = evaluate(None, "--upstream", f"openai={provider.url}")
    assert (ran.code, provider.seen) == (3, [])
    assert "there is no key in OPENAI_API_KEY" in ran.output


def test_no_secret_reaches_a_file_or_the_terminal(provider):
    address = "ada@example.com"
    rows = [{"id": address, "category": address, "expected": "YES", "text": f"{address} {KEY}"}, *cases(2)]
    write_suite([*rows, {"id": "x", "expected": KEY, "text": "x"}], "")
    Path("tapecheck.toml").write_text('[redact]\npersonal = ["email"]\n')
    provider.script = lambda request: chat(f"NO {prompt_of(request)}")
    flags = ("--upstream", f"openai={provider.url}", "--record", "--save-baseline", *FORMS)
    ran = evaluate(None, *flags, env={"OPENAI_API_KEY": KEY})
    assert KEY in prompt_of(provider.seen[0])
    Path("cases.jsonl").unlink()
    written = everything_in().decode() + ran.output
    assert "Saved the baseline" in written
    assert KEY not in written
    assert address not in written


def test_with_digested_prompts_no_report_shows_them(provider):
    write_suite()
    Path("tapecheck.toml").write_text("[redact]\nprompts = true\n")
    provider.script = model(wrong=[1])
    assert evaluate(provider, "--record", "--save-baseline", *FORMS).code == 0
    assert evaluate(None, "--replay").code == 0
    Path("cases.jsonl").unlink()
    assert b"text 1" not in everything_in()


def test_what_redaction_hides_is_not_called_wrong(provider):
    write_suite([{"id": "a", "expected": "ada@example.com", "text": "x"}])
    Path("tapecheck.toml").write_text('[redact]\npersonal = ["email"]\n')
    provider.answers(chat("ada@example.com"))
    assert evaluate(provider).outcomes() == {"a": ["unchecked"]}


OUT_OF_TOKENS = chat("")
OUT_OF_TOKENS["choices"][0]["finish_reason"] = "length"


@pytest.mark.parametrize(
    "reply",
    [
        error(500, "oops"),
        error(429, "slow down"),
        error(400, "This model's maximum context length is 8 tokens"),
        Reply(OUT_OF_TOKENS),
        Reply(chat_chunks("YE", done=False), headers=[*SSE, ("retry-after", "0")], cut=True),
        *NO_ANSWERS.values(),
    ],
    ids=["down", "limited", "too long", "out of tokens", "cut", *NO_ANSWERS],
)
@pytest.mark.parametrize("case", ["c0", "c2"])
def test_a_case_that_could_not_be_run_is_no_wrong_answer(provider, reply, case):
    write_suite(head="min_pass_rate = 1\n")
    provider.script = model(**{case: reply})
    ran = evaluate(provider, "--save-baseline")
    assert (ran.code, ran.outcomes()[case], ran.report["pass_rate"]["rate"]) == (3, ["unchecked"], 1)
    assert ran.report["pass_rate"]["cases"] == 3
    assert not Path("suite.baseline.json").exists()


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (error(400, "Unsupported value: 'temperature' does not support 0"), 2, "'temperature' does not support 0"),
        (error(404, "The model m1 does not exist"), 2, "m1 does not exist"),
        (Reply(b"<html>Welcome</html>", headers=[("Content-Type", "text/html")]), 2, "neither JSON nor a stream"),
        (error(401, "Incorrect API key"), 3, "Incorrect API key"),
    ],
)
def test_a_mistake_that_all_calls_share_is_made_once(provider, reply, code, words):
    write_suite(50)
    provider.answers(reply)
    ran = evaluate(provider)
    assert (ran.code, len(provider.seen)) == (code, 1)
    assert words in ran.output


def test_a_run_gives_up_on_a_provider_that_is_down(provider):
    write_suite(100)
    provider.answers(error(503, "overloaded"))
    ran = evaluate(provider)
    assert ran.code == 3
    assert "calls in a row failed" in ran.output
    assert len(provider.seen) < 100


def test_it_waits_as_long_as_it_is_asked_to(provider):
    write_suite(1)
    times = []

    def script(request):
        times.append(time.monotonic())
        return chat("YES") if times[1:] else error(429, "slow down", [("retry-after-ms", "700")])

    provider.script = script
    assert evaluate(provider).code == 0
    assert times[1] - times[0] >= 0.7


def test_calls_run_side_by_side_up_to_the_limit(provider):
    write_suite(7)
    together, running, most = threading.Barrier(3, timeout=30), set(), []

    def script(request):
        running.add(prompt_of(request))
        most.append(len(running))
        if prompt_of(request) != "text 0":
            together.wait()
        running.remove(prompt_of(request))
        return chat("YES")

    provider.script = script
    assert evaluate(provider, "--concurrency", 3).code == 0
    assert max(most) == 3


def test_a_dry_run_counts_the_calls(provider):
    write_suite()
    ran = evaluate(provider, "--dry-run", "--repeat", 3)
    assert (ran.code, provider.seen) == (0, [])
    assert f"12 calls to {provider.url}" in ran.output


def test_a_run_that_hit_its_limit_goes_on_where_it_stopped(provider):
    write_suite(5)
    provider.script = model()
    assert (evaluate(provider, "--max-calls", 7, "--repeat", 2).code, len(provider.seen)) == (3, 7)
    assert (evaluate(provider, "--repeat", 2, "--record").code, len(provider.seen)) == (0, 10)
    assert len(stored("evals/suite")) == 10
    evaluate(provider)
    assert len(provider.seen) == 15


def test_kept_answers_are_for_the_same_upstream_and_can_be_refused(provider):
    write_suite()
    provider.script = model()
    evaluate(provider, "--max-calls", 3)
    with Provider(model()) as other:
        evaluate(other)
    evaluate(provider, "--fresh")
    assert (len(other.seen), len(provider.seen)) == (4, 7)


@pytest.mark.parametrize("how", ["interrupted", "killed"])
def test_a_stopped_process_keeps_what_it_paid_for(provider, how):
    write_suite(6)
    go_on = threading.Event()
    provider.script = lambda request: (len(provider.seen) < 4 or go_on.wait(60)) and chat("YES")
    arguments = ["eval", "suite.toml", "--upstream", provider.url, "--concurrency", "1", "--save-baseline"]
    with subprocess.Popen([*TAPECHECK, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(provider.seen) == 4 and len(stored(folder=".tapecheck")) == 3)
        process.kill() if how == "killed" else process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[1]
    go_on.set()
    assert how == "killed" or (process.returncode, "it was interrupted" in output) == (3, True)
    assert not Path("suite.baseline.json").exists()
    assert (evaluate(provider).code, len(provider.seen)) == (0, 7)


def test_cells_of_a_table_match_texts_numbers_and_booleans_and_cases_add_checks(provider):
    write_suite(checks=CHECKS.replace("$.text", "$.output.a"))
    Path("suite.toml").write_text(Path("suite.toml").read_text().replace(".jsonl", ".csv"))
    own = '"[{""at"": ""$.text"", ""excludes"": ""3""}]"'
    rows = ['a;3;"""3""";', "b;3;3;", "c;TRUE;true;", "d;0,5;0.5;", "e;1;true;", f"f;3;3;{own}"]
    Path("cases.csv").write_text("\n".join(["id;expected;text;checks", *rows]))
    provider.script = lambda request: chat(f'{{"a": {prompt_of(request)}}}')
    assert [name for name, [outcome] in evaluate(provider).outcomes().items() if outcome == "failed"] == ["e", "f"]


def test_failures_with_nothing_to_judge_them_by_are_not_green(provider):
    write_suite(head="")
    provider.script = model(wrong=[1])
    assert [evaluate(provider, *flags).code for flags in ([], ["--save-baseline"], [])] == [3, 0, 0]


def test_half_a_surrogate_pair_in_a_case_or_an_answer(provider):
    write_suite([dict.fromkeys(("id", "category", "expected", "text"), "cut \ud83d")])
    provider.answers(chat("cut \ud83d"))
    assert evaluate(provider, "--record", "--save-baseline", *FORMS).code == 0
    assert evaluate(None, "--replay", *FORMS).report["flips"]["cases"] == 1


def test_a_case_past_the_size_limit_costs_only_itself(provider):
    write_suite([*cases(1), {"id": "big", "expected": "YES", "text": "x" * 5000}])
    Path("tapecheck.toml").write_text("[limits]\nmax_body_bytes = 4096\n")
    provider.script = model()
    assert evaluate(provider).outcomes() == {"c0": ["passed"], "big": ["unchecked"]}


def test_cases_that_redaction_makes_equal_keep_their_own_answers_in_replay(provider):
    Path("tapecheck.toml").write_text("[redact]\npatterns = ['user\\d+']\n")
    write_suite([{"id": n, "expected": f"A{n}", "text": f"from user{n}"} for n in range(24)])
    provider.script = lambda request: chat("A" + prompt_of(request).removeprefix("from user"))
    runs = [evaluate(provider, "--record"), evaluate(None, "--replay"), evaluate(provider, "--record", "--missing")]
    assert [ran.report["pass_rate"]["rate"] for ran in runs] == [1, 1, 1]


@pytest.mark.parametrize("flags", [(), ("--key-env", "MY_KEY")])
def test_a_401_says_so_if_no_key_was_sent(provider, flags):
    write_suite()
    provider.answers(error(401, "Incorrect API key"))
    ran = evaluate(provider, *flags, env={"OPENAI_API_KEY": KEY, "MY_KEY": KEY})
    assert (ran.code, "--key-env" in ran.output) == (3, not flags)


def test_the_command_that_a_miss_gives_mends_that_miss(provider):
    write_suite(2)
    provider.script = model()
    flags = ("--replay", "--repeat", "2", "--cassettes", "tapes")
    advice = evaluate(None, *flags).report["interactions"][0]["findings"][0]["advice"]
    assert evaluate(provider, *advice.partition("suite.toml")[2].split()).code == 0
    assert evaluate(None, *flags).code == 0


@pytest.mark.parametrize("flags", [(), ("--missing",)])
def test_a_cassette_that_cannot_be_written_costs_no_call(provider, flags):
    write_suite()
    Path("cassettes").mkdir()
    Path("cassettes/evals").touch()
    ran = evaluate(provider, "--record", *flags)
    assert (ran.code, provider.seen) == (2, []) and "cannot write there" in ran.output


def test_a_read_only_folder_stops_only_a_run_that_has_something_to_write(provider, monkeypatch):
    def refuse(folder):
        if "reports" not in folder.parts:
            raise OSError(errno.EACCES, "Permission denied", str(folder))

    provider.script = model()
    write_suite(2)
    evaluate(provider, "--record")
    monkeypatch.setattr(disk, "check_writable", refuse)  # permissions do not hold for root
    assert evaluate(provider, "--record", "--missing", report="reports/r.json").code == 0
    write_suite(3)
    for flags, said in ((["--record", "--missing"], "cassettes/evals"), (["--save-baseline"], "suite.baseline.json")):
        ran = evaluate(provider, *flags, report="reports/r.json")
        assert (ran.code, len(provider.seen)) == (2, 2) and f"{said}: cannot write" in ran.output


@pytest.mark.parametrize(
    ("crash", "said"), [(MemoryError(), "ran out of memory"), (KeyError("private"), "itself failed: KeyError")]
)
def test_a_crash_in_saving_the_cassette_is_not_green_and_costs_no_answer(provider, monkeypatch, crash, said):
    write_suite(4)
    provider.script = model()
    with monkeypatch.context() as patch:
        patch.setattr(Drafts, "save", Mock(side_effect=crash))
        ran = evaluate(provider, "--record")
    assert (ran.code, stored()) == (3, []) and said in ran.output and "Kept 4 answers" in ran.output
    assert (evaluate(provider, "--record").code, len(stored()), len(provider.seen)) == (0, 4, 4)
