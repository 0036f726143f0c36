"""A small golden set and a scripted model, for tests in the `project` fixture's directory."""

import json
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from tapecheck.cli import main
from tests.support.provider import JSON, SSE, Reply, chat, chat_chunks

CHECKS = 'checks = [{ at = "$.text", same_as = "$.case.expected" }]\n'
REQUEST = '[request]\nmodel = "m1"\nmessages = [{ role = "user", content = "{{ text }}" }]\n'
_AT_ONCE = ("retry-after", "0")
_FAILED = {"error": {"message": "The upstream has failed.", "code": 502}}
NO_ANSWERS = {  # all under the status 200
    "an error": Reply(_FAILED, headers=[*JSON, _AT_ONCE]),
    "an error event": Reply(
        [chat_chunks("YES")[0], f"data: {json.dumps(_FAILED)}\n\n".encode()], headers=[*SSE, _AT_ONCE]
    ),
    "a stream with no end": Reply(chat_chunks("YES")[:1], headers=[*SSE, _AT_ONCE]),
    "only spaces": Reply(b" \n"),
    "no bytes": Reply(b""),
    "only the end": Reply([b"data: [DONE]\n\n"], headers=SSE),
    "an empty object": Reply({}),
    "no choices": Reply(chat(choices=[])),
}


@dataclass
class Ran:
    code: int
    output: str
    report: dict | None

    @property
    def rules(self):
        of_calls = [finding for entry in self.report["interactions"] for finding in entry["findings"]]
        return [finding["rule"] for finding in self.report["findings"] + of_calls]

    def outcomes(self):
        return {case["id"]: [attempt["outcome"] for attempt in case["attempts"]] for case in self.report["cases"]}


def cases(count):
    return [{"id": f"c{n}", "category": "edge", "expected": "YES", "text": f"text {n}"} for n in range(count)]


def write_lines(file, rows):
    Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def write_suite(rows=4, head="min_pass_rate = 0.5\n", checks=CHECKS, request=REQUEST, tail=""):
    write_lines("cases.jsonl", cases(rows) if isinstance(rows, int) else rows)
    Path("suite.toml").write_text(f'cases = "cases.jsonl"\n{head}{checks}{request}{tail}', encoding="utf-8")


def prompt_of(request):
    return request.json()["messages"][-1]["content"]


def model(wrong=(), **special):
    """Says YES, but NO to the cases with these numbers. `c3=reply` answers that case in a way of its own."""

    def script(request):
        number = int(prompt_of(request).split()[-1])
        return special.get(f"c{number}") or chat("NO" if number in wrong else "YES")

    return script


def error(status, message, headers=(("retry-after", "0"),)):
    return Reply({"error": {"message": message}}, status, [("Content-Type", "application/json"), *headers])


def command(*arguments, env=None, report="report.json"):
    """In this process, which is quick."""
    Path(report).unlink(missing_ok=True)
    result = CliRunner().invoke(main, [*map(str, arguments), "--report", report], env=env, catch_exceptions=False)
    written = json.loads(Path(report).read_bytes()) if Path(report).exists() else None
    return Ran(result.exit_code, result.output, written)


def evaluate(provider, *arguments, **options):
    return command("eval", "suite.toml", *(["--upstream", provider.url] if provider else []), *arguments, **options)
