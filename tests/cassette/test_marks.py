"""Format 2: long text line by line, and requests that hold only what is new."""

import difflib
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapecheck.cassette import marks, packing
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.reading import CallReader, read_cassette
from tapecheck.cassette.writing import LineWriter, cassette_text, fingerprint
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Spelled, dumps
from tests.support.pages import fenced
from tests.support.provider import ask
from tests.support.proxy import cli, serving

SYSTEM = "".join(f"Rule {number}: be brief, and always name the order.\n" for number in range(40))
TOOLS = [{"name": f"tool_{number}", "description": "Looks something up. " * 5} for number in range(5)]


def call(request, answer):
    return Interaction(Request("POST", "/chat", body=Body("json", request)), Response(200, body=Body("json", answer)))


def words(seed, count=60):
    return " ".join(random.Random(seed).choices(["refund", "order", "late", "parcel", "invoice"], k=count))


def history(turns, system=SYSTEM, topic=""):
    messages = [{"role": "system", "content": system}]
    for turn in range(turns):
        messages.append({"role": "user", "content": words(f"{topic}q{turn}")})
        yield messages[:], (answer := {"role": "assistant", "content": words(f"{topic}a{turn}", 20)})
        messages.append(answer)


def talk(turns, arrange=lambda messages: {"messages": messages}, **options):
    return [call({"tools": TOOLS} | arrange(messages), answer) for messages, answer in history(turns, **options)]


def text_of(calls):
    """Checks on the way that it reads back the same, and is written the same again."""
    text = cassette_text(Cassette("a", calls), {})
    again = read(text)
    assert list(map(fingerprint, again.interactions)) == list(map(fingerprint, calls))
    assert cassette_text(again, {}) == text
    return text


def read(text):
    return read_cassette("a", text if isinstance(text, bytes) else json.dumps(text).encode(), None)


def changed_lines(old, new):
    lines = difflib.unified_diff(old.decode().splitlines(), new.decode().splitlines(), n=0)
    return [line for line in list(lines)[2:] if line[0] in "+-"]


def test_short_calls_stand_as_they_were_sent():
    calls = [call(ask("Hi"), {"text": "One.\nTwo."}), call(ask("Hi"), {"text": "Three."})]
    first, second = json.loads(text_of(calls))["interactions"]
    assert first["request"]["json"] == second["request"]["json"] == ask("Hi")
    assert first["response"]["json"] == {"text": "One.\nTwo."} and "id" not in first


AGENTS = {
    "adds to its history": lambda messages: {"messages": messages},
    "has it further down": lambda messages: {"request": {"contents": messages}},
    "keeps a window": lambda messages: {"messages": [messages[0], *messages[1:][-41:]]},
    "moves a cache mark": lambda messages: {"messages": [*messages[:-1], messages[-1] | {"cache": True}]},
    "tells the time": lambda messages: {"messages": [{"content": f"{len(messages)} pm\n{SYSTEM}"}, *messages[1:]]},
    "keeps one text": lambda messages: {"prompt": "\n".join(one["content"] for one in messages) + "\nThought:"},
}


@pytest.mark.parametrize("agent", AGENTS)
def test_size_grows_with_the_conversation(agent):
    short, long = (len(text_of(talk(turns, AGENTS[agent]))) for turns in (10, 100))
    *_, (messages, _) = history(100)
    assert long < 10 * short and long < 3.5 * len(dumps(messages))


def test_interleaved_conversations_each_build_on_their_own_turn_before():
    calls = [one for pair in zip(talk(5, topic="a"), talk(5, topic="b"), strict=True) for one in pair]
    stored = json.loads(text_of(calls))["interactions"]
    for earlier, later in zip(stored, stored[2:], strict=False):
        assert later["request"]["json"]["messages"][0] == {"~items": earlier["id"]}
        assert later["request"]["json"]["tools"] == {"~same": stored[0]["id"]}


@pytest.mark.parametrize("system", [SYSTEM, SYSTEM.replace("\n", " ")], ids=["lines", "one paragraph"])
def test_a_changed_word_changes_one_line(system):
    old, new = (text_of(talk(20, system=text)) for text in (system, system.replace("7: be brief", "7: be kind", 1)))
    assert [len(line) < 100 for line in changed_lines(old, new)] == [True, True]


