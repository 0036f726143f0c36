"""The variables that point an app at the proxy."""

from __future__ import annotations

from collections.abc import Mapping

from yarl import URL

from tapecheck.config import OWN_URL
from tapecheck.config.upstreams import Routes, path_for_the_app
from tapecheck.core.context import DUMMY_KEY, Context
from tapecheck.dialects import quirks
from tapecheck.dialects.presets import KEY_VARIABLES, OPTIONAL_KEY_VARIABLES, PRESETS, Preset
from tapecheck.run.client_hints import CassetteSample, variables_to_tell_apart


def base_urls(context: Context, url: str, is_live: bool) -> dict[str, str]:
    """Replay needs no upstream, so it sets every variable. The live modes set those that lead somewhere."""
    names = Routes(context.settings.upstream, context.environment, URL(url).port).by_name if is_live else PRESETS
    variables = {}
    for preset in (preset for preset in PRESETS.values() if preset.name in names):
        for variable in preset.url_variables:
            if context.environment.get(variable.name) or not variable.is_only_changed:
                variables[variable.name] = f"{url}/{preset.name}{path_for_the_app(variable, context.environment)}"
    return variables | {context.settings.base_url_env: url}


def app_environment(context: Context, url: str, is_live: bool) -> dict[str, str]:
    """The whole environment for the app."""
    settings, environment = context.settings, dict(context.environment)
    urls, sample = base_urls(context, url, is_live), CassetteSample(context)
    for preset in PRESETS.values():
        if not is_live and _is_left_to_capture(preset, environment, sample):
            del urls[preset.url_variables[0].name]
        if preset.hides_fallback and preset.fallback_variable and preset.url_variables[0].name in urls:
            environment.pop(preset.fallback_variable.name, None)
    if not is_live or quirks.adds_a_rival(urls, environment):
        environment |= variables_to_tell_apart(context, sample, is_live)
    environment |= urls | {OWN_URL: url}
    skipped = [host.strip() for name in ("no_proxy", "NO_PROXY") for host in environment.get(name, "").split(",")]
    hosts = ",".join(dict.fromkeys(filter(None, [*skipped, "127.0.0.1", "localhost", URL(url).host])))
    environment["NO_PROXY"] = environment["no_proxy"] = "*" if "*" in skipped else hosts
    if not is_live:
        optional = [name for name in OPTIONAL_KEY_VARIABLES if environment.get(name)]
        for name in filter(None, [*KEY_VARIABLES, *optional, settings.key_env]):
            if not (settings.keep_keys and environment.get(name)):
                environment[name] = DUMMY_KEY
        for name in quirks.BYPASSING_VARIABLES + (() if settings.keep_keys else quirks.KEYS_THAT_NEED_TLS):
            environment.pop(name, None)
        environment = quirks.defaults_for_replay(environment) | environment
    return environment


def _is_left_to_capture(preset: Preset, environment: Mapping[str, str], sample: CassetteSample) -> bool:
    """A client that was recorded with no variable would, with one, ask for other paths or refuse to start."""
    if preset.built_hosts is None or environment.get(preset.url_variables[0].name):
        return False
    return sample.has_calls_below(preset.built_hosts) and not sample.has_calls_below(preset.name)
