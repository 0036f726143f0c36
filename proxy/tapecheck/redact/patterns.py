"""Redaction by form, and by place in a URL. Each pattern starts with a literal, which `re` finds quickly."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.dialects import WORDS
from tapecheck.redact.names import may_be_secret_parameter
from tapecheck.redact.places import is_credential_parameter

Range = tuple[int, int]
_ESCAPES = (r"\\[nrt]", r"\\u[0-9a-f]{4}", "%[0-9A-F]{2}", r"[\[;]\dm", r"[\[;]\d\dm")  # the last two: terminal colours


class SecretForm(NamedTuple):
    prefix: str
    rare: str  # a character of the prefix that prose has seldom
    pattern: str  # compiled only once a text has the prefix; where it has a group, only that is secret


def _prefixed(prefix: str, rest: str, rare: str = "", not_after: str = "A-Za-z0-9") -> SecretForm:
    """The prefix must start a word. An escape such as `\\n` or `%3D` may stand before it."""
    text = re.escape(prefix)
    start = "(?:" + "|".join([f"(?<![{not_after}]{text})", *(f"(?<={escape}{text})" for escape in _ESCAPES)]) + ")"
    return SecretForm(prefix, rare or prefix[-1], f"(?a){text}{start}{rest}")


class Forms:
    def __init__(self, forms: list[SecretForm]) -> None:
        self._by_rare = {rare: [form for form in forms if form.rare == rare] for rare in {form.rare for form in forms}}
        self._any_prefix = {rare: self._finder(rare) for rare in self._by_rare}

    def find(self, text: str) -> list[Range]:
        found: list[Range] = []
        for rare in filter(text.__contains__, self._any_prefix):
            if first := self._any_prefix[rare].search(text):
                places = first.re.finditer(text, first.start())
                around = " ".join({text[max(0, place.start() - 32) : place.end() + 32] for place in places})
                found += [
                    match.span(match.lastindex or 0)
                    for form in self._by_rare[rare]
                    if form.prefix in around
                    for match in re.finditer(form.pattern, text)
                    # Any prefix turns up by chance in the megabytes of an image.
                    if match.start() < 200 or not _BASE64.match(text, match.start() - 200)
                ]
        return found + [match.span(1) for match in _BEARER.finditer(text)] if "B" in text else found

    def _finder(self, rare: str) -> re.Pattern[str]:
        """Finds the prefixes that have the character. Starting from it is far quicker than from their first letters."""
        parts = (form.prefix.partition(rare) for form in self._by_rare[rare])
        around = (f"(?<={re.escape(before + rare)}){re.escape(after)}" for before, _, after in parts)
        # One look at the letter before spares most places the whole list.
        letters = {form.prefix.partition(rare)[0][-1:] for form in self._by_rare[rare]}
        sieve = f"(?<=[{re.escape(''.join(sorted(letters)))}].)" if all(letters) else ""
        return re.compile(f"{re.escape(rare)}{sieve}(?:{'|'.join(around)})")


# `released.py` needs these as they are. A new form goes into the list after them.
FIRST_FORMS = [
    # A long unbroken run, or capitals and digits, tell a key from a slug such as `sk-learn-for-beginners`.
    _prefixed(
        "sk-",
        r"(?:[\w-]{0,24}+\*{3,}[\w-]{2,}"
        r"|(?=[\w-]{0,64}?[A-Za-z0-9]{16}|(?=[\w-]{0,64}[A-Z])[\w-]{0,64}\d)[\w-]{20,})",
    ),
    _prefixed("sk_", r"(?:live|test)_[A-Za-z0-9]{20,}"),
    _prefixed("AIza", r"[\w-]{30,}", "z"),
    _prefixed("AQ.", r"[\w-]{30,}", "Q"),
    _prefixed("ya29.", r"[\w.-]{20,}[\w-]", "9"),
    _prefixed("eyJ", r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}", not_after=r"\w-"),
    *(_prefixed(prefix, r"[A-Z0-9]{16}(?![A-Za-z0-9])") for prefix in ("AKIA", "ASIA")),
    *(_prefixed(f"gh{kind}_", r"[A-Za-z0-9]{30,}") for kind in "pousr"),
    _prefixed("github_pat_", r"\w{40,}"),
    *(_prefixed(prefix, r"[A-Za-z0-9]{20,}") for prefix in ("xai-", "gsk_", "pplx-", "hf_")),
]
_RANDOM = r"(?=[\w.-]{0,64}\d)(?=[\w.-]{0,64}?[A-Za-z0-9]{16})[\w-]{20,}"
_OF_OTHER_SERVICES = """glpat- npm_ pypi- whsec_ rk_live_ rk_test_ tvly- pcsk_ lsv2_ GOCSPX- shpat_ dop_v1_ sbp_ r8_
    nvapi- csk- ntn_ lin_api_ AGE-SECRET-KEY-""".split()
KEY_FORMS = Forms(
    [
        *FIRST_FORMS,
        *(_prefixed(prefix, _RANDOM) for prefix in _OF_OTHER_SERVICES),
        *(_prefixed(f"{kind}-", _RANDOM) for kind in ("xoxb", "xoxp", "xoxa", "xoxs", "xapp")),
        *(_prefixed(one.prefix, f"({_RANDOM})" if one.keeps_prefix else _RANDOM, "_") for one in WORDS.issued),
        _prefixed("hooks.slack.com/services/", r"\w{1,16}/\w{1,16}/([A-Za-z0-9]{20,})"),
        SecretForm(":AA", ":", r"(?a):(?<=\d{8}:)(AA[\w-]{30,})"),  # behind the number of a Telegram bot
        _prefixed("discord.com/api/webhooks/", r"\d{1,24}/([\w-]{40,})"),
    ]
)
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200}")
_BEARER = re.compile(r"Bearer (?=[\w.~+/-]{0,64}\d)([\w.~+/-]{19,}[\w~+/-]=*)", re.ASCII)
_PARAMETER = re.compile(r"=(?=[^&\s\"'<>\\#)\]{$`=])")
_PARAMETER_NAME = re.compile(r"(?:[?&]|&amp;|\\u0026)([\w.-]+)\Z")
_PARAMETER_VALUE = re.compile(r"[^&\s\"'<>\\#)\]`]*")
_USERINFO = re.compile(r"://[^\s/:@\"']{0,256}+:([^\s/@\"']{1,512}+)@")
_LONE_USER = re.compile(r"://([\w-]{20,512}+)@")
# What documentation and code write where a credential would go.
_EXAMPLE = re.compile(
    r"(Bearer ?)?(<[^<>]*>|\$?\{+[^{}]*\}+|\$[A-Z_]+|(?i:your[-_ ][a-z_ -]+|string|password)|[.*x…]{3,}|)"
)


def is_example(value: str) -> bool:
    return len(value) < 64 and bool(_EXAMPLE.fullmatch(value))


def url_parameters(text: str) -> Iterator[tuple[str, Range]]:
    """Those that may be credentials, each with its name. What stands before the host counts too."""
    if "@" in text:
        yield from (("password", match.span(1)) for match in _USERINFO.finditer(text))
        yield from (("user", match.span(1)) for match in _LONE_USER.finditer(text))
    covered = 0
    for match in _PARAMETER.finditer(text) if "=" in text and ("?" in text or "&" in text or "\\u0026" in text) else ():
        name = match.end() > covered and _PARAMETER_NAME.search(text, max(0, match.start() - 48), match.start())
        if name and (is_credential_parameter(name[1]) or may_be_secret_parameter(name[1])):
            value = _PARAMETER_VALUE.match(text, match.end())
            assert value
            covered = value.end()
            yield name[1], value.span()
