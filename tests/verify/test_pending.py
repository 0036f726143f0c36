"""The pending folder holds the last verify's answers, redacted, and nothing older."""

import errno
import json
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest

from tapecheck.verify.pending import read_pending
from tapecheck.verify.pending_writer import PendingWriter
from tests.support.provider import SSE, Reply, chat, chat_chunks
from tests.support.proxy import everything_in, serving, stored
from tests.support.verifying import record, renamed, resend, run

pytestmark = pytest.mark.usefixtures("project")
PENDING = Path(".tapecheck/pending")


def waiting():
    return sorted(pairing.cassette for one in read_pending(PENDING, 1 << 20) for pairing, _ in one.calls)


def verify(provider, name, **flags):
    with serving("verify", provider, **flags) as client:
        client.send(cassette=name)
    return client


def test_it_is_redacted_and_git_ignores_it(provider):
    key = "a-live-key-1234567"
    provider.answers(chat(f"Your key is {key}"))
    with serving("verify", provider) as client:
        client.send(headers={"Authorization": f"Bearer {key}"})
    assert b"Your key is" in everything_in(PENDING)
    assert key.encode() not in everything_in()
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_verify_clears_older_answers_even_if_it_sees_no_call(provider):
    verify(provider, "old")
    (PENDING / "notes.txt").write_text("mine")
    verify(provider, "new")
    assert waiting() == ["new"]
    with serving("verify", provider):
        pass
    assert (run("accept").exit_code, [path.name for path in PENDING.iterdir()]) == (2, ["notes.txt"])


def test_processes_that_overlap_keep_each_others_answers(provider):
    with serving("verify", provider) as client:
        client.send(cassette="a")
        verify(provider, "b")
    assert waiting() == ["a", "b"]


def test_shards_and_workers_of_one_run_keep_each_others_answers(provider, monkeypatch):
    for name, shard in (("a", "1/3"), ("b", "1/2"), ("c", "2/2"), ("d", "1/2")):
        verify(provider, name, shard=shard)
    assert waiting() == ["c", "d"]
    monkeypatch.setenv("PYTEST_XDIST_TESTRUNUID", "one-run")
    verify(provider, "e"), verify(provider, "f")
    assert waiting() == ["e", "f"]


def test_a_folder_that_cannot_be_written_does_not_cost_the_verdict(provider):
    record(provider, cassette="a")
    Path(".tapecheck").write_text("a file")
    report = verify(provider, "a").report
    assert (report.verdict, "Cannot keep the answers" in report.notes[0]) == ("ok", True)


def with_audio(provider):
    old, new = (Reply(bytes([255, byte]) * 50_000, headers=[("Content-Type", "audio/mpeg")]) for byte in (1, 2))
    provider.answers(old, new)
    record(provider, {"input": "Hi"}, "/v1/audio/speech")
    resend(provider)
    return new.body


def test_a_large_body_gets_into_the_cassette(provider):
    audio = with_audio(provider)
    assert run("accept").exit_code == 0
    assert [path.read_bytes() for path in Path("cassettes").rglob("*.bin")] == [audio]


def test_a_body_that_is_a_link_or_has_changed_is_refused(provider):
    with_audio(provider)
    [body] = PENDING.rglob("*.bin")
    body.symlink_to(body.rename("elsewhere").resolve())
    assert "is a link" in run("accept").output
    Path("elsewhere").replace(body)
    body.write_bytes(b"other")
    assert "has changed since it was written" in run("accept").output


@pytest.mark.parametrize(
    "line", [b"not json", b"[]", b"\xff", b'{"cassette": "a"}', b'{"cassette": 1}', b"[" * 5000 + b"]" * 5000]
)
def test_a_damaged_line_is_named(provider, line):
    verify(provider, "a")
    with next(PENDING.rglob("calls.jsonl")).open("ab") as file:
        file.write(line + b"\n")
    result = run("accept")
    assert (result.exit_code, "calls.jsonl: line 3: " in result.output) == (2, True)


def test_the_unfinished_line_of_a_killed_run_is_skipped(provider):
    provider.answers(chat(), renamed())
    record(provider, cassette="a")
    verify(provider, "a")
    with next(PENDING.rglob("calls.jsonl")).open("ab") as file:
        file.write(b'{"cassette": "b", "ca')
    assert "1 conversation taken" in run("accept").output


def test_a_long_stream_gets_into_the_cassette_as_it_came(provider):
    chunks = chat_chunks(*(f"line {number}\n" for number in range(3000)))
    provider.answers(Reply(chat_chunks("a"), headers=SSE), Reply(b"".join(chunks), headers=SSE))
    record(provider)
    resend(provider)
    assert run("accept").exit_code == 0
    assert [event["data"] for event in stored()[0]["response"]["sse"][:-1]] == [json.loads(c[6:]) for c in chunks[:-1]]


LATE = "a-key-that-shows-itself-1234567"


def verify_a_late_secret(provider, before_the_end=lambda: None):
    """Only the last call shows that the others hold a key: in an answer's text, an error and a large binary body."""
    provider.answers(chat("Hello."), Reply(b"\0" * 5000, headers=[]), chat("Hello."))

    def calls(client):
        client.send(cassette="text")
        client.send(cassette="binary")
        client.send(cassette="error")
        client.send(cassette="last", headers={"Authorization": f"Bearer {LATE}"})

    with serving("record", provider) as client:
        calls(client)
    binary, error = Reply(b"\0" * 5000 + LATE.encode(), headers=[]), Reply({"error": f"No {LATE}"}, 503)
    provider.answers(chat(f"Take {LATE}"), binary, error, chat("Hello."))
    with serving("verify", provider) as client:
        calls(client)
        assert everything_in(PENDING).count(LATE.encode()) >= 3
        before_the_end()
    return client.report


def test_what_a_later_call_shows_to_be_secret_leaves_the_earlier_ones(provider):
    report = verify_a_late_secret(provider)
    assert LATE.encode() not in everything_in() and LATE not in report.model_dump_json()
    assert waiting() == ["binary", "error", "last", "text"]
    assert run("accept", "text", "binary").exit_code == 0
    assert stored("text")[0]["response"]["json"]["choices"][0]["message"]["content"] == "Take _redacted_"


def test_answers_are_deleted_once_one_cannot_be_written(provider, monkeypatch):
    provider.answers(chat(f"Take {LATE}"), chat())
    with serving("verify", provider) as proxy:
        proxy.send(), proxy.get("/__tapecheck/report")
        assert LATE.encode() in everything_in(PENDING)
        monkeypatch.setattr(PendingWriter, "add", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        proxy.send(headers={"x-api-key": LATE})
    assert LATE.encode() not in everything_in() and "No space left" in proxy.report.notes[0]


def test_answers_that_cannot_be_redacted_again_are_deleted(provider):
    report = verify_a_late_secret(provider, lambda: next(PENDING.rglob("*.bin")).unlink())
    assert LATE.encode() not in everything_in() and waiting() == []
    assert "Cannot keep the answers for accept" in report.notes[0]


def test_redacting_again_leaves_the_name_of_a_recorded_cassette(provider):
    Path("tapecheck.toml").write_text("[redact]\npatterns = ['-[0-9a-f]{12}']")
    for mode in ("record", "verify"):
        provider.answers(chat(f"Hello from {mode}."))
        with serving(mode, provider) as client:
            client.send()
            client.send(cassette="last", headers={"Authorization": f"Bearer {LATE}"})
    assert run("accept").exit_code == 0
    assert everything_in("cassettes").count(b"Hello from verify.") == 2
