import base64
import copy
import gzip
import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tapecheck.cli import main
from tests.support.proxy import everything_in, serving, stored

MADE_BY_VCRPY = Path(__file__).parent / "made_by_vcrpy"
URL = "https://api.openai.com/v1/chat/completions"
JSON = [{"name": "Content-Type", "value": "application/json"}]
RUBY = f"""---
http_interactions:
- request:
    method: post
    uri: {URL}
    body:
      encoding: UTF-8
      string: '{{"q":1}}'
    headers:
      Content-Type:
      - application/json
  response:
    status:
      code: 200
    headers:
      Content-Type:
      - text/event-stream
    body:
      encoding: ASCII-8BIT
      string: !binary |-
        ZGF0YTogeyJhIjoiw6kifQoK
  recorded_at: Tue, 04 Mar 2025 10:00:00 GMT
"""


def run(*arguments):
    return CliRunner().invoke(main, ["import", *map(str, arguments)], catch_exceptions=False)


def har_entry(content=None, *, url=URL, status=200, headers=(), time="2025-03-04T10:00:00.000Z", **request):
    return {
        "startedDateTime": time,
        "time": 812.4,
        "timings": {"wait": 300},
        "request": {"method": "POST", "url": url, "headers": JSON, "postData": {"text": '{"q":1}'}} | request,
        "response": {"status": status, "headers": [*JSON, *headers], "content": content or {"text": '{"a":1}'}},
    }


def har(*entries, name="calls.har"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"log": {"entries": entries or [har_entry()]}}))
    return name


def b64(raw):
    return base64.b64encode(raw).decode()


@pytest.mark.parametrize("file", sorted(MADE_BY_VCRPY.iterdir()), ids=lambda file: file.name)
def test_what_vcrpy_wrote_replays_with_its_date_and_without_its_key(project, file):
    result = run(file)
    name = result.stdout.partition("--upstream ")[2].partition("=http://127.0.0.1:")[0]
    with serving("replay") as proxy:
        answer = proxy.send({"q": "café"}, f"/{name}/v1/ask")
    assert (result.exit_code, answer.body.decode()) == (0, '{"answer":"no","score":1.10,"text":"café"}')
    assert stored(file.stem)[0]["recorded"] == "2025-03-04"
    assert b"fake-token" not in everything_in()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_ruby_vcr(project, encoding, newline):
    Path("talk.YML").write_text(RUBY, encoding=encoding, newline=newline)
    assert run("talk.YML").exit_code == 0
    with serving("replay") as proxy:
        assert proxy.send({"q": 1}, "/openai/chat/completions").body.decode() == 'data: {"a":"é"}\n\n'
    assert stored("talk")[0]["recorded"] == "2025-03-04"


@pytest.mark.parametrize(
    "response",
    [
        {"status_code": 200, "content": '{"a":1}'},
        {"status": {"code": "200"}, "parsed_body": {"a": 1}},
        {"status": {"code": 200}, "body": {"encoding": "UTF-8", "base64_string": b64(b'{"a":1}') + "\n"}},
    ],
)
def test_other_ways_to_store_a_body(project, response):
    call = {"request": {"method": "GET", "uri": URL, "body": None}, "response": response}
    Path("a.yaml").write_text(yaml.safe_dump({"interactions": [call]}))
    assert "1 with no date" in run("a.yaml").stdout
    with serving("replay") as proxy:
        assert proxy.get("/openai/chat/completions").body == b'{"a":1}'


PACKED = gzip.compress(b'{"a":1}')


@pytest.mark.parametrize("coding", [[], [{"name": "content-encoding", "value": "gzip"}]])
@pytest.mark.parametrize(
    "content",
    [
        {"text": '{"a":1}'},
        {"text": b64(b'{"a":1}'), "encoding": "base64"},
        {"text": json.dumps([b64(PACKED[:7]), b64(PACKED[7:])]), "encoding": "base64"},
        {"text": json.dumps([PACKED.hex()]), "_isBinary": True},
    ],
)
def test_a_har_body_is_unpacked_whatever_its_header_says(project, content, coding):
    assert run(har(har_entry(content, headers=coding))).exit_code == 0
    with serving("replay") as proxy:
        assert proxy.send({"q": 1}, "/openai/chat/completions").body == b'{"a":1}'
    assert (stored()[0]["first_byte_ms"], stored()[0]["total_ms"]) == (300, 812)


def test_a_har_replays_in_the_order_of_time(project):
    run(har(har_entry({"text": "[2]"}, time="2025-03-04T10:00:00Z"), har_entry(time="2025-03-04T10:59:00+01:00")))
    with serving("replay") as proxy:
        assert [proxy.send({"q": 1}, "/openai/chat/completions").body for _ in "12"] == [b'{"a":1}', b"[2]"]


