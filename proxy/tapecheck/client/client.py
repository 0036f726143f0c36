"""The upstream for real providers. It adds nothing to a request, follows no redirect and keeps no cookie."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import cache, lru_cache, partial

import aiohttp
from aiohttp import hdrs
from multidict import CIMultiDict
from yarl import URL

from tapecheck.client import websocket
from tapecheck.client.internals import close_connection_after
from tapecheck.client.signing import CannotSign, Signer, is_signed, region_signed_for
from tapecheck.config.outer_proxy import outer_proxy_for, outer_trust
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import Route, Routes, is_loopback, provider_of
from tapecheck.core.call import Reply
from tapecheck.core.mode import UpstreamError
from tapecheck.core.relay import end_to_end
from tapecheck.dialects.presets import PRESETS
from tapecheck.model.exchange import LiveRequest, Site
from tapecheck.wire.body import media_type

_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)  # a timeout is an OSError
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_NO_SIGN_OF_A_REFUSAL = (*_NOT_CONNECTED, TimeoutError, aiohttp.ClientResponseError)
_OUR_OWN = re.compile("x-tapecheck-", re.IGNORECASE)
_AUTOMATIC = (hdrs.USER_AGENT, hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.CONTENT_TYPE)


class Client:
    def __init__(
        self, settings: Settings, environment: Mapping[str, str], learn: Callable[[Iterable[str]], object]
    ) -> None:
        """`learn` is told the credentials with which requests are signed."""
        self.routes: Routes
        self._settings = settings
        self._environment = environment
        self._timeout = settings.timeout
        self._signer = Signer(environment, learn)
        # Not aiohttp's trust_env, which would also add credentials from ~/.netrc.
        self._proxy_for = cache(lambda route: outer_proxy_for(route.url, environment, self._own_port))
        self._captured = lru_cache(1024)(self._route_for_site)
        self._own_port: int | None = None
        self._session: aiohttp.ClientSession | None = None
        self._socket_session: aiohttp.ClientSession

    def open(self, own_port: int | None, captures: bool = False) -> None:
        """Needs a running event loop. Raises ConfigError."""
        settings, environment = self._settings, self._environment
        self.routes = Routes(settings.upstream, environment, own_port, captures=captures)
        self._own_port = own_port
        trust = outer_trust(settings, environment, captures)
        session = partial(
            aiohttp.ClientSession,
            # Some servers drop an idle connection after 5 s, and a POST on it could not be retried.
            connector=aiohttp.TCPConnector(limit=0, ssl=trust, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=min(30, self._timeout), sock_read=self._timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_AUTOMATIC,
            max_line_size=settings.limits.max_header_bytes,
            max_field_size=settings.limits.max_header_bytes,
        )
        self._session = session()
        self._socket_session = session(connector_owner=False, middlewares=[websocket.keep_refusal])

    async def close(self) -> None:
        if self._session:
            await self._socket_session.close()
            await self._session.close()

    def route_for(self, live: LiveRequest) -> Route:
        if live.site:
            return self._captured(live.site)
        route = self.routes.route_of(live.target, live.headers)
        if route is None:
            raise UpstreamError(_no_route(provider_of(live.target, live.headers)), 400, "no_upstream")
        return route.in_region(region_signed_for(live.headers)) if is_signed(route, live.headers) else route

    async def send(self, route: Route, live: LiveRequest) -> Reply:
        try:
            url, headers = await self._addressed(route, live)
            if live.messages is not None:
                limit = self._settings.limits.max_message_bytes
                return await websocket.connect(self._socket_session, url, headers, limit, proxy=self._proxy_for(route))
            answer = await self._request(route, live, url, headers)
            if hdrs.CONTENT_LENGTH in answer.headers and answer.content.is_eof():  # so aiohttp has let go of it
                return Reply(answer.status, answer.headers, answer.content.read_nowait(), answer.reason or None)
        except CannotSign as error:
            raise UpstreamError(f"cannot sign the call for {route.origin}: {error}", 400, "cannot_sign") from None
        except _FAILURES as error:
            never_connected = isinstance(error, _NOT_CONNECTED)
            reason = self._reason(route, error) + _about_client_certificates(route, live, error)
            raise UpstreamError(reason, never_connected=never_connected) from None

        async def release() -> None:
            answer.release()

        return Reply(answer.status, answer.headers, self._chunks(route, answer), answer.reason or None, close=release)

    def _route_for_site(self, site: Site) -> Route:
        if self._own_port and not is_loopback(self._settings.host) and not self.routes.is_named(site):
            message = (
                f"the proxy listens on {self._settings.host}, and so forwards only to hosts that were named: "
                f"give --upstream {URL(site.origin).host}={site.origin}"
            )
            raise UpstreamError(message, 403, "host_not_named")
        return self.routes.captured(site)

    async def _chunks(self, route: Route, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        try:
            async for chunk in answer.content.iter_any():
                yield chunk
        except _FAILURES as error:
            raise UpstreamError(self._reason(route, error)) from None

    async def _addressed(self, route: Route, live: LiveRequest) -> tuple[URL, CIMultiDict[str]]:
        headers = end_to_end(live.headers)
        # What the app has signed for the host itself, its Host header included, holds as it is.
        is_as_sent = live.site is not None and live.site.origin == route.origin
        for name in [hdrs.EXPECT, *filter(_OUR_OWN.match, headers), *([] if is_as_sent else [hdrs.HOST])]:
            headers.popall(name, None)
        if route.url.user and hdrs.AUTHORIZATION not in headers:
            pair = f"{route.url.user}:{route.url.password or ''}"
            headers[hdrs.AUTHORIZATION] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        url = route.url_for(live.target)
        if is_signed(route, headers) and not is_as_sent:
            await self._signer.sign(route, live.method, url, headers, live.body)
        return url, headers

    async def _request(
        self, route: Route, live: LiveRequest, url: URL, headers: CIMultiDict[str]
    ) -> aiohttp.ClientResponse:
        assert self._session
        answer = await self._session.request(
            live.method,
            url,
            headers=headers,
            data=io.BytesIO(live.body) if len(live.body) > 1 << 20 else live.body or None,  # a file goes in pieces
            allow_redirects=False,
            proxy=self._proxy_for(route),
        )
        # llama.cpp's server hangs up after a stream without saying so, just as the next call is sent.
        if media_type(answer.headers.get(hdrs.CONTENT_TYPE, "")) == "text/event-stream" and is_loopback(url.host or ""):
            close_connection_after(answer)
        return answer

    def _reason(self, route: Route, error: BaseException) -> str:
        """Why a call failed, without the URL that aiohttp's own messages hold."""
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = getattr(error.certificate_error, "verify_message", "not trusted")
            return f"the certificate of {route.origin} was refused ({cause}); for a private CA use --ca-bundle"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return f"the proxy in HTTPS_PROXY answered {error.status} when asked for {route.origin}"
        if isinstance(error, aiohttp.InvalidURL) and self._proxy_for(route):
            return f"cannot connect to {route.origin}: {route.url.scheme.upper()}_PROXY does not hold a valid URL"
        if isinstance(error, aiohttp.ClientConnectorError):
            way = " through the proxy that the environment names" if self._proxy_for(route) else ""
            number = error.os_error.errno
            # `strerror` has no words for the numbers of Windows' sockets.
            is_plain = type(error.os_error).__module__ == "builtins" and number and os.name == "posix"
            return f"cannot connect to {route.origin}{way}: {os.strerror(number or 0) if is_plain else error.os_error}"
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return f"cannot connect to {route.origin}: timed out"
        if isinstance(error, TimeoutError):
            return f"{route.origin} sent nothing for {self._timeout:g} s (--timeout)"
        if isinstance(error, aiohttp.ClientResponseError):
            return f"{route.origin} sent something that is not HTTP, or a header past limits.max_header_bytes"
        return f"{route.origin} broke the connection before its answer was complete"


def _about_client_certificates(route: Route, live: LiveRequest, error: BaseException) -> str:
    """A host that misses one breaks off in the handshake or just after it, and the app's cannot be passed on."""
    broke_off = isinstance(error, aiohttp.ClientConnectorSSLError) or not isinstance(error, _NO_SIGN_OF_A_REFUSAL)
    if not (broke_off and live.site and route.url.scheme == "https"):
        return ""
    return f"; if it wants a client certificate, let it go past with: --allow-host {URL(live.site.origin).raw_host}"


def _no_route(name: str) -> str:
    if preset := PRESETS.get(name):
        return f"/{name} has no upstream: set {preset.url_variables[0].name}, or give --upstream {name}=URL"
    return f"/{name} has no upstream: give --upstream URL, or use a preset as the base URL, such as /openai"
