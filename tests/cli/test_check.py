import json
import shutil

import pytest
from click.testing import CliRunner

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store
from tapecheck.cli import main
from tests.support import triage
from tests.support.samples import SAMPLES, Call

CHAT = SAMPLES["chat"]


@pytest.fixture(autouse=True)
def store(project):
    (project / "tapecheck.toml").write_text(triage.CONFIG)
    store = Store(project / "cassettes")
    with store.locked():
        store.write(Cassette("billing/good", [triage.call(CHAT), triage.call(CHAT, stream=True)]))
        store.write(Cassette("bad", [triage.call(CHAT, triage.text(ticket_id="T-7"))]))
        store.write(Cassette("tools", [SAMPLES["anthropic"].interaction(calls=[Call(name="other")])]))
    return store


def check(*arguments):
    return CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)


def test_it_checks_every_cassette_and_writes_the_report(project):
    result = check("--report", "check.json")
    assert result.exit_code == 1
    assert '$.output.ticket_id is "T-7"' in result.stderr
    report = json.loads((project / "check.json").read_text())
    assert (report["mode"], report["verdict"]) == ("check", "breaking")
    assert [(entry["cassette"], entry["verdict"], entry["count"]) for entry in report["interactions"]] == [
        ("bad", "breaking", 1),
        ("billing/good", "ok", 2),
        ("tools", "ok", 1),
    ]


@pytest.mark.parametrize(
    ("argument", "code"),
    [("billing/good", 0), ("billing/", 0), ("cassettes/billing/good.json", 0), ("bad", 1), ("cassettes", 1)],
)
def test_a_name_a_folder_or_a_file(argument, code):
    assert check(argument).exit_code == code


def test_an_evals_cassette_is_checked_only_when_it_is_named(store):
    store.path("evals/suite").parent.mkdir()
    store.path("bad").rename(store.path("evals/suite"))
    assert [check().exit_code, check("evals").exit_code] == [0, 1]


def test_a_file_outside_the_folder():
    shutil.copy("cassettes/bad.json", "copy.json")
    assert check("copy.json").exit_code == 1


def test_what_a_request_demands_is_a_warning():
    assert (check("tools").exit_code, check("tools", "--fail-on", "warning").exit_code) == (0, 1)
    assert "unknown-tool" in check("tools").stderr


def test_a_contract_without_calls_is_reported_only_when_all_cassettes_were_checked(project):
    (project / "tapecheck.toml").write_text(triage.CONFIG.replace("chat/completions", "responses"))
    assert "matched no call" in check().stderr
    assert "matched no call" not in check("bad").stderr


def test_nothing_to_check_is_no_pass():
    assert check("--cassettes", "empty").exit_code == 3


def test_an_unknown_or_damaged_cassette_is_exit_2(store):
    unknown = check("bill")
    assert (unknown.exit_code, "no cassette 'bill'" in unknown.stderr) == (2, True)
    store.path("bad").write_text("<<<<<<< HEAD")
    damaged = check()
    assert (damaged.exit_code, "bad.json" in damaged.stderr) == (2, True)


def test_a_secret_in_an_edited_cassette_is_not_printed(store):
    key = "sk-" + "Ab1" * 16
    store.path("bad").write_text(store.path("bad").read_text().replace("T-7", key))
    assert key[:12] not in check("bad").stderr
    assert "_redacted_" in check("bad").stderr
