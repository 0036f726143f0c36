"""Values that a text gives a secret's name: in shell, YAML, INI, XML, headers, command lines and source code.

The search goes from each telling word to the name around it, and on to the value. Only a bounded piece of a value is
read until it is known to be a secret, which keeps the time linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tapecheck.model.values import REDACTED
from tapecheck.redact import literals, names
from tapecheck.redact.embedded import string_end
from tapecheck.redact.literals import LOOKED_AT
from tapecheck.redact.names import Hint
from tapecheck.redact.places import is_credential


class NamedValue(NamedTuple):
    name: str
    start: int
    end: int


# How the name is tied to the value: so that it is surely a literal, so that it may be code, or only by standing near.
Tie = Literal["literal", "may be code", "loose"]

_STEMS = (b"secret", b"pass", b"auth", b"cred")
# Short words are found more quickly from their rarest letter.
_SHORT_STEMS = {
    b"k": re.compile(rb"k(?:ey|(?<=tok)en|(?<=cook)ie)"),
    b"w": re.compile(rb"w(?:(?<=pw)|(?<=jw)t)"),
    b"_": re.compile(rb"_pat\b"),
}
_QUOTE = r"""\\{0,15}+["']"""
_BREAK = r"(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n)"
_COLOURS = r"(?:(?:\x1b|\\{1,8}u001b)\[[\d;]{0,12}[mK]){0,4}+"
_MORE_THAN_A_WORD = r"""(?=\S{10}|[A-Za-z]{0,9}+\d|["'\\]|Bearer[ ]|Basic[ ])"""
_ELEMENT_TEXT = r"[^<\s\]]{1,4096}+(?=\]\]>)|[^<\s]{1,4096}+(?=</)"
# The rest of the name, and one of the ways in which a value follows it. `pair` is `name: X` with `value: Y` beside it.
_AFTER_A_STEM = re.compile(
    rf"""(?P<name>[\w-]{{0,48}}+){_COLOURS}(?:
      (?P<pair>(?:{_QUOTE})?(?:[,:]|[ ]\{{)?(?:[ ]?(?:{_QUOTE})?|{_BREAK}(?:(?!\\n).){{0,80}}?)
        (?<![A-Za-z])(?:(?:Parameter)?[Vv]alue|default|content(?==))(?:{_QUOTE})?(?::|[ ]{{0,16}}=)[ ]?)
    | (?P<typed>(?::[ ][\w.\[\]|&? ]{{1,32}}?|[ ]string|\[\d{{0,4}}\])[ ]=[ ](?=["'\\]))
    | (?P<block>:(?:[ ][|>][+-]?)?{_BREAK}[^A-Za-z\n]{{0,40}}[ ]|[ ]={_BREAK}[ ]{{1,40}}+(?=["'\\]))
    | (?P<equals>(?:{_QUOTE}\]?)?[ \t]{{0,40}}+(?:=>|<-|(?:[:?]|\|\||\?\?)?=(?![=~]))[ \t]{{0,8}}+)
    | (?P<colon>[*`]{{0,2}}[ ]{{0,64}}+(?::(?!:)|\uff1a|\\{{1,8}}uff1a)-?(?:\*\*(?=[ ]))?[ \t]{{0,40}}+)
    | (?P<element>(?:{_QUOTE}|</(?:key|name)>(?:\s|\\{{1,8}}[nt]){{0,40}}+<(?:string|value))?>
        (?:<!\[CDATA\[)?(?={_ELEMENT_TEXT}))
    | (?P<item>{_QUOTE},\s{{0,40}}+(?=b?["'\\]))
    | (?P<argument>\((?=["'\\]))
    | (?P<line>{_BREAK}(?:[ ]{{0,40}}+-[ ])?{_MORE_THAN_A_WORD})
    | (?P<space>(?<=password)[ ](?!is\b|\|)|
        (?:(?:`?[ \t]{{1,40}}+|\\{{1,8}}t)(?:is:?[ ]|(?:[|\u2502]|\\{{1,8}}u2502)[ ]+|--body[ ])?
        |{_QUOTE}:[ ](?=\w)){_MORE_THAN_A_WORD})
    ){_COLOURS}""",
    re.VERBOSE | re.ASCII,
)
# A literal further on in the expression that a name is given: in a wrapper, or as what to fall back on.
_WRAPPED = re.compile(
    rf"""(?:(?:[\w.]{{0,64}}+\(|\[)(?:\s|\\+n){{0,40}}+(?:{_QUOTE}\w{{1,64}}+{_QUOTE},[ ])?
    | [^\n,;]{{1,80}}?[ ](?:\|\||\?\?|or)[ ])
    {_QUOTE}([^\s"'\\]{{16,{LOOKED_AT}}}+){_QUOTE}""",
    re.VERBOSE,
)
_NAME_REVERSED = re.compile(r"[\w.-]*", re.ASCII)
_OPENING = re.compile(r"""[bfru@$]?(?:(?:\\{0,15}+"){2}(?=\\{0,15}+"[\w+/-]))?(\\{0,15}+)(["'`])""")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|key|ssws|oauth|negotiate|ntlm) +(?=\S)", re.I)
_UNQUOTED = re.compile(r"""[^\s"'`\\\0\x1b]*+""")
_UNQUOTED_IN_A_LINE = re.compile(r"""[^\s"'`\\\0\x1b,;&)\]}<>]*+""")
_CONTENT = re.compile(_ELEMENT_TEXT)
_LINE_END = re.compile(r"""[ \t]{0,80}+(?:\Z|[\r\n#]|\\{1,8}[rn])|\\{0,15}["'`]""")
_LINE_START = re.compile(r"(?:\A|\n|\\[nt]|[\t:\u2192])[ +-]*(?:export )?\Z")
_FURTHER_FIELDS = re.compile(r"[,;&][A-Za-z][a-z_]{2}\w*=|[,;]\Z")
_SETTING = re.compile(r"[\w.-]+=[\w$/~]")
_CALL = re.compile(r"[!*&(\[{]*([A-Za-z_$][\w$.?]*)(?:[(\[<{]|::|->)")
_IDENTIFIER = re.compile(r"[!*&@:-]{0,2}[A-Za-z_$][\w$?!]*(?:\.[\w$?!#]+)*[.:]?")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{10}")
_TYPES = frozenset("str string bytes int bool boolean number any unknown object text".split())
_GOES_ON_AS_CODE = re.compile(r"\s|[),;\]}+.%](?:.*\s|.*[+.,=:?(\[{]\Z|\Z)")
_COOKIE = re.compile(r""" ?[\w.-]{1,64}+=([^\s;"'`\\\0]*+);?""")
_NETRC = re.compile(r"\b(?:machine\s+\S+|default)\s[^=:,]*\blogin\s+\S+\s[^=:,]*\Z")
# Commands that take a password under no telling name, each with what stands before it.
_COMMANDS = {
    "curl": r"""\ (?:-u|--user|--proxy-user)[ =]?\\*["']?[^\s:"']{0,128}:""",
    "mysql": r"""\ -p\\*["']?""",
    "mongo": r"""\ -p\ \\*["']?""",
    "sqlcmd": r"""\ -P\ \\*["']?""",
    "sshpass": r"""\ -p\ ?\\*["']?""",
    " login": r"""\ -p\ \\*["']?""",
    "IDENTIFIED ": r"""BY\ \\*["']""",
    "redis-cli": r"""\ -a\ \\*["']?""",
}
_PIPED = re.compile(
    rf"echo(?: -n)? (?:{_QUOTE})?({_UNQUOTED.pattern})(?:{_QUOTE})? ?\|[^\n|]{{1,200}}?--(?:password-stdin|with-token)"
)
_SHORT_FLAG = re.compile(r"-(?<= -)(?:[upaP]|-user|-proxy-user)")
_KUBERNETES_SECRET = re.compile(rf"""kind(?:{_QUOTE})?: ?(?:{_QUOTE})?Secret\b""")
_KUBERNETES_DATA = re.compile(rf"data(?<![A-Za-z]data)(?:{_QUOTE})?:")
_KUBERNETES_ENTRY = re.compile(
    rf"(?:[^A-Za-z]|\\n){{1,80}}+([\w.-]{{1,253}}+)(?:{_QUOTE})?: ?(?:{_QUOTE})?((?:[A-Za-z0-9+/=]{{4}})++)(?![\w.-])"
)


