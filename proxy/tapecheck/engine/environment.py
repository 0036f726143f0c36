"""The variables that point an app at the proxy."""

from __future__ import annotations

from yarl import URL

from tapecheck.config.upstreams import Routes
from tapecheck.dialects.presets import KEY_VARIABLES, OPTIONAL_KEY_VARIABLES, PRESETS
from tapecheck.server.context import DUMMY_KEY, Context


def base_urls(context: Context, url: str, is_live: bool) -> dict[str, str]:
    """Replay needs no upstream, so it sets every variable. The live modes set those that lead somewhere."""
    names = Routes(context.settings.upstream, context.environment, URL(url).port).by_name if is_live else PRESETS
    presets = [preset for preset in PRESETS.values() if preset.name in names]
    variables = {preset.url_variable: f"{url}/{preset.name}" for preset in presets if preset.url_variable}
    return variables | {context.settings.base_url_env: url}


def app_environment(context: Context, url: str, is_live: bool) -> dict[str, str]:
    """The whole environment for the app."""
    settings, environment = context.settings, dict(context.environment)
    environment |= base_urls(context, url, is_live)
    skipped = [host.strip() for name in ("no_proxy", "NO_PROXY") for host in environment.get(name, "").split(",")]
    hosts = ",".join(dict.fromkeys(filter(None, [*skipped, "127.0.0.1", "localhost", URL(url).host])))
    environment["NO_PROXY"] = environment["no_proxy"] = "*" if "*" in skipped else hosts
    if not is_live:
        optional = [name for name in OPTIONAL_KEY_VARIABLES if environment.get(name)]
        for name in filter(None, [*KEY_VARIABLES, *optional, settings.key_env]):
            if not (settings.keep_keys and environment.get(name)):
                environment[name] = DUMMY_KEY
        if not settings.keep_keys:
            environment.pop("AWS_BEARER_TOKEN_BEDROCK", None)  # boto3 refuses to send one over http
    return environment
