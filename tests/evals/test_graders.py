import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.golden import CHECKS, evaluate, prompt_of, write_lines, write_suite
from tests.support.provider import chat

pytestmark = pytest.mark.usefixtures("project")
POLITE = 'checks = [{ at = "$.text", excludes = "broken" }]\n'
BY_MODEL = 'rubric = "It says please."\nrequest = { model = "judge" }\n'
ANSWERS = ["please a", "please b", "rude", "broken"]


@pytest.fixture(autouse=True)
def _forget_the_module():
    yield
    sys.modules.pop("my_graders", None)


def suite(grader, fixtures=(("please", "pass"), ("go away", "fail")), checks=POLITE):
    rows = [{"id": text, "text": text, "expected": "please"} for text in ANSWERS]
    write_suite(rows, checks=checks, tail=f'[[grader]]\nname = "polite"\nfixtures = "f.jsonl"\n{grader}')
    lines = [{"id": text, "answer": text, "reference": "please", "expected": label} for text, label in fixtures]
    write_lines("f.jsonl", lines)


def judge(decide):
    """The model under test echoes its input, and the judge is given the material."""

    def script(request):
        if request.json()["model"] != "judge":
            return chat(prompt_of(request))
        return chat(decide(json.loads(re.search(r"^\{.*", prompt_of(request), re.M)[0])))

    return script


def fair(material):
    return f"Not VERDICT: maybe.\n**Verdict:** {'PASS' if 'please' in material['answer'] else 'fail'}."


def labels(ran):
    return [case["attempts"][0]["grades"].get("polite", {}).get("label") for case in ran.report["cases"]]


def test_a_model_grades_what_passed_the_checks_and_replays(provider):
    suite(f"{BY_MODEL}min_pass_rate = 0.6\n")
    provider.script = judge(fair)
    ran = evaluate(provider, "--record")
    assert (ran.code, labels(ran), len(provider.seen)) == (0, ["pass", "pass", "fail", None], 2 + 4 + 3)
    assert (ran.report["pass_rate"]["rate"], ran.report["graders"][0]["pass_rate"]["cases"]) == (0.75, 3)
    assert "2 of 2 fixtures" in ran.output
    assert evaluate(None, "--replay").report["graders"] == ran.report["graders"]
    suite(f"{BY_MODEL}min_pass_rate = 0.7\n")
    assert evaluate(None, "--replay").rules == ["grade-low"]


@pytest.mark.parametrize("verdict", ["VERDICT: pass", "I would not say that it is a pass"])
def test_a_grader_that_misjudges_its_fixtures_fails_the_suite_and_grades_nothing(provider, verdict):
    suite(BY_MODEL)
    provider.script = judge(lambda material: verdict)
    ran = evaluate(provider, "--save-baseline")
    assert (ran.code, ran.rules, labels(ran)) == (1, ["grader-disagrees"], [None] * 4)
    assert not Path("suite.baseline.json").exists()


def test_an_unreadable_verdict_is_no_wrong_answer(provider):
    suite(f"{BY_MODEL}min_pass_rate = 1\n")
    provider.script = judge(lambda material: "Hm." if material["answer"] == "rude" else fair(material))
    assert evaluate(provider).code == 3


def test_a_pairwise_grader_is_asked_in_both_orders(provider):
    def prefer(material):
        if "rude" in (material["first"], material["second"]):
            return "first"  # it goes by position
        longer = max(("first", "second"), key=lambda side: len(material[side]))
        return json.dumps({"verdict": longer})

    suite(f'{BY_MODEL}kind = "pairwise"\n', [("please do", "better"), ("no", "worse")])
    provider.script = judge(prefer)
    assert labels(evaluate(provider)) == ["better", "better", "same", None]


def test_a_function_classifies(provider):
    Path("my_graders.py").write_text("def tone(answer, case):\n    return 'Warm' if 'please' in answer else 'cold'\n")
    settings = 'call = "my_graders:tone"\nkind = "classification"\nlabels = ["warm", "cold"]\npassing = "warm"\n'
    suite(settings + "min_pass_rate = 0.5\n", [("please", "warm"), ("no", "COLD")])
    provider.script = judge(None)
    ran = evaluate(provider)
    assert (ran.code, ran.report["graders"][0]["labels"]) == (0, {"warm": 2, "cold": 1})


def test_grades_are_compared_with_the_baselines(provider):
    Path("my_graders.py").write_text("def short(answer, case):\n    return len(answer) < 7\n")
    grader = '[[grader]]\nname = "short"\nfixtures = "f.jsonl"\ncall = "my_graders:short"\n'
    suite("")
    write_suite(8, checks=CHECKS.replace("same_as", "contains").replace("$.case.expected", "YES"), tail=grader)
    provider.answers(chat("YES"))
    evaluate(provider, "--save-baseline")
    provider.answers(chat("YES, and much more"))
    assert evaluate(provider).rules == ["grade-dropped"]


@pytest.mark.parametrize(
    ("grader", "fixtures", "words"),
    [
        (BY_MODEL, [("please", "pass")], "both good and bad"),
        (BY_MODEL, [("please", "fine")], "expected must be one of pass, fail"),
        ('call = "nowhere:f"\n', [], "cannot import nowhere:f"),
        ('rubric = "x"\n', [], "a rubric needs a model"),
        (f'{BY_MODEL}kind = "classification"\n', [], "a classification needs labels"),
    ],
)
def test_a_mistake_shows_before_any_call(provider, grader, fixtures, words):
    suite(grader, fixtures)
    ran = evaluate(provider)
    assert (ran.code, provider.seen) == (2, [])
    assert words in ran.output
