"""Which headers a cassette keeps, and with what values."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache

from tapecheck.dialects import WORDS
from tapecheck.model.interaction import Headers
from tapecheck.model.values import REDACTED
from tapecheck.redact.headers import SCHEME, is_credential_header
from tapecheck.redact.scrubber import Scrubber, replaced

# What a provider needs to give the same answer again.
_OF_REQUESTS = f"""accept content-type range origin access-control-request-*
    {WORDS.version_headers} {WORDS.request_headers}""".split()
_OF_REQUESTS.append("x-tapecheck-case")  # by which an eval marks whose call it was
# What SDKs, browsers and the drift rules read.
_OF_RESPONSES = f"""content-type content-disposition content-range link allow www-authenticate retry-after
    retry-after-ms x-should-retry access-control-* deprecation sunset warning x-api-warning sec-websocket-protocol
    {WORDS.link_headers} {WORDS.model_headers} {WORDS.response_headers}""".split()
_NEVER_RESENT = ("cookie", "proxy-authorization")
_OF_A_REPLAY = "x-tapecheck-replayed"  # from an upstream that is a tapecheck; each replay names its own cassette
_BARE_TYPE = re.compile(r"\*|\*/\*|(application/json|text/event-stream)(; ?charset=(utf|UTF)-8)?")


class HeaderFilter:
    def __init__(self, also: Iterable[str]) -> None:
        also = [name.lower() for name in also]
        of_requests, of_responses = (
            re.compile("|".join(map(fnmatch.translate, names + also))) for names in (_OF_REQUESTS, _OF_RESPONSES)
        )
        # A credential leaves its header's name and scheme behind, which is what a resend needs.
        self._is_kept_in_request = lru_cache(maxsize=1024)(
            lambda name: of_requests.match(name) or (is_credential_header(name) and name not in _NEVER_RESENT)
        )
        self._is_kept_in_response = lru_cache(maxsize=1024)(
            lambda name: name != _OF_A_REPLAY and of_responses.match(name)
        )

    def of_request(self, headers: Headers, scrubber: Scrubber) -> Headers:
        return tuple([(n, _value(n, value, scrubber)) for n, value in headers if self._is_kept_in_request(n)])

    def of_response(self, headers: Headers, scrubber: Scrubber, method: str = "") -> Headers:
        """The answer to a HEAD is asked for the length of a body that it does not have."""
        also = "content-length" if method == "HEAD" else None
        return tuple(
            [(n, _value(n, value, scrubber)) for n, value in headers if n == also or self._is_kept_in_response(n)]
        )


def _value(name: str, value: str, scrubber: Scrubber) -> str:
    if is_credential_header(name):
        scheme = SCHEME.match(value)
        return (scheme[0] if scheme else "") + REDACTED
    if name == "mcp-session-id":  # it would let anyone into the session, and replay needs only to know of it
        return REDACTED
    if _BARE_TYPE.fullmatch(value):
        return value
    # A boundary must stay the one that the body has, whatever the user's patterns say.
    return replaced(value, scrubber.key_spans(value)) if name == "content-type" else scrubber.text(value)
