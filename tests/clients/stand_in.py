"""Every provider on one loopback port. It serves only the paths that the real ones have, and asks for the key."""

import base64
import hashlib
import json
import re
from urllib.parse import parse_qs, urlsplit

from tapecheck.wire.body import Body
from tapecheck.wire.event import Event
from tests.clients.sigv4 import signed_region
from tests.support.provider import JSON, Reply
from tests.support.samples import CONTENT_TYPES, SAMPLES, TYPESAFE

KEY = "made-up-provider-key-0003"
_DIALECTS = {
    r"(/openai)?/v1/chat/completions|/openai/deployments/[^/]+/chat/completions": "chat",
    r"/v1/responses": "responses",
    r"/v1/messages|/model/[^/]+/invoke": "anthropic",
    r"/v1(beta)?/models/[^/]+:(generate|streamGenerate)Content": "gemini",
    r"/v1(beta)?/interactions": "interactions",
    r"/api/chat": "ollama",
    r"/model/[^/]+/converse(-stream)?": "bedrock",
    r"/v2/chat": "cohere",
}


class StandIn:
    """A script for a Provider. `renamed` maps the names of fields to those that its answers have instead."""

    def __init__(self, renamed=()):
        self._renamed = dict(renamed)
        self._uploads = {}

    def __call__(self, request):
        url = urlsplit(request.target)
        if not _is_let_in(request):
            return Reply({"message": "wrong key or signature"}, 403)
        if url.path.startswith("/upload/"):
            return self._resumable_upload(request, url)
        if url.path == "/v1/files":
            head = {"id": "file-a1", "object": "file", "created_at": 1767225600, "status": "processed"}
            return head | {"bytes": len(request.body), "filename": "notes.bin", "purpose": "user_data"}
        if url.path == "/v1/systemone":
            return TYPESAFE.value()
        if url.path.endswith("/invoke-with-response-stream"):
            payloads = (json.dumps(event.data).encode() for event in SAMPLES["anthropic"].events())
            events = [Event({"bytes": base64.b64encode(payload).decode()}, "chunk") for payload in payloads]
            return Reply(
                [Body("eventstream", events).encode()], headers=[("Content-Type", CONTENT_TYPES["eventstream"])]
            )
        name = next((name for path, name in _DIALECTS.items() if re.fullmatch(path, url.path)), None)
        if name is None:
            return Reply({"message": f"no such path: {url.path}"}, 404)
        is_stream = "stream" in url.path or bool(request.json().get("stream"))
        raw, content_type = SAMPLES[name].answer(stream=is_stream)
        for old, new in self._renamed.items():
            raw = raw.replace(f'"{old}"'.encode(), f'"{new}"'.encode())
        pieces = [raw[start : start + 100] for start in range(0, len(raw), 100)]
        return Reply(pieces if is_stream else raw, headers=[("Content-Type", content_type)])

    def _resumable_upload(self, request, url):
        command = request.header("x-goog-upload-command")
        if command == "start":
            name = f"upload-{len(self._uploads)}-Zk3vQ8mW"
            self._uploads[name] = b""
            link = f"http://{request.header('host')}{url.path}?upload_id={name}&upload_protocol=resumable"
            return Reply(headers=[("X-Goog-Upload-URL", link), ("X-Goog-Upload-Status", "active")])
        name = parse_qs(url.query)["upload_id"][0]
        self._uploads[name] += request.body
        if "finalize" not in command:
            return Reply(headers=[("X-Goog-Upload-Status", "active")])
        content = self._uploads[name]
        file = {"name": "files/a1", "sizeBytes": str(len(content)), "sha256Hash": hashlib.sha256(content).hexdigest()}
        return Reply({"file": file}, headers=[*JSON, ("X-Goog-Upload-Status", "final")])


def _is_let_in(request):
    if request.target.startswith("/model/"):
        return bool(signed_region(request))
    keys = [
        value for name in ("authorization", "x-api-key", "api-key", "x-goog-api-key") for value in request.all(name)
    ]
    return "upload_id=" in request.target or KEY in keys or f"Bearer {KEY}" in keys
