"""Starts the proxy for a pytest process."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tapecheck.config.load import load_settings
from tapecheck.config.settings import Settings
from tapecheck.errors import ConfigError, TapecheckError
from tapecheck.pytest_plugin.names import PLUGIN_NAME
from tapecheck.pytest_plugin.project import config_in, root_of
from tapecheck.pytest_plugin.session import SCRATCH_VARIABLE, SessionHooks
from tapecheck.pytest_plugin.suite_run import SuiteRun
from tapecheck.pytest_plugin.tape import outer_proxy
from tapecheck.pytest_plugin.testing import Testing
from tapecheck.report.files import check_suffix
from tapecheck.report.text import plain


def start(config: pytest.Config, mode: str) -> None:
    try:
        if not _is_under_the_command(config, mode):
            _start_own_proxy(config, mode)
    except TapecheckError as error:
        raise pytest.UsageError(f"tapecheck: {plain(str(error))}") from None


def _is_under_the_command(config: pytest.Config, mode: str) -> bool:
    """`tapecheck MODE -- pytest` has a proxy already, and goes before the mode in pytest's config."""
    outer, options = outer_proxy(), config.known_args_namespace
    if outer and ((options.tapecheck and outer.mode != mode) or options.tapecheck_report):
        raise ConfigError(
            f"pytest runs under `tapecheck {outer.mode}` already; leave out that or the --tapecheck flags"
        )
    return outer is not None


def _start_own_proxy(config: pytest.Config, mode: str) -> None:
    root = root_of(config)
    inherited = os.environ.pop(SCRATCH_VARIABLE, None)
    scratch = Path(inherited or tempfile.mkdtemp(prefix="tapecheck-"))
    if not inherited:
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    suite_run = SuiteRun(mode, lambda with_contracts: _settings(config, root, with_contracts), root, scratch)

    def stop() -> None:
        suite_run.stop()

    config.add_cleanup(stop)
    testing = Testing(config, suite_run, root)
    config.pluginmanager.register(testing, PLUGIN_NAME)
    config.pluginmanager.register(SessionHooks(config, testing, scratch), f"{PLUGIN_NAME}-session")


def _settings(config: pytest.Config, root: Path, with_contracts: bool) -> Settings:
    """Its paths are absolute, since tests change the working directory."""
    options = config.known_args_namespace
    given = options.tapecheck_config or os.environ.get("TAPECHECK_CONFIG")
    flags: dict[str, object] = {"host": "127.0.0.1", "report": tuple(options.tapecheck_report)}
    flags |= {} if with_contracts else {"contract": []}
    settings = load_settings(Path(given) if given else config_in(root), flags)
    for path in settings.report:
        check_suffix(path)
    folders = {
        name: (Path.cwd() if name in settings.model_fields_set else root) / getattr(settings, name)
        for name in ("cassettes", "pending")
    }
    reports = [path.absolute() for path in settings.report]
    return settings.model_copy(update={**folders, "report": reports})
