import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.provider import Reply, chat
from tests.support.proxy import TAPECHECK, everything_in
from tests.support.suite import KEY

CONTRACT = '[[contract]]\nname = "polite"\nchecks = [{ at = "$.text", contains = "please" }]\n'


def test_the_real_sdk_sync_and_async_built_in_conftest(suite):
    suite.write(
        "conftest.py",
        "import openai, pytest\nshared = openai.OpenAI()\nclient = pytest.fixture(lambda: shared, name='client')",
    )
    suite.tests("""
        import openai
        ASK = {"model": "m1", "messages": [{"role": "user", "content": "Hi"}]}
        def test_sync(client, tape):
            assert client.chat.completions.create(**ASK).choices[0].message.content == "answer 1"
            assert [(row["path"], row["body"]) for row in tape.requests] == [("/openai/chat/completions", ASK)]
        @pytest.mark.asyncio
        async def test_async(tape):
            async with openai.AsyncOpenAI(base_url=f"{tape.base_url}/openai") as client:
                assert (await client.chat.completions.create(**ASK)).choices[0].message.content == "answer 2"
    """)
    suite.passes("record", "-p", "asyncio")
    assert sorted(suite.cassettes()) == ["test_app/test_async", "test_app/test_sync"]
    assert KEY.encode() not in everything_in()
    replayed = suite.passes("replay", "-p", "asyncio", key="")
    assert (replayed.report["verdict"], replayed.report["partial"], len(suite.provider.seen)) == ("ok", False, 2)


def test_switched_off_it_imports_and_changes_nothing(suite):
    suite.tests("""
        import os, sys
        def test_untouched():
            assert "BASE_URL" not in os.environ
            loaded = {name for name in sys.modules if name.startswith(("tapecheck", "aiohttp", "pydantic"))}
            assert loaded == {"tapecheck", "tapecheck.pytest_plugin"}
        def test_needs_it(tape): ...
    """)
    done = suite.passes(None)
    assert done.counts == {"passed": 1, "skipped": 1}
    assert "--tapecheck=replay" in done.output


def test_a_miss_fails_its_test_even_if_swallowed_and_names_a_command_that_mends_it(suite):
    suite.tests("def test_same(): ask('a')\ndef test_changed(): ask('old')")
    suite.passes("record")
    suite.tests("""
        def test_same(): ask('a')
        def test_changed(): ask_quietly('new')
        def test_loud(): ask('b')
        @pytest.mark.xfail
        def test_expected_to_fail(): ask('c')
        def test_gives_up():
            if not ask_quietly('d'): pytest.skip()
        @pytest.fixture
        def tidy():
            yield
            ask_quietly('e')
        def test_teardown(tidy): ...
    """)
    done = suite.run("replay")
    assert (done.returncode, done.counts, done.report["verdict"]) == (
        1,
        {"passed": 2, "failed": 4, "error": 1},
        "breaking",
    )
    own_output = done.output.split("_ test_changed _")[1].split("_ test_loud _")[0]
    for words in ("old", "new", "pytest --tapecheck=record test_app.py::test_changed"):
        assert words in own_output
    assert "HTTPError at test_app.py:" in done.output
    suite.passes("record", "test_app.py::test_changed")
    suite.passes("replay", "-k", "same or changed")


def test_a_broken_contract_fails_the_test_unless_that_is_expected(suite):
    suite.tests("def test_rude(): ask('a')\n@pytest.mark.xfail(strict=True)\ndef test_known(): ask('b')")
    suite.passes("record", "-k", "rude")
    suite.write("tapecheck.toml", CONTRACT)
    suite.passes("record", "-k", "known")
    done = suite.run("replay")
    assert done.counts == {"failed": 1, "xfailed": 1}
    assert "polite" in done.output.split("_ test_rude _")[1].split("= tapecheck =")[0]
    assert suite.passes("replay", "-k", "known").report["verdict"] == "ok"


def test_a_contract_that_imports_the_app_does_not_take_it_past_the_proxy(suite):
    suite.write("tapecheck.toml", '[[contract]]\nname = "n"\nchecks = [{ at = "$.text", call = "rules:fine" }]')
    suite.write("rules.py", "import app\ndef fine(text): return True")
    suite.tests("def test_it(): ask('a')")
    suite.passes("record")
    assert suite.prompts("test_app/test_it") == ["a"]


