"""Asks what was never recorded, and swallows the errors."""

import json

import anthropic
import openai

REQUEST = {"model": "m1", "max_tokens": 64, "messages": [{"role": "user", "content": "Weather in Bergen?"}]}
seen = {}
for sdk, create in (
    (openai, openai.OpenAI().chat.completions.create),
    (anthropic, anthropic.Anthropic().messages.create),
):
    for stream in (False, True):
        try:
            create(**REQUEST, **({"stream": True} if stream else {}))
        except sdk.BadRequestError as error:
            seen[sdk.__name__ + " stream" * stream] = str(error)
print(json.dumps(seen))
