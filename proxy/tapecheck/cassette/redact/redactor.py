"""The only way from a live call to one that may be stored, logged or reported."""

from __future__ import annotations

import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from multidict import MultiMapping

from tapecheck.cassette.exchange import Exchange, LiveRequest
from tapecheck.cassette.limits import Limits
from tapecheck.cassette.redact import patterns, places
from tapecheck.cassette.redact.bodies import redact_body, redact_fields
from tapecheck.cassette.redact.headers import HeaderFilter, cookie_secret, credentials_in
from tapecheck.cassette.redact.known import KnownSecrets, is_worth_hiding
from tapecheck.cassette.redact.places import REDACTED
from tapecheck.cassette.redact.prompts import Digester
from tapecheck.cassette.redact.scrubber import Scrubber
from tapecheck.cassette.redact.selection import Selection
from tapecheck.cassette.redact.settings import RedactSettings
from tapecheck.dialects import streams_an_array
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.model.interaction import Headers, Interaction, Request, Response
from tapecheck.model.paths import JsonPath
from tapecheck.wire.body import Body, decode, media_type
from tapecheck.wire.compression import decompress, too_large

_REMEMBERED_IDS = 10_000
_SENT = ("request", "input")


class Redactor:
    """One for each run, since a credential that one call carried is removed from all later ones."""

    def __init__(
        self,
        settings: RedactSettings | None = None,
        limits: Limits | None = None,
        keys: Iterable[str] = (),
        mask: Callable[[str], str] = str,
    ) -> None:
        self.settings = settings or RedactSettings()
        self._limits = limits or Limits()
        self._mask = mask
        self._paths = [JsonPath(text) for text in self.settings.paths]
        self._headers = HeaderFilter(self.settings.keep_headers)
        user_patterns = [(f"personal data ({kind})", patterns.PERSONAL[kind]) for kind in self.settings.personal]
        user_patterns += [("a [redact] pattern", patterns.matches_of(re.compile(p))) for p in self.settings.patterns]
        self.scrubber = Scrubber(KnownSecrets(keys), user_patterns)
        # What was taken out of answers must also leave the requests that send it back, or replay would not match.
        self._selected_in_answers: deque[str] = deque(maxlen=256)
        self._tracing_ids: OrderedDict[str, None] = OrderedDict()

    def text(self, text: str) -> str:
        """For anything else that is written: a name, an error's message."""
        return self.scrubber.text(text)

    def request(self, live: LiveRequest) -> Request:
        """Raises BodyError if the body cannot be read. Prompts are still in the clear: see `stored_request`."""
        return self.request_again(self._decoded_request(live))

    def interaction(self, exchange: Exchange) -> Interaction:
        """Raises BodyError if a body cannot be read. Prompts are still in the clear: see `stored`."""
        return self.view(exchange).interaction

    def view(self, exchange: Exchange) -> View:
        """The same as a view, which has already read the answer."""
        request = self._decoded_request(exchange.request)
        body = self.decoded(exchange.body, exchange.headers, streams_an_array(request.path))
        if body.form == "binary" and media_type(exchange.headers.get("content-type", "")) == "text/event-stream":
            raise BodyError("it is an event stream that is not UTF-8, so its events cannot be searched for secrets")
        response = Response(exchange.status, _lowered(exchange.headers), body)
        times = exchange.first_byte_ms, exchange.total_ms
        call = self._redacted(Interaction(request, response, exchange.recorded, None, exchange.origin, *times))
        view = View(call)
        view.interaction = replace(call, model=view.answer.model and _printable(view.answer.model))
        return view

    def again(self, interaction: Interaction) -> Interaction:
        """Today's rules on a stored interaction."""
        return self.stored(self._redacted(interaction))

    def request_again(self, request: Request) -> Request:
        return self._request(request, self._selection(request))

    def stored_request(self, request: Request) -> Request:
        """The request as cassettes hold it and as it is matched."""
        return replace(request, body=Digester(self._mask).request(request.body)) if self.settings.prompts else request

    def stored(self, call: Interaction) -> Interaction:
        """The interaction as cassettes hold it."""
        if not self.settings.prompts:
            return call
        digester, body = Digester(self._mask), call.response.body
        request = replace(call.request, body=digester.request(call.request.body))
        if body.form == "json":
            body = Body("json", digester.echoes(body.content))
        elif body.is_stream:
            events = [(event, digester.echoes(event.data)) for event in body.content]
            body = replace(
                body, content=[e if data == e.data else replace(e, data=data, text=None) for e, data in events]
            )
        return replace(call, request=request, response=replace(call.response, body=body))

    def _decoded_request(self, live: LiveRequest) -> Request:
        path, _, query = _printable(live.target).partition("?")
        headers = _lowered(live.headers)
        self.scrubber.known.learn(credentials_in(headers))
        return Request(live.method, path, query, headers, self.decoded(live.body, live.headers))

    def decoded(self, raw: bytes, headers: MultiMapping[str], array_is_stream: bool = False) -> Body:
        """Within the limits, and not yet redacted."""
        if len(raw) > self._limits.max_body_bytes:
            raise too_large(self._limits.max_body_bytes)
        plain = decompress(raw, ",".join(headers.getall("content-encoding", ())), self._limits.max_body_bytes)
        content_type = headers.get("content-type", "")
        return decode(plain, content_type, array_is_stream=array_is_stream, max_depth=self._limits.max_depth)

    def _redacted(self, call: Interaction) -> Interaction:
        response, selection = call.response, self._selection(call.request)
        request = self._request(call.request, selection)
        if self._paths:
            of_request = set(selection.values)
            document = {key: part for key, part in View(call).document.items() if key not in _SENT}
            selection.select(self._paths, document, {"response": response.body})
            self._selected_in_answers.extend(selection.values - of_request)
        cookies = [cookie_secret(value.partition(";")[0]) for name, value in response.headers if name == "set-cookie"]
        self.scrubber.known.learn(filter(None, cookies))
        scrubber = self._scrubber(selection)
        body = redact_body(selection.blank("response", response.body), scrubber, self._learn)
        response = Response(response.status, self._headers.of_response(response.headers, scrubber), body)
        return replace(call, request=request, response=response, model=call.model and scrubber.text(call.model))

    def _selection(self, request: Request) -> Selection:
        selection = Selection()
        if self._paths:
            view = View(Interaction(request, Response(0)))
            sent = {key: part for key, part in view.document.items() if key in _SENT}
            selection.select(self._paths, sent, {"request": request.body})
            if any(path.names == ("input",) for path in self._paths):
                selection.values.update(turn.text for turn in view.turns if turn.role in ("user", "tool") and turn.text)
        return selection

    def _request(self, request: Request, selection: Selection) -> Request:
        scrubber = self._scrubber(selection)
        # The query goes first, since a key in it may stand in the body too.
        query = request.query and redact_fields(request.query, scrubber, self._learn)
        body = redact_body(selection.blank("request", request.body), scrubber, self._learn)
        path = "/".join(REDACTED if part in self._tracing_ids else part for part in request.path.split("/"))
        headers = self._headers.of_request(request.headers, scrubber)
        return Request(request.method, scrubber.text(path), query, headers, body)

    def _scrubber(self, selection: Selection) -> Scrubber:
        if not self._paths:
            return self.scrubber
        values = frozenset(selection.values.union(self._selected_in_answers))
        return replace(self.scrubber, selected_values=values, selected_keys=frozenset(selection.keys))

    def _learn(self, name: str, values: list[str]) -> None:
        if places.is_credential_parameter(name):
            self.scrubber.known.learn([*values, *(value.partition("Bearer ")[2] for value in values)])
        elif places.is_secret(name):  # some APIs poll a job under its request id
            self._tracing_ids.update(dict.fromkeys(filter(is_worth_hiding, values)))
            while len(self._tracing_ids) > _REMEMBERED_IDS:
                self._tracing_ids.popitem(last=False)


def _lowered(headers: MultiMapping[str]) -> Headers:
    return tuple((name.lower(), _printable(value)) for name, value in headers.items())


def _printable(text: str) -> str:
    """Bytes that were not UTF-8 arrive as surrogates, which no file can hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
