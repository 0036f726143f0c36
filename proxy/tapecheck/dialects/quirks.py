"""What the SDKs of single providers need or give away, where no field of a preset can say it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Protocol

from tapecheck.dialects.presets import AWS_REGIONS

# With one of these, LangChain sends its calls elsewhere, whatever the base URL says.
BYPASSING_VARIABLES = ("LANGSMITH_GATEWAY", "OPENAI_PROXY", "ANTHROPIC_PROXY")
KEYS_THAT_NEED_TLS = ("AWS_BEARER_TOKEN_BEDROCK",)  # boto3 refuses to send one over http
_OF_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
_AZURE_VERSION = "api-version"
_NODE_AZURE_NOTE = (
    'If the command failed with "baseURL and endpoint are mutually exclusive": Node\'s AzureOpenAI takes no `endpoint` '
    "beside OPENAI_BASE_URL, which tapecheck sets. Leave `endpoint` out, and it reads AZURE_OPENAI_ENDPOINT."
)


class RecordedCalls(Protocol):
    def has_calls_below(self, pattern: str) -> bool: ...

    def only_value_of(self, field: str) -> str | None: ...


def adds_a_rival(urls: Mapping[str, str], environment: Mapping[str, str]) -> bool:
    """Whether the variables that tapecheck sets leave open what the user's own did not."""
    return _has_azure_variables(urls) and not _has_azure_variables(environment)


def choice_of_client(environment: Mapping[str, str], recorded: RecordedCalls, is_live: bool) -> dict[str, str]:
    """OpenAI's module-level client refuses to choose when it finds variables of both OpenAI and Azure."""
    given = {"openai": bool(environment.get("OPENAI_API_KEY")), "azure": _has_azure_variables(environment)}
    called = {name: recorded.has_calls_below(name) for name in given}
    kind = "openai"
    for signs in (called, given) if is_live else (given, called):  # the later one counts for more
        if signs["openai"] != signs["azure"]:
            kind = "azure" if signs["azure"] else "openai"
    variables = {"OPENAI_API_TYPE": kind}
    if not is_live and any(called.values()) and (version := recorded.only_value_of(_AZURE_VERSION)):
        variables["OPENAI_API_VERSION"] = version
    return variables


def defaults_for_replay(environment: Mapping[str, str]) -> dict[str, str]:
    """boto3 builds no client without a region, and a CI machine has none. A variable would beat the user's file."""
    if os.path.exists(os.path.expanduser(environment.get("AWS_CONFIG_FILE", "~/.aws/config"))):
        return {}
    return {"AWS_DEFAULT_REGION": AWS_REGIONS.named_in(environment) or AWS_REGIONS.usual}


def notes_on_a_failed_start(environment: Mapping[str, str], recorded: RecordedCalls) -> list[str]:
    """For an app that failed before its first call."""
    return [_NODE_AZURE_NOTE] if _has_azure_variables(environment) or recorded.only_value_of(_AZURE_VERSION) else []


def says_it_is_a_retry(headers: Mapping[str, str]) -> bool | None:
    """None if the client does not count its attempts."""
    counts = [value.strip() != "0" for name, value in headers.items() if name.lower().endswith("-retry-count")]
    if attempt := re.search(r"attempt=(\d+)", headers.get("amz-sdk-request", "")):
        counts.append(attempt[1] != "1")
    return any(counts) if counts else None


def _has_azure_variables(environment: Mapping[str, str]) -> bool:
    return any(map(environment.get, _OF_AZURE))
