"""The calls that every server is given: 1 KB each way, and distinct for each number."""

import json

PATH = "/v1/chat/completions"
SYSTEM = "You sort support tickets into departments, and say how urgent each one is. " * 5
SENTENCE = "The customer was charged twice for March and would like one of the payments back. "
HEAD = {"id": "chatcmpl-9f8e7d6c5b4a", "created": 1800000000, "model": "m-1"}


def question(number: int) -> str:
    return f"Ticket {number:07}: {SENTENCE * 6}"


def mark(number: int) -> str:
    """What the right answer holds, and no other."""
    return f"Answer {number:07}."


def request(number: int, **fields: object) -> bytes:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(number)}]
    return json.dumps({"model": "m-1", "messages": messages, **fields}, separators=(",", ":")).encode()


def answer_text(number: int) -> str:
    return f"{mark(number)} {SENTENCE * 9}"


def answer(number: int, text: str | None = None) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", "content": text or answer_text(number)}}
    usage = {"prompt_tokens": 210, "completion_tokens": 150, "total_tokens": 360}
    body = {"object": "chat.completion", "choices": [choice | {"finish_reason": "stop"}], "usage": usage}
    return json.dumps(HEAD | body, separators=(",", ":")).encode()


def stream(number: int, events: int) -> list[bytes]:
    def event(delta: dict[str, str], finish: str | None = None) -> bytes:
        body = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        return b"data: %s\n\n" % json.dumps(HEAD | body, separators=(",", ":")).encode()

    middle = [event({"content": f" word{index}"}) for index in range(events - 3)]
    return [event({"role": "assistant", "content": mark(number)}), *middle, event({}, "stop"), b"data: [DONE]\n\n"]
