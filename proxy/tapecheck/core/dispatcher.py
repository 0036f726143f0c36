"""The way of a call from any transport to the mode and back. No call leaves it without an outcome."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from tapecheck.cassette.names import file_of
from tapecheck.core.call import Call, HangUp, Reply, Scope, Upstream
from tapecheck.core.context import Context
from tapecheck.core.journal import Journal
from tapecheck.core.ledger import could_not_check, internal_error
from tapecheck.core.mode import Mode
from tapecheck.core.replies import error_reply
from tapecheck.errors import BodyError, CassetteError, ConfigError, LimitError
from tapecheck.faults.spec import FAULT_HEADER, only_in_replay
from tapecheck.model.exchange import LiveRequest
from tapecheck.model.finding import Finding
from tapecheck.model.report import CallVerdict

if TYPE_CHECKING:
    from tapecheck.core.mcp.sessions import Sessions

TEST_HEADER = "X-Tapecheck-Test"
_REMEMBERED_NAMES = 1 << 16
_LOOK_EVERY = 0.002  # seconds
_PROGRESS_EVERY = 5.0
_NOT_BY_HEADER = 'Under pytest, use tape.fault("NAME") in place of the header: record then runs the test without it.'


class MarkedTests(Protocol):
    """Tests that run side by side in other processes, and mark each of their calls with `TEST_HEADER`."""

    def scope_of(self, call: Call, header: str) -> Scope:
        """Raises CassetteError."""

    async def end(self, header: str, has_passed: bool) -> str | None:
        """Returns what the test's calls broke, in words."""


