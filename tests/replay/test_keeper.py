"""`record --keep-answers`."""

import json
import random
import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner

from tapecheck.cassette.store import Store
from tapecheck.cli import main
from tapecheck.errors import ConfigError
from tests.support.provider import ask, chat
from tests.support.proxy import everything_in, serving

pytestmark = pytest.mark.usefixtures("project")
TOPICS = ["refund my order", "plan a picnic", "translate a poem", "reset the router"]


@pytest.fixture(autouse=True)
def numbered_answers(provider):
    provider.script = lambda request: chat(f"Answer {len(provider.seen)}")


def prompt(question, system="You help the shop's customers. Be polite.", **fields):
    return ask(messages=[{"role": "system", "content": system}, {"role": "user", "content": question}], **fields)


def brief(question, **fields):
    return prompt(question, "You help the shop's customers. Be brief.", **fields)


def picture(name):
    return [
        {"type": "text", "text": "Describe it"},
        {"type": "image_url", "image_url": {"url": f"https://a.test/{name}"}},
    ]


def answers(proxy, bodies, cassette=None):
    """None for a miss."""
    replies = [proxy.send(body, cassette=cassette) for body in bodies]
    return [reply.json()["choices"][0]["message"]["content"] if reply.status == 200 else None for reply in replies]


def record(provider, bodies, cassette=None, **flags):
    with serving("record", provider, **flags) as proxy:
        return answers(proxy, bodies, cassette)


def keep(bodies, cassette=None, **flags):
    return record(None, bodies, cassette, keep_answers=True, **flags)


def replay(bodies, cassette=None, **flags):
    with serving("replay", **flags) as proxy:
        return answers(proxy, bodies, cassette)


def talk(proxy, make, topic, cassette):
    body = make(topic)
    (first,) = answers(proxy, [body], cassette)
    body["messages"] += [{"role": "assistant", "content": first}, {"role": "user", "content": "Go on"}]
    return [first, *answers(proxy, [body], cassette)]


@pytest.mark.parametrize("naming", ["none", "each", "one"])
def test_old_tests_get_their_own_answers_in_any_order_and_a_new_one_misses(provider, naming):
    flags = {"name": "all"} if naming == "one" else {}

    def talks(proxy, make, topics):
        return {topic: talk(proxy, make, topic, topic if naming == "each" else None) for topic in topics}

    with serving("record", provider, **flags) as proxy:
        recorded = talks(proxy, prompt, TOPICS)
    del recorded[TOPICS[0]]  # a deleted test, whose recordings are left over
    order = random.Random(1).sample(list(recorded), 3)
    with serving("record", provider, keep_answers=True, succeeded=True, **flags) as proxy:
        assert talks(proxy, brief, ["name a colour", *order]) == {"name a colour": [None, None], **recorded}
    assert (proxy.report.exit_code, len(provider.seen)) == (1, 8)
    assert "no answer is kept, since" in proxy.report.causes[0].message

    with serving("replay", **flags) as proxy:
        assert talks(proxy, brief, recorded) == recorded
    assert len(proxy.report.unused) == 2
    assert proxy.report.notes[0].startswith("6 answers are older than their requests")


@pytest.mark.parametrize("cassette", [None, "named"])
def test_a_plain_record_takes_the_mark_off_even_if_the_answer_is_the_same(provider, cassette):
    provider.script = lambda request: chat("Same")
    record(provider, [prompt("Hi")], cassette)
    keep([brief("Hi")], cassette)
    assert "1 answer is older than its request" in CliRunner().invoke(main, ["ls"]).output
    record(provider, [brief("Hi")], cassette)
    listed = json.loads(CliRunner().invoke(main, ["ls", "--json"]).stdout)
    assert [(row["calls"], row["kept_answers"]) for row in listed] == [(1, 0)]