def test_record_replaces_a_passing_tests_cassette_and_keeps_all_others(suite):
    names = ("passes", "fails", "skips", "is_silent", "meets_an_outage", "fails_in_teardown")
    suite.tests("\n".join(f"def test_{name}(): ask('one'), ask('two')" for name in names))
    suite.passes("record")
    before, script = suite.cassettes(), suite.provider.script
    suite.provider.script = lambda request: Reply({}, 503) if b"two" in request.body else script(request)
    suite.tests("""
        def test_passes(): ask('three')
        def test_fails(): assert not ask('three')
        def test_skips(): ask('three'), pytest.skip()
        def test_is_silent(): ...
        def test_meets_an_outage(): ask_quietly('two')
        def test_fails_in_teardown(request): ask('three'), request.addfinalizer(lambda: 1 / 0)
        def test_new_and_fails(): assert not ask('three')
    """)
    done = suite.run("record")
    assert [name for name, content in suite.cassettes().items() if content != before.get(name)] == [
        "test_app/test_passes"
    ]
    assert suite.prompts("test_app/test_passes") == ["three"]
    assert done.report["verdict"] == "inconclusive"
    assert "did not pass: test_app.py::test_fails" in done.output
    assert "made no call (see tapecheck prune): test_app/test_is_silent" in done.output


def test_recording_an_unchanged_api_changes_no_file(suite):
    suite.tests("@pytest.fixture(scope='session')\ndef shared(): ask('a')\ndef test_it(shared): ask('b')")
    suite.provider.answers(chat(id="chatcmpl-first"))
    suite.passes("record")
    before = suite.cassettes()
    suite.provider.answers(chat(id="chatcmpl-second"))
    suite.passes("record")
    assert (suite.cassettes(), len(suite.provider.seen)) == (before, 4)


def test_only_the_last_attempt_of_a_rerun_counts(suite):
    suite.write(
        "conftest.py",
        """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=None)
            item._initrequest()
    """,
    )
    suite.tests("""
        prompts = ["first", "second"]
        def test_flaky():
            assert ask_quietly(prompts.pop(0)) and not prompts
    """)
    suite.passes("record")
    assert suite.prompts("test_app/test_flaky") == ["second"]
    assert suite.passes("replay").report["verdict"] == "ok"


def test_verify_fails_the_test_whose_answer_has_changed(suite):
    suite.tests("def test_a(): ask('a')\ndef test_b(): ask('b')")
    suite.passes("record")
    changed = {key: value for key, value in chat().items() if key != "usage"}
    suite.provider.answers(chat(), changed)
    done = suite.run("verify")
    assert (done.counts, done.report["verdict"]) == ({"passed": 1, "failed": 1}, "breaking")
    assert "$.response.usage" in done.output.split("_ test_b _")[1].split("= tapecheck =")[0]


NEEDS_KEYS = """
    @pytest.fixture(scope="module")
    def shared(): return ask("a")
    def test_first(shared): ...
    def test_second(shared): ...
    def test_own(): ask("b")
    def test_swallows(): ask_quietly("c")
    def test_needs_none(): ...
"""


def test_verify_without_a_key_skips_what_needs_one_and_is_no_pass(suite):
    suite.tests(NEEDS_KEYS)
    suite.passes("record")
    assert suite.passes("verify", key="").counts == {"passed": 5}  # this upstream takes any key
    suite.provider.answers(Reply({"error": {"message": "bad key"}}, 401))
    done = suite.run("verify", key="")
    assert (done.returncode, done.counts, done.report["verdict"]) == (3, {"passed": 1, "skipped": 4}, "inconclusive")
    assert "set OPENAI_API_KEY" in done.output
    assert suite.run("verify").counts == {
        "passed": 2,
        "failed": 1,
        "errors": 2,
    }  # a key that is rejected is not missing


def test_verify_without_a_key_sends_nothing_to_a_preset(suite):
    suite.tests("def test_it(): ask('a')")
    suite.write(
        "local_preset.py",
        f"""
        from dataclasses import replace
        from tapecheck.dialects.presets import PRESETS
        PRESETS["openai"] = replace(PRESETS["openai"], url="https://127.0.0.1:{suite.provider.port}")
    """,
    )
    done = suite.run("verify", "-p", "local_preset", key="", env={"OPENAI_BASE_URL": ""})
    assert (done.returncode, done.counts) == (3, {"skipped": 1})
    assert "there is no key" in done.output


def test_verify_lets_the_app_load_its_key_from_dotenv(suite):
    suite.write(".env", "MISTRAL_API_KEY=abc")
    suite.tests("import os\ndef test_it(): assert 'MISTRAL_API_KEY' not in os.environ and os.environ['GROQ_API_KEY']")
    assert suite.run("verify").counts == {"passed": 1}


