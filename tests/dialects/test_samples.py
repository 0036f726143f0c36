"""The samples stand in for providers in many tests, so the providers' own SDKs must read them."""

import json

import pytest

from tests.support.provider import Provider, Reply
from tests.support.samples import SAMPLES, TEXT, WEATHER

pytestmark = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def serve(stream):
    reply = Reply()

    def start(name):
        reply.body, content_type = SAMPLES[name].answer(TEXT, calls=[WEATHER], stream=stream)
        reply.headers = [("Content-Type", content_type)]
        return provider.url, SAMPLES[name].request()

    with Provider(lambda request: reply) as provider:
        yield start


def test_chat(serve, stream):
    from openai import OpenAI

    url, request = serve("chat")
    with OpenAI(base_url=url, api_key="dummy", _strict_response_validation=True) as client:
        if stream:
            with client.chat.completions.stream(**request) as events:
                answer = events.get_final_completion()
        else:
            answer = client.chat.completions.create(**request)
    message = answer.choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == (TEXT, WEATHER.json)


def test_responses(serve, stream):
    from openai import OpenAI

    url, request = serve("responses")
    with OpenAI(base_url=url, api_key="dummy", _strict_response_validation=True) as client:
        if stream:
            with client.responses.stream(**request) as events:
                answer = events.get_final_response()
        else:
            answer = client.responses.create(**request)
    assert (answer.output_text, answer.output[1].arguments) == (TEXT, WEATHER.json)


def test_anthropic(serve, stream):
    from anthropic import Anthropic

    url, request = serve("anthropic")
    with Anthropic(base_url=url, api_key="dummy") as client:
        if stream:
            with client.messages.stream(**request) as events:
                answer = events.get_final_message()
        else:
            answer = client.messages.create(**request)
    assert (answer.content[0].text, answer.content[1].input) == (TEXT, WEATHER.arguments)


def test_gemini(serve, stream):
    from google import genai

    url, request = serve("gemini")
    with genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": url}) as client:
        ask = (
            client.models.generate_content_stream if stream else lambda **more: [client.models.generate_content(**more)]
        )
        parts = [part for chunk in ask(model="m", **request) for part in chunk.parts]
    assert ("".join(part.text or "" for part in parts), parts[-1].function_call.args) == (TEXT, WEATHER.arguments)


def test_interactions(serve, stream):
    from google import genai

    url, request = serve("interactions")
    with genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": url}) as client:
        answer = client.interactions.create(**request, stream=stream)
        if stream:
            deltas = [event.delta for event in answer if event.event_type == "step.delta"]
            text = "".join(delta.text for delta in deltas if delta.type == "text")
            arguments = json.loads("".join(delta.arguments for delta in deltas if delta.type == "arguments_delta"))
        else:
            text, arguments = answer.steps[0].content[0].text, answer.steps[1].arguments
    assert (text, arguments) == (TEXT, WEATHER.arguments)


def test_bedrock(serve, stream):
    import boto3

    url, request = serve("bedrock")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    if stream:
        events = client.converse_stream(modelId="m", **request)["stream"]
        blocks = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    else:
        blocks = client.converse(modelId="m", **request)["output"]["message"]["content"]
    client.close()
    assert "".join(block.get("text", "") for block in blocks) == TEXT
    assert blocks[-1]["toolUse"]["input"]
