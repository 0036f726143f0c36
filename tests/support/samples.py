"""Small made-up calls in every dialect, in the shapes that the providers' SDKs parse.

    sample = SAMPLES["anthropic"]
    sample.path(stream=True), sample.request("Hello", stream=True, tools=True)
    raw, content_type = sample.answer("Hi.", stream=True)
    raw, content_type = sample.answer(calls=[WEATHER], model="m2", id="msg_2")
    interaction = sample.interaction("Hi.", stream=True)

To bend an answer, change what `sample.value(...)` or `sample.events(...)` gives and pass it to `sample.carrying(...)`.
"""

import json
from dataclasses import dataclass, field

from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.wire.body import Body, decode
from tapecheck.wire.event import Event

PROMPT = "What is the weather in Oslo?"
TEXT = "It is sunny in Oslo."
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
INPUT_TOKENS, OUTPUT_TOKENS = 12, 7
CONTENT_TYPES = {
    "json": "application/json",
    "sse": "text/event-stream",
    "ndjson": "application/x-ndjson",
    "eventstream": "application/vnd.amazon.eventstream",
}


@dataclass(frozen=True)
class Call:
    id: str = "call_1"
    name: str = "get_weather"
    arguments: dict = field(default_factory=lambda: {"city": "Oslo"})

    @property
    def json(self):
        return json.dumps(self.arguments)


WEATHER = Call()


def pieces(text):
    return [text[start : start + 8] for start in range(0, len(text or ""), 8)]


def typed(type, **members):
    """An event that has its name both in its `event:` line and as its `type`."""
    return Event({"type": type, **members}, type)


class Sample:
    """An answer has the text TEXT unless it is given a text or tool calls."""

    name = model = _path = ""
    stream_form = "sse"

    def path(self, *, stream=False, model=None):
        return self._path

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        body = {"model": model or self.model, "messages": [{"role": "user", "content": prompt}]}
        offered = [{"type": "function", "function": {"name": WEATHER.name, "parameters": PARAMETERS}}]
        return body | _wishes(stream, tools and offered)

    def value(self, text=None, *, calls=(), model=None, id="id_1"):
        """The unstreamed answer, as JSON."""
        return self._value(TEXT if text is None and not calls else text, calls, model or self.model, id)

    def events(self, text=None, *, calls=(), model=None, id="id_1"):
        events = self._events(TEXT if text is None and not calls else text, calls, model or self.model, id)
        return [Event(json.loads(json.dumps(event.data)), event.name, event.text) for event in events]

    def answer(self, text=None, *, stream=False, **details):
        """The answer's bytes and content type."""
        body = self._body((self.events if stream else self.value)(text, **details))
        return body.encode(), CONTENT_TYPES[body.form]

    def interaction(self, text=None, *, stream=False, prompt=PROMPT, **details):
        request = self.request(prompt, stream=stream, tools=bool(details.get("calls")))
        return self.carrying((self.events if stream else self.value)(text, **details), request=request)

    def carrying(self, answer, *, request=None, status=200, headers=(), **fields):
        """An interaction whose answer is the given JSON value or list of events."""
        body = self._body(answer)
        content_type = CONTENT_TYPES[body.form]
        sent = Body("json", request or self.request(stream=body.is_stream))
        return Interaction(
            Request("POST", self.path(stream=body.is_stream), "", (("content-type", "application/json"),), sent),
            Response(status, (("content-type", content_type), *headers), decode(body.encode(), content_type)),
            **fields,
        )

    def _body(self, answer):
        is_stream = isinstance(answer, list) and all(isinstance(item, Event) for item in answer)
        return Body(self.stream_form if is_stream else "json", answer)


def _wishes(stream, tools):
    return ({"stream": True} if stream else {}) | ({"tools": tools} if tools else {})


def _function_call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


