"""A stream that is kept as pages reads exactly like one that is parsed at once."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapecheck.errors import LimitError
from tapecheck.wire import paged
from tapecheck.wire.body import decode

PIECES = [
    b"data: ",
    b"event: e",
    b'{"a":1}',
    b"[DONE]",
    b": note",
    b"\n",
    b"\n\n",
    b"\r\n",
    b"\r",
    "\ufeff".encode(),
    "雪".encode(),
]


def in_pages(raw, content_type, size=1, **options):
    with mock.patch.multiple(paged, PAGED_FROM=0, PAGE_BYTES=size):
        return decode(raw, content_type, **options)


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/x-ndjson"])
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(1, 20))
def test_any_page_size_gives_the_same_events(content_type, pieces, size):
    raw = b"data: x" + b"".join(pieces)
    whole, pages = decode(raw, content_type), in_pages(raw, content_type, size)
    assert isinstance(pages.content, paged.PagedEvents)
    assert list(pages.content) == whole.content
    assert list(reversed(pages.events)) == whole.events[::-1]
    assert pages.events[-2:] == whole.events[-2:]
    assert pages.encode() == whole.encode()


def test_a_fault_on_a_later_page_shows_when_the_body_is_read():
    assert in_pages(b"data: 1\n\ndata: \xff\n\n", "text/event-stream").form == "binary"
    with pytest.raises(LimitError):
        in_pages(b"data: 1\n\ndata: [[[1]]]\n\n", "text/event-stream", max_depth=2)
