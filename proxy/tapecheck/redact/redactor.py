"""The only way from a live call to one that may be stored, logged or reported."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from multidict import MultiMapping

from tapecheck.dialects import dialect_of, streams_an_array
from tapecheck.dialects.view import View
from tapecheck.errors import BodyError
from tapecheck.model.exchange import Exchange, LiveRequest
from tapecheck.model.interaction import Headers, Interaction, Request, Response
from tapecheck.model.lazy import lazy
from tapecheck.model.limits import Limits
from tapecheck.model.paths import JsonPath
from tapecheck.model.values import REDACTED
from tapecheck.redact import blanks, names, places
from tapecheck.redact.bodies import redact_body, redact_fields, redact_segment, without_issued_secrets
from tapecheck.redact.exemptions import Exemptions
from tapecheck.redact.headers import cookies_in, credentials_in, secrets_inside
from tapecheck.redact.kept_headers import HeaderFilter
from tapecheck.redact.personal import PERSONAL, matches_of
from tapecheck.redact.prompts import Digester
from tapecheck.redact.released import ReleasedRules
from tapecheck.redact.rules import Rules
from tapecheck.redact.schemas import sparing_schemas
from tapecheck.redact.scrubber import Scrubber
from tapecheck.redact.secrets import Secrets, is_worth_hiding
from tapecheck.redact.selection import SENT, Selected, select
from tapecheck.redact.settings import RedactSettings
from tapecheck.redact.slugs import Slugs, without_random_words
from tapecheck.redact.values import own_strings_in
from tapecheck.wire.body import Body, decode, media_type, with_layout
from tapecheck.wire.compression import decompress, too_large
from tapecheck.wire.messages import SENT as SOCKET
from tapecheck.wire.sharing import SHARED_FROM, SharedParts

_REMEMBERED_IDS = 10_000
_MOST_PASSES = 6
_INTO_THE_REQUEST = re.compile(rf"\$\.({'|'.join(SENT)})\b")


class Redactor:
    """One for each run, since a credential that one call carried is removed from all later ones."""

    def __init__(
        self,
        settings: RedactSettings | None = None,
        limits: Limits | None = None,
        keys: Sequence[str] = (),
        mask: Callable[[str], str] = str,
        rules: Rules | None = None,
    ) -> None:
        self.settings = settings or RedactSettings()
        self.secrets = Secrets(keys)
        self._limits = limits or Limits()
        self._mask = mask
        self._keys = keys
        self._rules = rules or Rules()
        self._paths = [JsonPath(text) for text in self.settings.paths]
        self._answer_paths = [path for path in self._paths if not _INTO_THE_REQUEST.match(path.text)]
        self._headers = HeaderFilter(self.settings.keep_headers)
        self._patterns = [PERSONAL[kind] for kind in self.settings.personal]
        self._patterns += [("a match of a [redact] pattern", matches_of(re.compile(p))) for p in self.settings.patterns]
        # What was taken out of answers must also leave the requests that send it back, or replay would not match.
        self._selected_in_answers = Selected()
        self._tracing_ids: OrderedDict[str, None] = OrderedDict()
        self._as_first_sent: dict[str, str] = {}
        self._shared = SharedParts()
        self._clean_path = "", 0  # with how many secrets were known. Most calls go where the one before went

    @property
    def scrubber(self) -> Scrubber:
        """The rules for text, with all that is known by now."""
        return Scrubber(self.secrets, self._patterns, self._selected_in_answers or None, self._rules)

    def text(self, text: str) -> str:
        """For anything else that is written, such as an error's message."""
        return self.scrubber.text(text)

    def without_secrets(self, text: str) -> str:
        """For text that has had the user's rules, or is tapecheck's own. Those rules might hit a digest or a date."""
        return Scrubber(self.secrets).text(text)

    def name(self, name: str) -> str:
        """For a cassette's name, which has to stay the one that its file was given."""
        return replace(self.scrubber, rules=ReleasedRules()).text(name)

    def title(self, title: str) -> str:
        """What a cassette's name may show of a test's title."""
        return without_random_words(self.text(title))

    def in_hindsight(self) -> Callable[[str], str]:
        """`text`, for what was worded before all was known, and so may name a cassette by the words of a secret."""
        slugs = Slugs(self.secrets)
        return lambda text: slugs.text(self.text(text))

    def learn_from(self, live: LiveRequest) -> None:
        """Learns the credentials in its headers."""
        self.secrets.learn(secrets_in_headers(live.headers.items()))

    def request(self, live: LiveRequest) -> Request:
        """Raises BodyError if the body cannot be read. Prompts are still in the clear: see `stored_request`."""
        return self.request_again(self._decoded_request(live))

    def readable_part(self, live: LiveRequest) -> Request:
        """The request, without its body if that cannot be read."""
        try:
            return self.request(live)
        except BodyError:
            return self.request(replace(live, body=b""))

    def interaction(self, exchange: Exchange) -> Interaction:
        """Raises BodyError if a body cannot be read. Prompts are still in the clear: see `stored`."""
        return self.view(exchange).interaction

    def view(self, exchange: Exchange) -> View:
        """The same as a view, which has already read the answer."""
        request = self._decoded_request(exchange.request)
        site = exchange.request.site
        body = exchange.messages or self.decoded(
            exchange.body,
            exchange.headers,
            streams_an_array(request.path),
            keeps_layout=site is not None and not site.is_of_a_preset,
        )
        if body.form == "binary" and media_type(exchange.headers.get("content-type", "")) == "text/event-stream":
            raise BodyError("it is an event stream that is not UTF-8, so its events cannot be searched for secrets")
        response = Response(exchange.status, _lowered(exchange.headers), body)
        times = exchange.first_byte_ms, exchange.total_ms
        messages = self._redacted(request, response)
        if request.body.form == "json" and len(exchange.request.body) >= SHARED_FROM:
            self._shared.put_into(messages[0].body.content)  # now, while nothing else refers to its parts
        view = View(Interaction(*messages, exchange.recorded))
        model = view.answer.model and _printable(view.answer.model)
        host = self.text(site.host) if site else None
        view.interaction = Interaction(*messages, exchange.recorded, model, exchange.origin, *times, host)
        if exchange.audio:
            view.interaction = replace(view.interaction, audio=self._audio(exchange.audio))
        return view

    def again(self, interaction: Interaction) -> Interaction:
        """Today's rules on a stored interaction."""
        request, response = self._redacted(interaction.request, interaction.response)
        about = interaction.model, interaction.origin, interaction.host
        model, origin, host = (text and self.without_secrets(text) for text in about)
        if interaction.audio:
            interaction = replace(interaction, audio=self._audio(interaction.audio))
        clean = replace(interaction, request=request, response=response, model=model, origin=origin, host=host)
        return self.stored(clean)

    def request_again(self, request: Request) -> Request:
        return self._request(request)[0]

    def fills_blanks(self, recorded: bytes, sent: bytes) -> bool:
        """Of two match keys: whether they differ only where record may have hidden what this run does not know."""
        return blanks.fills(recorded, sent, self._could_be_hidden)

    def as_released(self, live: LiveRequest) -> Request:
        """The request as the first release would have stored it. Only for looking up: it may hold a secret."""
        return self._released.stored_request(self._released.readable_part(live))

    @lazy
    def _released(self) -> Redactor:
        return Redactor(self.settings, self._limits, self._keys, self._mask, ReleasedRules())

    def stored_request(self, request: Request) -> Request:
        """The request as cassettes hold it and as it is matched."""
        if not self.settings.prompts:
            return request
        return replace(request, body=Digester(self._mask, self._as_first_sent).request(request.body))

    def stored(self, call: Interaction) -> Interaction:
        """The interaction as cassettes hold it."""
        if not self.settings.prompts:
            return call
        digester, body = Digester(self._mask, self._as_first_sent), call.response.body
        request = replace(call.request, body=digester.request(call.request.body))
        if body.form == "json":
            body = replace(body, content=digester.echoes(body.content))
        elif body.is_stream:
            events = [(event, digester.echoes(event.data)) for event in body.content]
            body = replace(
                body, content=[e if data == e.data else replace(e, data=data, text=None) for e, data in events]
            )
        return replace(call, request=request, response=replace(call.response, body=body))

    def decoded(
        self, raw: bytes, headers: MultiMapping[str], array_is_stream: bool = False, *, keeps_layout: bool = False
    ) -> Body:
        """Within the limits, and not yet redacted."""
        if len(raw) > self._limits.max_body_bytes:
            raise too_large(self._limits.max_body_bytes)
        if codings := headers.getall("content-encoding", None):
            raw = decompress(raw, ",".join(codings), self._limits.max_body_bytes)
        content_type = headers.get("content-type", "")
        body = decode(raw, content_type, array_is_stream=array_is_stream, max_depth=self._limits.max_depth)
        return with_layout(body, raw) if keeps_layout else body

    def _decoded_request(self, live: LiveRequest) -> Request:
        path, _, query = _printable(live.target).partition("?")
        body = (
            self.decoded(live.body, live.headers) if live.messages is None else Body("json", {SOCKET: [*live.messages]})
        )
        return Request(live.method, path, query, _lowered(live.headers), body)

    def _audio(self, pieces: Mapping[str, bytes]) -> dict[str, bytes]:
        """Any binary message counts as audio, so it is searched like other binary data."""
        scrubber = self.scrubber
        return {name: scrubber.binary(content) for name, content in pieces.items()}

    def _redacted(self, sent: Request, response: Response) -> tuple[Request, Response]:
        request, scrubber = self._request(sent)
        self.secrets.learn(cookies_in(response.headers))
        known_before, body, selected = self.secrets.count, response.body, None
        if self._answer_paths:
            body, selected = select(self._answer_paths, View(Interaction(sent, response)), body, of_request=False)
        if selected:
            self._selected_in_answers = self._selected_in_answers.joined(selected)
            scrubber.selected = (scrubber.selected or Selected()).joined(selected)
        scrubber.is_spared = Exemptions(request, response, not self.settings.prompts).is_spared
        body = without_issued_secrets(sent.path, body, scrubber)
        self._learn(scrubber)
        dialect = dialect_of(sent.path, sent.body.content)
        body = sparing_schemas(body, dialect, scrubber, lambda rest: self._settled(rest, scrubber))
        response = Response(response.status, self._headers.of_response(response.headers, scrubber, sent.method), body)
        if selected or self.secrets.count != known_before:  # the answer has shown more to be secret
            before, request = request, self._request(request)[0]
            if self.settings.prompts:
                self._keep_digests(before.body, request.body)
        return request, response

    def _request(self, request: Request) -> tuple[Request, Scrubber]:
        scrubber, body, query = self.scrubber, request.body, request.query
        self.secrets.learn(secrets_in_headers(request.headers))
        if self._paths:
            body, selected = select(self._paths, View(Interaction(request, Response(0))), body, of_request=True)
            scrubber.selected = self._selected_in_answers.joined(selected) or None
        if query:  # before the body and after it, since either may show that a value in the other is secret
            query = redact_fields(query, scrubber)
            self._learn(scrubber)
        known_before, body = self.secrets.count, self._settled(body, scrubber)
        if query and self.secrets.count != known_before:
            query = redact_fields(query, scrubber)
        headers = self._headers.of_request(request.headers, scrubber)
        return Request(request.method, self._path(request.path, scrubber), query, headers, body), scrubber

    def _path(self, path: str, scrubber: Scrubber) -> str:
        if self._tracing_ids:  # some APIs poll a job under its request id
            path = "/".join(REDACTED if part in self._tracing_ids else part for part in path.split("/"))
        search = path, self.secrets.count
        if search == self._clean_path and not scrubber.selected:
            return path
        if "%" in path:
            path = "/".join(redact_segment(part, scrubber) for part in path.split("/"))
        path = "/" + scrubber.text(path[1:]) if path.startswith("/") else scrubber.text(path)
        if path == search[0]:
            self._clean_path = search
        return path

    def _settled(self, body: Body, scrubber: Scrubber) -> Body:
        """Searches until nothing changes: a pass may learn a secret, or lay bare a key that was glued to another."""
        for _ in range(_MOST_PASSES):
            before, body = body, redact_body(body, scrubber)
            if body is before:
                break
            self._learn(scrubber)
        return body

    def _learn(self, scrubber: Scrubber) -> None:
        credentials = []
        for name, value in scrubber.found:
            if not places.is_tracing(name):
                credentials += secrets_inside(name, value)
            elif is_worth_hiding(value):
                self._tracing_ids[value] = None
        scrubber.found.clear()
        self.secrets.learn(credentials)
        while len(self._tracing_ids) > _REMEMBERED_IDS:
            self._tracing_ids.popitem(last=False)

    def _keep_digests(self, before: Body, after: Body) -> None:
        """Replay will not learn what the answer has taught, so a prompt's digest must stay the one from before."""
        for old, new in zip(own_strings_in(before.value), own_strings_in(after.value), strict=False):
            if old != new:
                self._as_first_sent[new] = old

    def _could_be_hidden(self, text: str, before: str) -> bool:
        if " " not in text and (REDACTED in text or names.ends_with_name(before)):
            return True
        is_credential = (is_worth_hiding(text) and " " not in text) or self.secrets.is_dummy(text)
        return is_credential or text in ("", REDACTED) or bool(self._answer_paths)


def secrets_in_headers(sent: Iterable[tuple[str, str]]) -> Iterable[str]:
    return chain.from_iterable(map(_secrets_in_header, sent))


@lru_cache(maxsize=256)  # an app sends the same headers with every call
def _secrets_in_header(header: tuple[str, str]) -> tuple[str, ...]:
    lowered = (_lowered_header(header),)
    return *credentials_in(lowered), *cookies_in(lowered)


def _lowered(headers: MultiMapping[str]) -> Headers:
    return tuple(map(_lowered_header, headers.items()))


@lru_cache(maxsize=256)
def _lowered_header(header: tuple[str, str]) -> tuple[str, str]:
    return header[0].lower(), _printable(header[1])


def _printable(text: str) -> str:
    """Bytes that were not UTF-8 arrive as surrogates, which no file can hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
