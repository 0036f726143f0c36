"""A cassette as the text of its file, laid out for review in a pull request."""

from __future__ import annotations

import base64
import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from orjson import Fragment

from tapecheck.cassette import formats
from tapecheck.cassette.audio import joined_audio
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.marks import SIGN
from tapecheck.cassette.packing import RequestPacker, packed
from tapecheck.model.interaction import Headers, Interaction
from tapecheck.wire.body import Body
from tapecheck.wire.escapes import USUAL
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json, dumps
from tapecheck.wire.layout import Layout
from tapecheck.wire.messages import Message

Files = dict[str, bytes]  # large binary bodies, by file name
_LARGEST_INLINE = 4096
_WORTH_PACKING = 4096  # bytes of a line, which nobody reads
_EVENT_LINES = b"\n" + b" " * 10
# Strings hold no raw line break, so this can only match an array of numbers, such as an embedding.
_NUMBER_COLUMN = re.compile(rb"\[\n(?: +-?\d[\d.eE+-]*+,\n){3,}+ +-?\d[\d.eE+-]*+\n *\]")


def cassette_text(cassette: Cassette, files: Files) -> bytes:
    document: dict[str, Json] = {"version": formats.NEWEST}
    if oldest := cassette.oldest:
        document["checked"] = oldest.isoformat()
    if hosts := cassette.hosts:
        document["hosts"] = sorted(hosts)
    if cassette.has_sockets:
        document["has_sockets"] = True
    document["interactions"] = _packed_calls(cassette.interactions, files)
    text = dumps(document, indent=True, newline=True)
    return _NUMBER_COLUMN.sub(lambda match: match[0].translate(None, b" \n"), text)


def _packed_calls(interactions: Sequence[Interaction], files: Files) -> list[Json]:
    calls = [stored_interaction(interaction, files, _EVENT_LINES) for interaction in interactions]
    if len(calls) == 1:  # as most cassettes are, and nothing can refer to it
        _pack(calls[0], packed)
        return calls
    packer, by_id = RequestPacker(), dict(zip(_ids(calls), calls, strict=True))
    for id_, call in by_id.items():
        _pack(call, partial(packer.pack, id_))
    return [{"id": id_} | call if id_ in packer.referred_to else call for id_, call in by_id.items()]


def _ids(calls: list[Json]) -> Iterator[str]:
    """Made from the answers, so that neither an edited prompt nor a call that is put in between changes them."""
    seen: Counter[str] = Counter()
    for call in calls:
        digest = hashlib.sha256(dumps(call["response"])).hexdigest()[:6]
        seen[digest] += 1
        yield digest if seen[digest] == 1 else f"{digest}-{seen[digest]}"


def _pack(call: Json, pack_request: Callable[[Json], Json]) -> None:
    for message, pack in ((call["request"], pack_request), (call["response"], packed)):
        if "json" in message:
            message["json"] = pack(message["json"])


class LineWriter:
    """Gives the calls of a file that grows by one line for each. `CallReader.call_in_line` reads them."""

    def __init__(self) -> None:
        self._packer = RequestPacker()
        self._count = 0

    def start_over(self) -> None:
        """No later text refers to any that was given so far."""
        self._packer = RequestPacker()

    def text_of(self, interaction: Interaction, files: Files) -> bytes:
        """A later text may refer to this one, so if it is left out of the file, call `start_over`."""
        self._count += 1
        call = {"version": formats.NEWEST, "id": str(self._count)} | stored_interaction(interaction, files)
        if len(text := dumps(call)) < _WORTH_PACKING and f'"{SIGN}'.encode() not in text:
            return text
        del text  # it may be huge
        _pack(call, partial(self._packer.pack, str(self._count)))
        return dumps(call)


def fingerprint(interaction: Interaction) -> bytes:
    """Equal for interactions that a file would hold alike."""
    return hashlib.sha256(dumps(stored_interaction(interaction, {}))).digest()


def file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.bin"


def stored_interaction(interaction: Interaction, files: Files, indent: bytes = b"") -> dict[str, Json]:
    """With its JSON bodies whole, and no marks in them. `indent` stands before each event of a stream."""
    request, response = interaction.request, interaction.response
    stored = _present(
        recorded=interaction.recorded.isoformat(),
        kept_answer=interaction.kept_answer or None,
        model=interaction.model,
        origin=interaction.origin,
        host=interaction.host,
        first_byte_ms=interaction.first_byte_ms or None,
        total_ms=interaction.total_ms or None,
    )
    sent = _present(method=request.method, path=request.path, query=request.query or None)
    stored["request"] = sent | _headers(request.headers) | _body(request.body, files, indent)
    got = _present(status=response.status, escapes=None if response.body.escapes == USUAL else response.body.escapes)
    if layout := response.body.layout:
        got["layout"] = {name: value for name, value in layout._asdict().items() if value != getattr(Layout(), name)}
    stored["response"] = got | _headers(response.headers) | _body(response.body, files, indent)
    for side, message in (("request", request), ("response", response)) if interaction.audio else ():
        if sound := joined_audio(message.body, interaction.audio or {}):
            stored[side]["audio"] = name = file_name(sound)
            files[name] = sound
    return stored


def _present(**members: Json) -> dict[str, Json]:
    return {key: value for key, value in members.items() if value is not None}


def _headers(headers: Headers) -> dict[str, Json]:
    stored: dict[str, Json] = dict(sorted(headers))
    if len(stored) < len(headers):  # a name is repeated
        grouped: dict[str, list[str]] = {}
        for name, value in headers:
            grouped.setdefault(name, []).append(value)
        stored |= {name: values for name, values in grouped.items() if len(values) > 1}
    return {"headers": stored} if stored else {}


def _body(body: Body, files: Files, indent: bytes = b"") -> dict[str, Json]:
    content = body.content
    match body.form:
        case "empty":
            return {}
        case "json" | "form":
            return {body.form: content}
        case "text":
            return {"text": content.splitlines(keepends=True) if "\n" in content.rstrip("\n") else content}
        case "binary" if len(content) <= _LARGEST_INLINE:
            return {"base64": base64.b64encode(content).decode()}
        case "binary":
            name = file_name(content)
            files[name] = content
            return {"file": name}
        case "multipart":
            parts = [{"headers": part.headers} | _body(part.body, files) for part in content]
            return {"boundary": body.separator, "multipart": parts}
        case _:
            newline = None if body.separator == "\n" else body.separator
            return _present(newline=newline) | {body.form: _events(content, indent)}


def _events(events: Iterable[Event], indent: bytes) -> Fragment:
    """Written one by one, so that a long stream is never in memory as values."""
    array = io.BytesIO()
    for event in events:
        array.write((b"," if array.tell() else b"[") + indent + dumps(_event(event)))
    array.write(indent[:-2] + b"]" if array.tell() else b"[]")
    return Fragment(array.getvalue())


def _event(event: Event) -> dict[str, Json]:
    if event.is_filler:
        return {"raw": (event.before or "") + (event.after or "")}
    return (_timing(event) if isinstance(event, Message) else {}) | _present(
        event=event.name,
        data=event.data if event.text is None else None,
        text=event.text,
        before=event.before,
        after=event.after,
        headers=event.headers,
        wrapper=event.wrapper,
    )


def _timing(message: Message) -> dict[str, Json]:
    return _present(due=message.due, due_audio=message.due_audio or None, binary=message.is_binary or None)
