import csv
import json
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tapecheck.contract.selection import Selector
from tapecheck.errors import ConfigError
from tapecheck.evals.cases import read_cases
from tapecheck.evals.suite import Suite
from tapecheck.evals.template import filled
from tests.support.golden import REQUEST, write_suite

pytestmark = pytest.mark.usefixtures("project")
TEXT = 'Café, "two"; lines\nhere'
ROW = {"id": 1, "category": "happy path", "expected": True, "text": TEXT, "verified_at": "2030-01-25"}
CELL = '"Café, ""two""; lines\nhere"'
HEADER = "id,category,expected,text,verified_at\n"
TABLE = f"{HEADER}1,happy path,true,{CELL},2030-01-25\n"


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(Path(name), Path(), ["text"], [Selector("$.case.expected")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps([ROW])),
        ("a.JSON", "\ufeff" + json.dumps({"cases": [ROW]}, indent=2).replace("\n", "\r\n")),
        ("a.jsonl", f"\ufeff\r\n{json.dumps(ROW)}\r\n\r\n"),
        ("a.jsonl", json.dumps([ROW | {"verified_at": "25 Jan 2030"}], indent=2)),
        ("a.csv", TABLE),
        ("a.csv", TABLE.replace("2030-01-25", "25-Jan-30")),
        ("a.csv", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("a.csv", TABLE.replace("\n", "\r")),
        ("a.csv", f"sep=;\nID;Category;Expected;Text;Verified At;;\n;;;;\n1;Happy_Path;TRUE;{CELL};25.01.2030;;\n"),
        ("a.tsv", f"Golden set\n\ntext\texpected\tverified-on\tcategory\tid\n{CELL}\ttrue\t1/25/2030\thappy\t1"),
        ("a.csv", f'"id", "category", expected , text, verified_at\n 1 , "happy path", true, {CELL} , 25/1/30\n'),
    ],
)
def test_the_same_case_however_it_was_saved(name, content):
    [case] = read(name, content)
    assert (case.id, case.category, case.expected, case.verified_at) == ("1", "happy path", True, date(2030, 1, 25))
    assert case.row.fields["text"] == TEXT


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TABLE + "\n1,edge,x,y,\n", "a.csv, row 4: the id '1' is repeated; it is first used in a.csv, row 2"),
        ("a.csv", "id,expected,txt\n1,x,y", "row 2: the case '1' has no value for {{ text }}; did you mean its txt?"),
        ("a.csv", "id,expected,text\n1,x,", "an empty cell is sent only in"),
        ("a.csv", "id,expected,text\n1,,y", "has nothing at $.case.expected"),
        ("a.csv", "id,expected,text\n,x,y", "row 2: the case has no id"),
        ("a.csv", "id,expected,text\n1,x,one, two", "row 2: it has more cells than the header"),
        ("a.csv", 'id,expected,text\n1,x,"open\n2,x,y', "row 2: a quotation mark is not closed"),
        ("a.csv", "id,text,Text\n1,x,y", "the field 'Text' stands twice"),
        ("a.csv", "name,text\n1,x", "no header row with a column named id"),
        ("a.csv", HEADER + "1,edge,x,y,01/02/2030", "could have the day or the month first"),
        ("a.csv", HEADER + "1,edge,x,y,soon", "'soon' is not a date"),
        ("a.csv", HEADER, "it has no cases"),
        ("a.csv", TABLE.encode("cp1252"), "save it as UTF-8"),
        ("a.csv", TABLE.encode("utf-16"), "save it as UTF-8"),
        ("a.jsonl", '\n{"id": 1, "text": null}', "a.jsonl, line 2: the case '1' has no value for {{ text }}"),
        ("a.jsonl", '\n\n{"id": 1,}', "not valid JSON at line 3"),
        ("a.jsonl", '{"id": 1, "checks": [{"at": "$.text", "equal": 1}]}', "line 1: checks[0].equal: there is no"),
        ("a.json", "[" * 100_000, "nested more than"),
        ("a.json", "[1]", "row 1: a case must be a JSON object"),
        ("a.xlsx", "", "from a .json, .jsonl, .csv or .tsv file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_row(name, content, message):
    with pytest.raises(ConfigError) as caught:
        read(name, content)
    assert message in str(caught.value)


def test_an_edge_case_may_be_empty():
    assert read("a.csv", "id,category,expected,text\n1,Edge case,x,")[0].row.fields["text"] == ""


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.lists(st.text('ab ,;"\n\t{}\\é').map(lambda text: f"<{text}>"), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_a_table(texts, separator):
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert [case.row.fields["text"] for case in read_cases(Path("a.csv"), Path())] == texts


@given(st.text() | st.sampled_from(["{{ b }}", "\\1", '"}]']))
def test_a_value_goes_in_as_text_and_is_not_filled_again(text):
    assert filled({"k": ["{{a}}|{{ B }}", 1]}, {"a": text, "b": [2]}) == {"k": [f"{text}|[2]", 1]}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"head": "min_pass_rate = 80\n"}, "min_pass_rate: it is a share from 0 to 1"),
        ({"head": "min_passrate = 0.8\n"}, "did you mean min_pass_rate?"),
        ({"head": 'metrics = [{ name = "a", at = "$.text" }]\n'}, "exactly one of rate_of"),
        ({"head": 'headers = { Authorization = "Bearer x" }\n'}, "is a credential"),
        ({"head": 'path = "chat"\n'}, "such as /chat/completions"),
        ({"request": REQUEST.replace("{{ text }}", "{text}")}, "it has no variable"),
        ({"request": REQUEST.replace("text }}", "text | upper }}")}, "has a filter"),
        ({"checks": ""}, "nothing is checked"),
    ],
)
def test_a_mistake_in_the_suite(parts, message):
    write_suite(**parts)
    with pytest.raises(ConfigError) as caught:
        Suite.read(Path("suite.toml")).read_cases()
    assert message in str(caught.value)
