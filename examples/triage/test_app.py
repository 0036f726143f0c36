"""Run with `tapecheck replay -- pytest examples`. They hold for live answers too, so verify can run them."""

import anthropic
import openai
import pytest
from app import DEPARTMENTS, draft_reply, triage


@pytest.mark.parametrize(
    "ticket",
    ["I was charged twice, please refund one payment.", "The app crashes with an error when I export a report."],
)
def test_a_ticket_is_sent_to_a_department(ticket):
    result = triage(openai.OpenAI(), ticket)
    assert result.department in DEPARTMENTS
    assert isinstance(result.urgent, bool)
    assert result.tokens > 0


def test_a_reply_arrives_in_pieces():
    pieces = list(draft_reply(anthropic.Anthropic(), "Where can I download my invoice?"))
    assert len(pieces) > 1
    assert "".join(pieces).strip()
