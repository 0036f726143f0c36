"""A model that never answers alike twice, and the agent loops that apps run against it with the real SDKs."""

import uuid

from tests.support.provider import Reply
from tests.support.samples import PARAMETERS, SAMPLES, Call

KEY = "a-dummy-key"


def fresh():
    return uuid.uuid4().hex[:12]


class Model:
    """A provider's script. It asks for a tool `rounds` times, and refuses ids that it did not hand out."""

    def __init__(self, rounds=2, steady=False):
        self.rounds = rounds
        self.steady = steady  # the words stay, and only the ids change
        self.edit = lambda answer, depth: answer
        self.stored = {}

    def __call__(self, request):
        body, path = request.json(), request.target
        endings = {"/completions": "chat", "/responses": "responses", "/messages": "anthropic"}
        sample = SAMPLES[next((name for ending, name in endings.items() if path.endswith(ending)), "gemini")]
        results = (b'"tool"', b'"function_call_output"', b'"tool_result"', b'"functionResponse"')
        depth = sum(map(request.body.count, results))
        if previous := body.get("previous_response_id"):
            before, awaited = self.stored.get(previous, (0, None))
            if awaited != [item["call_id"] for item in body["input"] if "call_id" in item]:
                return Reply({"error": {"message": f"no such response or call: {previous}"}}, 400)
            depth += before
        calls = [Call(f"call_{fresh()}")] if depth < self.rounds else []
        text, id = f"Step {depth}" + ("" if self.steady else f", as I put it in {fresh()}"), f"resp_{fresh()}"
        self.stored[id] = depth, [call.id for call in calls]
        if body.get("stream"):
            content, kind = sample.answer(text, calls=calls, id=id, stream=True)
            return Reply(content, headers=[("Content-Type", kind)])
        return self.edit(sample.value(text, calls=calls, id=id), depth)


def _openai(url, headers):
    import openai

    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, default_headers=headers, max_retries=0)


def chat_loop(url, prompt, tool, headers=None):
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": PARAMETERS}}]
    messages = [{"role": "user", "content": prompt}]
    with _openai(url, headers) as client:
        while True:
            message = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
            if not message.tool_calls:
                return message.content
            messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": tool()}]


def responses_loop(url, prompt, tool, headers=None, stored=False):
    tools = [{"type": "function", "name": "get_weather", "parameters": PARAMETERS}]
    state = {"input": [{"role": "user", "content": prompt}]}
    with _openai(url, headers) as client:
        while True:
            response = client.responses.create(model="m", tools=tools, **state)
            if response.output[-1].type != "function_call":
                return response.output_text
            result = {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": tool()}
            if stored:
                state = {"input": [result], "previous_response_id": response.id}
            else:
                state["input"] += [*response.output, result]


def stored_responses_loop(url, prompt, tool, headers=None):
    return responses_loop(url, prompt, tool, headers, stored=True)


def anthropic_loop(url, prompt, tool, headers=None):
    import anthropic

    options = {"model": "m", "max_tokens": 99, "tools": [{"name": "get_weather", "input_schema": PARAMETERS}]}
    messages = [{"role": "user", "content": prompt}]
    with anthropic.Anthropic(base_url=url, api_key=KEY, default_headers=headers, max_retries=0) as client:
        while True:
            with client.messages.stream(messages=messages, **options) as stream:
                content = stream.get_final_message().content
            if content[-1].type != "tool_use":
                return content[0].text
            result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": tool()}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]


def gemini_loop(url, prompt, tool, headers=None):
    from google import genai

    config = {"tools": [{"function_declarations": [{"name": "get_weather", "parameters": PARAMETERS}]}]}
    contents = [{"role": "user", "parts": [{"text": prompt}]}]
    with genai.Client(api_key=KEY, http_options={"base_url": url, "headers": headers}) as client:
        while True:
            response = client.models.generate_content(model="m", contents=contents, config=config)
            if not response.function_calls:
                return response.text
            result = {"function_response": {"name": "get_weather", "response": {"is": tool()}}}
            contents += [response.candidates[0].content, {"role": "user", "parts": [result]}]


LOOPS = [chat_loop, responses_loop, stored_responses_loop, anthropic_loop, gemini_loop]
