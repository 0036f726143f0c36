import copy
import random

import pytest

from tapecheck.dialects import DIALECTS, PLAIN_HTTP
from tapecheck.wire.exact_json import dumps
from tests.support.bending import any_json, bent
from tests.support.conversations import CONVERSATIONS
from tests.support.samples import SAMPLES, TYPESAFE, WEATHER

REQUESTS = [sample.request(tools=True) for sample in (*SAMPLES.values(), TYPESAFE)]
REQUESTS += [talk("a", "b") for talk in CONVERSATIONS.values()]
STREAMS = [sample.events("Hello there", calls=[WEATHER]) for sample in SAMPLES.values()]
VALUES = [sample.value("Hello", calls=[WEATHER]) for sample in SAMPLES.values()]
each_dialect = pytest.mark.parametrize("dialect", [*DIALECTS, PLAIN_HTTP], ids=lambda dialect: dialect.name)


@each_dialect
def test_any_request_is_read_and_left_as_it_was(dialect):
    rng = random.Random(dialect.name)
    for _ in range(400):
        request = bent(rng.choice(REQUESTS), rng, rng.choice([0.03, 0.2]))
        original = copy.deepcopy(request)
        dialect.recognises("/model/m/invoke", request)
        assert isinstance(dialect.asked_model("/", request), str | None)
        assert all(isinstance(turn.text, str) for turn in dialect.turns(request))
        assert isinstance(dialect.demands(request).forced_tool, str | None)
        dumps(dialect.opening(request))
        assert dialect.normalise(dialect.normalise(request)) == dialect.normalise(request)
        assert request == original


@each_dialect
def test_any_answer_is_read_and_left_as_it_was(dialect):
    rng = random.Random(dialect.name)
    for _ in range(150):
        events = bent(rng.choice(STREAMS), rng, rng.choice([0.03, 0.2]))
        original = copy.deepcopy(events)
        for event in events:
            assert isinstance(dialect.closes(event), bool)
            assert isinstance(dialect.kind_of(event), str | None)
            assert isinstance(dialect.error_in(event.data), str | None)
        for response in (dialect.assemble(events), bent(rng.choice(VALUES), rng), any_json(rng)):
            dumps(response)
            assert isinstance(dialect.answer(response).text, str | None)
        assert events == original
