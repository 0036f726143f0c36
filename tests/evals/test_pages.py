"""Runs the examples of docs/evals.md and docs/graders.md, and the example suite."""

import json
import re
import runpy
import shlex
from pathlib import Path

import openai

from tapecheck.evals.suite import Suite
from tapecheck.evals.template import filled
from tests.support.golden import command, prompt_of
from tests.support.provider import chat
from tests.support.proxy import cli, everything_in

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/triage/evals"


def blocks(page, language):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(word):
    lines = "".join(blocks("evals", "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if word in line]


def prepare(provider, tail=""):
    def script(request):
        prompt = prompt_of(request)
        if "rubric" in prompt:
            return chat("VERDICT: fail" if "Sure!" in prompt else "VERDICT: pass")
        return chat("POSITIVE" if "love" in prompt else "NEGATIVE")

    provider.script = script
    Path("sentiment.toml").write_text(blocks("evals", "toml")[0] + tail)
    Path("sentiment.jsonl").write_text(blocks("evals", "jsonl")[0])
    return {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "a-made-up-key"}


def test_the_commands(project, provider):
    environment = prepare(provider)
    for arguments in commands("sentiment"):
        ran = command(*arguments, env=environment)
        assert ran.code == 0, ran.output
    assert len(provider.seen) == 8
    assert all(Path(file).exists() for file in ("eval.html", "eval.md", "changes.html", "sentiment.baseline.json"))


def test_the_graders(project, provider):
    environment = prepare(provider, blocks("graders", "toml")[0])
    Path("graders.py").write_text(blocks("graders", "python")[0])
    Path("chatter.csv").write_text(blocks("graders", "csv")[0])
    ran = command("eval", "sentiment.toml", env=environment)
    assert (ran.code, [grader["labels"] for grader in ran.report["graders"]]) == (0, [{"pass": 2}] * 2)


def test_the_example_replays_and_changes_no_file(tmp_path):
    before = everything_in(EXAMPLE), everything_in(ROOT / "cassettes/evals")
    [arguments] = commands("examples/")
    ran = cli(*arguments, "--report", tmp_path / "r.json", cwd=ROOT)
    report = json.loads((tmp_path / "r.json").read_bytes())
    assert ran.returncode == 0, ran.stderr
    assert (report["pass_rate"]["rate"], report["metrics"][1]["value"]) == (15 / 40, 37 / 40)
    assert (report["flips"]["cases"], report["flips"]["worse"], report["flips"]["better"]) == (40, [], [])
    assert (everything_in(EXAMPLE), everything_in(ROOT / "cassettes/evals")) == before


def test_the_example_sends_what_the_app_sends(provider):
    provider.answers(chat('{"department": "billing", "urgent": false}'))
    with openai.OpenAI(base_url=provider.url, api_key="none") as client:
        runpy.run_path(str(EXAMPLE.parent / "app.py"))["triage"](client, "Refund.")
    template = Suite.read(EXAMPLE / "triage.toml").settings.request
    assert provider.seen[0].json() == filled(template, {"ticket": "Refund."})