def test_secrets_reach_neither_cassette_nor_output(project):
    Path("tapecheck.toml").write_text("[redact]\npatterns = ['fake-own-\\d+']")
    later = har_entry(url="https://me:fake-password-1@llm.test/x?key=fake-query-22")
    later["request"]["headers"] = [{"name": "x-api-key", "value": "fake-header-333"}]
    first = har_entry(
        {"text": '{"a":"fake-header-333 fake-password-1 fake-own-4"}'},
        headers=[{"name": "Set-Cookie", "value": "a=fake-cookie-5\nb=fake-cookie-6"}],
    )
    result = run(har(first, later, har_entry(status=0, url="https://me:fake-7@llm.test/x?key=fake-8")))
    assert len(stored()) == 2
    assert b"fake-" not in everything_in("cassettes") + result.output.encode()


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (har_entry(status=101), "WebSocket, which tapecheck does not import"),
        (har_entry(method="POST."), "its method"),
        (har_entry(status=0), "no HTTP status"),
        (har_entry({"size": 90}), "without the answer's body"),
        (har_entry(postData=None, bodySize=9), "without the request's body"),
        (har_entry(postData={"mimeType": "multipart/form-data", "params": [{"name": "f"}]}), "not its bytes"),
        (har_entry({"text": b64(PACKED[:-9]), "encoding": "base64"}), "not valid gzip"),
        (har_entry({"text": "?", "encoding": "base64"}), "marked as base64"),
        (har_entry({"text": "[" * 150 + "]" * 150}), "max_depth"),
    ],
)
def test_a_call_that_cannot_be_converted_is_named_and_the_rest_is_kept(project, entry, reason):
    result = run(har(har_entry(), entry))
    assert (result.exit_code, len(stored())) == (2, 1)
    assert "calls.har: call 2 (api.openai.com/v1/chat/completions) left out: " in result.stderr
    assert reason in result.stderr


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"\n", "is empty"),
        (b"a: 1", "no vcrpy, Ruby VCR or HAR"),
        (b"interactions: []", "no calls"),
        (b'{"log": ', "not valid JSON"),
        (b"interactions:\n<<<<<<< HEAD\n- a: 1\n=======", "not valid YAML"),
        (RUBY.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_file_that_cannot_be_converted_is_named_and_the_rest_is_kept(project, content, reason):
    Path("bad.yaml").write_bytes(content)
    result = run("bad.yaml", "absent.yaml", har())
    assert (result.exit_code, len(stored())) == (2, 1)
    bad, absent = result.stderr.splitlines()
    assert bad.startswith("bad.yaml: not imported")
    assert reason in bad
    assert absent.startswith("absent.yaml: not imported: cannot read it")


def locations(value, location=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*location, key)
        yield from locations(child, (*location, key))


@pytest.mark.parametrize("wrong", [None, -1, 1e300, "\ud83d\n", [[]], {"a": {}}], ids=ascii)
def test_a_wrong_value_anywhere_gives_a_reason_or_a_cassette_that_loads(project, wrong):
    ruby = yaml.load(RUBY.replace("!binary ", ""), yaml.BaseLoader)["http_interactions"][0]
    for name, good in (("entries", har_entry()), ("interactions", ruby)):
        entries = []
        for *parents, key in locations(good):
            entries.append(parent := copy.deepcopy(good))
            for step in parents:
                parent = parent[step]
            parent[key] = wrong
        document = {name: [*entries, wrong]}
        Path(f"{name}.json").write_text(json.dumps({"log": document} if name == "entries" else document))
        result = run(f"{name}.json")
        assert len(stored(name)) + result.stderr.count("left out") == len(entries) + 1
    with serving("replay") as proxy:
        assert proxy.send({"q": 1}, "/openai/chat/completions").status == 200


def test_no_cassette_is_overwritten_unless_asked(project):
    run(har())
    before = everything_in("cassettes")
    result = run(har(har_entry(), har_entry()))
    assert (result.exit_code, "--force" in result.stderr, everything_in("cassettes")) == (2, True, before)
    assert (run("calls.har", "--force").exit_code, len(stored())) == (0, 2)


def test_even_force_loses_neither_the_source_nor_a_namesake(project):
    assert "its own place" in run(har(name="cassettes/a.json"), "--force").stderr
    assert "same name" in run(har(name="x/b.har"), har(name="y/b.har"), "--force").stderr


def test_a_folder_keeps_its_layout_and_may_be_the_cassette_folder(project):
    har(name="cassettes/billing/refund.har")
    har(name="cassettes/suite/polly_1/recording.har")
    assert run("cassettes").exit_code == run("cassettes", "--force").exit_code == 0
    assert len(stored("billing/refund")) == len(stored("suite/polly_1")) == 1
    assert "cassette already" in run("cassettes/billing/refund.json").stderr


def test_name_and_upstream(project):
    assert run(har(), "--name", "my/own", "--upstream", "https://api.openai.com").exit_code == 0
    assert stored("my/own")[0]["request"]["path"] == "/v1/chat/completions"
    assert run("calls.har", "--name", "../out").exit_code == run("calls.har", "b.har", "--name", "x").exit_code == 2
