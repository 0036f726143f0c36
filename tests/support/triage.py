"""A ticket, an answer to it, and a contract that the answer keeps."""

import json
import tomllib

from tapecheck.contract.contracts import Contract, Contracts

TICKET = "Ticket T-1042: I was charged twice for March, and I would like one of the two payments back."
OUTPUT = {
    "ticket_id": "T-1042",
    "summary": "Charged twice.",
    "department": "billing",
    "probabilities": {"billing": 0.9, "technical": 0.1},
    "urgency": 1,
}
CONFIG = """
[[contract]]
name = "triage"
when = { path = "*/chat/completions" }
depends_on = ["$.response.usage.total_tokens"]
checks = [
  { at = "$.request.temperature", equals = 0 },
  { at = "$.output", keys = ["ticket_id", "summary", "department", "probabilities", "urgency"] },
  { at = "$.output.ticket_id", occurs_in = "$.input" },
  { at = "$.output.summary", shorter_than = "$.input" },
  { at = "$.output.summary", excludes = ["guaranteed"] },
  { at = "$.output.department", one_of = ["billing", "technical"] },
  { at = "$.output.urgency", between = [0, 2] },
  { at = "$.output.probabilities", sums_to = 1, tolerance = 0.02 },
  { at = "$.output.department", argmax_of = "$.output.probabilities" },
]
"""
TABLE = tomllib.loads(CONFIG)["contract"][0]


def text(**changes):
    return json.dumps(OUTPUT | changes)


def request(sample, *, stream=False, **changes):
    return sample.request(TICKET, stream=stream) | {"temperature": 0} | changes


def call(sample, answer=None, *, stream=False, **request_changes):
    said = (sample.events if stream else sample.value)(text() if answer is None else answer)
    return sample.carrying(said, request=request(sample, stream=stream, **request_changes))


def contracts(*tables):
    return Contracts([Contract.model_validate({"name": f"c{number}"} | table) for number, table in enumerate(tables)])
