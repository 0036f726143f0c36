import re
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapecheck.cassette.names import file_of, name_of
from tapecheck.errors import CassetteError
from tests.support.proxy import serving

PIECES = ["con", "NUL", "a", "é", "e\u0301", ".", " ", "/", "%", "%2F", ".json", ".files", ":", "\\", "\n", "*", "雪"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join) | st.text(min_size=1))
def test_a_name_is_refused_or_has_a_portable_file_that_gives_it_back(name):
    try:
        file = file_of(name)
    except CassetteError:
        assert {"", ".", ".."} & set(re.split(r"[/\\]", name)) or len(name) > 15
        return
    assert name_of(file) == name
    assert unicodedata.is_normalized("NFC", file)
    for part in file.split("/"):
        assert not re.search(r'[<>:"\\|?*\x00-\x1f]|^\.|[. ]$', part)
        assert part.split(".")[0].strip().upper() not in ("CON", "NUL")
    assert not any(folder.endswith((".json", ".files")) for folder in file.split("/")[:-1])


@pytest.mark.parametrize(
    "name", ["../out", "/etc/x", "a//b", "a/./b", "..\\out", "x" * 300, "Billing/other", "billing/REFUND", "link/x"]
)
def test_a_bad_name_is_refused_before_the_upstream_is_called(provider, project, name):
    with serving("record", provider) as proxy:
        proxy.send(cassette="billing/refund")
    Path("cassettes/link").symlink_to(project)
    with serving("record", provider) as proxy:
        answer = proxy.send(cassette=name)
    assert (answer.status, len(provider.seen), proxy.report.exit_code) == (400, 1, 1)
    assert "cassette name" in answer.json()["message"]


@pytest.mark.parametrize("name", ["test_a.py::test_b[x|y]", "aux", ".hidden", "雪/café", "a.json/b", "100%"])
def test_an_odd_name_records_and_replays(provider, project, name):
    with serving("record", provider) as proxy:
        proxy.send(cassette=name)
    with serving("replay") as proxy:
        assert [proxy.send(cassette=name).status, proxy.send().status] == [200, 200]
    assert [entry.cassette for entry in proxy.report.interactions] == [name]
