"""A scripted provider on loopback. It is not built on aiohttp, so it shows what really crosses the wire."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JSON = [("Content-Type", "application/json")]
SSE = [("Content-Type", "text/event-stream")]


@dataclass
class Message:
    """What one side received."""

    headers: list
    body: bytes
    status: int = 0
    method: str = ""
    target: str = ""

    def all(self, name):
        return [value for key, value in self.headers if key.lower() == name]

    def header(self, name):
        return next(iter(self.all(name)), None)

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    """`body` is bytes, a JSON object, or an iterable of chunks, each sent as it is produced."""

    body: object = b""
    status: int = 200
    headers: list = field(default_factory=lambda: list(JSON))
    cut: bool = False  # drop the connection instead of ending the body
    delay: float = 0.0  # before the headers


def chat(text="Hello.", tool_calls=None, **fields):
    """An unstreamed chat completion. tests.support.samples has every dialect."""
    message = {"role": "assistant", "content": text} | ({"tool_calls": tool_calls} if tool_calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool_calls else "stop"}
    usage = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}
    head = {"id": "chatcmpl-a1", "object": "chat.completion", "created": 1800000000, "model": "m1"}
    return head | {"choices": [choice], "usage": usage} | fields


def chat_chunks(*pieces, done=True):
    """The events of a streamed chat completion."""
    head = {"id": "chatcmpl-a1", "object": "chat.completion.chunk", "created": 1800000000, "model": "m1"}
    choices = [{"index": 0, "delta": {"content": piece}, "finish_reason": None} for piece in pieces]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [json.dumps(head | {"choices": [choice]}, ensure_ascii=False) for choice in choices]
    return [f"data: {event}\n\n".encode() for event in ([*events, "[DONE]"] if done else events)]


def ask(prompt="Hi", **fields):
    return {"model": "m1", "messages": [{"role": "user", "content": prompt}]} | fields


class Provider:
    """`script` takes a Message and gives a Reply, or just a Reply's body. `seen` holds the requests."""

    def __init__(self, script=lambda request: chat(), tls=None):
        self.script = script
        self.seen = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def answers(self, *replies):
        """These in turn, then the last one again."""
        waiting = list(replies)
        self.script = lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Message(self.headers.items(), body, method=self.command, target=self.requestline.split()[1])
        self.server.provider.seen.append(request)
        reply = self.server.provider.script(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        content = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
        time.sleep(reply.delay)
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        self.close_connection = reply.cut
        if ("Connection", "close") in reply.headers:  # the body has no length, and ends with the connection
            self.close_connection = True
            self.end_headers()
            self.wfile.write(content)
            return
        if isinstance(content, bytes):
            if reply.status not in (204, 304):
                self.send_header("Content-Length", str(len(content) + reply.cut))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, content):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not reply.cut:
            self.wfile.write(b"0\r\n\r\n")
