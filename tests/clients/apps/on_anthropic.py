import asyncio
import json

from anthropic import Anthropic, AnthropicBedrock, AsyncAnthropic

REQUEST = {
    "model": "claude-haiku-4-5-20251001",
    "max_tokens": 64,
    "messages": [{"role": "user", "content": "Weather?"}],
}
seen = {}


async def in_a_loop():
    async with AsyncAnthropic() as client:
        seen["async"] = (await client.messages.create(**REQUEST)).to_dict()
        seen["async stream"] = [event.to_dict() async for event in await client.messages.create(**REQUEST, stream=True)]


client = Anthropic()
bedrock = AnthropicBedrock()
for name, messages in (("sync", client.messages), ("bedrock", bedrock.messages)):
    seen[name] = messages.create(**REQUEST).to_dict()
    seen[f"{name} stream"] = [event.to_dict() for event in messages.create(**REQUEST, stream=True)]
asyncio.run(in_a_loop())
print(json.dumps(seen))