def test_all_but_the_request_stays_and_equal_requests_keep_their_order(provider):
    recorded = record(provider, [prompt("Hi"), prompt("Bye"), prompt("Hi")], "c")
    before = Store(Path("cassettes")).read("c").interactions
    assert keep([brief("Hi"), prompt("Bye"), brief("Hi")], "c") == recorded
    after = Store(Path("cassettes")).read("c").interactions
    assert [call.kept_answer for call in after] == [True, True, False]
    assert [(c.response, c.recorded, c.origin, c.total_ms) for c in after] == [
        (c.response, c.recorded, c.origin, c.total_ms) for c in before
    ]


@pytest.mark.parametrize("cassette", [None, "named"])
def test_after_a_failure_the_old_recordings_stay_and_a_further_edit_still_finds_its_answer(provider, cassette):
    recorded = record(provider, [prompt("Hi")], cassette)
    keep([brief("Hi")], cassette, succeeded=False)
    assert replay([prompt("Hi"), brief("Hi")], cassette) == recorded * 2
    assert keep([prompt("Hi", "You help the shop's customers. Be quick.")], cassette) == recorded


@pytest.mark.parametrize(
    "template",
    [
        lambda word, topic: ask(f"Answer {word}: {topic}"),
        lambda word, topic: prompt("Go", f"You help the shop's customers. Be {word}. The ticket says: {topic}"),
    ],
    ids=["in the question", "in the system prompt"],
)
def test_an_edit_of_a_template_is_told_from_a_new_test(provider, template):
    recorded = record(provider, [template("politely", topic) for topic in TOPICS])
    bodies = [template("briefly", topic) for topic in ["name a colour", *TOPICS[1:]]]
    assert keep(bodies) == [None, *recorded[1:]]


@pytest.mark.parametrize(
    ("old", "new", "cassette", "is_kept"),
    [
        (ask("What is the capital of France?"), ask("What is the capital of Peru?"), None, False),
        (ask("What is the capital of France?"), ask("Name the capital of France."), "c", True),
        (ask("Book a table"), ask("Cancel everything"), "c", False),
        (prompt("Hi"), prompt("Hi", "Talk like a pirate"), None, False),
        (prompt("Hi"), prompt("Hi", "Talk like a pirate"), "c", True),
        (prompt(picture("cat")), prompt(picture("dog")), None, False),
        (prompt(picture("cat")), brief(picture("cat")), None, True),
        ({"model": "m1", "input": "a cat"}, {"model": "m1", "input": "the dogs"}, "c", False),
        (prompt("Hi"), prompt("Hi", temperature=0), None, True),
        (prompt("Hi"), prompt("Hi", stream=True), "c", False),
        (prompt("Hi", "The code is _redacted_ today."), prompt("Hi", "The word is plum-walrus today."), "c", False),
    ],
)
def test_it_keeps_an_answer_only_where_the_place_is_certain(provider, old, new, cassette, is_kept):
    recorded = record(provider, [old], cassette)
    before = everything_in("cassettes")
    assert keep([new], cassette) == (recorded if is_kept else [None])
    assert (everything_in("cassettes") != before) == is_kept


@pytest.mark.parametrize("step", [1, -1], ids=["last", "first"])
@pytest.mark.parametrize("old_test", [prompt("Hi"), brief("Hi")], ids=["unedited", "edited"])
def test_a_new_request_that_resembles_an_old_one_misses_wherever_it_runs(provider, old_test, step):
    recorded, new_test = record(provider, [prompt("Hi")]), brief("Hi", seed=7)
    with serving("record", keep_answers=True) as proxy:
        answers(proxy, [old_test, new_test][::step])
    assert proxy.rules == ["replay-miss"]
    assert replay([old_test, new_test]) == [*recorded, None]


@pytest.mark.parametrize(("second", "code"), [("Be brief.", 0), ("Be kind.", 1)])
def test_two_workers_cannot_both_put_their_edit_in_one_place(provider, second, code):
    record(provider, [prompt("Hi")], "shared")
    with serving("record", keep_answers=True) as later:
        assert answers(later, [prompt("Hi", f"You help the shop's customers. {second}")], "shared") == ["Answer 1"]
        keep([brief("Hi")], "shared")
    assert later.report.exit_code == code
    assert replay([brief("Hi")], "shared") == ["Answer 1"]


