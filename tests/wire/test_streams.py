import base64

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.errors import LimitError
from tapecheck.wire import eventstream
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import MOST_LINES, Event
from tests.wire.fuzz import EVENTSTREAM, SSE, check, frame

NDJSON = "application/x-ndjson"
quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map(lambda chosen: "".join(chosen).encode())


@pytest.mark.parametrize(
    ("raw", "payloads"),
    [
        ('data: {"a":1.10}\n\ndata: [DONE]\n\n', [{"a": 1.1}, "[DONE]"]),
        ('event: e\r\ndata: {"a":1}\r\n\r\n', [{"a": 1}]),
        ("data:{}\r\rdata:[]\r\r", [{}, []]),
        (": warming up\n\n:\n\n\n\ndata: {}\n\n", [{}]),
        ("\ufeffdata: {}\n\n", [{}]),
        ("data: {}\n\n\ufeffdata: no field of that name\n\n", [{}]),
        ("id: 7\nretry: 10\ndata: {}\nevent: late\n\n", [{}]),
        ('data: {"a":\ndata: 1}\n\n', [{"a": 1}]),
        ("data\n\ndata:\n\ndata:  x\n\n", ["", "", " x"]),
        ("data: 雪\u2028\x85\x0b🙂\n\n", ["雪\u2028\x85\x0b🙂"]),
        ('data: {}\n\ndata: {"cut', [{}, '{"cut']),
        ('data: {"a":1,"a":2}\n\n', ['{"a":1,"a":2}']),
    ],
)
def test_sse_framings_come_back_exactly(raw, payloads):
    body = decode(raw.encode(), SSE)
    assert (body.form, body.value, body.encode()) == ("sse", payloads, raw.encode())


@pytest.mark.parametrize("ending", ["\n\n", "\r\n\n", "\n", ""])
def test_a_field_between_data_lines_neither_ends_nor_joins_events(ending):
    check(f"data: a\n:c\rdata: b{ending}".encode(), SSE)
    check(f"data: a\r\n:c\rdata: b{ending}data: next\n\n".encode(), SSE)


@quick
@given(made_of("data: ", "data:", "data", "event: e", ":c", "\n", "\n", "\r", "\r\n", '{"a": 1.0}', "x", "\ufeff"))
def test_any_sse_reads_the_same_after_a_round_trip(raw):
    check(raw, SSE)


def test_each_event_is_a_chunk_and_made_up_ones_get_the_usual_framing():
    body = Body("sse", [Event({"a": 1}, "start"), Event(text="one\ntwo")], "\r\n")
    assert body.chunks() == [b'event: start\r\ndata: {"a":1}\r\n\r\n', b"data: one\r\ndata: two\r\n\r\n"]


@pytest.mark.parametrize(
    ("raw", "payloads"),
    [
        ('{"a":1e2}\n{"b":2}\n', [{"a": 100}, {"b": 2}]),
        ("{}\r\n[]\n{}", [{}, [], {}]),
        ("\n{}\n \n\n", [{}]),
        ('{"a":"\u2028"}\nnull\n{"cut', [{"a": "\u2028"}, "null", '{"cut']),
    ],
)
def test_json_lines_come_back_exactly(raw, payloads):
    body = decode(raw.encode(), NDJSON)
    assert (body.form, body.value, body.encode()) == ("ndjson", payloads, raw.encode())


@quick
@given(
    made_of('{"a": -0}', "[", "]", ",", "{}", "\n", "\n", "\r", "\r\n", " ", "\x0c", "x", "data: "),
    st.sampled_from([NDJSON, "application/json", "text/plain"]),
)
def test_any_json_stream_survives_a_round_trip(raw, content_type):
    check(raw, content_type)


def test_an_array_is_a_stream_only_where_the_endpoint_streams_one():
    raw = b'[{"a":1}\n,\r\n{"a":2}\n]'
    assert decode(raw, "application/json").form == "json"
    assert decode(raw, "application/json", array_is_stream=True).chunks() == [b'[{"a":1}', b',\r\n{"a":2}]']
    assert decode(b"[]", "application/json", array_is_stream=True).encode() == b"[]"
    assert decode(b"[1]", "application/json", array_is_stream=True).form == "json"


@pytest.mark.parametrize(("content_type", "line"), [(SSE, b"\n"), (SSE, b":\r"), (NDJSON, b"\n")])
def test_a_flood_of_tiny_lines_is_refused(content_type, line):
    with pytest.raises(LimitError, match="lines"):
        decode(line * (MOST_LINES + 1), content_type)


@pytest.mark.parametrize(("content_type", "start"), [(SSE, b"data: "), (NDJSON, b"")])
def test_the_depth_limit_holds_inside_events(content_type, start):
    with pytest.raises(LimitError):
        decode(start + b"[[[1]]]\n\n", content_type, max_depth=2)


def test_botocore_reads_the_frames_that_are_written():
    events = [Event({"n": 1}, "delta"), Event({"message": "slow"}, headers=eventstream.exception_headers("throttled"))]
    buffer = EventStreamBuffer()
    buffer.add_data(Body("eventstream", events).encode())
    first, second = buffer
    assert (first.headers[":event-type"], first.payload) == ("delta", b'{"n":1}')
    assert (second.headers[":exception-type"], second.headers[":message-type"]) == ("throttled", "exception")


def test_a_payload_in_base64_is_opened_so_that_it_can_be_redacted():
    raw = frame(b"", b'{"bytes":"%s","p":"abc"}' % base64.b64encode(b'{"text":"hi"}'))
    body = decode(raw, EVENTSTREAM)
    assert (body.value, body.encode()) == ([{"text": "hi"}], raw)


@pytest.mark.parametrize("text", ["hello", "/w==", "e30=\\n", "é"])
def test_another_field_called_bytes_does_not_make_the_stream_opaque(text):
    raw = frame(b"", f'{{"bytes":"{text}"}}'.encode())
    body = decode(raw, EVENTSTREAM)
    assert (body.form, list(body.value[0]), body.encode()) == ("eventstream", ["bytes"], raw)


def test_a_damaged_or_cut_event_stream_stays_exact_bytes():
    raw = Body("eventstream", [Event({"n": 1}, "delta")]).encode()
    for place in range(1, len(raw)):
        for damaged in (raw[:place], raw[:place] + bytes([raw[place] ^ 1]) + raw[place + 1 :]):
            assert decode(damaged, EVENTSTREAM) == Body("binary", damaged)


@quick
@given(
    made_of("\x01a\x07\x00\x01b", "\x0b:event-type\x07\x00\x01e", "\x01t\x00", "\x00\x07\x00\x00", "\x7f"),
    st.sampled_from([b"", b"{}", b'{"a": 1.0}', b'{"bytes":"e30="}', b'{"bytes":""}', b"text", b"\xff"]),
)
def test_any_frame_comes_back_exactly(headers, payload):
    assert decode(frame(headers, payload) * 2, EVENTSTREAM).encode() == frame(headers, payload) * 2
