"""Turns a recorded request into one that can be sent, with today's key where the old one stood."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import quote

from multidict import CIMultiDict

from tapecheck.client.keys import Credential, Keys
from tapecheck.client.signing import SCHEME
from tapecheck.commands.resend.screening import is_key_field
from tapecheck.config.upstreams import Route
from tapecheck.dialects.presets import KEY_HEADERS, PRESETS
from tapecheck.dialects.view import View
from tapecheck.model.exchange import LiveRequest, Site
from tapecheck.model.interaction import Request
from tapecheck.redact import REDACTED, places
from tapecheck.redact.headers import is_credential_header

_WRONG_KEY = "tapecheck-wrong-key-on-purpose"
_SIGNED = f"{SCHEME} "
_KEY_FIELDS = ("key", "api_key", "api-key", "apikey", "access_token", "token", "subscription-key")
# Whatever `keep_headers` says: these describe other bytes, or tell a gateway where to go.
_NEVER_SENT = re.compile(
    r"content-(length|encoding)|accept-encoding|forwarded|x-(forwarded|original|rewrite)-.*|.*(host|url|method-override)"
)


class Outgoing:
    """The cassette says only which of the usual places held the key. Which key, and for whom, is the route's to say."""

    def __init__(self, recorded: View, route: Route, keys: Keys, site: Site | None = None) -> None:
        self.route = route
        self.site = site  # of a call to a captured host
        self.further_headers: Mapping[str, str] = {}  # those that belong to today's session
        self.answer_headers: Mapping[str, str] = {}  # of the latest answer, not redacted
        is_users_own = site is None and route.name not in PRESETS
        self.is_repeatable = not recorded.has_side_effects and (is_users_own or recorded.changes_nothing)
        self._headers: dict[str, tuple[str, Credential]] = {}  # the scheme before each key
        self._fields: dict[str, Credential] = {}
        self._is_signed = False
        request = recorded.interaction.request
        status, reason = recorded.interaction.response.status, (recorded.error or "").lower()
        # With a good key, the call would be paid for and would check nothing.
        blames_the_key = "api key" in reason and bool(re.search(r"(in|not )valid", reason))
        wants_refusal = status == 401 or (status == 400 and blames_the_key)

        def key(header: str | None) -> Credential:
            return Credential((), _WRONG_KEY, header or "") if wants_refusal else keys.for_route(route, header)

        for name, value in _key_headers(request, route):
            scheme = value.removesuffix(REDACTED)
            if scheme.upper() == _SIGNED:
                self._is_signed = route.is_signed and not wants_refusal
            elif not (scheme.lower() == "basic " and route.url.user):  # the client adds those of the URL
                is_fixed = route.name in PRESETS
                self._headers[name] = ("Bearer " * (name == "authorization") if is_fixed else scheme), key(name)
        preset = PRESETS.get(route.name)
        allowed = (preset.key_parameter,) if preset else _KEY_FIELDS
        for field in request.query.split("&"):
            if (name := field.partition("=")[0]).lower() in allowed:
                self._fields[name] = key(None)

    @property
    def missing(self) -> str | None:
        """The variable to set, if the call needs a key and there is none."""
        keys = [*(key for _, key in self._headers.values()), *self._fields.values()]
        if not keys or any(key.value for key in keys):
            return None
        return min(keys, key=lambda key: len(key.variables)).missing

    def live(self, request: Request, further_headers: Mapping[str, str] | None = None) -> LiveRequest:
        headers = CIMultiDict(
            (name, value)
            for name, value in request.headers
            if not (is_credential_header(name) or REDACTED in value or _NEVER_SENT.fullmatch(name))
        )
        headers.update({name: scheme + key.value for name, (scheme, key) in self._headers.items() if key.value})
        if self._is_signed:
            headers["authorization"] = _SIGNED + REDACTED  # the client signs such a request anew
        headers.update(self.further_headers if further_headers is None else further_headers)
        headers["user-agent"] = "tapecheck"
        fields = [field for field in request.query.split("&") if field and not is_key_field(field)]
        fields += [f"{name}={quote(key.value, safe='')}" for name, key in self._fields.items() if key.value]
        target = f"{request.path}?{'&'.join(fields)}" if fields else request.path
        return LiveRequest(request.method, target, headers, request.body.encode(), self.site)


def _key_headers(request: Request, route: Route) -> list[tuple[str, str]]:
    if preset := PRESETS.get(route.name):
        return [(name, value) for name, value in request.headers if name in (preset.key_header, "authorization")]
    usual = [(name, value) for name, value in request.headers if name in KEY_HEADERS]
    own = [(n, value) for n, value in request.headers if is_credential_header(n) and places.is_credential(n)]
    return usual or own[:1]  # such as a gateway's `xi-api-key`
