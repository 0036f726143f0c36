"""A stand-in for a chat API, which can be told to rename a field."""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import AsyncIterator

from aiohttp import web


@contextlib.asynccontextmanager
async def stand_in(tokens_field: str = "prompt_tokens") -> AsyncIterator[str]:
    """Serves on a free loopback port, and gives its base URL."""

    async def answer(request: web.BaseRequest) -> web.Response:
        asked = await request.json()
        ticket = asked["messages"][-1]["content"]
        message = {"role": "assistant", "content": "billing" if "charged" in ticket else "technical"}
        words = len(ticket.split())
        return web.json_response(
            {
                "id": f"chatcmpl-{uuid.uuid4().hex[:12]}",
                "object": "chat.completion",
                "created": int(time.time()),
                "model": asked["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {tokens_field: words, "completion_tokens": 1, "total_tokens": words + 1},
            }
        )

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
