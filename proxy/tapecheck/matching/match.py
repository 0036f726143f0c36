"""When two requests are the same request."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Context, Decimal
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

import orjson
from pydantic import Field, field_validator

from tapecheck.dialects import dialect_of
from tapecheck.dialects.base import Dialect, Turn
from tapecheck.dialects.telemetry import is_telemetry
from tapecheck.model.interaction import Request, header
from tapecheck.model.paths import REMOVE, JsonPath, edited
from tapecheck.model.settings import PathText, PatternText, Section
from tapecheck.model.values import with_strings
from tapecheck.redact import blanks
from tapecheck.redact.places import is_credential_parameter, is_id
from tapecheck.wire.exact_json import Json, Spelled, dumps

Key = bytes  # a `RequestLine`, a line break, and the body as JSON with sorted keys; but see `text_of`
MASKED = "\u2026"
_DIGITS_ALIKE = bytes.maketrans(b"123456789.", b"0000000000")
_LONGEST_KEY = 8 << 10
_LONG_NUMBER = b"0" * 17
_EXACT = Context(prec=10_000, Emax=10**17, Emin=-(10**17), traps=[])


class MatchSettings(Section):
    ignore: list[PathText] = Field(
        default=[], description="Values that take no part in matching, as paths below $.request."
    )
    mask: list[PatternText] = Field(default=[], description="Patterns inside strings that take no part in matching.")

    @field_validator("ignore")
    @classmethod
    def _points_into_the_request(cls, paths: list[str]) -> list[str]:
        for path in paths:
            if not re.match(r"""\$(\.\.|\.\*|\.request\b|\[\s*['"]request['"])""", path):
                raise ValueError(f"{path!r} must start with $.request, since only requests are matched")
        return paths


class RequestLine(NamedTuple):
    """What a key holds besides the body. It is spelled `METHOD PATH?QUERY`, and a tab goes before a range."""

    method: str
    path: str
    query: str
    range: str  # the value of the `Range` header

    @classmethod
    def of(cls, key: Key) -> RequestLine:
        line, _, byte_range = key[: key.index(b"\n")].decode().partition("\t")
        method, _, target = line.partition(" ")
        path, _, query = target.partition("?")
        return cls(method, path, query, byte_range)


class _LongKey(bytes):
    """A key with a digest in place of its body. Spelled out, a conversation's keys take the square of its size."""

    length: int
    has_blanks: bool
    spell: Callable[[], bytes]


class Matcher:
    """Works on redacted requests, which is how another key, or another redacted value, still matches."""

    def __init__(self, settings: MatchSettings | None = None) -> None:
        settings = settings or MatchSettings()
        self._ignored = [JsonPath(text) for text in settings.ignore]
        self._masks = [re.compile(text) for text in settings.mask]
        self._stay_the_same = {int, bool} if self._masks else {int, bool, str}

    def key(self, request: Request) -> Key:
        return _key(lambda: self._text(request, self.comparable(request)))

    def opening_key(self, request: Request) -> Key:
        """Equal for all turns of one conversation."""

        def spell() -> bytes:
            value = self.comparable(request)
            return self._text(request, dialect_of(request.path, value).opening(value))

        return _key(spell)

    def key_with(self, request: Request, value: Json) -> Key:
        return _key(lambda: self._text(request, value))

    def _text(self, request: Request, value: Json) -> bytes:
        target = self.mask(request.path)
        if request.query:
            fields = parse_qsl(request.query, keep_blank_values=True, errors="backslashreplace")
            kept = [(name, self.mask(text)) for name, text in fields if not is_credential_parameter(name)]
            kept.sort(key=lambda field: field[0])  # stable, since the order of a repeated name's values counts
            target += f"?{urlencode(kept)}" if kept else ""
        if byte_range := header(request.headers, "range"):
            target += "\t" + "".join(byte_range.lower().split())
        return f"{request.method} {target}\n".encode() + dumps(value, sort_keys=True)

    def mask(self, text: str) -> str:
        for pattern in self._masks:
            text = pattern.sub(lambda match: MASKED if match[0] else "", text)
        return text

    def comparable(self, request: Request) -> Json:
        """The body as it counts for matching."""
        if is_telemetry(request):
            return None
        value = request.body.value
        if self._ignored:
            document = {"request": value}
            locations = [location for path in self._ignored for location, _ in path.find(document)]
            value = edited(document, locations, lambda _: REMOVE).get("request")
        if request.body.form == "form":
            value = value and {name: field for name, field in value.items() if not is_credential_parameter(name)}
        dialect = dialect_of(request.path, value)
        return self._by_value(dialect.normalise(self._with_masked_ids_numbered(dialect, value)))

    def _with_masked_ids_numbered(self, dialect: Dialect, value: Json) -> Json:
        """A mask hides what a tool call's id is, and must not hide which result belongs to that call."""
        if not self._masks:
            return value
        numbers = call_numbers(dialect.turns(value))
        masked = {call_id: number for call_id, number in numbers.items() if self.mask(call_id) != call_id}
        return with_ids(value, masked) if masked else value

    def _by_value(self, value: Json) -> Json:
        same = self._stay_the_same
        if isinstance(value, dict):
            members = sorted(value.items())  # since a cassette's name may take its words from an object
            return {key: child if type(child) in same else self._by_value(child) for key, child in members}
        if isinstance(value, list):
            return [child if type(child) in same else self._by_value(child) for child in value]
        if isinstance(value, str):
            return self.mask(value)
        return _number(value) if isinstance(value, float) else value


def literal_key(method: str, target: str, body: bytes) -> Key | None:
    """The key that a request has if it needs neither redaction nor normalising. Most do not, and this is far cheaper.

    It is safe to look up as it is: a request that equals a stored key has nothing in it left to take out. It knows no
    headers, so it is not for a request with `Range`.
    """
    if _LONG_NUMBER in body.translate(_DIGITS_ALIKE):  # orjson may round it
        return None
    try:
        text = orjson.dumps(orjson.loads(body) if body else None, option=orjson.OPT_SORT_KEYS)
        return short_key(f"{method} {target}\n".encode() + text)
    except (ValueError, TypeError):
        return None


def _key(spell: Callable[[], bytes]) -> Key:
    text = spell()
    short = short_key(text)
    if short is text:
        return text
    key = _LongKey(short)
    key.length, key.has_blanks, key.spell = len(text), blanks.has_blanks(text), spell
    return key


def short_key(text: bytes) -> Key:
    """Equal to the key with that text, and good only for comparing with one."""
    if len(text) <= _LONGEST_KEY:
        return text
    line = text[: text.index(b"\n") + 1]
    has_range = b"\t" in line  # `without_range` could not mend the digest
    return text if has_range else line + b"#" + hashlib.sha256(text).hexdigest().encode()


def text_of(key: Key) -> bytes:
    """The key with its body. A long one is made anew from its request each time."""
    return key.spell() if isinstance(key, _LongKey) else key


def length_of(key: Key) -> int:
    return key.length if isinstance(key, _LongKey) else len(key)


def has_blanks(key: Key) -> bool:
    return key.has_blanks if isinstance(key, _LongKey) else blanks.has_blanks(key)


def without_range(key: Key) -> Key:
    line_end = key.index(b"\n")
    tab = key.find(b"\t", 0, line_end)
    return key if tab < 0 else _key(lambda: key[:tab] + key[line_end:])


def call_numbers(turns: Iterable[Turn]) -> dict[str, str]:
    """For the id of each tool call, a number that tells its place in the conversation."""
    ids = dict.fromkeys(call.id for turn in turns for call in turn.tool_calls if call.id)
    return {call_id: f"#{number}" for number, call_id in enumerate(ids, 1)}


def with_ids(value: Json, new_ids: Mapping[str, str]) -> Json:
    """A copy in which these ids are replaced, wherever they stand as ids."""
    return with_strings(value, lambda key, text: new_ids.get(text, text) if is_id(key) else text)


def digest_of(key: Key) -> str:
    """Of its text."""
    whole = key[-64:].decode() if isinstance(key, _LongKey) else hashlib.sha256(key).hexdigest()
    return whole[:16]


def _number(value: float) -> int | float:
    """One spelling for each number: Python sends `1.0` where JavaScript sends `1`."""
    exact = Decimal(value.text if isinstance(value, Spelled) else repr(value), _EXACT).normalize(_EXACT)
    if not exact.is_finite():
        return value
    if exact == exact.to_integral_value() and exact.adjusted() < 1000:
        return int(exact)
    return float(value) if Decimal(repr(float(value))) == exact else Spelled(str(exact))
