from xml.etree import ElementTree

import orjson
import pytest

from tapecheck.errors import ConfigError, TapecheckError
from tapecheck.report.files import check_suffix, read_report, write_report
from tests.support.reports import NEW_MODEL, NO_CALLS, OUTAGE, RENAMED, entry, report, saying, unused

AWKWARD = "]]></a>&\0\x1b\uffff\ud83d é"


@pytest.mark.parametrize(("name", "start"), [("r.JSON", "{"), ("r.Md", "## "), ("r.xml", "<?xml"), ("r.html", "<!doc")])
def test_the_suffix_picks_the_form_and_folders_are_made(tmp_path, name, start):
    write_report(saying(AWKWARD), tmp_path / "new" / "deep" / name)
    text = (tmp_path / "new" / "deep" / name).read_text(encoding="utf-8")
    assert text.startswith(start)
    assert "é" in text
    assert not {"\0", "\x1b"} & set(text)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"r\.txt must end in \.json"):
        check_suffix(tmp_path / "r.txt")


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TapecheckError, match=r"cannot write the report .*r\.md: .*file is not a folder"):
        write_report(report(), tmp_path / "file" / "r.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_comes_back_equal(tmp_path, encoding):
    run, path = report(entry("é", RENAMED), unused=[unused("b")], shard="1/2"), tmp_path / "r.json"
    write_report(run, path)
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert read_report(path) == run


def test_a_strict_parser_reads_half_a_surrogate_pair_as_text(tmp_path):
    write_report(saying("a\\\ud83d"), tmp_path / "r.json")
    assert orjson.loads((tmp_path / "r.json").read_bytes())["notes"] == ["a\\\\ud83d"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        ("", "not a JSON report"),
        ("[" * 100_000, "not a JSON report"),
        ('{"version": 1, "interactions": []}', "not a tapecheck report"),
        ('{"version": 2, "mode": "x", "verdict": "ok"}', "upgrade tapecheck"),
        ('{"version": 1, "mode": "x", "verdict": "fine"}', r"damaged report: \$\.verdict"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_report_gets_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "r.json").write_text(content)
    with pytest.raises(TapecheckError, match=cause):
        read_report(tmp_path / "r.json")


def junit(run, folder):
    write_report(run, folder / "r.xml")
    return ElementTree.parse(folder / "r.xml").getroot()


def test_junit_tells_a_break_from_could_not_check(tmp_path):
    root = junit(report(entry("a", NEW_MODEL, RENAMED), entry("a", OUTAGE), entry("b", NEW_MODEL)), tmp_path)
    assert root.attrib == {"tests": "3", "failures": "1", "errors": "1"}
    cases = [(case.get("name"), case[0].tag, case[0].get("type")) for case in root.iter("testcase")]
    assert cases == [
        ("POST /chat", "failure", "field-renamed"),
        ("POST /chat (2)", "error", "could-not-check"),
        ("POST /chat", "system-out", None),
    ]


@pytest.mark.parametrize(
    ("run", "tags"),
    [
        (report(entry()), []),
        (report(findings=[NO_CALLS]), ["error"]),
        (report(entry(), findings=[RENAMED]), ["failure"]),
        (report(entry(), command_exit_code=1), ["failure"]),
    ],
)
def test_junit_is_green_only_if_the_exit_code_is(tmp_path, run, tags):
    assert [element.tag for element in junit(run, tmp_path).findall(".//testcase/*")] == tags


def test_junit_holds_any_text(tmp_path):
    assert junit(saying(AWKWARD), tmp_path).find(".//failure").get("message") == r"]]></a>&\x00\x1b\uffff\ud83d é"
