import json

import cohere

client = cohere.ClientV2()
ask = {"model": "m1", "messages": [{"role": "user", "content": "Weather?"}]}
pieces = [event.delta.message.content.text for event in client.chat_stream(**ask) if event.type == "content-delta"]
print(json.dumps({"plain": client.chat(**ask).message.content[0].text, "stream": pieces}))