def test_a_process_with_no_calls_does_not_say_that_nothing_was_replaced(provider):
    record(provider, [prompt("Hi")])
    for bodies, notes in (([], []), ([prompt("Hi")], ["No request was replaced."])):
        with serving("record", keep_answers=True) as proxy:
            answers(proxy, bodies)
        assert proxy.report.notes == notes


@pytest.mark.parametrize("edited", [{"system": "Be brief."}, {"question": "Read all of the files"}])
def test_memory_grows_with_a_conversation_and_not_with_its_square(provider, edited, monkeypatch):
    monkeypatch.setattr("tapecheck.core.journal.MOST_BYTES", 0)  # the latest requests, which have their own bound

    def converse(proxy, question="Read all the files", system="Be polite."):
        body = prompt(question, system)
        for turn in range(40):
            (said,) = answers(proxy, [body], "long")
            result = f"{turn} " + "lorem" * 2000
            body["messages"] += [{"role": "assistant", "content": said}, {"role": "user", "content": result}]
        return said, len(json.dumps(body))

    with serving("record", provider) as proxy:
        recorded, size = converse(proxy)
    tracemalloc.start()
    try:
        with serving("record", keep_answers=True) as proxy:
            assert converse(proxy, **edited)[0] == recorded
            held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 15 * size  # all its requests together are 20 times the last


def test_a_key_in_an_edited_request_reaches_no_file(provider):
    record(provider, [prompt("Hi"), prompt("Bye")], "c")
    with serving("record", keep_answers=True) as proxy:
        proxy.send(prompt("Hi", "Be polite, with zebra-9f8e7d6c5b4a3921."), cassette="c")
        proxy.send(prompt("Bye"), cassette="c", headers={"Authorization": "Bearer zebra-9f8e7d6c5b4a3921"})
    assert b"Be polite, with" in everything_in("cassettes")
    assert b"zebra" not in everything_in("cassettes")


@pytest.mark.parametrize("cassette", [None, "named"])
def test_an_edit_is_kept_also_if_a_later_call_shows_a_secret_in_its_recording(provider, cassette):
    late = "correcthorsebatterystaple"
    old, new = (prompt("refund my order", f"You help the shop's customers. {late} {end}") for end in ("", "Thanks."))
    record(provider, [old, ask("last")], cassette)
    with serving("record", keep_answers=True) as proxy:
        proxy.send(new, cassette=cassette)
        proxy.send(ask("last"), cassette=cassette, headers={"x-api-key": late})
    assert proxy.report.exit_code == 0 and proxy.report.notes[0].startswith("Replaced 1 request ")
    assert b"_redacted_ Thanks." in everything_in("cassettes") and late.encode() not in everything_in("cassettes")


def test_an_edited_field_of_an_upload(provider):
    def upload(proxy, word, boundary):
        parts = [b'name="prompt"\r\n\r\nBe %s, please' % word, b'name="file"; filename="a.mp3"\r\n\r\n\xff\x00']
        body = b"".join(b"--%s\r\nContent-Disposition: form-data; %s\r\n" % (boundary, part) for part in parts)
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary.decode()}"}
        return proxy.send(body + b"--%s--\r\n" % boundary, "/v1/audio/transcriptions", headers=headers, cassette="c")

    with serving("record", provider) as proxy:
        recorded = upload(proxy, b"polite", b"one").json()
    with serving("record", keep_answers=True) as proxy:
        upload(proxy, b"brief", b"two")
    with serving("replay") as proxy:
        assert upload(proxy, b"brief", b"three").json() == recorded


def test_it_goes_with_no_flag_that_needs_the_provider():
    with pytest.raises(ConfigError, match="neither --missing nor --replace"):
        keep([], missing=True)
