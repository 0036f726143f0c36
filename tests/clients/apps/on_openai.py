import asyncio
import json

from openai import AsyncAzureOpenAI, AsyncOpenAI, AzureOpenAI, OpenAI

CHAT = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": "Weather in Tromsø?"}]}
RESPONSE = {"model": "gpt-4o-2024-08-06", "input": "Weather in Tromsø?"}
FILE = {"file": ("notes.bin", bytes(range(256)) * 4), "purpose": "user_data"}
seen = {}


def calls(client, azure):
    return [
        ("chat", client.chat.completions.create, CHAT),
        ("responses", client.responses.create, RESPONSE),
        ("azure", azure.chat.completions.create, CHAT),
    ]


async def in_a_loop():
    async with AsyncOpenAI() as client, AsyncAzureOpenAI(api_version="2024-10-21") as azure:
        for name, create, request in calls(client, azure):
            seen[f"async {name}"] = (await create(**request)).to_dict()
            seen[f"async {name} stream"] = [event.to_dict() async for event in await create(**request, stream=True)]
        seen["async file"] = (await client.files.create(**FILE)).to_dict()


client = OpenAI()
azure = AzureOpenAI(api_version="2024-10-21")
for name, create, request in calls(client, azure):
    seen[name] = create(**request).to_dict()
    seen[f"{name} stream"] = [event.to_dict() for event in create(**request, stream=True)]
seen["file"] = client.files.create(**FILE).to_dict()
asyncio.run(in_a_loop())
print(json.dumps(seen))
