"""One run, from its parts to its report. Every way in drives this, and ends it with `finish`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tapecheck.cassette import disk
from tapecheck.cassette.names import file_of
from tapecheck.core.context import Context
from tapecheck.core.dispatcher import Dispatcher
from tapecheck.core.ledger import Ledger, could_not_check, internal_error
from tapecheck.core.mode import Mode
from tapecheck.errors import ConfigError, TapecheckError
from tapecheck.model.finding import NO_CALLS, UNUSED, Finding
from tapecheck.model.report import Report, Unused, verdict_of
from tapecheck.replay.recordings import Recordings
from tapecheck.replay.replayer import Replayer
from tapecheck.report.text import counted
from tapecheck.run.environment import app_environment
from tapecheck.run.interception import Interception, exempt_from_hook
from tapecheck.server.controls import Controls
from tapecheck.server.server import Server
from tapecheck.stdio.listener import Listener

if TYPE_CHECKING:
    from tapecheck.client.client import Client
    from tapecheck.core.forwarder import Forwarder

_LOAD_BEFORE_READY = 0.03  # seconds of CPU; a larger folder is read on while calls are served
_GRACE = 10.0  # seconds for calls that are still open at the end


@dataclass(frozen=True, slots=True)
class Coverage:
    """For a way in that has chosen the calls itself, and so knows what it left out."""

    is_partial: bool
    left_out: list[Unused]
    no_calls: Finding  # what to say if that was all of them


class Run:
    def __init__(
        self, context: Context, mode: Mode, forwarder: Forwarder | None = None, client: Client | None = None
    ) -> None:
        """`run_for` builds the parts of the usual runs."""
        self.context = context
        self.mode = mode
        self.forwarder = forwarder
        self.client = client
        self.dispatcher = Dispatcher(context, mode, forwarder.upstream if forwarder else None)
        self.interception = Interception(context, mode.name)
        self.url = ""
        self.error: TapecheckError | None = None  # a damaged cassette, or one that could not be saved
        self.has_failed = asyncio.Event()
        self.has_ended_well = False  # `finish` has got through all its steps
        self.on_slow_end: Callable[[int], object] | None = None  # told now and then how many answers are being read
        self._server: Server | None = None
        self._wrappers = Listener(self.dispatcher)
        self._loading: Iterator[None] | None = None
        self._loader: asyncio.Task[None] | None = None

    def load(self, seconds: float = float("inf")) -> bool:
        """Reads the folder for that much CPU time. Returns whether all is read."""
        self._loading = self._loading or self.mode.load()
        deadline = time.thread_time() + seconds
        return all(time.thread_time() < deadline for _ in self._loading)

    async def start(self, port: int | None) -> None:
        """With port 0 it takes a free one, and with None it only makes calls of its own.

        Raises TapecheckError, and has then left nothing open.
        """
        is_loaded, server = True, None
        if port is not None:
            if self.context.settings.name is not None:
                file_of(self.context.settings.name)
            exempt_from_hook()
            is_loaded = self.load(_LOAD_BEFORE_READY)
            set_fault = self.mode.faults.set_or_lift if isinstance(self.mode, Replayer) else None
            controls = Controls(self.dispatcher, self.report_so_far, set_fault)
            server = self._server = Server(self.dispatcher, controls, self.interception, port)
        try:
            if self.client:
                self._check_reports_can_be_written()
                self.client.open(server.port if server else None, self.interception.captures)
            self.mode.start()
        except TapecheckError:
            await self.drain()
            raise
        if server:
            await server.start()
            await self._wrappers.start(server.url)
            self.url = server.url
        if not is_loaded:
            self._loader = asyncio.create_task(self._load_the_rest())

    def app_environment(self) -> dict[str, str]:
        """The whole environment for an app that is to take part in this run."""
        return app_environment(self.context, self.url, self.mode.is_live) | self.interception.variables(self.url)

    async def finish(self, succeeded: bool = True, coverage: Coverage | None = None) -> Report:
        """The only end of a run, also after an interrupt. What went wrong is then in `error`."""
        await self.drain()
        if self._server:
            self.context.ledger.notes += self.interception.notes()
        if self._loader:
            await self._loader
        try:
            self.dispatcher.journal.teach_credentials()
            self.context.redactor.secrets.apply_late()
            await self.mode.finish(succeeded and not self.error)
            self.has_ended_well = True
        except TapecheckError as error:
            self.error = self.error or error
        except Exception as error:
            self.context.ledger.add_finding(internal_error(error))
        return self._report(self.context.ledger, coverage)

    async def report_so_far(self, as_if_ended: bool) -> Report:
        """The run goes on as if nobody had asked."""
        self.dispatcher.journal.teach_credentials()
        ledger = self.context.ledger.copy()
        if as_if_ended:
            if count := sum(not (call.has_outcome or call.is_optional) for call in self.dispatcher.under_way):
                ledger.add_finding(could_not_check(f"the proxy has {counted(count, 'call')} still open"))
            await self.mode.foresee_end(ledger)
        return self._report(ledger)

    def _report(self, ledger: Ledger, coverage: Coverage | None = None) -> Report:
        settings = self.context.settings
        entries, findings = ledger.entries(), list(ledger.findings)
        findings += self.context.contracts.warnings()
        is_partial = coverage is not None and coverage.is_partial
        if not entries:
            findings.append(coverage.no_calls if coverage else self._no_calls())
        elif not is_partial:
            findings += self.context.contracts.unmatched()
        unused = coverage.left_out if coverage else self.mode.unused()
        if unused and settings.fail_unused and not coverage:
            message = f"{len(unused)} of the recordings were not used (--fail-unused)"
            findings.append(Finding(UNUSED, "breaking", "$", message).offering("See", "tapecheck prune --help"))
        report = Report(
            mode=self.mode.name,
            verdict=verdict_of(entries, findings if entries else ledger.findings, settings.fail_on),
            interactions=entries,
            findings=findings,
            unused=unused,
            notes=ledger.notes,
            tokens=ledger.tokens,
            fail_on=settings.fail_on,
            partial=is_partial,
            shard=settings.shard,
            tallies=ledger.night.tallies(),
        )
        return self.context.redacted_again(report)

    async def drain(self) -> None:
        """Afterwards, every call that came in has its outcome. A further port of another run needs no more."""
        if self._server:
            await asyncio.sleep(0.002)  # a request that was sent just before the end has yet to be taken in
            await self._server.stop_listening()
        await self._wrappers.close()
        self.dispatcher.hurry()
        await self.dispatcher.settle(_GRACE, self.on_slow_end, for_endless=_GRACE / 10)
        while self.dispatcher.under_way:
            self.dispatcher.cut_off()
            await self.dispatcher.settle(_GRACE, self.on_slow_end)
        if self._server:
            await self._server.close()
        if self.client:
            await self.client.close()
        self.interception.close()

    def _check_reports_can_be_written(self) -> None:
        """Before any call is paid for."""
        for path in self.context.settings.report:
            try:
                if not path.exists():
                    disk.check_writable(path.parent)
            except OSError as error:
                raise ConfigError(f"cannot write the report {path}: {error.filename}: {error.strerror}") from None

    def _no_calls(self) -> Finding:
        advice = (
            f"Have the app take its base URL from {self.context.settings.base_url_env} or its SDK's variable, such as "
            "OPENAI_BASE_URL. A URL in its code, or a .env file that overrides the environment, goes past the proxy "
            "unless it has --capture."
        )
        return Finding(NO_CALLS, "warning", "$", "no call reached the proxy", advice=advice)

    async def _load_the_rest(self) -> None:
        try:
            while not self.load(0.002):
                await asyncio.sleep(0)
        except TapecheckError as error:
            self.error = error
            self.has_failed.set()
        except Exception as error:
            self.context.ledger.add_finding(internal_error(error))


def run_for(
    mode: str, context: Context, *, around_command: bool = False, scratch: Path | None = None, resent: bool = False
) -> Run:
    """`scratch` is for a test suite: a folder through which its processes take turns at a shared cassette."""
    if mode == "replay":
        return Run(context, Replayer(context))
    if mode == "record" and context.settings.keep_answers:
        from tapecheck.replay.keeper import AnswerKeeper

        return Run(context, AnswerKeeper(context))

    # Imported only here, since replay's start is waited for in every test run.
    from tapecheck.client.client import Client
    from tapecheck.core.forwarder import Forwarder
    from tapecheck.verify.verifier import Verifier

    client = Client(context.settings, context.environment, context.redactor.secrets.learn)
    forwarder = Forwarder(context, client)
    if mode == "verify":
        return Run(context, Verifier(context, forwarder, resent=resent), forwarder, client)
    return Run(context, _recorder(context, forwarder, around_command, scratch), forwarder, client)


def _recorder(context: Context, forwarder: Forwarder, around_command: bool, scratch: Path | None) -> Mode:
    from tapecheck.record.recorder import Recorder

    if context.settings.missing and context.settings.replace and not scratch:
        raise ConfigError("--missing keeps the old recordings and --replace drops them; give one of the two")
    # It must not see what this run adds, or a poll would get its own first answer for ever.
    existing = Recordings(context, watch=False) if context.settings.missing else None
    sharing = None
    if scratch:
        from tapecheck.record.sharing import Sharing

        sharing = Sharing(Recordings(context), scratch)
    return Recorder(context, forwarder, around_command=around_command, existing=existing, sharing=sharing)
