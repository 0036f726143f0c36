"""Sorts support tickets and drafts a first reply. It knows nothing of tapecheck."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

import anthropic
import openai

MODEL = "smollm2-135m-instruct"
DEPARTMENTS = ("billing", "technical", "account")
TRIAGE_PROMPT = (
    "You sort support tickets. Payments, invoices and refunds are billing. "
    "Errors, crashes and slowness are technical. Logins, passwords and profiles are account."
)
TRIAGE_SCHEMA = {
    "type": "object",
    "properties": {"department": {"type": "string", "enum": list(DEPARTMENTS)}, "urgent": {"type": "boolean"}},
    "required": ["department", "urgent"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Triage:
    department: str
    urgent: bool
    tokens: int


def triage(client: openai.OpenAI, ticket: str) -> Triage:
    completion = client.chat.completions.create(
        model=MODEL,
        temperature=0,
        max_tokens=40,
        messages=[{"role": "system", "content": TRIAGE_PROMPT}, {"role": "user", "content": ticket}],
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "triage", "strict": True, "schema": TRIAGE_SCHEMA},
        },
    )
    verdict = json.loads(completion.choices[0].message.content)
    return Triage(verdict["department"], verdict["urgent"], completion.usage.total_tokens)


def draft_reply(client: anthropic.Anthropic, ticket: str) -> Iterator[str]:
    """Gives the reply piece by piece, for an agent who watches it being written."""
    with client.messages.stream(
        model=MODEL,
        max_tokens=40,
        system="You work in customer support. Answer the ticket in one polite sentence.",
        messages=[{"role": "user", "content": ticket}],
    ) as stream:
        yield from stream.text_stream
