import asyncio
import json

from pydantic_ai import Agent


async def main():
    seen = {"cohere": (await Agent("cohere:command-a-03-2025").run("Weather?")).output}  # it cannot stream
    for model in (
        "openai-chat:gpt-4o",
        "openai-responses:gpt-4o",
        "anthropic:claude-haiku-4-5",
        "google:gemini-2.5-flash",
    ):
        agent = Agent(model)
        seen[model] = (await agent.run("Weather?")).output
        async with agent.run_stream("Weather?") as run:
            seen[f"{model} stream"] = [piece async for piece in run.stream_text(delta=True, debounce_by=None)]
    print(json.dumps(seen))


asyncio.run(main())
