"""Fuzzes the body parsers. With atheris installed: `python tests/wire/fuzz.py CORPUS_DIR -max_total_time=600`.

An input's first byte picks the content type. The property tests check the same invariants without atheris.
"""

import re
import struct
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from zlib import crc32

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["tapecheck"]) if __name__ == "__main__" else nullcontext():
    from tapecheck.errors import BodyError
    from tapecheck.wire.body import decode
    from tapecheck.wire.exact_json import dumps, parse_or_none

SSE = "text/event-stream"
EVENTSTREAM = "application/vnd.amazon.eventstream"
MULTIPART = "multipart/form-data; boundary=b"
SEEDS = {
    SSE: b': hi\n\nevent: e\nid: 1\ndata: {"a": [1.10, "\\ud83d"]}\n\ndata: x\r\n:c\rdata:y\r\n\r\ndata: [DONE]\n\n',
    "application/x-ndjson": b'{"a": 1e2}\r\n\n[18446744073709551616]\nplain\n{}',
    "application/json": b'[{"a": -0},\r\n{"b": {"c": null}}]',
    MULTIPART: b"--b\r\nContent-Disposition: form-data; name=\"a\"; filename*=utf-8''%C3%A9\r\n\r\n[1]\r\n"
    b'--b\r\nContent-Type: application/json\r\nContent-Disposition: x; name*0="c"\r\n\r\n{"a": 1}\r\n--b--\r\n',
    EVENTSTREAM: b'\x0b:event-type\x07\x00\x05chunk\xfe{"bytes":"eyJhIjoxfQ==","p":"ab"}\xff\x01a\x07\x00\x01b\xfe{}',
    "application/x-www-form-urlencoded": b"a=1&a=%ff&b",
    "": b'{"a": 1}\n{"a": 2}\n',
}


def check(raw, content_type):
    """Only BodyError escapes, and encoding gives a body with the same values and the same framing."""
    try:
        body = decode(raw, content_type, array_is_stream=True)
    except BodyError:
        return
    encoded = body.encode()
    again = decode(encoded, content_type, array_is_stream=True)
    assert again == body
    assert dumps(again.value) == dumps(body.value)  # equality alone takes 1.10 for 1.1
    assert again.encode() == encoded
    if body.form in ("text", "form", "binary", "eventstream"):
        assert encoded == raw
    if body.form == "sse":
        assert as_a_client_reads(encoded) == as_a_client_reads(raw)


def as_a_client_reads(raw):
    """The events that the HTML standard's algorithm dispatches: a second opinion on the parser."""
    events, fields, data = [], {}, []
    for line in re.split(r"\r\n|\n|\r", raw.decode("utf-8-sig"))[:-1]:
        name, _, value = line.partition(":")
        if name == "data":
            data.append(value.removeprefix(" "))
        elif line:
            fields[name] = value
        else:
            payload = "\n".join(data)
            parsed = parse_or_none(payload)
            events.append((fields, len(data), payload if parsed is None else dumps(parsed)))
            fields, data = {}, []
    return events


def frame(headers, payload):
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    start = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return start + crc32(start).to_bytes(4)


def prepared(data, content_type):
    """No mutation finds a checksum, so frames get theirs here: 0xff ends a frame, and 0xfe its headers."""
    if content_type != EVENTSTREAM or data.startswith(b"\0"):
        return data
    return b"".join(frame(*piece.partition(b"\xfe")[::2]) for piece in data.split(b"\xff"))


def check_time_is_linear(data, content_type, seed):
    """Repeats a slice of the input. Eight times the size may not take 32 times as long, three times in a row."""
    start = seed % len(data)
    end = start + 1 + (seed >> 12) % 32

    def seconds(size):
        raw = prepared(data[:start] + data[start:end] * (size // len(data[start:end])) + data[end:], content_type)
        began = time.process_time()
        try:
            body = decode(raw, content_type)
            body.encode(), body.value
        except BodyError:
            return 0
        return time.process_time() - began

    assert not all(seconds(64_000) > max(0.05, 32 * seconds(8_000)) for _ in range(3)), data[start:end]


def one_input(data):
    if len(data) > 1:
        content_type = list(SEEDS)[data[0] % len(SEEDS)]
        check(prepared(data[1:], content_type), content_type)
        if (seed := crc32(data)) % 256 == 0:
            check_time_is_linear(data[1:], content_type, seed >> 8)


def main():
    with tempfile.TemporaryDirectory() as seeds:
        for number, seed in enumerate(SEEDS.values()):
            Path(seeds, str(number)).write_bytes(bytes([number]) + seed)
        atheris.Setup([*sys.argv, seeds, "-max_len=1024"], one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
