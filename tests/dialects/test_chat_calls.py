from tapecheck.dialects.base import ToolCall
from tapecheck.dialects.chat import calls_in


def test_a_blank_custom_call_beside_a_function_call_is_passed_over():
    call = {"id": "c1", "custom": {"name": "", "input": ""}, "function": {"name": "weather", "arguments": "{}"}}
    assert calls_in({"tool_calls": [call]}) == (ToolCall("c1", "weather", {}),)
