import gzip
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.errors import BodyError, LimitError
from tapecheck.wire.compression import decompress, zstd

ENCODERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": lambda raw: brotli.compress(raw, quality=2)}
ENCODERS["zstd"] = zstd.compress
each_coding = pytest.mark.parametrize("coding", ENCODERS)
quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@quick
@given(st.binary(max_size=200), st.lists(st.sampled_from(list(ENCODERS)), max_size=3))
def test_stacked_codings_come_off_in_reverse(plain, codings):
    raw = plain
    for coding in codings:
        raw = ENCODERS[coding](raw)
    assert decompress(raw, ", ".join([*codings, "identity"]).upper(), 1000) == plain


@each_coding
def test_the_limit_is_exact(coding):
    plain = bytes(range(256)) * 4000
    assert decompress(ENCODERS[coding](plain), coding, len(plain)) == plain
    with pytest.raises(LimitError, match="max_body_bytes"):
        decompress(ENCODERS[coding](plain), coding, len(plain) - 1)


@each_coding
def test_a_bomb_is_refused_without_being_unpacked(coding):
    bomb = ENCODERS[coding](bytes(32 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(LimitError):
            decompress(bomb, coding, 100_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 << 20


@each_coding
def test_a_body_cut_anywhere_is_never_taken_for_whole(coding):
    raw = ENCODERS[coding](b'{"text":"hello hello hello"}')
    for end in range(1, len(raw)):
        with pytest.raises(BodyError, match=f"not valid {coding}"):
            decompress(raw[:end], coding, 1000)


@each_coding
@quick
@given(place=st.integers(0, 20), noise=st.binary(min_size=1, max_size=8))
def test_damage_gives_a_body_error_or_stays_within_the_limit(coding, place, noise):
    raw = ENCODERS[coding](b"hello " * 20)
    try:
        assert len(decompress(raw[:place] + noise + raw[place + 1 :], coding, 200)) <= 200
    except BodyError as error:
        assert coding in str(error) or isinstance(error, LimitError)


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_all_members_are_read(coding):
    assert decompress(ENCODERS[coding](b"one") + ENCODERS[coding](b"two"), coding, 100) == b"onetwo"


def test_deflate_may_lack_its_header():
    assert decompress(zlib.compress(b"hello", wbits=-15), "deflate", 100) == b"hello"


def test_an_empty_body_needs_no_decoding():
    assert decompress(b"", "gzip", 100) == b""


def test_an_unknown_coding_is_named():
    with pytest.raises(BodyError, match="'lzma'"):
        decompress(b"x", "lzma", 100)


def test_endless_codings_are_refused():
    with pytest.raises(LimitError, match="codings"):
        decompress(b"x", "gzip," * 1000, 100)
