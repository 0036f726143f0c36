"""Runs `verify --resend` and `accept` in this process, where no test can reach a host that is not this machine."""

import json
from pathlib import Path

from click.testing import CliRunner

from tapecheck.cli import main
from tapecheck.model.report import Report
from tests.support.provider import chat
from tests.support.proxy import serving


def run(*arguments, env=None):
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


def resend(provider, *arguments, env=None):
    """The result also has the `report` and its `rules`, if one was written."""
    path = Path("report.json")
    path.unlink(missing_ok=True)
    upstream = ["--upstream", provider.url] if provider else []
    if provider:
        provider.seen.clear()
    result = run("verify", "--resend", "--report", path, *upstream, *arguments, env=env)
    if path.exists():
        result.report = Report.model_validate_json(path.read_bytes())
        result.rules = [finding.rule for entry in result.report.interactions for finding in entry.findings]
    return result


def record(provider, *arguments, **options):
    """One call."""
    with serving("record", provider) as client:
        client.send(*arguments, **options)


def renamed(text="Hello."):
    """A chat completion with a breaking change."""
    return chat(text, usage={"input_tokens": 5, "completion_tokens": 2, "total_tokens": 7})


def edit(name, change):
    path = Path("cassettes", f"{name}.json")
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps(document))


def backdate(name, day="2020-01-01"):
    def change(document):
        document["checked"] = day
        for call in document["interactions"]:
            call["recorded"] = day

    edit(name, change)
