import pytest

from tapecheck.errors import ConfigError
from tapecheck.faults.pace import parse_pace
from tests.support.samples import SAMPLES

SLOW = SAMPLES["chat"].carrying({}, first_byte_ms=1000, total_ms=3000)


@pytest.mark.parametrize(
    ("spec", "chunks", "times"),
    [
        ("recorded", 3, [1, 2, 3]),
        ("Recorded", 1, [3]),
        ("2x", 3, [0.5, 1, 1.5]),
        (".5x", 2, [2, 6]),
        ("4", 3, [0, 0.25, 0.5]),
        (4.0, 1, [0]),
    ],
)
def test_when_the_chunks_are_due(spec, chunks, times):
    assert parse_pace(spec).schedule(SLOW, chunks) == times


@pytest.mark.parametrize("spec", ["fast", "0", "0x", "-1", "nan", "inf", "", "2xx"])
def test_a_bad_pace(spec):
    with pytest.raises(ConfigError, match="events a second"):
        parse_pace(spec)
