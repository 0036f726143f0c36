"""The demo's app. Like many real ones, it would not notice if the token count went missing."""

import json
import os
import urllib.request


def main() -> None:
    ticket = "I was charged twice this month."
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "demo-1", "messages": [{"role": "user", "content": ticket}]}).encode(),
        {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
    )
    with urllib.request.urlopen(request) as response:
        answer = json.load(response)
    department, tokens = answer["choices"][0]["message"]["content"], answer["usage"].get("prompt_tokens", 0)
    print(f"app: {ticket!r} goes to {department} ({tokens} prompt tokens)")


if __name__ == "__main__":
    main()
