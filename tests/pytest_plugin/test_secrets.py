"""The plugin is as safe as the command line."""

import json
from pathlib import Path

import pytest

from tests.support.secrets import made_up, on_disk, shows
from tests.support.suite import KEY

LATE = "correcthorsebatterystaple"
QUOTES_THEN_SENDS = f"""
    import app
    def test_quotes(): assert ask("Is " + {LATE[::-1]!r}[::-1] + " strong?")
    def test_sends(monkeypatch):
        monkeypatch.setattr(app, "KEY", {LATE[::-1]!r}[::-1])
        assert ask("Hello")
"""


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["one process", "two workers"])
def test_a_late_secret_leaves_the_earlier_tests_cassette_and_the_pending_folder(suite, workers):
    suite.tests(QUOTES_THEN_SENDS)
    suite.passes("record", *workers)
    assert b"Is _redacted_ strong?" in on_disk("cassettes") and not shows(LATE, on_disk("cassettes"))
    assert suite.passes("replay", "-k", "quotes").counts["passed"] == 1
    verified = suite.passes("verify", *workers)
    assert b"Is _redacted_ strong?" in on_disk(".tapecheck") and not shows(LATE, on_disk(".tapecheck"))
    assert LATE not in verified.output and not shows(LATE, Path("report.json").read_bytes())


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["one process", "two workers"])
def test_a_secret_that_only_a_replayed_call_has_shown_leaves_the_report_of_a_miss(suite, workers):
    tests = f"""
        LATE = {LATE[::-1]!r}[::-1]
        def test_quotes(): ask_quietly(PROMPT)
        def test_sends(): ask("One"), ask("Two", **{{"x-api-key": LATE}})
        def test_last(): ask("Three")
    """
    suite.tests(tests.replace("PROMPT", "'Hello'"))
    suite.passes("record")
    suite.tests(tests.replace("PROMPT", "'Hello ' + LATE"))
    report = json.dumps(suite.run("replay", *workers).report)
    assert "Hello _redacted_" in report and not shows(LATE, report)


def test_a_secret_that_another_worker_has_seen_leaves_a_cassettes_name_in_the_report(suite):
    suite.tests(f"""
        LATE = {LATE[::-1]!r}[::-1]
        @pytest.mark.tapecheck("user/" + LATE)
        def test_named(): ask("One")
        def test_sends(): ask("Two", **{{"x-api-key": LATE}})
    """)
    report = suite.passes("record", "-n", "2").report
    assert "user/_redacted_" in [entry["cassette"] for entry in report["interactions"]] and not shows(LATE, report)


@pytest.mark.parametrize("workers", [(), ("-n", "1")], ids=["one process", "a worker"])
def test_a_call_at_the_exit_of_a_replay_finds_no_key_and_no_provider(suite, workers):
    suite.write(
        "conftest.py",
        """
        import atexit, os

        @atexit.register
        def last_call():
            with open("seen.txt", "a") as file:
                print(os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"], file=file)
        """,
    )
    suite.tests("def test_it(): pass")
    suite.passes("replay", *workers)
    seen = Path("seen.txt").read_text()
    assert seen.count("dummy") == 1 + bool(workers) and KEY not in seen and suite.provider.url not in seen


def test_a_name_shows_no_secret_of_a_parameter_unless_its_file_has_it_already(suite):
    token = made_up("parameter", 24).lower()
    suite.tests(f"""
        import pytest
        @pytest.mark.parametrize("token", [{token!r}])
        def test_it(token): assert ask("Hello")
    """)
    suite.passes("record")
    (file,) = Path("cassettes").rglob("*.json")
    assert not shows(token, on_disk("cassettes"))
    suite.passes("replay")
    file.rename(file.with_name(f"test_it[{token}].json"))
    suite.passes("replay")