def named_values(text: str) -> Iterator[NamedValue]:
    """Members of JSON, whose names are in quotes, are left to `embedded`."""
    covered = 0
    for stem_end in sorted(_ends_of_stems(text)):
        if stem_end > covered and (link := _AFTER_A_STEM.match(text, stem_end)):
            covered = link.end("name")
            for found in _values_after(text, link):
                yield found
                covered = found.end
    if ("-" in text and _SHORT_FLAG.search(text)) or ("Y" in text and "BY " in text):
        yield from _in_commands(text)
    for piped in _PIPED.finditer(text) if "|" in text else ():
        if _is_password(piped[1]):
            yield NamedValue("password", *piped.span(1))
    if "S" in text and "Secret" in text and _KUBERNETES_SECRET.search(text):
        yield from _kubernetes_data(text)


def _ends_of_stems(text: str) -> list[int]:
    folded = text.encode("ascii", errors="replace").lower()  # as long as the text, and quick to search
    ends = [
        found.end() for letter, stems in _SHORT_STEMS.items() if letter in folded for found in stems.finditer(folded)
    ]
    for stem in filter(folded.__contains__, _STEMS):
        position = folded.find(stem)
        while position >= 0:
            ends.append(position + len(stem))
            position = folded.find(stem, ends[-1])
    return ends