class Dispatcher:
    def __init__(self, context: Context, mode: Mode, upstream: Upstream | None = None) -> None:
        """`upstream` is the one that a live mode forwards to."""
        self.context = context
        self.mode = mode
        self.journal = Journal(context)
        self.scope: Scope | None = None  # for the calls that bring none
        self.tests: MarkedTests | None = None
        self.under_way: dict[Call, asyncio.Task[Any] | None] = {}
        self._limit = context.settings.limits.max_body_bytes
        self._clean_names: dict[str, str] = {}
        self._arrivals = 0
        self._upstream = upstream
        self._sessions: Sessions | None = None  # made when needed, to keep the start quick

    async def serve(self, call: Call) -> None:
        """Reads the call's body from its peer, and sends the reply there. `settle` waits for what is then left."""
        self._arrivals += 1
        call.number = self._arrivals
        self.under_way[call] = asyncio.current_task()
        reply = None
        try:
            reply = await self._reply_to(call)
            await call.peer.send(reply)
        except HangUp:
            call.peer.hang_up()
        except Exception as error:
            call.peer.hang_up()
            self._enter(call, internal_error(error), "inconclusive")
        finally:
            call.is_over = True
            if reply and reply.close:  # that may take long, and the app's connection is to be free for its next call
                self.under_way[call] = asyncio.create_task(self._close(call, reply.close))
            else:
                self._let_go(call)

    def refuse(self, call: Call, status: int, code: str, message: str, advice: str | None = None) -> Reply:
        """The app may swallow the error, so the run has to know of it too."""
        self.context.redactor.learn_from(call.live)
        message = self.context.redactor.text(message)
        self._enter(call, Finding("request-refused", "breaking", "$.request", message, advice=advice))
        return error_reply(call.live.headers, status, code, f"tapecheck: {message}")

    def rewind(self) -> None:
        for call in self.under_way:
            call.is_hurried |= not call.is_endless  # which may serve many tests
        self.mode.rewind()
        self.journal.clear()

    def hurry(self) -> None:
        """Calls that are stalled, paced or endless stop waiting."""
        for call in self.under_way:
            call.is_hurried = True

    async def settle(
        self,
        patience: float,
        on_slow: Callable[[int], object] | None = None,
        *,
        for_endless: float = 0.02,
        scope: Scope | None = None,
    ) -> None:
        """Waits that many seconds for calls that are still open, and for as long as it takes for those that are over.

        With a scope, it waits for that one's calls alone. It counts pauses and reads no clock, since a test may
        have frozen that.
        """
        pauses = 0
        while calls := [call for call in self.under_way if scope is None or call.scope is scope]:
            being_read = sum(call.is_over for call in calls)
            may_end = any(not call.is_endless or call.peer.has_left for call in calls)
            if not being_read and pauses * _LOOK_EVERY >= (patience if may_end else min(patience, for_endless)):
                return
            await asyncio.sleep(_LOOK_EVERY)
            pauses += 1
            if on_slow and being_read and pauses % round(_PROGRESS_EVERY / _LOOK_EVERY) == 0:
                on_slow(being_read)

    def cut_off(self) -> None:
        """Ends the calls that are still open. Each gets its outcome as it ends."""
        for call, task in self.under_way.items():
            if task and not call.is_over:
                task.cancel()

    async def _reply_to(self, call: Call) -> Reply:
        try:
            self._name(call)
            await self._read(call)
            if self.mode.is_live and call.live.headers.get(FAULT_HEADER):
                raise only_in_replay(self.mode.name)
            self.journal.add(call.cassette, call.live)
            return await (self._mcp_sessions() if _may_be_of_mcp(call.live) else self.mode).handle(call)
        except LimitError as error:
            return self.refuse(call, 413, "over_limit", f"the request is refused: {error}")
        except BodyError as error:
            return self.refuse(call, 400, "unreadable_body", f"the request cannot be read: {error}")
        except CassetteError as error:
            return self.refuse(call, 400, "bad_cassette", str(error))
        except ConfigError as error:
            return self.refuse(call, 400, "bad_fault", f"{FAULT_HEADER}: {error}", _NOT_BY_HEADER)
        except HangUp:
            raise
        except Exception as error:
            finding = internal_error(error)
            self._enter(call, finding, "inconclusive")
            return error_reply(call.live.headers, 500, "internal_error", f"tapecheck: {finding.message}")

    async def _close(self, call: Call, close: Callable[[], Awaitable[None]]) -> None:
        try:
            await close()
        except Exception as error:
            self._enter(call, internal_error(error), "inconclusive")
        finally:
            self._let_go(call)

    def _let_go(self, call: Call) -> None:
        if not call.has_outcome:
            self._enter(call, could_not_check("the run ended before this call had an answer"), "inconclusive")
        del self.under_way[call]

    def _mcp_sessions(self) -> Sessions:
        if self._sessions is None:
            from tapecheck.core.mcp.sessions import Sessions

            self._sessions = Sessions(self.context, self.mode, self._upstream)
        return self._sessions

    def _name(self, call: Call) -> None:
        """Raises CassetteError for a name that no file can have."""
        redactor = self.context.redactor
        if call.number == 1:
            redactor.learn_from(call.live)
            redactor.secrets.begin_calls()
        if self.tests and (header := call.live.headers.get(TEST_HEADER)):
            call.scope = self.tests.scope_of(call, header)
        scope = call.scope = call.scope or self.scope
        name = call.cassette or (scope.cassette if scope else self.context.settings.name)
        if name is None:
            return
        if name not in self._clean_names:
            redactor.request(call.live)  # learns the request's key, which may stand in the name
            if len(self._clean_names) >= _REMEMBERED_NAMES:
                self._clean_names.clear()
            self._clean_names[name] = redactor.name(name)
        call.cassette = self._clean_names[name]
        file_of(call.cassette)
        if scope:
            scope.touched.add(call.cassette)

    async def _read(self, call: Call) -> None:
        try:
            call.live.body = await call.peer.read_body(self._limit)
        except ConnectionError:
            call.has_outcome = True  # the app has taken the request back before it was whole, so it was never a call
            raise HangUp from None

    def _enter(self, call: Call, finding: Finding, verdict: CallVerdict = "ok") -> None:
        redactor, ledger = self.context.redactor, self.context.ledger
        request = redactor.request(replace(call.live, body=b""))
        name = redactor.name(call.cassette or "").encode(errors="backslashreplace").decode()
        ledger.add(ledger.outcome(name, request.method, request.path, [finding], verdict), call=call)


def _may_be_of_mcp(live: LiveRequest) -> bool:
    """Asked of every call, so it must stay cheap."""
    return b'"jsonrpc"' in live.body if live.body else live.method in ("GET", "DELETE") and live.messages is None
