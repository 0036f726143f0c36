import pytest

from tapecheck.config.upstreams import Routes
from tapecheck.importers.convert import place_of


@pytest.mark.parametrize(
    ("url", "target", "upstream"),
    [
        ("https://API.openai.com:443/v1/models?a=1&a=%2F#part", "/openai/models?a=1&a=%2F", None),
        ("https://api.anthropic.com/v1/messages", "/anthropic/v1/messages", None),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m%3A0/x", "/bedrock/model/m%3A0/x", None),
        ("http://localhost:11434/api/chat", "/ollama/api/chat", None),
        ("https://acme.openai.azure.com/openai/x", "/azure/openai/x", "azure=https://acme.openai.azure.com"),
        ("https://api.openai.com/v12/x", "/api.openai.com/v12/x", "api.openai.com=https://api.openai.com"),
        (
            "https://u:p@my-llm.test:8443/é x",
            "/my-llm.test-8443/%C3%A9%20x",
            "my-llm.test-8443=https://my-llm.test:8443",
        ),
    ],
)
def test_presets_and_other_hosts(url, target, upstream):
    place = place_of(url, [])
    assert (place.target, place.upstream) == (target, upstream)
    if upstream:
        assert Routes([upstream], {}).route_of(target).origin == place.origin


@pytest.mark.parametrize(
    ("upstreams", "environment", "target"),
    [
        (["https://llm.test/v1"], {}, "/chat"),
        (["all=https://llm.test", "mine=https://llm.test/v1/"], {}, "/mine/chat"),
        ([], {"OPENAI_BASE_URL": "https://llm.test/v1"}, "/openai/chat"),
    ],
)
def test_the_users_own_upstreams_come_first(upstreams, environment, target):
    place = place_of("https://llm.test/v1/chat", Routes(upstreams, environment).by_name.values())
    assert (place.target, place.upstream) == (target, None)


@pytest.mark.parametrize("url", ["wss://llm.test/live", "data:text/plain,hi", "/chat", "https://[", "https://a:b/"])
def test_what_is_no_http_url_is_refused(url):
    with pytest.raises(ValueError, match="its URL"):
        place_of(url, [])
