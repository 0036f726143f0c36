import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.wire.body import decode
from tests.wire.fuzz import SEEDS, check, prepared

FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("raw", "content_type", "form", "value"),
    [
        (b"", "application/json", "empty", None),
        (b"null", "application/json", "json", None),
        (b'\n \n {"a":1}', "Application/Problem+JSON; charset=utf-8", "json", {"a": 1}),
        (b'{"a":1}', "", "json", {"a": 1}),
        (b'{"a":1}', FORM, "json", {"a": 1}),
        (b'{"error":1}', "text/event-stream", "json", {"error": 1}),
        (b"data: {}\n\n", "application/json", "sse", [{}]),
        (b"{}\n{}\n", "application/json", "ndjson", [{}, {}]),
        (b"{}\n", "application/stream+json", "ndjson", [{}]),
        (b'{"a": 1}', "application/octet-stream", "text", {"a": 1}),
        (b"<h1>502</h1>", "application/json", "text", "<h1>502</h1>"),
        (b'{"a":NaN}', "application/json", "text", '{"a":NaN}'),
        (b"[" * 5000, "text/html", "text", "[" * 5000),
        (b"a=1&a=%C3%A9&b=", FORM, "form", {"a": ["1", "é"], "b": ""}),
        (b"\xff\0", "audio/mpeg", "binary", {"bytes": 2, "sha256": hashlib.sha256(b"\xff\0").hexdigest()}),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_the_form_follows_the_type_and_the_bytes(raw, content_type, form, value):
    body = decode(raw, content_type)
    assert (body.form, body.value) == (form, value)
    check(raw, content_type)


@pytest.mark.parametrize("content_type", SEEDS)
@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(start=st.integers(0, 200), length=st.integers(0, 8), noise=st.binary(max_size=4))
def test_a_damaged_body_survives_a_round_trip(content_type, start, length, noise):
    seed = SEEDS[content_type]
    start %= len(seed)
    check(prepared(seed[:start] + noise + seed[start + length :], content_type), content_type)
