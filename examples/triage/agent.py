"""Answers a ticket, and looks up the order that it is about. It knows nothing of tapecheck."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

import openai
from app import MODEL

MOST_ROUNDS = 4
PROMPT = "You work in customer support. Answer in one polite sentence."
ORDERS = {1042: "shipped on Monday", 1043: "waiting for payment"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "look_up_order",
            "description": "Gives the status of an order.",
            "parameters": {
                "type": "object",
                "properties": {"order": {"type": "integer"}},
                "required": ["order"],
                "additionalProperties": False,
            },
        },
    }
]


@dataclass(frozen=True)
class Reply:
    text: str
    tool_results: list[str]


def answer(client: openai.OpenAI, ticket: str) -> Reply:
    """The SDK retries a 429 and raises on a 401, so neither needs code here."""
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    is_about_an_order = re.search(r"order \d+", ticket)
    results: list[str] = []
    for _ in range(MOST_ROUNDS):
        tools = {"tools": TOOLS, "tool_choice": "auto" if results else "required"} if is_about_an_order else {}
        completion = client.chat.completions.create(
            model=MODEL,
            temperature=0,
            max_tokens=60,
            messages=messages,
            **tools,
        )
        message = completion.choices[0].message
        if not message.tool_calls:
            return Reply(message.content, results)
        messages.append(message.to_dict())
        for call in message.tool_calls:
            results.append(run_tool(call.function.name, call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": results[-1]})
    raise RuntimeError(f"the model was still calling tools after {MOST_ROUNDS} rounds")


def run_tool(name: str, arguments: str) -> str:
    """A mistake of the model's goes back to it as the result, so that it can do better."""
    if name != "look_up_order":
        return f"Error: there is no tool {name}."
    try:
        order = int(json.loads(arguments)["order"])
    except (ValueError, KeyError, TypeError):
        return 'Error: give the arguments as {"order": NUMBER}.'
    return f"Order {order} is {ORDERS.get(order, 'unknown')}."