class Chat(Sample):
    name, model, _path = "chat", "gpt-4o-2024-08-06", "/v1/chat/completions"

    def _value(self, text, calls, model, id):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [_function_call(call, call.json) for call in calls]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        return {
            "id": id,
            "object": "chat.completion",
            "created": 1767225600,
            "model": model,
            "choices": [choice],
            "usage": usage,
        }

    def _events(self, text, calls, model, id):
        whole = self._value(text, calls, model, id)
        head = {"id": id, "object": "chat.completion.chunk", "created": whole["created"], "model": model}
        deltas = [{"role": "assistant", "content": None if text is None else ""}]
        deltas += [{"content": piece} for piece in pieces(text)]
        for index, call in enumerate(calls):
            deltas.append({"tool_calls": [{"index": index, **_function_call(call, "")}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces(call.json)
            ]
        chunks = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        last = {"index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"]}
        return [*map(Event, chunks), Event(head | {"choices": [last], "usage": whole["usage"]}), Event(text="[DONE]")]


class Responses(Sample):
    name, model, _path = "responses", "gpt-4o-2024-08-06", "/v1/responses"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        offered = [{"type": "function", "name": WEATHER.name, "parameters": PARAMETERS}]
        return {"model": model or self.model, "input": [{"role": "user", "content": prompt}]} | _wishes(
            stream, tools and offered
        )

    def _value(self, text, calls, model, id):
        part = {"type": "output_text", "text": text, "annotations": []}
        message = {"type": "message", "id": f"msg_{id}", "status": "completed", "role": "assistant", "content": [part]}
        output = [] if text is None else [message]
        output += [
            {
                "type": "function_call",
                "id": f"fc_{call.id}",
                "status": "completed",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.json,
            }
            for call in calls
        ]
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        head = {"id": id, "object": "response", "created_at": 1767225600, "status": "completed", "model": model}
        echo = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return head | {"error": None, "incomplete_details": None, "output": output, **echo, "usage": usage}

    def _events(self, text, calls, model, id):
        whole = self._value(text, calls, model, id)
        events = [typed("response.created", response=whole | {"status": "in_progress", "output": [], "usage": None})]
        for index, item in enumerate(whole["output"]):
            place = {"item_id": item["id"], "output_index": index}
            blank = {"content": []} if item["type"] == "message" else {"arguments": ""}
            events.append(
                typed("response.output_item.added", output_index=index, item=item | blank | {"status": "in_progress"})
            )
            if item["type"] == "message":
                part, place["content_index"] = item["content"][0], 0
                events.append(typed("response.content_part.added", **place, part=part | {"text": ""}))
                events += [
                    typed("response.output_text.delta", **place, delta=piece, logprobs=[]) for piece in pieces(text)
                ]
                events.append(typed("response.output_text.done", **place, text=text, logprobs=[]))
                events.append(typed("response.content_part.done", **place, part=part))
            else:
                arguments = item["arguments"]
                events += [
                    typed("response.function_call_arguments.delta", **place, delta=piece) for piece in pieces(arguments)
                ]
                events.append(
                    typed("response.function_call_arguments.done", **place, name=item["name"], arguments=arguments)
                )
            events.append(typed("response.output_item.done", output_index=index, item=item))
        events.append(typed("response.completed", response=whole))
        return [Event(event.data | {"sequence_number": number}, event.name) for number, event in enumerate(events)]


class Anthropic(Sample):
    name, model, _path = "anthropic", "claude-haiku-4-5-20251001", "/v1/messages"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        offered = [{"name": WEATHER.name, "input_schema": PARAMETERS}]
        return super().request(prompt, model=model) | {"max_tokens": 256} | _wishes(stream, tools and offered)

    def _value(self, text, calls, model, id):
        content = [] if text is None else [{"type": "text", "text": text}]
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": dict(call.arguments)} for call in calls
        ]
        head = {"id": id, "type": "message", "role": "assistant", "model": model, "content": content}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        return head | {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None, "usage": usage}

    def _events(self, text, calls, model, id):
        whole = self._value(text, calls, model, id)
        start = {"content": [], "stop_reason": None, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}}
        events = [typed("message_start", message=whole | start)]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                blank, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(text)]
            else:
                arguments = pieces(json.dumps(block["input"]))
                blank, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": piece} for piece in arguments],
                )
            events.append(typed("content_block_start", index=index, content_block=block | blank))
            events += [typed("content_block_delta", index=index, delta=delta) for delta in deltas]
            events.append(typed("content_block_stop", index=index))
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return [
            *events,
            typed("message_delta", delta=ending, usage={"output_tokens": OUTPUT_TOKENS}),
            typed("message_stop"),
        ]


