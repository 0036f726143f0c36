"""Suites that run the app itself: a function or a command."""

import itertools
import json
import shutil
import sys
import textwrap
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tapecheck.evals import app_calls
from tests.support.capture import SEARCH, tls_host
from tests.support.golden import NO_ANSWERS, cases, command, error, evaluate, prompt_of, write_suite
from tests.support.provider import Reply, chat
from tests.support.proxy import cli, everything_in, stored
from tests.support.suite import APP, KEY

pytestmark = pytest.mark.usefixtures("project")
FUNCTION = 'function = "app:run"\nmin_pass_rate = 1\n'
ECHOED = 'checks = [{ at = "$.result", same_as = "$.case.text" }]\n'
ASKS = "def run(case): return ask(case['text'])"


@pytest.fixture(autouse=True)
def echoing(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.script = lambda request: chat(prompt_of(request))


def write_app(code=ASKS, rows=4, head=FUNCTION, checks=ECHOED, tail="", client=APP):
    Path("app.py").write_text(client + textwrap.dedent(code))
    shutil.rmtree("__pycache__", ignore_errors=True)
    write_suite(rows, head, checks, request="", tail=tail)


def reasons(ran):
    return {case["id"]: " ".join(case["attempts"][0]["reasons"]) for case in ran.report["cases"]}


def outcomes(ran):
    return [outcome for [outcome] in ran.outcomes().values()]


SDK = """
    import asyncio, openai
    from concurrent.futures import ThreadPoolExecutor

    client, later, pool = openai.OpenAI(), openai.AsyncOpenAI(), ThreadPoolExecutor(2)

    def plain(text):
        chunks = client.chat.completions.create(model="m1", messages=[{"role": "user", "content": text}])
        return chunks.choices[0].message.content

    async def run(case):
        first = await asyncio.wrap_future(pool.submit(plain, case["text"]))
        second = await later.chat.completions.create(model="m1", messages=[{"role": "user", "content": first + "!"}])
        return {"said": second.choices[0].message.content}
"""


def test_cases_keep_their_calls_apart_with_clients_and_threads_that_were_made_on_import(provider):
    checks = """checks = [
      { at = "$.result.said", equals = "{{ text }}!" },
      { at = "$.text", equals = "{{ text }}!" },
      { at = "$.calls[0].input", equals = "{{ text }}" },
      { at = "$.calls[*].finish", one_of = ["stop"] },
      { at = "$.calls", shorter_than = 3 },
    ]\n"""
    write_app(SDK, 8, checks=checks, client="")
    ran = evaluate(provider, "--record", "--save-baseline", "--concurrency", 2)
    assert (ran.code, ran.report["pass_rate"]["cases"], len(provider.seen)) == (0, 8, 16), ran.output
    assert KEY.encode() not in b"".join(path.read_bytes() for path in Path().rglob("*.json*"))
    ran = evaluate(None, "--replay", "--concurrency", 1, env={"OPENAI_API_KEY": None})
    assert (ran.code, ran.report["flips"]["before"], len(provider.seen)) == (0, 1, 16), ran.output


@pytest.mark.parametrize(
    "code",
    [
        "import threading\ndef run(case): threading.Timer(0.1, ask, [case['text']]).start()",
        "import asyncio\nasync def later(text):\n    await asyncio.sleep(0.1)\n    ask(text)\n"
        "async def run(case): asyncio.create_task(later(case['text']))",
    ],
)
def test_a_call_that_the_function_does_not_wait_for_is_still_its_cases(provider, code):
    write_app(code, 3, checks='checks = [{ at = "$.calls[*].input", equals = "{{ text }}" }]\n')
    assert outcomes(evaluate(provider, "--concurrency", 1)) == ["passed"] * 3


def test_cases_that_send_the_same_request_each_get_their_own_answer_back(provider):
    numbers = itertools.count()
    provider.script = lambda request: chat(f"answer {next(numbers)}")
    code = "FIRST = ask('warm up')\ndef run(case): return [FIRST, ask(ask('plan') + case['text'])]"
    write_app(code, 6, checks='checks = [{ at = "$.result", type = "array" }]\n')

    def results(*arguments):
        ran = evaluate(provider, "--repeat", 2, *arguments)
        assert ran.code == 0, ran.output
        return {case["id"]: [one["answer"]["result"] for one in case["attempts"]] for case in ran.report["cases"]}

    recorded = results("--record", "--concurrency", 3)
    assert len(provider.seen) == 1 + 6 * 2 * 2
    assert results("--replay", "--shard", "2/2") | results("--replay", "--shard", "1/2") == recorded
    assert results("--record", "--missing") == recorded and len(provider.seen) == 25
    again = results("--record", "--shard", "1/2")
    assert results("--replay").keys() == recorded.keys() and again["c0"] != recorded["c0"]


def test_an_edit_of_the_app_misses_and_only_the_changed_calls_are_paid_for(provider):
    write_app("def run(case):\n    ask('Look up ' + case['id'])\n    return ask(case['text'])")
    assert evaluate(provider, "--record").code == 0
    write_app("def run(case):\n    ask_quietly('Search for ' + case['id'])\n    return ask(case['text'])")
    ran = evaluate(None, "--replay")
    assert (ran.code, set(ran.rules), set(outcomes(ran))) == (1, {"replay-miss"}, {"unchecked"})
    assert "--record --missing" in ran.output and "Search for" in ran.output
    assert ran.output.index("Search for") < ran.output.index("further requests")
    assert "c0, c1, c2 and 1 more  it has no recording" in ran.output
    assert (evaluate(provider, "--record", "--missing").code, len(provider.seen), len(stored())) == (0, 12, 8)
    assert evaluate(None, "--replay").code == 0


TROUBLE = """
    import os, subprocess, sys, time

    def run(case):
        print("noise", flush=True)
        match case["id"]:
            case "c0":
                raise ValueError(f"no such key: {KEY}")
            case "c1":
                open("pid", "w").write(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"]).pid))
                time.sleep(99)
            case "c2":
                sys.exit(4)
            case "c3":
                print("out of luck", file=sys.stderr, flush=True)
                os._exit(9)
            case "c4":
                return object()
            case "c5":
                return "x" * (17 << 20)
        return ask(case["text"])
"""


def test_a_case_that_goes_wrong_fails_alone_with_its_cause(provider):
    write_app(TROUBLE, 8, FUNCTION + "timeout = 3\n")
    ran = evaluate(provider, "--concurrency", 2)
    assert (ran.code, outcomes(ran)) == (1, ["failed"] * 6 + ["passed"] * 2), ran.output
    said = ["ValueError (app.py, line", "timeout of 3 s", "SystemExit", "exited with 9", "JSON cannot hold", "16 MiB"]
    assert all(words in reason for words, reason in zip(said, reasons(ran).values(), strict=False)), reasons(ran)
    assert "out of luck" in reasons(ran)["c3"] and KEY not in ran.output + json.dumps(ran.report)
    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


SCRIPT = """
    import sys
    case = json.load(sys.stdin)
    match case["id"]:
        case "c0":
            raise ValueError("it is broken")
        case "c1":
            print("Loading...")
        case "c2":
            sys.stdout.buffer.write(b"\\xff")
    print(json.dumps({"said": ask(case["text"])}))
"""


def test_a_command_from_another_folder(provider, monkeypatch):
    head = f"command = {json.dumps([sys.executable, 'app.py'])}\nmin_pass_rate = 0.25\n"
    write_app(SCRIPT, 4, head, 'checks = [{ at = "$.result.said", same_as = "$.case.text" }]\n')
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for arguments in (["--record", "--upstream", provider.url], ["--replay"]):
        ran = command("eval", "../suite.toml", *arguments)
        assert (ran.code, outcomes(ran)) == (0, ["failed"] * 3 + ["passed"]), ran.output
    said = ["exited with 1: ValueError: it is broken", 'no JSON object or array, but "Loading', "not UTF-8"]
    assert all(words in reason for words, reason in zip(said, reasons(ran).values(), strict=False)), reasons(ran)


def test_the_kinds_of_result(provider):
    code = """
        import dataclasses, datetime, enum
        Point = dataclasses.make_dataclass("Point", ["x"])
        RESULTS = [Point(enum.Enum("E", {"A": "a"}).A), iter((1, 2)), '{"a": 1}', "3", None, [], {datetime.date.min}]
        def run(case): return RESULTS[int(case["id"])]
    """
    expected = [{"x": "a"}, [1, 2], {"a": 1}, "3", None, [], ["0001-01-01"]]
    rows = [{"id": number, "expected": value} for number, value in enumerate(expected)]
    write_app(code, rows, checks='checks = [{ at = "$.result", same_as = "$.case.expected" }]\n')
    ran = evaluate(provider, "--concurrency", 1)
    assert (ran.code, ran.rules) == (0, ["app-made-no-call"]), ran.output


def test_an_outage_is_not_checked_even_if_the_app_swallows_it_and_a_retry_makes_it_good(provider):
    first_try = itertools.chain([error(429, "Slow down.")], itertools.repeat(None))
    special = {
        "text 0": lambda: error(503, "Overloaded"),
        "text 1": lambda: next(first_try),
        "text 2": lambda: error(400, "Bad"),
    }
    provider.script = lambda request: special.get(prompt_of(request), dict)() or chat(prompt_of(request))
    write_app(
        "def run(case): return ask_quietly(case['text']) or ask_quietly(case['text']) or 'sorry'",
        head=FUNCTION.replace("= 1", "= 0.5"),
    )
    ran = evaluate(provider, "--record")
    assert (ran.code, outcomes(ran)) == (3, ["unchecked", "passed", "failed", "passed"]), ran.output
    assert "Overloaded" in reasons(ran)["c0"] and "HTTP 400: Bad" in reasons(ran)["c2"]
    assert outcomes(evaluate(None, "--replay")) == outcomes(ran)


@pytest.mark.parametrize("reply", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_a_failure_under_a_good_status_is_not_checked_and_not_recorded(provider, reply):
    provider.answers(reply, chat("text 1"))
    write_app("def run(case):\n    try: return ask(case['text'])\n    except Exception: return case['text']", 2)
    ran = evaluate(provider, "--record", "--concurrency", 1)
    assert (ran.code, outcomes(ran), len(stored())) == (3, ["unchecked", "passed"], 1), ran.output


def test_a_cassette_that_cannot_be_written_costs_no_call(provider):
    write_app()
    Path("cassettes").mkdir()
    Path("cassettes/evals").touch()
    ran = evaluate(provider, "--record", "--missing")
    assert (ran.code, provider.seen) == (2, []) and "cannot write there" in ran.output


def test_a_label_that_only_the_app_could_read_is_named(provider):
    write_app(rows=1)
    assert evaluate(provider).report["coverage"]["unread"] == ["expected"]


def test_a_job_that_has_no_output_yet_is_an_answer(provider):
    provider.answers({"id": "resp_1", "object": "response", "status": "queued", "model": "m1", "output": []})
    code = """
        def run(case):
            body = json.dumps({"model": "m1", "input": "Hi", "background": True}).encode()
            sent = urllib.request.Request(f"{URL}/responses", body, {"Content-Type": "application/json"})
            return json.load(urllib.request.urlopen(sent))["status"]
    """
    write_app(code, 1, checks='checks = [{ at = "$.result", equals = "queued" }]\n')
    assert evaluate(provider).code == 0


def test_a_provider_that_is_silent_past_the_timeout_is_an_outage(provider):
    provider.script = lambda request: Reply(chat(), delay=3)
    write_app(rows=1, head=FUNCTION + "timeout = 1.5\n")
    ran = evaluate(provider)
    assert ran.code == 3 and "the provider had not answered" in reasons(ran)["c0"]


def test_an_outage_does_not_cost_a_case_its_recording(provider):
    write_app(
        "def run(case): return ask(ask('a' + case['id']))",
        2,
        checks='checks = [{ at = "$.result", not_empty = true }]\n',
    )
    evaluate(provider, "--record")
    provider.script = lambda request: (
        error(503, "Down") if prompt_of(request) == "new ac0" else chat(f"new {prompt_of(request)}")
    )
    assert (evaluate(provider, "--record").code, evaluate(None, "--replay").code) == (3, 0)


def test_a_refused_key_costs_one_call_also_if_the_refusal_is_slow_to_read(provider):
    provider.answers(Reply({"error": {"message": "Bad key.", "details": ["a = b"] * 100_000}}, 401))
    code = """
        import http.client, urllib.parse

        def run(case):
            url, body = urllib.parse.urlsplit(URL), json.dumps({"model": "m1", "messages": []})
            connection = http.client.HTTPConnection(url.netloc)
            for _ in range(5):
                connection.request("POST", f"{url.path}/chat/completions", body, {"Content-Type": "application/json"})
                connection.getresponse().read()
    """
    write_app(code, 1)
    ran = evaluate(provider)
    assert (ran.code, len(provider.seen)) == (3, 1), ran.output


def test_the_budget_stops_the_run_and_the_next_goes_on(provider):
    write_app(rows=6)
    ran = evaluate(provider, "--max-calls", 4)
    assert (ran.code, outcomes(ran).count("passed"), len(provider.seen)) == (3, 4, 4), ran.output
    assert (evaluate(provider).code, len(provider.seen)) == (0, 6)


@pytest.mark.parametrize(
    ("parts", "code", "said"),
    [
        ({"code": "import no_such_module"}, 2, "cannot import app:run: ModuleNotFoundError (app.py, line"),
        ({"code": "import no_such_module"}, 2, "run by tapecheck's own Python"),
        ({"code": "run = 1"}, 2, "app:run is not a function"),
        ({"head": 'command = ["no-such-program"]\n'}, 2, "cannot run no-such-program: command not found"),
        (
            {"head": FUNCTION + 'env = { OPENAI_BASE_URL = "http://127.0.0.1:1" }\n'},
            2,
            "say where they go with --upstream",
        ),
        ({"code": "os.environ['OTHER_API_KEY']"}, 3, "the app has no key"),
    ],
)
def test_an_app_that_cannot_start(provider, parts, code, said):
    write_app(**parts)
    ran = evaluate(provider)
    assert (ran.code, provider.seen) == (code, []) and said in ran.output


@pytest.mark.parametrize(
    "head", ['function = "credentials_bot:run"\n', f"command = {json.dumps([sys.executable, 'credentials_bot.py'])}\n"]
)
@pytest.mark.parametrize(("work", "code"), [("1 / 0", 1), ("import api_keys", 1), ("os.environ['OTHER_API_KEY']", 3)])
def test_only_the_apps_own_words_say_that_it_has_no_key(provider, head, work, code):
    write_app(head=head + "min_pass_rate = 1\n")
    Path("credentials_bot.py").write_text(f"import os\ndef run(case): {work}\nif __name__ == '__main__': run(0)")
    ran = evaluate(provider)
    assert (ran.code, "the app has no key" in ran.output) == (code, code == 3)


def test_a_call_that_is_still_open_when_a_finished_case_is_over_is_not_lost(provider, monkeypatch):
    is_over = threading.Event()

    def never_in_time(request):
        Path("asked").touch()
        is_over.wait(60)
        return chat()

    provider.script = never_in_time
    # The call seems to have come just before the end.
    monkeypatch.setattr(app_calls, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))
    code = """
        import threading, time

        def run(case):
            threading.Thread(target=ask_quietly, args=["audit"], daemon=True).start()
            while not os.path.exists("asked"):
                time.sleep(0.01)
            return case["text"]
    """
    write_app(code, rows=1, head=FUNCTION + "timeout = 4\n")
    ran = evaluate(provider, "--record")
    is_over.set()
    assert (ran.code, outcomes(ran)) == (3, ["unchecked"]) and "had not answered" in ran.output


def test_a_dry_run_starts_nothing(provider):
    write_app("open('started', 'w')")
    before = everything_in(Path())
    assert "4 runs of app:run" in evaluate(provider, "--dry-run").output and everything_in(Path()) == before


def test_the_baseline_shows_a_change_in_the_apps_own_code_and_graders_see_the_result(provider):
    Path("f.csv").write_text("id,answer,expected\n1,text,pass\n2,TEXT,fail")
    grader = '[[grader]]\nname = "g"\nat = "$.result"\ncall = "quiet:grade"\nfixtures = "f.csv"\n'
    Path("quiet.py").write_text("def grade(answer, case): return answer.islower()")
    write_app(
        "def run(case):\n    assert case['id'] != 'c0'\n    return ask(case['text'])",
        7,
        'function = "app:run"\n',
        tail=grader,
    )
    assert evaluate(provider, "--record", "--save-baseline").report["graders"][0]["labels"] == {"pass": 6}
    assert evaluate(None, "--replay").code == 0
    write_app(
        "def run(case):\n    assert case['id'] > 'c2'\n    return ask(case['text'])[1:]",
        7,
        'function = "app:run"\n',
        tail=grader,
    )
    ran = evaluate(None, "--replay")
    assert (ran.rules, ran.report["flips"]["worse"]) == (["pass-rate-dropped"], [case["id"] for case in cases(7)[1:]])
    assert len(Path("suite.history.jsonl").read_text().splitlines()) == 3


def test_contracts_hold_for_every_call_of_a_case(provider):
    Path("tapecheck.toml").write_text('[[contract]]\nname = "modest"\nchecks = [{ at = "$.text", excludes = "c1" }]')
    write_app("def run(case):\n    ask(case['id'])\n    return ask(case['text'])", 2)
    ran = evaluate(provider)
    assert outcomes(ran) == ["passed", "failed"] and "contract 'modest'" in reasons(ran)["c1"]


def test_a_result_is_redacted_like_the_answer_that_it_came_from(provider):
    Path("tapecheck.toml").write_text('[redact]\npaths = ["$.output.customer"]')
    provider.script = lambda request: chat('{"customer": "Ann Example"}')
    code = "def run(case): return {'to': json.loads(ask(case['text']))['customer'], 'key': KEY}"
    write_app(code, 1, checks='checks = [{ at = "$.result", keys = ["to", "key"] }]\n')
    ran = evaluate(provider, "--save-baseline")
    assert ran.report["cases"][0]["attempts"][0]["answer"]["result"] == {"to": "_redacted_", "key": "_redacted_"}


def test_variants_by_the_environment(provider):
    tail = "".join(
        f'[[variant]]\nname = "{name}"\nenv = {{ {env} }}\n'
        for name, env in [("a", ""), ("b", 'END = "!"'), ("c", "EDN = 1")]
    )
    write_app(
        "def run(case): return ask(case['text'] + os.environ['END'])", 2, FUNCTION + 'env = { END = "" }\n', tail=tail
    )
    for ran in (evaluate(provider, "--record"), evaluate(None, "--replay")):
        assert [variant["pass_rate"]["rate"] for variant in ran.report["variants"]] == [1, 0, 1]
        assert (ran.code, ran.rules) == (0, ["variant-low", "variants-alike"])
    Path("suite.toml").write_text(Path("suite.toml").read_text().replace('END = ""', 'END = "!"'))
    for ran in (evaluate(None, "--replay"), evaluate(provider, "--record", "--missing")):
        assert (ran.report["pass_rate"]["rate"], ran.rules[0], len(provider.seen)) == (0, "pass-rate-low", 6)


def test_an_interrupt_ends_the_app_and_keeps_what_was_paid_for(provider):
    code = """
        import signal, time
        def run(case):
            if case["id"] == "c1":
                open("pid", "w").write(str(os.getpid()))
                for _ in range(2):
                    os.kill(os.getppid(), signal.SIGINT)
                    time.sleep(0.3)
                time.sleep(99)
            return ask(case["text"])
    """
    write_app(code)
    ran = cli("eval", "suite.toml", "--upstream", provider.url, "--concurrency", "1")
    assert ran.returncode == 3 and "Kept 1 answer" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_a_command_need_not_read_its_case(provider):
    head = f"command = {json.dumps([sys.executable, '-c', 'print(7)'])}\nmin_pass_rate = 1\n"
    write_app("", [{"id": "a", "text": "x" * 1_000_000}], head, 'checks = [{ at = "$.result", equals = 7 }]\n')
    ran = cli("eval", "suite.toml", "--replay")
    assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stderr


def test_capture_takes_in_the_apps_other_hosts(provider):
    code = f"""
        def run(case):
            said = ask(case["text"])
            found = json.load(urllib.request.urlopen("https://{SEARCH}/find?q=" + case["id"]))
            return [said, found["results"][0]["title"]]
    """
    checks = """checks = [
      { at = "$.result", equals = ["{{ text }}", "Tides"] },
      { at = "$.text", equals = "{{ text }}" },
    ]\n"""
    write_app(code, 2, checks=checks)
    with tls_host(SEARCH) as search:
        arguments = ["--record", "--capture", "--upstream", f"{SEARCH}=https://127.0.0.1:{search.port}"]
        ran = evaluate(provider, *arguments, env={"TAPECHECK_CA_BUNDLE": search.bundle})
    assert (ran.code, len(search.seen)) == (0, 2), ran.output
    ran = evaluate(None, "--replay")
    assert (ran.code, {entry.get("host") for entry in ran.report["interactions"]}) == (0, {None, SEARCH}), ran.output
