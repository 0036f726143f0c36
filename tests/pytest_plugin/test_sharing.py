"""Names, shared fixtures, shared cassettes, workers, and what a report says about the tests that did not run."""

import pytest

from tests.support.provider import chat
from tests.support.proxy import cli, everything_in

SHARED = """
    GREETING = ask("on import")
    @pytest.fixture(scope="session")
    def corpus():
        answer = ask("set up")
        yield answer
        ask(f"tear down {answer}")
    @pytest.fixture(scope="module", params=["x", "y"])
    def topic(request, corpus): return ask(f"{request.param} {corpus}")
    def test_first(corpus, tape):
        ask(f"first {corpus} {GREETING}")
        assert len(tape.requests) == 1
    def test_second(topic): ask(f"second {topic}")
    @pytest.mark.tapecheck("talk")
    @pytest.mark.parametrize("word", ["a", "b", "c"])
    def test_talk(word): ask(word + ask("open"))
"""


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_what_tests_share_replays_whichever_of_them_run(suite, workers):
    suite.tests(SHARED)
    suite.passes("record", *workers)
    assert len(suite.provider.seen) == 12  # each request went out once
    assert suite.prompts("fixtures/corpus") == ["set up"]
    assert len(suite.prompts("fixtures/corpus.teardown")) == len(suite.prompts("test_app/fixtures/topic[1]")) == 1
    report = suite.passes("replay", *workers).report
    assert (report["verdict"], report["unused"], report["partial"]) == ("ok", [], False)
    assert suite.passes("replay", "test_app.py::test_talk[c]", "test_app.py::test_second[y]").report["partial"]


def test_recording_one_test_leaves_the_others_able_to_replay(suite):
    suite.tests(SHARED)
    suite.passes("record")
    suite.passes("record", "test_app.py::test_first", "test_app.py::test_talk[b]")
    suite.passes("replay")


def test_a_named_cassette_with_one_user_is_replaced_whole(suite):
    for prompt in ("old", "new"):
        suite.tests(f"@pytest.mark.tapecheck(cassette='mine')\ndef test_it(): ask('{prompt}')")
        suite.passes("record")
    assert suite.prompts("mine") == ["new"]


def test_a_run_of_the_fixtures_alone_replaces_nothing(suite):
    suite.tests("@pytest.fixture\ndef own(): ask('a')\ndef test_it(own): ask('b')")
    suite.passes("record")
    suite.passes("record", "--setup-only")
    assert suite.prompts("test_app/test_it") == ["a", "b"]


def test_a_request_that_names_its_own_cassette_is_saved_and_judged(suite):
    suite.tests("def test_it(): ask('a', **{'X-Tapecheck-Cassette': 'theirs'})")
    assert suite.run("replay").counts == {"failed": 1}
    suite.passes("record")
    assert list(suite.cassettes()) == ["theirs"]


def test_any_parameter_gives_a_portable_name_of_its_own(suite):
    secret = "sk-proj-" + "a1B2c3D4" * 6
    values = ["eur", "EUR", "Eur", "a/b", "a-b", "../..", "con", "雪", "", "x" * 900, "x" * 901, "a\nb:*?", secret]
    suite.tests(f"@pytest.mark.parametrize('value', {values!r})\ndef test_it(value): ask('same')")
    suite.passes("record")
    names = list(suite.cassettes())
    assert len({name.casefold() for name in names}) == len(values)
    assert "test_app/test_it[eur]" in names and all(len(name) < 120 and name.count("/") == 1 for name in names)
    assert b"a1b2c3d4" not in everything_in("cassettes").lower()
    suite.passes("replay", key="")


def test_a_bad_marker_fails_its_test_alone(suite):
    suite.tests("""
        @pytest.mark.tapecheck(casette="a")
        def test_typo(): ...
        @pytest.mark.tapecheck(fault="ratelimit")
        def test_fault(): ...
        @pytest.mark.tapecheck("../out")
        def test_name(): ...
        def test_good(): ask("a")
    """)
    done = suite.run("record")
    assert done.counts == {"passed": 1, "errors": 3}
    for words in ("the marker is", "there is no fault", "must be a relative path"):
        assert words in done.output
    assert list(suite.cassettes()) == ["test_app/test_good"]


def test_workers_give_one_report_and_one_verdict(suite):
    suite.tests("@pytest.mark.parametrize('n', 'abcd')\ndef test_it(n): ask(n)\ndef test_gone(): ask('z')")
    suite.passes("record")
    suite.tests("@pytest.mark.parametrize('n', 'abcde')\ndef test_it(n): ask_quietly(n)")
    done = suite.run("replay", "-n", "2")
    assert (done.returncode, done.report["verdict"], len(done.report["interactions"])) == (1, "breaking", 5)
    assert [unused["cassette"] for unused in done.report["unused"]] == ["test_app/test_gone"]
    assert done.output.count("tapecheck replay: FAILED") == 1


def test_what_all_workers_saw_in_verify_can_be_accepted(suite):
    suite.tests("@pytest.mark.parametrize('n', 'abcd')\ndef test_it(n): ask(n)")
    suite.passes("record")
    suite.provider.answers({key: value for key, value in chat().items() if key != "usage"})
    assert suite.run("verify", "-n", "2").counts == {"failed": 4}
    assert cli("accept").returncode == 0
    assert not any(b"usage" in content for content in suite.cassettes().values())


def test_a_crashed_worker_makes_the_report_partial(suite):
    suite.tests("import os\ndef test_a(): ask('a')\ndef test_b(): os._exit(1)")
    report = suite.run("record", "-n", "2").report
    assert (report["partial"], report["verdict"]) == (True, "inconclusive")


def test_a_report_is_partial_if_any_test_was_left_out(suite):
    suite.tests("def test_a(): ask('a')", "tests/unit/test_a.py")
    suite.tests("def test_b(): ask('b')", "tests/test_b.py")
    suite.passes("record")
    runs = {("tests",): False, ("tests/unit", "tests/test_b.py"): False, ("tests/unit",): True, ("-m", "not x"): True}
    assert {arguments: suite.passes("replay", *arguments).report["partial"] for arguments in runs} == runs
    suite.tests("pytest.importorskip('absent')", "tests/test_b.py")
    assert suite.passes("replay").report["partial"]


def test_the_recordings_of_a_skipped_test_are_not_unused(suite):
    suite.tests("""
        import os
        @pytest.fixture(scope="session")
        def shared(): ask("a")
        @pytest.mark.skipif("ELSEWHERE" in os.environ, reason="")
        def test_b(shared): ask("b")
        def test_c(): ask("c")
    """)
    suite.passes("record")
    assert suite.passes("replay", env={"ELSEWHERE": "1", "TAPECHECK_FAIL_UNUSED": "1"}).report["unused"] == []
