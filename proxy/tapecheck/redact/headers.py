"""Which headers carry credentials."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache

from tapecheck.dialects import WORDS
from tapecheck.model.interaction import Headers

_CREDENTIAL = re.compile(r"auth(?!enticate|or$|ority)|key$|token$|secret|password|credential|signature|cookie|jwt")
_NO_CREDENTIAL = re.compile(
    r"idempotency|^sec-|ratelimit|^access-control-|^x-tapecheck-|(page|next|continuation)-token"
)
_IDENTIFYING = frozenset(WORDS.account_headers.split())
_NAMES_A_SECRET = re.compile(r"(key|token|secret|bearer|authorization|organization|project)[.:=]", re.I)
_HARMLESS = re.compile(r"id$|trace|baggage|sha256|md5|digest|etag|^(if|content|mcp)-|^(user-agent|host|referer)$")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=-]*[A-Za-z0-9]{20}[\w.+/=-]*")
SCHEME = re.compile(r"(bearer|basic|token|key|api-key|AWS4-HMAC-SHA256) ", re.I)


@lru_cache(maxsize=1024)
def is_credential_header(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and not _NO_CREDENTIAL.search(name)


def credentials_in(headers: Headers) -> list[str]:
    """The secret values in a request's headers, but for its cookies."""
    return [secret for name, value in headers if _may_carry(name) for secret in _carried(name, value)]


def cookies_in(headers: Headers) -> list[str]:
    """Leaves out settings such as `tz=Europe/Berlin`."""
    values = [
        pair.partition("=")[2].strip().strip('"')
        for name, line in headers
        if name in ("cookie", "set-cookie")
        for pair in (line.split(";") if name == "cookie" else [line.partition(";")[0]])
    ]
    return values and [value for value in values if len(value) >= 16 or any(map(str.isdigit, value))]


def secrets_inside(name: str, value: str) -> list[str]:
    """Of a credential in a body, which may be written as in a header: behind a scheme, or as cookies."""
    if name.lower() in ("cookie", "set-cookie") and "=" in value.rstrip("="):
        return cookies_in(((name.lower(), value),))
    return list(_inside(value))


def carries_credential(name: str, value: str) -> bool:
    return is_credential_header(name) or (name not in _IDENTIFYING and bool(credentials_in(((name, value),))))


def is_private_header(name: str) -> bool:
    """One that holds a credential, or that tells whose account made the call."""
    return is_credential_header(name) or name in _IDENTIFYING or name.endswith(("request-id", "requestid"))


@lru_cache(maxsize=1024)
def _may_carry(name: str) -> bool:
    if name == "sec-websocket-protocol":
        return True
    is_harmless = _HARMLESS.search(name) or _NO_CREDENTIAL.search(name)
    return name != "cookie" and (is_credential_header(name) or name in _IDENTIFYING or not is_harmless)


def _carried(name: str, value: str) -> tuple[str, ...]:
    if name == "sec-websocket-protocol":
        return tuple(_in_subprotocols(value.replace(",", " ").split()))
    if is_credential_header(name) or name in _IDENTIFYING:
        return tuple(_inside(value))
    # A gateway's own header has a name that nobody can know.
    token = value.rpartition(" ")[2] if SCHEME.match(value) else value
    return (token,) if len(token) <= 512 and _OPAQUE.fullmatch(token) else ()


def _in_subprotocols(offered: list[str]) -> Iterator[str]:
    """A browser can set no header. So its key follows a protocol that announces it, or is the end of one."""
    for before, protocol in zip(["", *offered], offered, strict=False):
        if named := _NAMES_A_SECRET.search(protocol):
            yield protocol[named.end() :]
        elif SCHEME.fullmatch(f"{before} ") or is_credential_header(before.lower()) or _OPAQUE.fullmatch(protocol):
            yield protocol


def _inside(value: str) -> Iterator[str]:
    scheme = SCHEME.match(value)
    secret = value[scheme.end() :].strip() if scheme else value
    if signed := re.match(r"Credential=(\w+)/", secret):
        yield signed[1]  # the signature is good for this one request, and the next has another
        return
    yield secret
    if scheme and scheme[1].lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(secret).decode().partition(":")
            yield password or user