def _values_after(text: str, link: re.Match[str]) -> Iterator[NamedValue]:
    """`link` is the rest of a name, and what ties it to its value."""
    name, before = _name_of(link)
    hint = names.hint_of(name, before.endswith(('"', "'")) and link.lastgroup == "pair")
    if hint is None or name.endswith("-") or (hint is Hint.MAYBE and names.ends_with_other_kind(before)):
        return
    opening = _OPENING.match(text, link.end())
    start = opening.end() if opening else link.end()
    if name.lower().endswith("cookie") and _COOKIE.match(text, start):
        yield from _cookies(text, start)
        return
    if (tie := _tie(name, before, link, is_quoted=opening is not None)) is None:
        return
    if scheme := _SCHEME.match(text, start):
        start, opening, tie = scheme.end(), None, "loose" if tie == "loose" else "may be code"
    if opening:
        end = _quoted_secret(name, hint, tie, text, opening)
    elif link.lastgroup == "element":
        value = _matched(_CONTENT, text, start)
        end = start + len(value) if _is_secret(name, value, hint, tie) else None
    else:
        end = _unquoted_secret(name, hint, tie, text, start, fills_line=bool(_LINE_START.search(before)))
    if end:
        yield NamedValue(name, start, end)
        return
    wrapped = link.lastgroup in ("equals", "colon") and name != "key" and _WRAPPED.match(text, link.end())
    if wrapped and _is_secret(name, wrapped[1], hint, "loose"):
        yield NamedValue(name, *wrapped.span(1))


def _name_of(link: re.Match[str]) -> tuple[str, str]:
    """The whole name, and a little of the text before it."""
    before = link.string[max(0, link.start() - 72) : link.start()]
    head = _matched(_NAME_REVERSED, before[::-1], 0)[::-1]
    if before.removesuffix(head).endswith("\\"):  # the letter of an escape, such as `\n`
        head = head[1:]
    return head + link["name"], before.removesuffix(head)


def _tie(name: str, before: str, link: re.Match[str], is_quoted: bool) -> Tie | None:
    kind, is_flag = link.lastgroup or "", name.startswith("-")
    if kind == "element":
        return "literal" if before.endswith(("<", ":")) and link[kind].startswith(">") else "loose"
    if kind == "argument":  # of a setter or a constructor; `getKey` and `parseToken` take other things
        return "loose" if is_credential(name) or name.endswith("Credential") else None
    if kind == "space" and name == "password" and _NETRC.search(link.string[max(0, link.pos - 200) : link.pos]):
        return "literal"
    if kind in ("item", "line", "space") and is_flag:
        return "literal" if is_quoted else "may be code"
    if kind == "item":  # the first of two arguments, and not just any item of a list
        return "loose" if before.rstrip("b\\\"'").rstrip().endswith(("(", "[")) else None
    if kind in ("line", "space"):
        return "loose" if kind == "space" or "-" in name or is_credential(name) else None
    if link[kind] == ":" and before.endswith(":"):  # a part of an ARN or the like
        return None
    is_tight_or_arrow = link[kind] in (":", ":-") or link[kind].endswith("> ")  # `host:port`, `token => token.id`
    if kind == "block" or (is_tight_or_arrow and not is_quoted):
        return "loose"
    is_setting = link[kind] == "=" and (name.isupper() or is_flag or before.endswith(";"))
    return "literal" if is_quoted or is_setting or kind == "pair" else "may be code"


def _quoted_secret(name: str, hint: Hint, tie: Tie, text: str, opening: re.Match[str]) -> int | None:
    """Where the value ends, if it is a secret."""
    start, escapes, quote = opening.end(), len(opening[1]), opening[2]
    ahead = text[start : start + LOOKED_AT].partition("\n")[0]
    value = ahead[: string_end(ahead, 0, quote, escapes)]
    # The quote may close the string that the name is in, as in `input("Password: ")`. Backticks also mark up names.
    if value == ahead or _GOES_ON_AS_CODE.match(value) or quote == "`":
        tie = "loose"
    if not _is_secret(name, value, hint, tie):
        return None
    return start + len(value) if value != ahead else start + len(_matched(_UNQUOTED, text, start))


