"""`tapecheck compare`."""

from pathlib import Path

import pytest

from tapecheck.dialects import dialect_of
from tests.support.golden import command, error, evaluate, prompt_of, write_lines, write_suite
from tests.support.provider import Reply, ask, chat
from tests.support.proxy import everything_in, serving
from tests.support.samples import SAMPLES

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def recorded(provider):
    provider.script = lambda request: chat("old")
    with serving("record", provider) as proxy:
        for prompt in ("one", "two", "two"):
            proxy.send(ask(prompt), cassette="app")
        proxy.get("/v1/models")
    provider.seen.clear()


def compare(provider, *arguments):
    return command("compare", "--upstream", provider.url, *arguments)


def test_old_and_new_stand_side_by_side(provider, recorded):
    before = everything_in("cassettes")
    provider.script = lambda request: chat("<b>new</b>" if prompt_of(request) == "two" else "old", model="m2")
    ran = compare(provider, "--model", "m2", "--report", "r.html", "--report", "r.md")
    assert (ran.code, [request.json()["model"] for request in provider.seen]) == (0, ["m2", "m2"])
    change = ran.report["changes"][1]
    assert (change["input"], change["old"]["answer"], change["new"]["answer"]) == ("two", "old", "<b>new</b>")
    assert change["new"]["tokens"] == {"input": 5, "output": 2}
    assert "2 calls: changed (1), unchanged (1)." in ran.output
    assert "&lt;b&gt;new" in Path("r.html").read_text(encoding="utf-8")
    assert "`<b>new</b>`" in Path("r.md").read_text(encoding="utf-8")
    assert everything_in("cassettes") == before


@pytest.mark.parametrize("name", SAMPLES)
def test_the_model_and_system_prompt_change_in_every_dialect(provider, name):
    sample = SAMPLES[name]
    body, content_type = sample.answer("Hi.", stream=True)
    provider.answers(Reply(body, headers=[("Content-Type", content_type)]))
    with serving("record", provider) as proxy:
        proxy.send(sample.request("Hello", stream=True), sample.path(stream=True))
    Path("system.txt").write_text("Be brief.\n")
    assert compare(provider, "--model", "other:1", "--system", "system.txt").code == 0
    path, request = provider.seen[-1].target.partition("?")[0], provider.seen[-1].json()
    dialect = dialect_of(path, request)
    assert (dialect.name, dialect.asked_model(path, request)) == (name, "other:1")
    assert [(turn.role, turn.text) for turn in dialect.turns(request)] == [("system", "Be brief."), ("user", "Hello")]


def test_a_pairwise_grader_scores_and_nothing_fails(provider, recorded):
    Path("lengths.py").write_text("def shorter(a, b, case):\n    return 'first' if len(a) < len(b) else 'second'\n")
    write_suite(tail='[[grader]]\nname = "brief"\nkind = "pairwise"\ncall = "lengths:shorter"\nfixtures = "f.jsonl"\n')
    pairs = {"better": ("a", "aa"), "worse": ("aa", "a")}
    write_lines("f.jsonl", [{"id": k, "expected": k, "answer": a, "reference": b} for k, (a, b) in pairs.items()])
    provider.answers(chat("much longer"))
    ran = compare(provider, "--model", "m2", "--grader", "suite.toml:brief")
    assert (ran.code, [change["grade"]["label"] for change in ran.report["changes"]]) == (0, ["worse", "worse"])


def test_the_cost_is_bounded(provider, recorded):
    assert "2 calls to" in compare(provider, "--model", "m2", "--dry-run").output
    assert (compare(provider, "--model", "m2", "--max-calls", 1).code, len(provider.seen)) == (3, 1)
    assert (compare(provider, "--model", "m2").code, len(provider.seen)) == (0, 2)


def test_an_unknown_model_stops_it(provider, recorded):
    provider.answers(error(404, "no such model"))
    assert (compare(provider, "--model", "m9").code, len(provider.seen)) == (2, 1)


def test_recordings_of_a_local_server_are_not_planned_for_the_presets_host(provider):
    with serving("record", upstream=f"openai={provider.url}") as proxy:
        proxy.send(target="/openai/chat/completions")
    ran = command("compare", "--model", "m2", "--dry-run")
    assert (ran.code, "say which is meant" in ran.output) == (2, True)


def test_a_suites_calls_are_compared_without_its_graders_and_under_the_contracts(project, provider):
    def script(request):
        body = request.json()
        if body["model"] == "judge":
            return chat("VERDICT: fail" if "rude" in prompt_of(request) else "VERDICT: pass")
        return chat(
            f"{'We <b>will</b> see. ' * 30}You get a {'credit' if body['model'] == 'other' else 'refund'} today."
        )

    provider.script = script
    Path("f.csv").write_text("id,answer,expected\n1,kind,pass\n2,rude,fail")
    Path("tapecheck.toml").write_text('[[contract]]\nname = "cash"\nchecks = [{ at = "$.text", excludes = "credit" }]')
    grader = '[[grader]]\nname = "g"\nrubric = "Kind."\nrequest = { model = "judge" }\nfixtures = "f.csv"\n'
    write_suite(3, checks="", tail=grader)
    assert evaluate(provider, "--record").code == 0
    provider.seen.clear()
    reports = ["--report", "r.html", "--report", "r.md"]
    ran = command("compare", "evals/suite", "--model", "other", "--upstream", provider.url, *reports)
    assert (ran.code, len(provider.seen), len(ran.report["changes"])) == (0, 3, 3)
    assert [len(ran.report["changes"][0][side]["breaches"]) for side in ("old", "new")] == [0, 1]
    page = Path("r.html").read_text()
    assert "<del>refund</del>" in page and "<ins>credit</ins>" in page and "<b>will" not in page
    assert all("cash" in text for text in (ran.output, page, Path("r.md").read_text())) and "a credit" in ran.output


def test_it_says_so_if_the_new_answers_may_be_recordings(provider, recorded):
    with serving("replay") as inner:
        ran = compare(inner, "--model", "m1")
    assert ran.code == 0 and "is itself a tapecheck" in " ".join(ran.output.split())


def test_a_grader_that_cannot_be_asked_is_no_success(provider, recorded):
    grader = 'name = "g"\nkind = "pairwise"\nrubric = "Short."\nrequest = { model = "judge" }\nfixtures = "f.csv"\n'
    write_suite(tail=f"[[grader]]\n{grader}")
    Path("f.csv").write_text("id,answer,reference,expected\n1,a,aa,better\n2,aa,a,worse")
    provider.script = lambda request: error(503, "Down.") if request.json()["model"] == "judge" else chat("new")
    ran = compare(provider, "--model", "m2", "--grader", "suite.toml:g")
    assert (ran.code, ran.report["complete"]) == (3, False) and "could not be made: HTTP 503: Down." in ran.output
