"""What a run lays out so that the app's TLS, and under capture all its calls, end at the proxy."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from tapecheck.core.context import Context
from tapecheck.errors import ConfigError
from tapecheck.model.lazy import lazy
from tapecheck.run.hooks.sitecustomize import OWN_THREADS, VARIABLE

if TYPE_CHECKING:
    from tapecheck.server.authority import Authority

_HOOKS = Path(__file__).with_name("hooks")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Interception:
    """Each part is made when it is first asked for, so a replay that needs none of them pays for none."""

    def __init__(self, context: Context, mode: str) -> None:
        self._context = context
        self._settings = context.settings
        self._records_live = mode == "record" and not context.settings.keep_answers
        self._is_live = self._records_live or mode == "verify"
        self._folder: Path | None = None

    @lazy
    def captures(self) -> bool:
        if self._settings.capture is None:
            has_hosts = "hosts" in self._stored  # record too looks now, so as not to read all that it has written
            return has_hosts and not self._records_live
        return self._settings.capture

    @lazy
    def needs_tls(self) -> bool:
        """Some SDKs open a WebSocket over TLS whatever their base URL says. Only replay knows that none will."""
        return self._is_live or self.captures or "sockets" in self._stored

    @lazy
    def authority(self) -> Authority:
        from tapecheck.server.authority import Authority

        return Authority()

    def variables(self, url: str) -> dict[str, str]:
        """For the app of the proxy at that URL. The files that they name last until `close`. Raises ConfigError."""
        if not self.needs_tls:
            return {}
        from tapecheck.run.trust import trust_variables

        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="tapecheck-"))
            self._folder.chmod(0o755)  # it holds nothing secret, and the app may run as another user
            trust = trust_variables(self.authority.certificate, self._folder, self._context.environment, self.captures)
        except OSError as error:
            if self.captures:
                raise ConfigError(f"capture needs a temporary folder (TMPDIR): {error.strerror}") from None
            return {}  # as in a read-only container, where all but TLS still works
        url = url.replace("//localhost:", "//127.0.0.1:")  # some clients would look for that name at ::1 alone
        return self._proxy_variables(url) | trust | self._hook_variables(url) if self.captures else trust

    def notes(self) -> list[str]:
        """What the run did not see."""
        if self.captures and self._settings.allow_host:
            return [f"Allowed past the proxy, and neither stored nor checked: {', '.join(self._settings.allow_host)}"]
        if not self.captures and "hosts" in self._stored:
            return ["The cassettes hold captured calls, but this run had no --capture, so it saw no such call."]
        return []

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _proxy_variables(self, url: str) -> dict[str, str]:
        """The user's own `no_proxy` is for tapecheck's way out. Allowed hosts are not in this one either, since each
        client would read them in its own way: the proxy lets them through."""
        own_host = url.removeprefix("http://").rpartition(":")[0].strip("[]")
        skipped = ",".join(dict.fromkeys([*_LOOPBACK, own_host]))
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": skipped}
        if any(map(self._context.environment.get, ("all_proxy", "ALL_PROXY"))):
            variables["all_proxy"] = url
        return {name.upper(): value for name, value in variables.items()} | variables

    def _hook_variables(self, url: str) -> dict[str, str]:
        environment = self._context.environment
        # Node reads a quoted word as JSON would.
        preload = f"--require {json.dumps(str(_HOOKS / 'preload.cjs'), ensure_ascii=False)}"
        return {
            VARIABLE: ",".join([url.removeprefix("http://"), *self._settings.allow_host]),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOKS), environment.get("PYTHONPATH")])),
            "NODE_OPTIONS": " ".join(filter(None, [environment.get("NODE_OPTIONS"), preload])),
        }

    @lazy
    def _stored(self) -> set[str]:
        """Which of captured `hosts` and `sockets` the cassettes hold."""
        found = set()
        for head in self._context.store.heads():
            if head.hosts:
                found.add("hosts")
            if head.has_sockets:
                found.add("sockets")
        return found


def exempt_from_hook() -> None:
    """For the thread of the running loop and its workers. They make the calls that the hook has brought to them."""
    threading.current_thread().name = OWN_THREADS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(thread_name_prefix=OWN_THREADS))
