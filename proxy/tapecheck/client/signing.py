"""Signs a request to AWS again. The app's signature covers the proxy's host and path, so AWS would refuse it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from aiohttp import hdrs
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from tapecheck.config.upstreams import Route, is_loopback
from tapecheck.dialects.presets import AWS_REGIONS, PRESETS

SCHEME = "AWS4-HMAC-SHA256"
_IN_A_SIGNATURE = re.compile(rf"Credential=[^/,]*/[0-9]{{8}}/({AWS_REGIONS.form})/")
_IN_A_HOST = re.compile(rf"\.({AWS_REGIONS.form})\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$")
_PORT = re.compile(r":[0-9]+$")
_OF_A_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token")


class CannotSign(Exception):
    """Its message says what to do."""


def is_signed(route: Route, headers: MultiMapping[str]) -> bool:
    return route.is_signed and headers.get(hdrs.AUTHORIZATION, "").startswith(SCHEME)


def region_signed_for(headers: MultiMapping[str]) -> str | None:
    """A request from a cassette has none, since its signature is redacted."""
    found = _IN_A_SIGNATURE.search(headers.get(hdrs.AUTHORIZATION, ""))
    return found[1] if found else None


class Signer:
    def __init__(self, environment: Mapping[str, str], learn: Callable[[Iterable[str]], object]) -> None:
        self._environment = environment
        self._learn = learn
        self._session: Any = None
        self._one_at_a_time = asyncio.Lock()  # a credential helper may ask the user to log in

    async def sign(self, route: Route, method: str, url: URL, headers: CIMultiDict[str], body: bytes) -> None:
        """Replaces the signature in `headers`. Raises CannotSign."""
        # Any web page can send a request to 127.0.0.1, and needs no key to write the scheme's name.
        if hdrs.ORIGIN in headers and not is_loopback(_PORT.sub("", headers[hdrs.ORIGIN].partition("://")[2])):
            raise CannotSign("it comes from a web page that is not served from this machine")
        async with self._one_at_a_time:
            credentials, usual_region = await asyncio.to_thread(self._resolve)
        self._learn(filter(None, (credentials.access_key, credentials.secret_key, credentials.token)))
        in_host = _IN_A_HOST.search(url.host or "")
        region = in_host[1] if in_host else region_signed_for(headers) or usual_region
        if not region:
            raise CannotSign("its host names no region; set AWS_REGION")
        services = PRESETS[route.name].signed_as
        service = next((one for one in services if f"/{one}/aws4_request" in headers[hdrs.AUTHORIZATION]), services[0])

        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        for name in _OF_A_SIGNATURE:
            headers.popall(name, None)
        request = AWSRequest(method, str(url), data=body)
        for name, value in headers.items():
            if name.lower().startswith(("x-amz", "content-type")) and value.isascii():
                request.headers[name] = value  # adds, and so keeps a repeated header
        SigV4Auth(credentials, service, region).add_auth(request)
        headers.update({name: request.headers[name] for name in _OF_A_SIGNATURE if name in request.headers})

    def _resolve(self) -> tuple[Any, str | None]:
        """The credentials and the region that boto3 would use. Asked for each call, since temporary ones expire."""
        try:
            import botocore.session
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise CannotSign("that needs botocore; install it with: pip install 'tapecheck[bedrock]'") from None
        try:
            self._session = self._session or self._with_the_runs_keys(botocore.session.Session())
            found = self._session.get_credentials()
            if found is None:
                raise CannotSign(
                    "tapecheck finds no AWS credentials, and cannot use those in the app's code; set "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, where tapecheck runs"
                )
            region = AWS_REGIONS.named_in(self._environment) or self._session.get_config_variable("region")
            return found.get_frozen_credentials(), region
        except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise CannotSign(
                f"the AWS credentials cannot be loaded ({cause}); check AWS_PROFILE, or log in again"
            ) from None

    def _with_the_runs_keys(self, session: Any) -> Any:
        """botocore reads the process's variables, which need not be the run's."""
        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
        key, secret, token = (self._environment.get(name, "").strip() for name in names)
        if key and secret:
            session.set_credentials(key, secret, token or None)
        return session
