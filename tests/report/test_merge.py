from pathlib import Path

import pytest
from click.testing import CliRunner

from tapecheck.cli import main
from tapecheck.core.ledger import internal_error
from tapecheck.errors import TapecheckError
from tapecheck.model.finding import Finding
from tapecheck.model.report import Tokens
from tapecheck.report.files import read_report, write_report
from tapecheck.report.merge import merge
from tests.support.provider import ask
from tests.support.proxy import cli, serving
from tests.support.reports import NO_CALLS, OUTAGE, RENAMED, entry, report, unused


def merged(*reports, expected=None):
    return merge({f"{number}.json": shard for number, shard in enumerate(reports, 1)}, expected)


def test_calls_tokens_and_notes_add_up():
    first = report(entry("a", count=2), tokens=Tokens(input=1, output=2), notes=["both", "mine"], shard="1/2")
    whole = merged(first, report(entry("a"), entry("b"), tokens=Tokens(input=10), notes=["both"], shard="2/2"))
    assert (whole.verdict, whole.shard, whole.partial, whole.tokens) == ("ok", None, False, Tokens(input=11, output=2))
    assert [(call.cassette, call.count) for call in whole.interactions] == [("a", 3), ("b", 1)]
    assert whole.notes == ["Merged 2 reports.", "Each shard: both", "Shard 1/2: mine"]


@pytest.mark.parametrize(
    ("other", "code"),
    [
        (report(entry("b")), 0),
        (report(findings=[NO_CALLS]), 0),
        (report(entry("b", RENAMED), entry("c", OUTAGE)), 1),
        (report(entry("b"), findings=[RENAMED]), 1),
        (report(entry("b", OUTAGE)), 3),
        (report(findings=[OUTAGE]), 3),
        (report(findings=[OUTAGE, NO_CALLS]), 3),
        (report(findings=[internal_error(KeyError()), NO_CALLS]), 3),
        (report(entry("b"), verdict="inconclusive"), 3),
        (report(findings=[NO_CALLS], command_exit_code=4), 4),
    ],
)
def test_the_worst_shard_decides_and_an_empty_one_does_not(other, code):
    good = report(entry(), command_exit_code=0)
    assert merged(good, other).exit_code == merged(other, good).exit_code == code


def test_only_empty_shards_are_no_pass():
    whole = merged(report(findings=[NO_CALLS]), report(verdict="ok"))
    assert (whole.verdict, whole.findings) == ("inconclusive", [NO_CALLS])


def test_a_missing_shard_is_never_green_and_hides_no_break():
    whole = merged(report(entry(), shard="1/3", unused=[unused("x")]), report(entry(), shard="3/3"))
    assert (whole.verdict, whole.partial, whole.unused) == ("inconclusive", True, [])
    assert whole.findings[0].message == "no report came from shard 2/3"
    assert merged(whole).verdict == merged(report(entry()), expected=2).verdict == "inconclusive"
    assert merged(report(entry("a", RENAMED), shard="1/3")).verdict == "breaking"


@pytest.mark.parametrize(
    ("first", "second", "expected", "cause"),
    [
        ({}, {"mode": "replay"}, None, "has mode verify, and 2.json has replay"),
        ({}, {"fail_on": "warning"}, None, "--fail-on"),
        ({"shard": "1/2"}, {"shard": "01/2"}, None, "both shard"),
        ({"shard": "1/2"}, {"shard": "2/3"}, None, "not one of 2"),
        ({"shard": "1/2"}, {"shard": "2/2"}, 3, "not one of 3"),
        ({"shard": "1/2"}, {}, None, "not from a run with --shard"),
        ({}, {}, 1, "--shards is 1"),
        ({"mode": "other"}, {"mode": "other"}, None, "has mode other"),
    ],
)
def test_what_is_not_one_run_is_refused(first, second, expected, cause):
    with pytest.raises(TapecheckError, match=cause):
        merged(report(entry(), **first), report(entry(), **second), expected=expected)


def test_shards_of_a_resend_each_list_their_own_leftovers():
    whole = merged(*(report(entry(), shard=f"{n}/2", unused=[unused(f"c{n}"), unused("all")]) for n in (1, 2)))
    assert [recording.cassette for recording in whole.unused] == ["all", "c1", "c2"]


def test_shards_from_different_commits_could_not_be_checked():
    whole = merged(*(report(entry(), unused=[unused("a", key=key)]) for key in "xy"))
    assert (whole.verdict, whole.unused) == ("inconclusive", [])


def test_a_contract_is_unmatched_only_if_it_is_in_every_shard():
    idle = Finding("contract-unmatched", "warning", "$", "triage matched no call")
    without = report(entry(), findings=[idle], fail_on="warning")
    assert merged(without, report(entry(), fail_on="warning")).verdict == "ok"
    whole = merged(without, without)
    assert (whole.verdict, whole.findings) == ("breaking", [idle])


def test_real_replay_shards_leave_unused_only_what_none_of_them_used(project, provider):
    with serving("record", provider) as proxy:
        for name in "abc":
            proxy.send(ask(name), cassette=name)
    for number, names in enumerate(["a", "b", "", "c"]):
        with serving("replay", fail_unused=True) as proxy:
            for name in names:
                proxy.send(ask(name), cassette=name)
        write_report(proxy.report, Path(f"{number}.json"))

    assert CliRunner().invoke(main, "merge 0.json 1.json 2.json --report all.json").exit_code == 1
    assert [recording.cassette for recording in read_report(Path("all.json")).unused] == ["c"]
    result = CliRunner().invoke(main, "merge 0.json 1.json 2.json 3.json --shards 4")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (0, "tapecheck replay: PASSED: 3 calls replayed.")


def test_real_resend_shards_merge_though_one_is_empty(project, provider):
    with serving("record", provider) as proxy:
        for name in "ab":
            proxy.send(ask(name), cassette=name)
    for number in "123":
        cli("verify", "--resend", "--upstream", provider.url, "--shard", f"{number}/3", "--report", f"{number}.json")
    whole = CliRunner().invoke(main, "merge 1.json 2.json 3.json")
    assert (whole.exit_code, "no breaking change in 2 calls" in whole.stderr) == (0, True), whole.stderr
    assert CliRunner().invoke(main, "merge 1.json 2.json").exit_code == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("a.json ./a.json", "given twice"), ("a.json --report a.json", "elsewhere"), ("a.json b.json", "cannot read")],
)
def test_wrong_usage_is_exit_2(project, arguments, cause):
    write_report(report(entry()), Path("a.json"))
    result = CliRunner().invoke(main, f"merge {arguments}")
    assert result.exit_code == 2
    assert cause in result.stderr