@pytest.mark.parametrize(
    ("mode", "arguments", "code"), [("verify", ["-k", "it"], 3), ("replay", [], 3), ("replay", ["-k", "it"], 0)]
)
def test_a_run_without_calls(suite, mode, arguments, code):
    suite.tests("def test_it(): ask('a')")
    suite.passes("record")
    suite.tests("def test_it(): ...")
    assert suite.run(mode, *arguments).returncode == code


def test_the_mode_from_pytests_config_and_the_same_names_from_any_folder(suite):
    suite.write("pytest.ini", "[pytest]\npythonpath = .\ntapecheck = replay\n")
    suite.tests(
        "def test_it(monkeypatch, tmp_path):\n    monkeypatch.chdir(tmp_path)\n    ask('a')", "tests/test_app.py"
    )
    suite.passes("record", cwd="tests")
    assert list(suite.cassettes()) == ["tests/test_app/test_it"]
    suite.passes(None)
    assert len(suite.provider.seen) == 1
    suite.passes(None, "--tapecheck=off")
    assert len(suite.provider.seen) == 2


@pytest.mark.parametrize(("file", "text"), [("tapecheck.toml", "casettes = 1"), ("cassettes/a.json", "<<<<<<< HEAD")])
def test_a_bad_file_is_a_usage_error(suite, file, text):
    suite.write(file, text)
    done = suite.run("replay")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert Path(file).name in done.output and "Traceback" not in done.output


def test_a_vcr_test_gets_the_real_variables(suite):
    suite.tests(f"""
        import os
        @pytest.mark.vcr
        def test_theirs(): assert os.environ["OPENAI_BASE_URL"] == "{suite.provider.url}/v1"
        def test_ours(tape): assert os.environ["OPENAI_BASE_URL"] == tape.base_url + "/openai"
    """)
    suite.passes("replay")


def test_under_the_command_the_plugin_uses_that_proxy(suite):
    suite.write("pytest.ini", "[pytest]\npythonpath = .\ntapecheck = replay\n")
    suite.tests("""
        import importlib, app
        def test_plain(): ask("a")
        @pytest.mark.tapecheck("billing/refund")
        def test_named(tape):
            importlib.reload(app).ask("b")
            assert [row["cassette"] for row in tape.requests] == ["billing/refund"]
    """)
    suite.passes(None, under=[*TAPECHECK, "record", "--"])
    assert len(suite.cassettes()) == 2 and suite.prompts("billing/refund") == ["b"]
    assert "2 calls replayed" in suite.passes(None, under=[*TAPECHECK, "replay", "--"]).output
    assert "already" in suite.run("record", under=[*TAPECHECK, "replay", "--"]).output


def test_a_program_that_runs_pytest_twice_has_the_fixture_both_times(suite):
    suite.write("test_app.py", "def test_url(tape): assert tape.base_url")
    script = "import pytest; print([int(pytest.main(['-p', 'tapecheck', '--tapecheck=replay'])) for _ in range(2)])"
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=180)
    assert done.stdout.endswith("[0, 0]\n"), done.stdout + done.stderr


def test_the_command_that_records_a_test_anew_keeps_its_name(suite):
    suite.tests("""
        import os
        @pytest.mark.parametrize("line", ["run --missing"])
        def test_cli(line):
            for _ in range(int(os.environ["CALLS"])):
                ask("a")
    """)
    suite.run("record", env={"CALLS": "1"})
    done = suite.run("replay", env={"CALLS": "2", "TAPECHECK_STRICT": "1"})
    (miss,) = [finding for entry in done.report["interactions"] for finding in entry["findings"]]
    assert "used up" in miss["message"] and "test_cli[run --missing]" in miss["advice"]


@pytest.mark.parametrize("chosen", [("-n", "2"), ("-k", "refused")], ids=["in a worker", "alone"])
def test_a_refused_request_counts_also_in_a_process_that_had_no_call(suite, chosen):
    suite.tests("""
        def test_good(): ask("a")
        def test_refused(): ask_quietly_with(big="a" * 300_000)
        def ask_quietly_with(**headers):
            with pytest.raises(OSError): ask("a", **headers)
    """)
    suite.passes("record", "-k", "good")
    done = suite.run("replay", *chosen)
    assert done.returncode == 1 and "request-refused" in done.output


def test_a_fault_need_not_fire_in_a_process_that_had_no_call(suite):
    suite.tests("def test_good(): ask_quietly('a')\ndef test_none(): pass")
    suite.passes("record")
    for chosen in (("-n", "2"), ("-k", "none")):
        done = suite.run("replay", *chosen, env={"TAPECHECK_FAULT": "server-error"})
        assert done.returncode == 0 and "fault-not-fired" not in done.output
