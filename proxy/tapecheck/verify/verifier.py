"""Forwards calls and compares the answers with the cassettes, which it never changes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import final

from tapecheck.config.upstreams import Route
from tapecheck.conversation.steps import Step
from tapecheck.core.call import Call, Reply
from tapecheck.core.context import DUMMY_KEY, Context
from tapecheck.core.forwarder import Forwarder
from tapecheck.core.ledger import Ledger, Outcome, could_not_check
from tapecheck.core.mode import UpstreamError
from tapecheck.dialects.presets import PRESETS
from tapecheck.dialects.view import View
from tapecheck.drift.diff import read_ahead
from tapecheck.drift.night import may_be_lowered
from tapecheck.model.finding import Finding, reaches
from tapecheck.model.interaction import Interaction
from tapecheck.model.report import CallVerdict, Unused
from tapecheck.verify.comparer import Comparer
from tapecheck.verify.counterparts import Counterparts
from tapecheck.verify.pairing import Pairer, Reference
from tapecheck.verify.pending import NamedBy, Pairing
from tapecheck.verify.pending_writer import PendingWriter
from tapecheck.wire.frozen import frozen


@frozen
class Judgement:
    live: Step
    cassette: str
    recording: Reference | None
    verdict: CallVerdict  # only whether the two could be compared; the findings decide if the call is breaking
    findings: list[Finding]

    @property
    def problem(self) -> str | None:
        return self.findings[0].message if self.verdict == "inconclusive" else None


@final
class Verifier:
    name = "verify"
    is_live = True

    def __init__(self, context: Context, forwarder: Forwarder, *, resent: bool = False) -> None:
        self.context = context
        self.missing_keys: set[Finding] = set()  # the findings that say no more than that a key is not set
        self._forwarder = forwarder
        self.comparer = Comparer(context)
        self.library = self.comparer.library
        self.pairer = Pairer(self.library, context.matcher)
        self._counterparts = Counterparts(self.library, context.matcher, self.pairer.playback)
        # It learns from the final choices alone which ids go together.
        self._final_counterparts = Counterparts(self.library, context.matcher, self.pairer.playback)
        self._pending: PendingWriter | None = PendingWriter(
            context.settings.pending,
            resent=resent,
            shard=context.settings.shard,
            group=context.environment.get("PYTEST_XDIST_TESTRUNUID"),
        )
        self._is_loading = False
        self._is_loaded = asyncio.Event()
        context.redactor.secrets.register(self._redact_again)

    @property
    def pending_folder(self) -> Path | None:
        return self._pending.folder if self._pending else None

    def load(self) -> Iterator[None]:
        self._is_loading = True
        try:
            yield from self.comparer.load()
            yield from self.pairer.index()
        finally:
            self._is_loaded.set()

    async def handle(self, call: Call) -> Reply:
        if self._is_loading:
            await self._is_loaded.wait()  # judging the call would read the rest of the folder in one go
        if _has_dummy_key(call):
            with contextlib.suppress(UpstreamError):
                route = self._forwarder.upstream.route_for(call.live)
                if route.source == "default" and route.url.scheme == "https":  # a local server may need none
                    return self._forwarder.give_up(call, self, UpstreamError(self._no_key(route), 401, "no_key"))
        return await self._forwarder.forward(call, self)

    def start(self) -> None:
        with self._saving() as pending:
            if pending:
                pending.clear_older()

    def rewind(self, cassette: str | None = None) -> None:
        self.pairer.playback.rewind(cassette)

    def unused(self) -> list[Unused]:
        compared = self.comparer.listings.compared
        return self.pairer.playback.unused(one for one in self.library.recordings() if one not in compared)

    async def finish(self, succeeded: bool) -> None:
        self.context.ledger.complete()
        await self.foresee_end(self.context.ledger)
        with self._saving() as pending:
            if pending:
                pending.close()
        self.library.rescan()

    async def foresee_end(self, ledger: Ledger) -> None:
        for finding in self.comparer.listings.unseen():
            ledger.add_finding(finding)

    def read_ahead(self, view: View) -> None:
        read_ahead(view, with_shape=True)
        live = view.derived(self.comparer.step)
        _ = live.key, live.mentioned, live.history_marks, live.answer_marks, live.view.error
        if self._pending:
            self._pending.read_ahead(live.view)

    def answered(self, call: Call, view: View) -> None:
        if view.interaction.response.status in (401, 403) and _has_dummy_key(call):
            self.failed(call, view, self._no_key(self._forwarder.upstream.route_for(call.live)))
            return
        live = view.derived_or_fresh(self.comparer.step)
        walk = self.comparer.listings.walk_before(view, call.cassette)
        recording = walk.next_recording if walk else self._recording_of(call, live)
        name = compared_in.cassette if (compared_in := recording or walk) else call.cassette or live.own_name
        may_have_one = not compared_in and not view.dialect.has_envelope  # a tool's arguments are no settings
        if counterpart := self._counterparts.find(live, call.cassette) if may_have_one else None:
            verdict, findings = self.comparer.judge_beside(view, counterpart, name)
            self._counterparts.pair(live, counterpart)
        else:
            verdict, findings = self.comparer.judge(view, recording, name)
        if recording and verdict == "ok":
            self.pairer.pair(live, recording)
        if findings and recording and self.comparer.has_peers(recording):
            findings = list(map(self._held_back, findings))
        outcome = self.enter(Judgement(live, name, recording, verdict, findings), call)
        if counterpart and verdict == "unmatched":
            self.context.ledger.leave_open(
                outcome, partial(self._changes_beside, view.interaction, call.cassette, name)
            )
        view.forget_derived()  # its step refers back to it, which would keep a large call in memory

    def failed(self, call: Call, view: View, reason: str) -> None:
        live = self.comparer.step(view)
        recording = self._recording_of(call, live)
        name = recording.cassette if recording else call.cassette or live.own_name
        self.enter(Judgement(live, name, recording, "inconclusive", [could_not_check(reason)]), call)

    def _changes_beside(self, call: Interaction, named: str | None, cassette: str) -> list[Finding]:
        """For the end of the run, which shows what recordings no call of their own came for."""
        view = View(self.context.redactor.again(call))  # a secret may have come since
        live = self.comparer.step(view)
        if counterpart := self._final_counterparts.find(live, named):
            self._final_counterparts.pair(live, counterpart)
        return self.comparer.changes_beside(view, counterpart, cassette)

    def _recording_of(self, call: Call, live: Step) -> Reference | None:
        return self.pairer.find(live, call.cassette) or self.pairer.find_as_released(call.live, live, call.cassette)

    def enter(self, judgement: Judgement, call: Call | None = None) -> Outcome:
        """Into the report and the pending folder. An app's call may yet be settled by its retry."""
        ledger, name, recording = self.context.ledger, judgement.cassette, judgement.recording
        request = judgement.live.interaction.request
        outcome = ledger.outcome(name, request.method, request.path, judgement.findings, judgement.verdict)
        ledger.add(outcome, (name, judgement.live.key) if call else None, call)
        index = edition = None
        if recording:
            self.pairer.playback.mark_used(recording)
            index, edition = recording.index, recording.prepared.edition.digest
        with self._saving() as pending:
            if pending and (recording or not judgement.live.view.needs_no_recording):
                pairing = Pairing(
                    cassette=name,
                    index=index,
                    edition=edition,
                    problem=judgement.problem,
                    test=call.scope.test if call and call.scope else None,
                    named_by=self._named_by(call, name) if call else None,
                )
                pending.add(pairing, judgement.live.view)
        return outcome

    def _named_by(self, call: Call, cassette: str) -> NamedBy | None:
        """So that accept can say how to record the call."""
        if call.scope and call.scope.test:
            return "marker" if call.scope.is_marked else None
        return "flag" if cassette == self.context.settings.name else None

    def _held_back(self, finding: Finding) -> Finding:
        """A test must not fail for a loss that a later call, or another worker's, may excuse. The report weighs it."""
        bar = self.context.settings.fail_on
        if may_be_lowered(finding) and reaches([finding], bar):
            return replace(finding, severity="warning" if bar == "breaking" else "info")
        return finding

    def _no_key(self, route: Route) -> str:
        preset = PRESETS.get(route.name)
        variable = " or ".join(preset.key_variables) if preset else self.context.settings.key_env
        reason = f"there is no key for {route.origin}" + (f"; set {variable}" if variable else "")
        self.missing_keys.add(could_not_check(reason))
        return reason

    def _redact_again(self) -> None:
        with self._saving() as pending:
            if pending:
                pending.redact_again(self.context.redactor, self.context.settings.limits.max_body_bytes)

    @contextlib.contextmanager
    def _saving(self) -> Iterator[PendingWriter | None]:
        """A read-only checkout or a full disk costs the user `accept`, and not the verdict."""
        try:
            yield self._pending
        except OSError as error:
            if self._pending:
                self._pending.discard()
            self._pending, folder = None, self.context.settings.pending
            self.context.ledger.notes.append(f"Cannot keep the answers for accept in {folder}: {error.strerror}.")


def _has_dummy_key(call: Call) -> bool:
    """A test suite gets dummies for the keys that it lacks, so that its clients can be built."""
    return DUMMY_KEY in "\n".join([call.live.target, *call.live.headers.values()])
