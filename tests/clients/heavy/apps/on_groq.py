import json

from groq import Groq

client = Groq()
create = client.chat.completions.create
ask = {"model": "m1", "messages": [{"role": "user", "content": "Weather?"}]}
pieces = [chunk.choices[0].delta.content for chunk in create(**ask, stream=True)]
print(json.dumps({"plain": create(**ask).choices[0].message.content, "stream": pieces}))
