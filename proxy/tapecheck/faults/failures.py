"""The faults that are HTTP errors, as each family of providers words them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from tapecheck.dialects.view import View
from tapecheck.model.interaction import Response, header
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json


class Failure(NamedTuple):
    status: int
    message: str
    openai_type: str
    openai_code: str | None
    anthropic_type: str
    google_status: str
    aws_type: str


FAILURES = {
    "rate-limit": Failure(
        429,
        "Rate limit reached. Please try again.",
        "requests",
        "rate_limit_exceeded",
        "rate_limit_error",
        "RESOURCE_EXHAUSTED",
        "ThrottlingException",
    ),
    "unauthorized": Failure(
        401,
        "Incorrect API key provided.",
        "invalid_request_error",
        "invalid_api_key",
        "authentication_error",
        "UNAUTHENTICATED",
        "UnrecognizedClientException",
    ),
    "server-error": Failure(
        500,
        "The server had an error while processing your request.",
        "server_error",
        None,
        "api_error",
        "INTERNAL",
        "InternalServerException",
    ),
}
_BODIES: dict[str, Callable[[Failure], Json]] = {
    "openai": lambda f: {"error": {"message": f.message, "type": f.openai_type, "param": None, "code": f.openai_code}},
    "anthropic": lambda f: {"type": "error", "error": {"type": f.anthropic_type, "message": f.message}},
    "gemini": lambda f: {"error": {"code": f.status, "message": f.message, "status": f.google_status}},
    "bedrock": lambda f: {"message": f.message},
    "cohere": lambda f: {"id": "00000000-0000-4000-8000-000000000000", "message": f.message},
    "ollama": lambda f: {"error": f.message},
    "typesafe": lambda f: {"detail": f.message},
}
_PASSING = (500, 502, 503, 504, 529)
_OF_DIALECT = {"chat": "openai", "completions": "openai", "responses": "openai", "interactions": "gemini"}
_BEDROCK = re.compile(r"/model/.+/(invoke|converse)[a-z-]*$")
_OF_PATH = {  # for the calls that have no dialect, such as embeddings
    "bedrock": re.compile(r"^/bedrock/|/model/.+/count-tokens$"),
    "gemini": re.compile(r"^/gemini/|/[^/]+:[a-z][A-Za-z]+$"),
    "anthropic": re.compile(r"^/anthropic/|/v1/messages/"),
    "cohere": re.compile(r"^/cohere/|/v[12]/embed$"),
    "ollama": re.compile(r"/api/(embed|embeddings|tags|show|ps|pull)$"),
}


def family_of(view: View) -> str:
    """Whose errors this call gets. Bedrock words them itself, whichever vendor's model it serves."""
    path, dialect = view.interaction.request.path, view.dialect.name
    if _BEDROCK.search(path):
        return "bedrock"
    if dialect == "http":
        return next((family for family, pattern in _OF_PATH.items() if pattern.search(path)), "openai")
    return _OF_DIALECT.get(dialect) or dialect.partition("-")[0]


def built_in(fault: str, family: str) -> Response:
    failure = FAILURES[fault]
    status, headers = failure.status, [("content-type", "application/json")]
    if family == "bedrock":
        status = 403 if status == 401 else status
        headers.append(("x-amzn-errortype", failure.aws_type))
    return Response(status, tuple(headers), Body("json", _BODIES[family](failure)))


def fault_shown_by(view: View) -> str | None:
    """The fault of which a recorded error is a real instance."""
    response = view.interaction.response
    if response.status == 401 or header(response.headers, "x-amzn-errortype").startswith("UnrecognizedClient"):
        return "unauthorized"
    # These two are to be retried, which an empty account is not.
    if header(response.headers, "x-should-retry") == "false" or b"insufficient_quota" in response.body.encode():
        return None
    return "rate-limit" if response.status == 429 else "server-error" if response.status in _PASSING else None
