import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from urllib3 import encode_multipart_formdata

from tapecheck.errors import LimitError
from tapecheck.wire import multipart
from tapecheck.wire.body import decode
from tests.wire.fuzz import MULTIPART, check

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
FIELD = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'


@quick
@given(st.text("ab é;=<>'", min_size=1), st.binary(max_size=40) | st.just(b"\r\n--not-it\r\n\r\n"))
def test_a_real_encoders_upload_comes_back_exactly(name, content):
    raw, content_type = encode_multipart_formdata([(name, "é"), ("file", (name, content))], "the-boundary")
    body = decode(raw, content_type)
    assert [(part.name, part.filename) for part in body.content] == [(name, None), ("file", name)]
    assert (body.content[1].body.encode(), body.encode()) == (content, raw)


def test_a_json_field_is_read_and_a_json_file_stays_exact():
    fields = [("request", (None, '{"a": 1}', "application/json")), ("f", ("f.json", '{"a": 1}', "application/json"))]
    body = decode(*encode_multipart_formdata(fields))
    assert [part.body.form for part in body.content] == ["json", "text"]
    assert body.value == {"request": {"a": 1}, "f": {"filename": "f.json", "content": {"a": 1}}}


@pytest.mark.parametrize(
    ("raw", "value"),
    [
        (b"preamble\r\n" + FIELD + b"--b--\r\nepilogue", {"a": "1"}),
        (FIELD + FIELD + b"--b--", {"a": ["1", "1"]}),
        (b"--b\r\n\r\nno headers\r\n--b--", {"": "no headers"}),
        (b"--b--\r\n", {}),
    ],
)
def test_odd_but_valid_bodies(raw, value):
    assert decode(raw, 'Multipart/Form-Data; charset=utf-8; BOUNDARY="b"').value == value


@pytest.mark.parametrize(
    "raw", [FIELD, FIELD.replace(b"\r", b"") + b"--b--", b"--bx\r\n\r\n\r\n--b--", b"--b\r\nno colon\r\n\r\n\r\n--b--"]
)
def test_a_malformed_body_stays_exact(raw):
    body = decode(raw, MULTIPART)
    assert (body.form, body.encode()) == ("text", raw)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ('form-data; filename="x; name=wrong"; NAME = right ', "right"),
        (r'form-data; name="say \"hi\" C:\dir"', r'say "hi" C:\dir'),
        ('form-data; name="<tag>"', "<tag>"),
        ('form-data; name=""', ""),
        ("form-data; name*=utf-8'en'caf%C3%A9", "café"),
        ("form-data; name*=undefined''a; name*0=b", "a"),
        ("form-data; name*=utf-8''%ff", r"\xff"),
        ("form-data; filename=a", None),
    ],
)
def test_parameters(header, name):
    assert multipart.parameter(header, "name") == name


@quick
@given(
    st.lists(
        st.sampled_from([b"--b", b"--", b"\r\n", b"\r\n", FIELD, b"content-type: json", b"{ }", b"\xff", b'"', b";"]),
        max_size=12,
    )
)
def test_any_body_survives_a_round_trip(pieces):
    check(b"--b\r\n" + b"".join(pieces) + b"\r\n--b--", MULTIPART)


def test_limits():
    assert len(multipart.read(FIELD * multipart.MOST_PARTS + b"--b--", "b")) == multipart.MOST_PARTS
    with pytest.raises(LimitError, match="parts"):
        decode(FIELD * (multipart.MOST_PARTS + 1) + b"--b--", MULTIPART)
    with pytest.raises(LimitError, match="headers"):
        decode(b"--b\r\nx: " + b";" * multipart.MOST_HEADER_BYTES + b"\r\n\r\n\r\n--b--", MULTIPART)