class Gemini(Sample):
    name, model = "gemini", "gemini-2.5-flash"

    def path(self, *, stream=False, model=None):
        """The SDK adds `?alt=sse` to a stream's."""
        return f"/v1/models/{model or self.model}:{'streamGenerateContent' if stream else 'generateContent'}"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        parameters = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}, "required": ["city"]}
        offered = [{"functionDeclarations": [{"name": WEATHER.name, "parameters": parameters}]}]
        return {"contents": [{"role": "user", "parts": [{"text": prompt}]}]} | _wishes(False, tools and offered)

    def _value(self, text, calls, model, id):
        parts = [] if text is None else [{"text": text}]
        parts += [{"functionCall": {"id": call.id, "name": call.name, "args": dict(call.arguments)}} for call in calls]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": id}

    def _events(self, text, calls, model, id):
        chunks = [self._value(piece, (), model, id) for piece in pieces(text)]
        if calls or not chunks:
            chunks.append(self._value(None if calls else "", calls, model, id))
        for chunk in chunks[:-1]:
            del chunk["candidates"][0]["finishReason"]
        return map(Event, chunks)


class Interactions(Sample):
    name, model, _path = "interactions", "gemini-2.5-flash", "/v1/interactions"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        return Responses().request(stream=stream, model=model or self.model, tools=tools) | {"input": prompt}

    def _value(self, text, calls, model, id):
        steps = [] if text is None else [{"type": "model_output", "content": [{"type": "text", "text": text}]}]
        steps += [
            {"type": "function_call", "id": call.id, "name": call.name, "arguments": dict(call.arguments)}
            for call in calls
        ]
        usage = {
            "total_input_tokens": INPUT_TOKENS,
            "total_output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        status = "requires_action" if calls else "completed"
        return {"id": id, "object": "interaction", "model": model, "status": status, "usage": usage, "steps": steps}

    def _events(self, text, calls, model, id):
        def event(kind, **members):
            return Event({"event_type": kind, **members}, kind)

        whole = self._value(text, calls, model, id)
        events = [
            event(
                "interaction.created",
                interaction={"id": id, "object": "interaction", "model": model, "status": "in_progress"},
            )
        ]
        for index, step in enumerate(whole.pop("steps")):
            if step["type"] == "model_output":
                start, deltas = {"type": "model_output"}, [{"type": "text", "text": piece} for piece in pieces(text)]
            else:
                arguments = pieces(json.dumps(step["arguments"]))
                start, deltas = (
                    step | {"arguments": {}},
                    [{"type": "arguments_delta", "arguments": piece} for piece in arguments],
                )
            events.append(event("step.start", index=index, step=start))
            events += [event("step.delta", index=index, delta=delta) for delta in deltas]
            events.append(event("step.stop", index=index))
        return [*events, event("interaction.completed", interaction=whole), Event(name="done", text="[DONE]")]


class Ollama(Sample):
    name, model, _path, stream_form = "ollama", "llama3.2:3b", "/api/chat", "ndjson"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        return super().request(prompt, model=model, tools=tools) | {"stream": stream}

    def _value(self, text, calls, model, id):
        ending = {"done": True, "done_reason": "stop", "prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        return self._line(text or "", calls, model) | ending

    def _events(self, text, calls, model, id):
        lines = [self._line(piece, (), model) for piece in pieces(text)] + [
            self._line("", [call], model) for call in calls
        ]
        return map(Event, [*lines, self._value("", (), model, id)])

    def _line(self, text, calls, model):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": dict(call.arguments)}} for call in calls
            ]
        return {"model": model, "created_at": "2026-01-01T00:00:00Z", "message": message, "done": False}


class Bedrock(Sample):
    """Its answers name no model and have no id."""

    name, model, stream_form = "bedrock", "amazon.nova-lite-v1:0", "eventstream"

    def path(self, *, stream=False, model=None):
        return f"/model/{(model or self.model).replace(':', '%3A')}/{'converse-stream' if stream else 'converse'}"

    def request(self, prompt=PROMPT, *, stream=False, model=None, tools=False):
        offered = {"tools": [{"toolSpec": {"name": WEATHER.name, "inputSchema": {"json": PARAMETERS}}}]}
        return {"messages": [{"role": "user", "content": [{"text": prompt}]}]} | (
            {"toolConfig": offered} if tools else {}
        )

    def _value(self, text, calls, model, id):
        content = [] if text is None else [{"text": text}]
        content += [
            {"toolUse": {"toolUseId": call.id, "name": call.name, "input": dict(call.arguments)}} for call in calls
        ]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {
                "inputTokens": INPUT_TOKENS,
                "outputTokens": OUTPUT_TOKENS,
                "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
            "metrics": {"latencyMs": 210},
        }

    def _events(self, text, calls, model, id):
        whole = self._value(text, calls, model, id)
        events = [Event({"role": "assistant"}, "messageStart")]
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place, deltas = {"contentBlockIndex": index}, [{"text": piece} for piece in pieces(text)]
            if call := block.get("toolUse"):
                deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(call.pop("input")))]
                events.append(Event(place | {"start": block}, "contentBlockStart"))
            events += [Event(place | {"delta": delta}, "contentBlockDelta") for delta in deltas]
            events.append(Event(place, "contentBlockStop"))
        events.append(Event({"stopReason": whole["stopReason"]}, "messageStop"))
        return [*events, Event({"usage": whole["usage"], "metrics": whole["metrics"]}, "metadata")]