def _unquoted_secret(name: str, hint: Hint, tie: Tie, text: str, start: int, fills_line: bool) -> int | None:
    """Where the value ends, if it is a secret. One that has a line to itself may hold any punctuation."""
    ahead = text[start : start + LOOKED_AT]
    value = _matched(_UNQUOTED, ahead, 0)
    if (tie == "loose" or hint is Hint.MAYBE) and _SETTING.match(value):  # which is judged by its own name
        return None
    if _is_code(value.rstrip(",;")) or literals.points_elsewhere(value):
        return None
    pattern = _UNQUOTED
    if not (fills_line and _LINE_END.match(text, start + len(value))) or _FURTHER_FIELDS.search(value):
        pattern = _UNQUOTED_IN_A_LINE
        value = _matched(pattern, ahead, 0)
    is_cut = len(value) == LOOKED_AT
    value = value.rstrip(".") if tie == "loose" else value  # the end of a sentence
    following = text[start + len(value) : start + len(value) + 1]
    if following in (",", ")") and tie == "literal":  # a keyword argument
        tie = "may be code"
    if tie == "may be code" and hint is Hint.SURE and _is_weak_password(name, value, text, start + len(value)):
        tie = "literal"
    if _is_code(value) or not _is_secret(name, value, hint, tie):
        return None
    return start + len(_matched(pattern, text, start) if is_cut else value)


def _is_secret(name: str, value: str, hint: Hint, tie: Tie) -> bool:
    if REDACTED in value or literals.is_stand_in(value) or (value.isdigit() and len(value) < 4):
        return False
    if names.is_issued(name) and not literals.has_digits(value) and not literals.is_random(value, 8):
        return False
    if tie == "loose":
        return names.is_secret_literal(name, value, Hint.MAYBE)
    if tie == "may be code" and hint is Hint.SURE and not literals.is_random(value, 8):
        return False
    return names.is_secret_literal(name, value, hint)


def _is_code(value: str) -> bool:
    if call := _CALL.match(value):
        return value[-1] in "()[]{<>" or (len(call[1]) > 2 and not literals.is_random(call[1], 3))
    if not _IDENTIFIER.fullmatch(value) or not ("." in value.rstrip(".") or "_" in value):
        return False
    is_mixed = "." not in value and literals.has_digits(value) and value not in (value.lower(), value.upper())
    return not ((is_mixed or _LONG_RUN.search(value)) and literals.is_random(value, 10))


def _is_weak_password(name: str, value: str, text: str, end: int) -> bool:
    """One that is made of words, and yet no variable or type: `password: hunter2`, or `DB_PASSWORD: tiger`."""
    if len(value) < 5 or not value[0].isalnum() or not (name.startswith("-") or _LINE_END.match(text, end)):
        return False
    if literals.has_digits(value):
        return not literals.is_stand_in(value[:-1]) and value[:-1] not in name  # `password = password1`
    if name.startswith("-"):  # but not `the --password option`, or `--password PASSWORD`
        return value not in (value.lower(), value.upper(), value.title())
    is_setting = name.isupper() and text.endswith(": ", 0, end - len(value))
    return is_setting and value.isalpha() and value.islower() and value not in _TYPES


def _cookies(text: str, start: int) -> Iterator[NamedValue]:
    for _ in range(64):
        if not (cookie := _COOKIE.match(text, start, start + 8192)):
            return
        if names.is_token("cookie", cookie[1]):
            yield NamedValue("cookie", *cookie.span(1))
        start = cookie.end()


def _in_commands(text: str) -> Iterator[NamedValue]:
    for program, flag in _COMMANDS.items():
        if program not in text:
            continue
        # The command's line, with those that a backslash joins to it.
        for command in re.finditer(rf"{program}(?:[^\n\\|]|\\\r?\n|\\){{0,1000}}+", text):
            for found in re.finditer(f"{flag}({_UNQUOTED.pattern})", command[0]):
                if _is_password(found[1]):
                    yield NamedValue("password", command.start() + found.start(1), command.start() + found.end(1))


def _is_password(argument: str) -> bool:
    return not _is_code(argument) and _is_secret("password", argument, Hint.SURE, "literal")


def _kubernetes_data(text: str) -> Iterator[NamedValue]:
    """All that a Secret has under `data` is secret, whatever its name. It is in base64."""
    position = 0
    while data := _KUBERNETES_DATA.search(text, position):
        position = data.end()
        while entry := _KUBERNETES_ENTRY.match(text, position):
            if entry[2].endswith("=") or literals.is_random(entry[2], 8):
                yield NamedValue(entry[1], *entry.span(2))
            position = entry.end()


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    """The empty text if the pattern does not match there."""
    match = pattern.match(text, start)
    return match[0] if match else ""
