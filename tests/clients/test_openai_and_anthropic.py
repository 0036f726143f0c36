"""Apps that know nothing of tapecheck, on the real SDKs, through the real command line."""

from pathlib import Path

from tests.clients.bench import python
from tests.support.provider import ask
from tests.support.proxy import serving
from tests.support.samples import SAMPLES, TEXT

APPS = Path(__file__).parent / "apps"


def sent_by_the_provider(dialect):
    return SAMPLES[dialect].value(), [event.data for event in SAMPLES[dialect].events() if event.data]


def test_openai_is_recorded_replayed_and_verified(bench):
    app = python(APPS / "on_openai.py")
    seen = bench.record_and_replay(app)
    for way in ("", "async "):
        for name, dialect in (("chat", "chat"), ("azure", "chat"), ("responses", "responses")):
            assert (seen[way + name], seen[f"{way}{name} stream"]) == sent_by_the_provider(dialect)
        assert seen[way + "file"]["id"] == "file-a1"
    assert [bytes(range(256)) * 4 in request.body for request in bench.seen if "files" in request.target] == [True] * 2

    assert bench.verify(app) == seen
    assert bench.findings() == []

    live = bench.verify(app, renamed={"total_tokens": "all_tokens"}, code=1)
    assert live["chat"]["usage"]["all_tokens"] == seen["chat"]["usage"]["total_tokens"]
    assert {(call, path) for call, path, _ in bench.findings(["breaking"]) if path.startswith("$.response")} == {
        (call, "$.response.usage.total_tokens")
        for call in (
            "/openai/chat/completions",
            "/openai/responses",
            "/azure/openai/deployments/gpt-4o-2024-08-06/chat/completions",
        )
    }


def test_anthropic_is_recorded_replayed_and_verified(bench):
    app = python(APPS / "on_anthropic.py")
    seen = bench.record_and_replay(app)
    for way in ("sync", "async", "bedrock"):
        assert (seen[way], seen[f"{way} stream"]) == sent_by_the_provider("anthropic")

    assert bench.verify(app) == seen
    assert bench.findings() == []

    bench.verify(app, renamed={"stop_reason": "ending"}, code=1)
    assert ("/anthropic/v1/messages", "$.response.stop_reason") in [found[:2] for found in bench.findings(["breaking"])]


def test_a_miss_is_the_sdks_own_error_and_is_not_retried(bench, provider):
    with serving("record", provider) as proxy:
        for path, dialect in (("/openai/chat/completions", "chat"), ("/anthropic/v1/messages", "anthropic")):
            provider.answers(SAMPLES[dialect].value(TEXT))
            proxy.send(ask("Weather in Oslo?", max_tokens=64), path)
    errors = bench.run("replay", python(APPS / "missing.py"), code=1)
    assert list(errors) == ["openai", "openai stream", "anthropic", "anthropic stream"]
    assert sum(entry["count"] for entry in bench.report["interactions"]) == 4
    for message in errors.values():
        assert "\\" not in message
        for part in ("no recording for POST", "$.request.messages[0].content", "Oslo", "Bergen", "tapecheck record"):
            assert part in message