class Cohere(Sample):
    """Its answers name no model."""

    name, model, _path = "cohere", "command-a-03-2025", "/v2/chat"

    def _value(self, text, calls, model, id):
        message = {"role": "assistant"} | ({} if text is None else {"content": [{"type": "text", "text": text}]})
        if calls:
            message["tool_calls"] = [_function_call(call, call.json) for call in calls]
        usage = {"billed_units": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}}
        return {"id": id, "message": message, "finish_reason": "TOOL_CALL" if calls else "COMPLETE", "usage": usage}

    def _events(self, text, calls, model, id):
        def event(kind, index, **message):
            return typed(kind, index=index, delta={"message": message})

        whole = self._value(text, calls, model, id)
        events = [
            typed("message-start", id=id, delta={"message": {"role": "assistant", "content": [], "tool_calls": []}})
        ]
        if text is not None:
            events.append(event("content-start", 0, content={"type": "text", "text": ""}))
            events += [event("content-delta", 0, content={"text": piece}) for piece in pieces(text)]
            events.append(typed("content-end", index=0))
        for index, call in enumerate(calls):
            events.append(event("tool-call-start", index, tool_calls=_function_call(call, "")))
            events += [
                event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
                for piece in pieces(call.json)
            ]
            events.append(typed("tool-call-end", index=index))
        return [*events, typed("message-end", delta={"finish_reason": whole["finish_reason"], "usage": whole["usage"]})]


class TypeSafe(Sample):
    """It has no text, no tool calls and no stream, so it is not among SAMPLES."""

    name, model, _path = "typesafe", "jev-1", "/v1/systemone"

    def request(self, prompt="I was charged twice.", *, stream=False, model=None, tools=False):
        questions = {
            "angry": {"type": "noul", "instructions": "Is the customer angry?"},
            "team": {"type": "choice", "criteria": {"billing": None, "technical": None}},
            "urgency": {"type": "score", "criteria": ["low", "high"]},
        }
        return {"model": model or self.model, "state": prompt, "questions": questions}

    def _value(self, text, calls, model, id):
        answers = {
            "angry": {"type": "noul", "noul": 0.3},
            "team": {
                "type": "choice",
                "choice": "billing",
                "confidence": 0.8,
                "probabilities": {"billing": 0.9, "technical": 0.1},
            },
            "urgency": {
                "type": "score",
                "score": 0.75,
                "confidence": 0.5,
                "legend": {"0": "low", "1": "high"},
                "probabilities": {"0": 0.25, "1": 0.75},
            },
        }
        return {
            "model": model,
            "answers": answers,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }


SAMPLES = {kind.name: kind() for kind in (Chat, Responses, Anthropic, Gemini, Interactions, Ollama, Bedrock, Cohere)}
TYPESAFE = TypeSafe()
