import pytest
from openai.types.chat import ChatCompletion

import tapecheck
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store
from tests.support import triage
from tests.support.samples import SAMPLES, WEATHER

CHAT = SAMPLES["chat"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tapecheck.toml").write_text('cassettes = "tapes"')
    calls = [triage.call(CHAT), CHAT.interaction(calls=[WEATHER], stream=True)]
    store = Store(tmp_path / "tapes")
    with store.locked():
        store.write(Cassette("billing/refund", calls))


def test_a_recording_is_a_value_that_the_sdk_takes():
    plain, streamed = tapecheck.recordings("billing/refund")
    assert (plain.request, plain.response) == (triage.request(CHAT), CHAT.value(triage.text()))
    assert (plain.output, plain.events, plain.model, plain.status) == (triage.OUTPUT, [], CHAT.model, 200)
    assert ChatCompletion.model_validate(streamed.response).choices[0].message.tool_calls[0].id == WEATHER.id
    assert streamed.tool_calls == [{"id": WEATHER.id, "name": WEATHER.name, "arguments": WEATHER.arguments}]
    assert streamed.events == [event.data for event in CHAT.events(calls=[WEATHER])[:-1]]


def test_a_cassette_is_found_by_name_folder_or_file(tmp_path):
    by_name = tapecheck.recordings("billing/refund")
    assert tapecheck.recordings("refund", cassettes="tapes/billing") == by_name
    assert tapecheck.recordings(tmp_path / "tapes/billing/refund.json") == by_name


def test_a_test_may_change_its_values():
    tapecheck.recordings("billing/refund")[0].response.clear()
    assert tapecheck.recordings("billing/refund")[0].response


def test_a_missing_cassette_is_named():
    with pytest.raises(tapecheck.TapecheckError, match=r"absent\.json"):
        tapecheck.recordings("absent")
