"""What checking one production call costs, as a multiple of a bare `json.loads` of its answer.

python benchmarks/contract_check.py
"""

import json
import platform
import sys
import tempfile
import time
import timeit
from pathlib import Path

import tapecheck

TARGET = 20
CONFIG = """
[[contract]]
name = "triage"
when = { path = "*/chat/completions" }
depends_on = ["$.response.usage.total_tokens"]
checks = [
  { at = "$.request.temperature", equals = 0 },
  { at = "$.output", keys = ["ticket_id", "summary", "department", "probabilities", "urgency"] },
  { at = "$.output.ticket_id", occurs_in = "$.input" },
  { at = "$.output.ticket_id", matches = '^T-\\d+$' },
  { at = "$.output.summary", shorter_than = "$.input" },
  { at = "$.output.summary", excludes = ["guaranteed"] },
  { at = "$.output.department", one_of = ["billing", "technical"] },
  { at = "$.output.urgency", between = [0, 2] },
  { at = "$.output.probabilities", sums_to = 1, tolerance = 0.02 },
  { at = "$.output.department", argmax_of = "$.output.probabilities" },
]
"""
SENTENCE = "The customer was charged twice for March and would like one payment back. "
REQUEST = {
    "model": "gpt-4o",
    "temperature": 0,
    "messages": [
        {"role": "system", "content": "Triage the ticket. Answer in JSON."},
        {"role": "user", "content": "Ticket T-1042: " + SENTENCE * 20},
    ],
}
OUTPUT = {
    "ticket_id": "T-1042",
    "summary": SENTENCE * 16,
    "department": "billing",
    "probabilities": {"billing": 0.9, "technical": 0.1},
    "urgency": 1,
}
MESSAGE = {"role": "assistant", "content": json.dumps(OUTPUT), "refusal": None, "annotations": []}
RESPONSE = {
    "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
    "object": "chat.completion",
    "created": 1767225600,
    "model": "gpt-4o-2024-08-06",
    "choices": [{"index": 0, "message": MESSAGE, "logprobs": None, "finish_reason": "stop"}],
    "usage": {
        "prompt_tokens": 330,
        "completion_tokens": 290,
        "total_tokens": 620,
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {
            "reasoning_tokens": 0,
            "audio_tokens": 0,
            "accepted_prediction_tokens": 0,
            "rejected_prediction_tokens": 0,
        },
    },
    "service_tier": "default",
    "system_fingerprint": "fp_0123456789",
}


def main() -> int:
    from openai.types.chat import ChatCompletion

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "tapecheck.toml")
        config.write_text(CONFIG)
        checker = tapecheck.Checker(config)
    raw, sdk_object = json.dumps(RESPONSE), ChatCompletion.model_validate(RESPONSE)
    for response in (RESPONSE, sdk_object):
        result = checker.check(REQUEST, response)
        assert result.ok and result.contracts == ("triage",), result

    work = {
        "json.loads": lambda: json.loads(raw),
        "check, dict": lambda: checker.check(REQUEST, RESPONSE),
        "check, SDK object": lambda: checker.check(REQUEST, sdk_object),
    }
    # In turns, so that a busy spell of the machine does not fall on one of them alone.
    rounds = [[timeit.timeit(task, number=200, timer=time.process_time) for task in work.values()] for _ in range(50)]
    best = [min(times) / 200 for times in zip(*rounds, strict=True)]
    print(f"Python {platform.python_version()}, {len(raw):,} bytes of answer, ten checks, best of 50 rounds of 200")
    for name, seconds in zip(work, best, strict=True):
        print(f"{name:<18} {seconds * 1e6:6.1f} µs CPU {seconds / best[0]:5.1f}x")
    return 0 if max(best) / best[0] < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
