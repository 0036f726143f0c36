from datetime import date, timedelta
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.golden import cases, error, evaluate, model, write_suite
from tests.support.provider import chat

pytestmark = pytest.mark.usefixtures("project")
MARKUP = "<img src=x>|@ada\x1b[2J"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(file).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_in_every_form(provider):
    row = dict.fromkeys(("id", "category", "expected", "text"), MARKUP)
    write_suite([row], 'min_pass_rate = 1\nmetrics = [{ name = "<img>|", at = "$.text", rate_of = "x" }]\n')
    provider.answers(chat(f"no {MARKUP}", model=MARKUP))
    evaluate(provider, "--save-baseline")
    ran = evaluate(provider, "--report", "r.html", "--report", "r.md", "--report", "r.xml")
    page, markdown = Page("r.html"), Path("r.md").read_text(encoding="utf-8")
    assert "<img src=x>|@ada" in page.text
    assert not {"img", "script"} & set(page.tags)
    assert (page.tags.count("svg"), page.tags.count("circle")) == (2, 4)
    assert "\x1b" not in ran.output + page.text + markdown
    outside_code = [text for line in markdown.splitlines() for text in line.split("`")[::2]]
    assert not any("<img" in text or "@ada" in text for text in outside_code)
    assert ElementTree.parse("r.xml").find(".//testcase").get("name").startswith("case <img src=x>")


@pytest.mark.parametrize(
    ("script", "failures", "errors"),
    [(model(wrong=[0]), "0", "0"), (model(wrong=[0, 1, 2]), "4", "0"), (model(c1=error(500, "oops")), "0", "2")],
)
def test_junit_is_red_when_the_run_is(provider, script, failures, errors):
    write_suite()
    provider.script = script
    evaluate(provider, "--report", "r.xml")
    root = ElementTree.parse("r.xml").getroot()
    assert (root.get("failures"), root.get("errors")) == (failures, errors)


def test_coverage(provider):
    rows = cases(3)
    rows[0] |= {"verified_by": "model", "verified_at": str(date.today()), "category": "Happy-Path", "expected": "NO"}
    rows[1] |= {"verified_by": "model", "verified_at": str(date.today() - timedelta(181)), "text": "a longer text 1"}
    write_suite(rows)
    provider.script = model()
    coverage = evaluate(provider).report["coverage"]
    assert coverage["categories"] == {"happy path": 1, "edge": 2, "adversarial": 0}
    assert (coverage["labels"], coverage["stale"], coverage["unverified"]) == ({"YES": 2, "NO": 1}, ["c1"], ["c2"])
    assert (coverage["input_lengths"]["min"], coverage["input_lengths"]["max"]) == (6, 15)
