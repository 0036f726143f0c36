"""Forwards calls and stores them."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, final

from tapecheck.cassette.names import CaseGuard, is_of_an_eval
from tapecheck.conversation.sockets import begins, was_ended_by_the_server
from tapecheck.core.call import Call, Reply, Scope
from tapecheck.core.context import Context
from tapecheck.core.forwarder import Forwarder
from tapecheck.core.ledger import Ledger, could_not_check
from tapecheck.core.mode import RecordedAnswers
from tapecheck.dialects.view import View
from tapecheck.drift.diff import same_shape
from tapecheck.errors import BodyError, CassetteError
from tapecheck.matching.library import Library
from tapecheck.matching.match import RequestLine
from tapecheck.matching.naming import name_for
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.report import Unused
from tapecheck.record.drafts import Drafts
from tapecheck.record.logins import ReplayedLogins
from tapecheck.record.merge import NewCall, Policy

if TYPE_CHECKING:
    from tapecheck.record.sharing import Sharing

_TO_STORE_THE_ERROR = "To store the error in its place, give --record-errors."


@final
class Recorder:
    name = "record"
    is_live = True

    def __init__(
        self,
        context: Context,
        forwarder: Forwarder,
        *,
        around_command: bool = False,
        existing: RecordedAnswers | None = None,
        sharing: Sharing | None = None,
    ) -> None:
        """`existing` answers what is recorded already. With `sharing`, calls are saved only as their scope ends."""
        settings = context.settings
        self.sharing = sharing
        self._context = context
        self._forwarder = forwarder
        self._existing = existing
        self._drafts = Drafts(context.store, context.matcher, context.redactor, same_shape)
        self._policy = Policy(not around_command, settings.record_errors, settings.replace)
        self._kept_by: dict[str, Policy] = {}  # the cassettes that were kept one by one
        self._held: set[str] = set()
        self._are_good = Library(
            context.store, context.matcher, context.redactor, lambda _, call: not View(call).failure
        )
        self._place = context.store.folder  # as the notes name it
        self._logins = ReplayedLogins()
        self._guard = CaseGuard()
        self._claimed: set[str] = set()
        self._has_read_only_folders = False
        self._errors: dict[str, CassetteError] = {}
        self._saver: asyncio.Task[None] | None = None
        self._has_news = False
        self._is_finishing = asyncio.Event()
        context.redactor.secrets.register(lambda: self._redact_again(list(self._drafts.by_name)))

    async def handle(self, call: Call) -> Reply:
        if call.cassette is not None and call.cassette not in self._claimed:
            self._guard.claim(call.cassette)
            self._context.store.check_inside(call.cassette)
            self._claimed.add(call.cassette)
        if self.sharing or self._existing:  # a call that is replayed may carry what a new one quotes
            self._context.redactor.learn_from(call.live)
        if self._existing or (self.sharing and call.cassette not in self.sharing.own):
            await self._forwarder.catch_up()  # a secret in the last answer changes what this call is looked up by
        with contextlib.suppress(BodyError):  # the provider may understand it
            reply = await self.sharing.answer(call) if self.sharing else None
            if reply := reply or (self._existing.answer(call) if self._existing else None):
                self._logins.note_replayed(call.live)
                return reply
        self._check_writable(call)
        return await self._forwarder.forward(call, self)

    def read_ahead(self, view: View) -> None:
        _ = view.failure, view.turns

    def answered(self, call: Call, view: View) -> None:
        if self._logins.have_spoilt(call.live, view):
            reason = f"the login before it was replayed, so the app had no real credential to send: {view.error}"
            self.failed(call, view, reason, self._how_to_record_a_login())
            return
        if call.scope and call.scope.is_discarded:
            self.failed(call, view, "it ended after its test, which did not pass")
            return
        new = self._new_call(view, call.number)
        if view.failure and self._cut_short(call, new):
            self.failed(call, view, f"the good recording was kept: {view.failure}", (_TO_STORE_THE_ERROR, ""))
            return
        if view.failure and call.cassette is None and (other := self._would_hide(new)):
            self.failed(call, view, f"it would hide the good recording in {other}: {view.failure}")
            return
        name = self._drafts.add(new, call.cassette, self._trimmed)
        findings = self._context.check(view, name)
        if view.failure:
            advice = "If that is not what you meant to record, mend the cause and record again."
            path, message = ("$.status", "the provider said") if view.error else ("$.events", "the answer is cut short")
            findings.append(Finding("error-answer", "warning", path, f"{message}: {view.failure}", advice=advice))
        ledger, request = self._context.ledger, view.interaction.request
        ledger.add(ledger.outcome(name, request.method, request.path, findings), (name, new.key), call)
        self._save_soon()

    def failed(self, call: Call, view: View, reason: str, remedy: tuple[str, str] | None = None) -> None:
        ledger, request = self._context.ledger, view.interaction.request
        new = self._new_call(view, call.number)
        if whole := self._cut_short(call, new):
            new = self._new_call(whole, call.number)
        new.is_broken = True
        name = self._drafts.add(new, call.cassette)
        finding = could_not_check(f"not recorded: {reason}")
        findings = [finding.offering(*remedy) if remedy else finding]
        ledger.add(ledger.outcome(name, request.method, request.path, findings, "inconclusive"), (name, new.key), call)
        self._save_soon()

    def add(self, cassette: str, interactions: Iterable[Interaction], policy: Policy) -> None:
        """For calls that tapecheck has made itself. They are saved at the end of the run."""
        for number, interaction in enumerate(interactions):
            self._drafts.add(self._new_call(View(interaction), number), cassette)
        self._kept_by[cassette], self._place = policy, self._context.store.path(cassette)

    def hold(self, cassette: str) -> None:
        """Without `sharing`: it is one test's own, and is saved only as that test's scope ends."""
        self._held.add(cassette)

    async def end(self, scope: Scope, *, keep: bool) -> None:
        """Saves the calls of a test or a fixture, or forgets them."""
        scope.is_discarded = not keep
        for cassette in sorted(scope.touched if self.sharing else scope.touched & self._held):
            draft = self._drafts.by_name.get(cassette)
            try:
                if keep:  # also with no draft yet: a call that is still open is saved at the end of the run
                    self._kept_by[cassette] = self._policy_for(cassette)
                if draft and keep:
                    await self._keep(cassette)
            finally:
                if draft:
                    del draft.calls[draft.saved :]
                if self.sharing:
                    self.sharing.release(cassette)

    def load(self) -> Iterator[None]:
        store, named = self._context.store, self._context.settings.name
        names = store.names()
        if not self._existing:  # which may leave nothing to write
            store.check_writable(named)
        self._has_read_only_folders = store.has_read_only_folders()
        for name in names:
            self._guard.note(name)
        if self._existing:
            yield from self._existing.load()
            return
        for name in names:
            store.read_or_empty(name)
            yield

    def start(self) -> None:
        pass

    def rewind(self, cassette: str | None = None) -> None:
        if self._existing:
            self._existing.rewind(cassette)
        if self.sharing:
            self.sharing.earlier.rewind(cassette)

    async def finish(self, succeeded: bool) -> None:
        self._is_finishing.set()
        if self._saver:
            await self._saver
        drafts = self._drafts.by_name
        unsaved = {*self._drafts.take_unsaved(), *self._errors}
        for name in sorted(unsaved.intersection(self._kept_by)):
            after_its_test = drafts[name].calls[drafts[name].saved :] if name in self._held else []
            await self._save([name], self._kept_by[name])
            self._report_errors_kept_out(name, self._context.ledger, only=after_its_test)
        if not self.sharing:
            policy = replace(self._policy, may_replace=succeeded)
            if policy != self._policy:
                unsaved.update(name for name, draft in drafts.items() if draft.old)
            await self._save(sorted(unsaved.difference(self._kept_by, self._held)), policy)
            for name in drafts.keys() - self._kept_by.keys() - self._held:
                self._report_errors_kept_out(name, self._context.ledger)
        self._context.ledger.notes += self._drafts.notes(self._place)
        if self._errors:
            first, *others = dict.fromkeys(map(str, self._errors.values()))
            raise CassetteError(first + (f" (and {len(others)} more)" if others else "") + "; what was there is kept")

    async def foresee_end(self, ledger: Ledger) -> None:
        """Only a save shows what becomes of a call, so this waits for the next one."""
        drafts = self._drafts.by_name
        due = {name: len(drafts[name].calls) for name in drafts.keys() - self._kept_by.keys() - self._held}
        for name, count in sorted(due.items()):
            while drafts[name].saved < count and name not in self._errors and self._saver and not self._saver.done():
                await asyncio.sleep(0.01)
            self._report_errors_kept_out(name, ledger)
        for error in self._errors.values():
            ledger.add_finding(could_not_check(str(error)))

    def unused(self) -> list[Unused]:
        return []

    def left_over(self, *, only_whole: bool = False) -> list[str]:
        """The cassettes with recordings that the run has not used. For when it has finished."""
        is_used_up = {name: not draft.has_left_overs for name, draft in self._drafts.by_name.items()}
        is_used_up |= self._existing.played() if self._existing else {}
        names = (name for name in self._context.store.names() if not is_of_an_eval(name))
        return [name for name in names if name not in is_used_up or not (only_whole or is_used_up[name])]

    def _how_to_record_a_login(self) -> tuple[str, str]:
        if self.sharing:
            return "Record the login with it: run the whole suite in one process, without TAPECHECK_MISSING.", ""
        return "Record the login with it", self._context.record_anew_command

    def _policy_for(self, cassette: str) -> Policy:
        """A cassette of the test's own then holds this run's calls to it alone, unless `--missing` is set."""
        sharing = self.sharing if self.sharing and cassette not in self.sharing.own else None
        return replace(
            self._policy,
            may_replace=True,
            only_this_run=not (sharing or self._existing),
            is_verbatim=sharing is not None and cassette in sharing.verbatim,
        )

    async def _keep(self, cassette: str) -> None:
        # The end of the run would do that too, but a secret that is known by now should not reach the disk at all.
        renamed = self._redact_again([cassette]) if not self._context.redactor.secrets.are_applied else []
        await self._save([cassette, *renamed], self._kept_by[cassette])
        self._report_errors_kept_out(cassette, self._context.ledger)
        if self.sharing and cassette not in self.sharing.own:
            self.sharing.note_recorded(cassette, (call.key for call in self._drafts.by_name[cassette].calls))

    def _redact_again(self, names: list[str]) -> list[str]:
        """Returns the new names of those whose name was made from a secret."""
        renamed = self._drafts.redact_again(names)
        self._kept_by |= {new: self._kept_by[old] for old, new in renamed.items() if old in self._kept_by}
        self._held |= {new for old, new in renamed.items() if old in self._held}
        self._context.ledger.rename(renamed)
        return list(renamed.values())

    def _check_writable(self, call: Call) -> None:
        """Raises CassetteError before the upstream is paid for an answer that could not be saved."""
        context, name = self._context, call.cassette
        if name is None and self._has_read_only_folders:
            name = name_for(context.redactor.stored_request(context.redactor.readable_part(call.live)), context.matcher)
        context.store.check_writable(name)

    def _would_hide(self, error: NewCall) -> str | None:
        """Replay looks under a request's own name first, so an error there would hide what other cassettes have."""
        own = error.own_name
        queue = None if self._policy.record_errors else self._are_good.find(error.key, own, is_named=False)
        return queue[0].cassette if queue and queue[0].cassette != own and queue[-1].prepared else None

    def _cut_short(self, call: Call, failure: NewCall) -> View | None:
        """A socket that failed early, with all that the app would have sent, as a good recording has it."""
        if self._policy.record_errors or not (failure.interaction.is_socket and was_ended_by_the_server(failure)):
            return None
        library, url = self._are_good, RequestLine.of(failure.key)
        library.rescan()
        for recording in library.recordings(call.cassette):
            if recording.prepared and RequestLine.of(recording.key) == url:
                good = self._new_call(View(library.interaction(recording)), 0)
                if begins(failure, good):
                    return View(replace(failure.interaction, request=good.interaction.request))
        return None

    def _new_call(self, view: View, number: int) -> NewCall:
        stored = self._context.redactor.stored(view.interaction)
        new = NewCall(view if stored is view.interaction else View(stored), self._context.matcher)
        new.number = number
        return new

    def _trimmed(self, view: View, cassette: str) -> View:
        trimmed = self._context.contracts.trim(view, cassette)
        return view if trimmed is view.interaction else View(trimmed)

    def _save_soon(self) -> None:
        self._has_news = True
        if not self.sharing and (self._saver is None or self._saver.done()):
            self._saver = asyncio.create_task(self._keep_saving())

    async def _keep_saving(self) -> None:
        """Rests in proportion to its work, so that a growing cassette is not written once for each call."""
        while self._has_news and not self._is_finishing.is_set():
            self._has_news, started = False, time.monotonic()
            await self._save(self._drafts.take_unsaved(but=self._held), self._policy)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_finishing.wait(), min(5.0, 0.1 + 9 * (time.monotonic() - started)))

    async def _save(self, names: list[str], policy: Policy) -> None:
        if names:
            errors = await asyncio.to_thread(self._drafts.save, names, policy)
            for name in names:
                self._errors.pop(name, None)
            self._errors |= errors
            for error in errors.values():
                self._context.ledger.add_finding(Finding("not-saved", "warning", "$", str(error)))

    def _report_errors_kept_out(self, name: str, ledger: Ledger, only: Container[NewCall] | None = None) -> None:
        for new, fate in self._drafts.by_name[name].fates.items():
            if fate != "kept after an error" or new.is_broken or (only is not None and new not in only):
                continue
            if cause := new.view.failure or (new.view.is_hollow and "what came is blank, or is not this API's answer"):
                request, reason = new.interaction.request, f"the good recording was kept: {cause}"
                finding = could_not_check(reason, _TO_STORE_THE_ERROR)
                ledger.add(ledger.outcome(name, request.method, request.path, [finding], "inconclusive"))
