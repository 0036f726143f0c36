import copy
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.errors import LimitError
from tapecheck.wire.exact_json import DEEPEST, dumps, loads, parse_or_none

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
numbers = st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?([eE][-+]?[0-9]{1,3})?", fullmatch=True)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.parametrize(
    "number", ["1.10", "1e2", "1E+2", "-0", "-0.0", "1e400", "1e-400", str(2**64), str(-(2**63) - 1), "9" * 5000]
)
def test_a_number_keeps_its_spelling(number):
    raw = f'{{"n":[{number}]}}'.encode()
    value = loads(raw)
    assert dumps(value) == dumps(copy.deepcopy(value)) == dumps(pickle.loads(pickle.dumps(value))) == raw


@quick
@given(st.lists(numbers, max_size=4), st.sampled_from(["", " ", "\r\n\t"]))
def test_any_number_keeps_its_spelling_and_its_value(spellings, space):
    raw = f"[{space}{f',{space}'.join(spellings)}]"
    assert dumps(loads(raw)).decode() == f"[{','.join(spellings)}]"
    assert loads(raw) == json.loads(raw)


@quick
@given(values, st.booleans(), st.sampled_from([None, 2]))
def test_values_and_key_order_agree_with_the_standard_library(value, ensure_ascii, indent):
    raw = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)
    assert json.dumps(json.loads(dumps(loads(raw)))) == json.dumps(value)


def test_a_large_text_is_as_exact_as_a_small_one():
    raw = b'{"pad":"' + b"x" * (2 << 20) + b'","n":1.10,"big":18446744073709551616}'
    assert dumps(loads(raw)) == raw


def test_half_a_surrogate_pair_survives():
    raw = '{"delta":"é \\ud83d","next":"\\ude00","whole":"🙂"}'.encode()
    assert dumps(loads(raw)) == raw


@pytest.mark.parametrize("raw", [b"", b"[NaN]", b"[-Infinity]", b'{"\\ud83d":1}', b'["\xff"]', b"[1,]", b"{} {}"])
def test_what_has_no_exact_value_is_refused(raw):
    with pytest.raises(ValueError):
        loads(raw)
    assert parse_or_none(raw) is None


def test_a_repeated_key_is_named():
    with pytest.raises(ValueError, match="'b' stands twice"):
        loads(b'{"a":1,"b":2,"c":3,"b":2}')


@pytest.mark.parametrize("limit", [1, 5, DEEPEST])
@pytest.mark.parametrize("leaf", [b"1", b"1.10"])
def test_nesting_is_allowed_up_to_the_limit(limit, leaf):
    deepest = b"[" * limit + leaf + b"]" * limit
    assert dumps(loads(deepest, limit)) == deepest
    with pytest.raises(LimitError, match=f"more than {limit} levels"):
        loads(b'{"a":' + deepest + b"}", limit)


def test_endless_nesting_is_a_limit_and_no_crash():
    with pytest.raises(LimitError):
        loads(b"[" * 1_000_000)


def test_brackets_in_strings_and_side_by_side_are_no_nesting():
    assert loads(b'["[[[[[[",[],[],[]]', 2) == ["[[[[[[", [], [], []]
