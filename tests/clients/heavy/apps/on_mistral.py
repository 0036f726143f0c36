import json
import os

from mistralai.client import Mistral

client = Mistral(server_url=os.environ["BASE_URL"] + "/mistral" if "BASE_URL" in os.environ else None)
ask = {"model": "m1", "messages": [{"role": "user", "content": "Weather?"}]}
pieces = [event.data.choices[0].delta.content or "" for event in client.chat.stream(**ask)]
print(json.dumps({"plain": client.chat.complete(**ask).choices[0].message.content, "stream": pieces}))
