"""A cassette whose streams are left unparsed reads exactly like one that is parsed at once."""

import json
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapecheck.cassette.reading import read_cassette
from tapecheck.cassette.writing import cassette_text
from tapecheck.wire import paged
from tests.support.provider import SSE, Reply, ask, chat_chunks
from tests.support.proxy import serving

FROZEN = Path(__file__).with_name("format-1")
FILES = [file for file in sorted(FROZEN.rglob("*.json")) if b'"sse"' in file.read_bytes()]


def outcome(file, raw, paged_from, page_bytes=1):
    """The cassette as it would be written again, or what is wrong with it."""
    with mock.patch.multiple(paged, PAGED_FROM=paged_from, PAGE_BYTES=page_bytes):
        try:
            cassette = read_cassette("a", raw, lambda name: (file.with_suffix(".files") / name).read_bytes())
        except (ValueError, OSError) as error:
            return str(error), []
    return cassette_text(cassette, {}), [type(call.response.body.content) for call in cassette.interactions]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_every_kind_of_stream_is_left_unparsed(newline):
    raw = FILES[0].read_bytes().replace(b"\n", newline)
    (whole, _), (in_pages, contents) = outcome(FILES[0], raw, 1 << 30), outcome(FILES[0], raw, 0)
    assert in_pages == whole and contents.count(paged.PagedEvents) >= 4


@pytest.mark.parametrize("indent", [None, 1, 2, 4, 8])
def test_another_layout_gives_the_same(indent):
    document = json.loads(FILES[0].read_bytes())
    document["interactions"][0]["response"]["json"] = {"sse": [{"data": {"a": 1}}, {"data": {"b": [{}]}}]}
    document["interactions"][0]["response"].pop("text", None)
    raw = json.dumps(document, indent=indent).encode()
    whole = outcome(FILES[0], raw, 1 << 30)
    assert whole[1] and outcome(FILES[0], raw, 0)[0] == whole[0]


@given(st.data(), st.integers(1, 80))
def test_any_damage_gets_the_same_message(data, page_bytes):
    lines = FILES[0].read_bytes().splitlines(keepends=True)
    number = data.draw(st.sampled_from([n for n, line in enumerate(lines) if line.startswith(b'          {"')]))
    line = lines[number]
    cut = data.draw(st.integers(0, len(line)))
    put = data.draw(st.sampled_from([b"", b",", b"\n", b"]", b"}", b'"', b"\xff", b'"x":1,', b"\n        ]"]))
    lines[number] = line[:cut] + put + line[cut + data.draw(st.integers(0, 2)) :]
    raw = b"".join(lines)
    assert outcome(FILES[0], raw, 0, page_bytes)[0] == outcome(FILES[0], raw, 1 << 30)[0]


def test_a_long_stream_replays_verifies_and_is_recorded_again_unchanged(project, provider):
    chunks = [chunk.replace(b'": ', b'":').replace(b', "', b',"') for chunk in chat_chunks(*map(str, range(8000)))]
    provider.answers(Reply(b"".join(chunks), headers=SSE))
    texts = []
    for mode in ("record", "replay", "verify", "record"):
        with serving(mode, provider) as client:
            assert client.send(ask(stream=True), cassette="long").body == b"".join(chunks)
        assert (client.report.verdict, client.rules) == ("ok", [])
        texts.append(Path("cassettes/long.json").read_bytes())
    assert len(set(texts)) == 1 and len(texts[0]) > paged.PAGED_FROM