def test_a_long_line_is_cut_after_each_sentence():
    sentences = ["Step 1. Is the order in v2.4 late? ", "Then say so! ", "Be brief.  Go on. ", "\u597d\u3002"] * 9
    assert packing.packed("".join(sentences)) == {marks.LINES: sentences}


def test_a_call_put_in_between_leaves_the_others_lines_alone():
    calls = talk(6)
    changes = changed_lines(text_of(calls), text_of([*calls[:2], call(ask("Other"), {}), *calls[2:]]))
    assert changes and all(line[0] == "+" for line in changes)


def test_what_is_edited_or_added_by_hand_holds_for_the_later_turns():
    document = json.loads(text_of(talk(3)).replace(b"Rule 3: be brief", b"Rule 3: be kind"))
    document["interactions"][0]["request"]["json"]["messages"].insert(1, {"role": "user", "content": "New"})
    messages = read(document).interactions[2].request.body.content["messages"]
    assert "Rule 3: be kind" in messages[0]["content"] and messages[1]["content"] == "New" and len(messages) == 7


def test_turns_share_their_history_in_memory():
    first, *_, last = read(text_of(talk(4))).interactions
    assert first.request.body.content["messages"][1] is last.request.body.content["messages"][1]


def test_a_vector_is_one_line_and_exact():
    vector = [Spelled("1e-05"), Spelled("-0.10"), 0.25, 3, -1.5]
    assert b'"embedding": [1e-05,-0.10,0.25,3,-1.5]\n' in text_of([call({}, {"embedding": vector})])


TEXTS = st.lists(st.sampled_from(["One. ", "Two\n", "\n", "\r\n", "~", "\u2028", "\ud800", "x" * 20]), max_size=6)
NAMES = st.sampled_from(["a", "b", "~", "~lines", "~~same", "~items", "from"])
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, Spelled("1.00")]) | TEXTS.map("".join),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@given(st.data(), st.lists(VALUES, min_size=1, max_size=4), st.sampled_from([1, 8, 30]))
def test_any_bodies_come_back_exactly(data, pool, long):
    piece = st.sampled_from(pool)
    bodies = data.draw(st.lists(piece | st.fixed_dictionaries({"m": st.lists(piece), "t": TEXTS.map("".join)})))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_LONG", "_LONG_LINE", "_SHORTEST_AVERAGE_LINE"):
            patch.setattr(packing, name, long if name == "_LONG" else 1)
        text_of([call(body, body) for body in bodies])


def test_a_body_of_format_1_may_hold_what_looks_like_a_mark():
    body = {"~lines": ["a"], "b": [{"~~": {"~same": "x"}}]}
    stored = {"recorded": "2026-01-01", "request": {"method": "POST", "path": "/", "json": body}}
    cassette = read({"version": 1, "interactions": [stored | {"response": {"status": 200, "json": body}}]})
    (only,) = cassette.interactions
    assert only.request.body.content == only.response.body.content == body
    text_of([only])


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ({"~items": "gone"}, "no earlier call has the id 'gone'"),
        ({"~items": 1}, "the id of an earlier call, in quotes"),
        ({"~items": "ID", "to": 3}, "within the 2 items"),
        ({"~items": "ID", "from": -1}, "within the 2 items"),
        ({"~items": "ID", "to": "1"}, "within the 2 items"),
        ({"~items": "ID", "too": 1}, "only `from` and `to`"),
        ({"~item": "ID"}, "'~item' is none of"),
        ({"~same": "ID", "role": "user"}, "must stand alone"),
        ({"other": {"~same": "ID"}}, "has nothing at this place"),
        ({"content": {"~items": "ID"}}, "only in a list"),
        ({"content": [{"~items": "ID"}]}, "has no list at this place"),
        ({"~lines": [{"~items": "ID"}]}, "has no text at this place"),
        ({"content": {"~lines": ["a", 1]}}, "must be a string"),
        ({"content": {"~lines": "a"}}, "must be a list"),
    ],
)
def test_a_damaged_mark_is_named_with_its_place(mark, message):
    document = json.loads(text_of(talk(2)))
    first, second = document["interactions"]
    second["request"]["json"]["messages"][0] = json.loads(json.dumps(mark).replace("ID", first["id"]))
    with pytest.raises(ValueError, match=rf"at \$\.interactions\[1\]\.request\.json\.messages\[0\].*: .*{message}"):
        read(document)


