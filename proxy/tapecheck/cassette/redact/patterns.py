"""Redaction by form, and by place inside a text. Each pattern starts with a literal, which `re` finds quickly."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from tapecheck.cassette.redact.places import is_credential_parameter

Range = tuple[int, int]


def _prefixed(prefix: str, rest: str) -> re.Pattern[str]:
    """The prefix must start a word. An escape such as `\\n` or `%3D` may stand before it."""
    start = rf"(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix}))"
    return re.compile(prefix + start + rest, re.ASCII)


_KEYS = [
    # A long unbroken run, or capitals and digits, tell a key from a slug such as `sk-learn-for-beginners`.
    _prefixed("sk-", r"(?=[\w-]{0,64}?[A-Za-z0-9]{16}|(?=[\w-]{0,64}[A-Z])[\w-]{0,64}\d)[\w-]{20,}"),
    _prefixed("sk-", r"[\w-]{0,24}\*{3,}[\w-]{2,}"),
    _prefixed("sk_", r"(?:live|test)_[A-Za-z0-9]{20,}"),
    _prefixed("AIza", r"[\w-]{30,}"),
    _prefixed(r"AQ\.", r"[\w-]{30,}"),
    _prefixed(r"ya29\.", r"[\w.-]{20,}[\w-]"),
    _prefixed("eyJ", r"[\w-]{8,4096}+\.[\w-]{8,}+\.[\w-]{8,}"),
    _prefixed("AKIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    _prefixed("ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    _prefixed("gh", r"[pousr]_[A-Za-z0-9]{30,}"),
    _prefixed("github_pat_", r"\w{40,}"),
    *(_prefixed(prefix, r"[A-Za-z0-9]{20,}") for prefix in ("xai-", "gsk_", "pplx-", "hf_")),
    re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]{40,}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"),
]
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200}")
_PARAMETER = re.compile(r"=(?=([^&\s\"'<>\\#)\]]{8}))")
_PARAMETER_NAME = re.compile(r"(?:[?&]|&amp;|\\u0026)([\w.-]+)\Z")
_PARAMETER_VALUE = re.compile(r"[^&\s\"'<>\\#)\]]*")
_USERINFO = re.compile(r"://[^\s/:@\"']{0,256}:([^\s/@\"']{1,512})@")
_BEARER = re.compile(r"Bearer (?=[\w.~+/-]{0,64}\d)([\w.~+/-]{20,}=*)", re.ASCII)
_MEMBERS = {quote: re.compile(rf"{quote}\s{{0,8}}:\s{{0,64}}(?:(\\*){quote}|(-?\d[\d.]*))") for quote in "\"'"}


def keys_by_form(text: str) -> Iterator[Range]:
    for pattern in _KEYS:
        for match in pattern.finditer(text):
            start = match.start()
            # Any prefix turns up by chance in the megabytes of an image.
            if start < 200 or not _BASE64.match(text, start - 200):
                yield match.span()
    for match in _BEARER.finditer(text):
        yield match.span(1)


def url_credentials(text: str) -> Iterator[Range]:
    for match in _USERINFO.finditer(text):
        yield match.span(1)
    covered = 0
    for match in _PARAMETER.finditer(text):
        name = _PARAMETER_NAME.search(text, max(0, match.start() - 48), match.start())
        if name and match.end() > covered and is_credential_parameter(name[1]):
            value = _PARAMETER_VALUE.match(text, match.end())
            assert value
            covered = value.end()
            yield value.span()


def members(text: str, is_secret: Callable[[str], bool]) -> Iterator[tuple[Range, bool]]:
    """Secret members of JSON (or a Python dict) inside a text, however often escaped: where, and if it is a number."""
    for quote, pattern in _MEMBERS.items():
        covered = 0
        for match in pattern.finditer(text):
            opening = text.rfind(quote, max(0, match.start() - 64), match.start())
            if opening < 0 or opening < covered or not is_secret(text[opening + 1 : match.start()].rstrip("\\")):
                continue
            if match[2]:
                yield match.span(2), True
            else:
                covered = _string_end(text, match.end(), quote, len(match[1]))
                yield (match.end(), covered), False


def _string_end(text: str, start: int, quote: str, escapes: int) -> int:
    """Where the string closes whose opening quote had `escapes` backslashes before it."""
    position = start
    while (end := text.find(quote, position)) >= 0:
        backslashes = end - position - len(text[position:end].rstrip("\\"))
        if (backslashes - escapes) % (2 * escapes + 2) == 0:
            return end - escapes
        position = end + 1
    return len(text)


_EMAIL = re.compile(r"(?:(?<=\\[nrt])|(?<![\w.%+\\-]))[\w.%+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,}")
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+\d{1,3}(?:[ .-]?(?:\(\d{1,4}\)|\d)){7,13}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})"
    r"(?![\w-]|\.\d)"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:\d{10,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?![\w-]|\.\d)")


def matches_of(pattern: re.Pattern[str]) -> Callable[[str], Iterator[Range]]:
    return lambda text: (match.span() for match in pattern.finditer(text))


def _cards(text: str) -> Iterator[Range]:
    for match in _CARD.finditer(text):
        digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
        if (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0:  # Luhn
            yield match.span()


PERSONAL = {"email": matches_of(_EMAIL), "phone": matches_of(_PHONE), "card": _cards}
