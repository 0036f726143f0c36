import json

import ollama

client = ollama.Client()
ask = {"model": "llama3.2:3b", "messages": [{"role": "user", "content": "Weather?"}]}
pieces = [part.message.content for part in client.chat(**ask, stream=True)]
print(json.dumps({"plain": client.chat(**ask).message.content, "stream": pieces}))