@pytest.mark.parametrize(
    ("order", "message"), [([0, 2], "no earlier call"), ([1, 0], "no earlier call"), ([0, 0, 1], "two earlier calls")]
)
def test_a_call_that_was_removed_moved_or_copied_by_hand_is_noticed(order, message):
    document = json.loads(text_of(talk(3)))
    document["interactions"] = [document["interactions"][index] for index in order]
    with pytest.raises(ValueError, match=message):
        read(document)


@pytest.mark.parametrize("wrap", [list, lambda pieces: {"~lines": pieces}], ids=["list", "text"])
def test_references_cannot_blow_a_small_file_up(wrap):
    bodies = [wrap(["x" * 1000 + "\n"]), *(wrap([{"~items": str(number)}] * 2) for number in range(60))]
    sent, rest = {"method": "POST", "path": "/"}, {"recorded": "2026-01-01", "response": {"status": 200}}
    calls = [{"id": str(number), "request": sent | {"json": body}} | rest for number, body in enumerate(bodies)]
    with pytest.raises(ValueError, match=r"interactions\[1\d\].*far more than the file holds"):
        read({"version": 2, "interactions": calls})


def test_what_is_written_stays_within_what_is_read(monkeypatch):
    monkeypatch.setattr(marks, "_ALWAYS_ALLOWED", 0)
    monkeypatch.setattr(marks, "_MOST_REPEATS", 3)
    text_of([call({"messages": [words(0)] * 2**turn}, {}) for turn in range(8)])
    assert text_of([call({"system": SYSTEM}, {})] * 30).count(b"Rule 0:") > 1


def test_the_marks_of_a_call_are_stored():
    marked = replace(call({}, {}), host="search.example", kept_answer=True)
    document = json.loads(text := text_of([call({}, {}), marked]))
    assert document["hosts"] == ["search.example"] and read(text).interactions[1] == marked


def test_the_manuals_example_means_what_it_says():
    second = read(fenced("cassettes.md", "json")[1].encode()).interactions[1].request.body.content
    texts = [message["content"] for message in second["messages"]]
    assert texts == ["You handle refunds.\nBe brief.", "Refund order 7", "Which item?", "The lamp"]
    assert second["tools"][0]["function"] == {"name": "refund"}


def test_a_conversation_replays_and_is_recorded_again_unchanged(project, provider):
    texts = []
    for mode in ("record", "replay", "verify", "record"):
        with serving(mode, provider) as proxy:
            for messages, _ in history(3):
                assert proxy.send(ask() | {"messages": messages}, cassette="talk").status == 200
        assert proxy.report.verdict == "ok"
        texts.append(Path("cassettes/talk.json").read_bytes())
    assert len(set(texts)) == 1 and texts[0].count(b"Rule 0:") == 1
    assert "Rule 0:" in cli("show", "talk").stdout


def test_scan_finds_a_secret_that_spans_stored_lines_in_a_shared_piece(project):
    key = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z" * 2
    document = json.loads(text_of(talk(3)))
    document["interactions"][0]["request"]["json"]["messages"][0]["content"]["~lines"][3:3] = [key[:6], key[6:] + "\n"]
    path = Path("cassettes/talk.json")
    path.parent.mkdir()
    path.write_text(json.dumps(document))
    found = cli("scan")
    assert found.returncode == 1 and "$.interactions[0].request.json.messages[0].content" in found.stdout
    cli("scan", "--fix")
    assert key[10:] not in path.read_text() and cli("scan").returncode == 0


def test_short_and_long_lines_of_one_file_come_back_as_they_were():
    like_a_mark = call({"~same": "1"}, {"~lines": ["a", "b"]})
    calls = [call({"tools": TOOLS}, {}), like_a_mark, *talk(12), like_a_mark]
    writer, reader = LineWriter(), CallReader(read_file=None)
    lines = [writer.text_of(one, {}) for one in calls]
    assert [reader.call_in_line(json.loads(line), len(line)) for line in lines] == calls
    assert b"~items" in lines[-2]
