"""Chooses the recordings that a WebSocket may turn out to be, and answers its handshake."""

from __future__ import annotations

from dataclasses import replace

from multidict import CIMultiDict

from tapecheck.core.call import Call, Reply, offered_protocols
from tapecheck.core.context import Context
from tapecheck.core.ledger import Outcome
from tapecheck.dialects.failure import HTTP_FAULTS
from tapecheck.dialects.view import View
from tapecheck.faults import reactions
from tapecheck.matching.library import Indexed, Library
from tapecheck.matching.match import RequestLine
from tapecheck.matching.playback import Playback
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import header
from tapecheck.replay import misses
from tapecheck.replay.delivery import stall
from tapecheck.replay.faults import Faults, Order
from tapecheck.replay.prepared import Playable, prepare, reply_to
from tapecheck.replay.socket_script import Script
from tapecheck.replay.socket_talk import Talk

_PROTOCOL = "sec-websocket-protocol"
_NO_PACE = "--pace does not apply to WebSockets, whose messages were sent as soon as they were due."


class SocketPlayer:
    def __init__(self, context: Context, library: Library[Playable], playback: Playback[Playable]) -> None:
        self._context = context
        self._library = library
        self._playback = playback
        self._by_url: dict[RequestLine, list[Indexed[Playable]]] = {}
        self._scripts: dict[Indexed[Playable], Script] = {}
        self._generation = -1
        self._played: set[Indexed[Playable]] = set()
        self._open_talks: dict[Talk, dict[Script, Indexed[Playable]]] = {}

    def rewind(self, cassette: str | None = None) -> None:
        self._played = {one for one in self._played if cassette not in (None, one.cassette)}

    async def play(self, call: Call, faults: Faults | None = None) -> Reply | None:
        """None if nothing was recorded at its URL, or all of that is used up."""
        candidates = self._candidates(call)
        if not candidates:
            return None
        findings: list[Finding] = []
        order = None
        if faults and faults.concern(call):
            ruling = faults.rule_on(call, candidates[0].cassette, candidates[0].key)
            order, findings = ruling.order, list(ruling.findings)
            if order and (order.fault.name in HTTP_FAULTS or order.fault.name == "timeout"):
                return await self._refuse(call, candidates[0], faults, order, findings)
        if order and order.fault.name != "disconnect":
            findings.append(reactions.does_not_fit(order.fault, "it is a WebSocket", "warning"))
            order = None
        return self._open(call, candidates, findings, order)

    def open(self, call: Call) -> Reply | None:
        """The same with no faults."""
        candidates = self._candidates(call)
        return self._open(call, candidates, []) if candidates else None

    def at_url_of(self, call: Call) -> list[Indexed[Playable]]:
        library, context = self._library, self._context
        if call.cassette is None:
            library.rescan()
        line = RequestLine.of(context.matcher.key(context.redactor.request(call.live)))
        if call.cassette is None:
            return self._index().get(line, [])
        own = library.recordings(call.cassette)
        return [one for one in own if one.prepared.is_socket and RequestLine.of(one.key) == line]

    def _candidates(self, call: Call) -> list[Indexed[Playable]]:
        """Those of its URL, in recorded order. Once all have been played, the last comes first."""
        fitting = self.at_url_of(call)
        ordered = sorted((one for one in fitting if one not in self._played), key=self._is_taken)
        if not self._context.settings.strict:
            ordered += [one for one in fitting[::-1] if one in self._played]
        # A refusal is the first attempt of its own cassette's socket, and must not stand in the way of another's.
        good = next((one for one in ordered if not _is_refusal(one)), None)
        return [one for one in ordered if not (good and _is_refusal(one) and one.cassette != good.cassette)]

    def _is_taken(self, recording: Indexed[Playable]) -> bool:
        """Also by a socket that is open, and may yet turn out to be another."""
        return recording in self._played or any(own[talk.script] is recording for talk, own in self._open_talks.items())

    def _open(
        self, call: Call, candidates: list[Indexed[Playable]], findings: list[Finding], drop: Order | None = None
    ) -> Reply:
        first, context = candidates[0], self._context
        if _is_refusal(first):
            self._played.add(first)
            self._enter(call, first, findings)
            return reply_to(call, first.prepared.reply)
        if context.settings.pace is not None and _NO_PACE not in context.ledger.notes:
            context.ledger.notes.append(_NO_PACE)
        scripts = {self._script(one): one for one in candidates if not _is_refusal(one)}

        def end(talk: Talk) -> None:
            recording, miss = self._open_talks.pop(talk)[talk.script], talk.miss
            if drop and talk.has_dropped:  # the app's next attempt is to find the same recording
                drop.has_fired = True
            elif not miss and context.settings.strict and recording in self._played:
                miss = misses.used_up(context, talk.script.interaction.request, recording.cassette, 1)
            elif not miss:
                self._played.add(recording)
            self._enter(call, recording, findings, miss, is_faulted=talk.has_dropped)

        talk = Talk(context, call, list(scripts), lambda one: self._is_taken(scripts[one]), end, drops=bool(drop))
        self._open_talks[talk] = scripts
        chosen = header(self._script(first).interaction.response.headers, _PROTOCOL)
        offered = offered_protocols(call.live.headers)
        headers = CIMultiDict([(_PROTOCOL, one) for one in offered if context.redactor.text(one) == chosen][:1])
        return Reply(101, headers, b"", cassette=first.cassette, converse=talk.run)

    async def _refuse(
        self, call: Call, recording: Indexed[Playable], faults: Faults, order: Order, findings: list[Finding]
    ) -> Reply:
        order.has_fired = True
        faults.disturbed.add(call.cassette)
        faults.await_retry(call, recording.key, order, self._enter(call, recording, findings, is_faulted=True))
        if order.fault.name == "timeout":
            await stall(call)
        view = View(self._library.interaction(recording))
        return reply_to(call, prepare(view.error_style.response(order.fault.name), recording.cassette))

    def _enter(
        self,
        call: Call,
        recording: Indexed[Playable],
        findings: list[Finding],
        miss: Finding | None = None,
        *,
        is_faulted: bool = False,
    ) -> Outcome:
        context, playable = self._context, recording.prepared
        if miss:
            closest = f"{recording.cassette}, call {recording.index + 1}"
            findings = [replace(miss, closest=closest, message=f"{miss.message} | closest: {closest}"), *findings]
        else:
            self._playback.mark_used(recording)
            if playable.interaction and not is_faulted:
                view = View(replace(playable.interaction, request=context.redactor.request(call.live)))
                findings = findings + context.check(view, recording.cassette)
        outcome = context.ledger.outcome(*playable.outcome[:3], findings, "unmatched" if miss else "ok")
        context.ledger.add(outcome, call=call)
        return outcome

    def _index(self) -> dict[RequestLine, list[Indexed[Playable]]]:
        library = self._library
        if self._generation != library.generation:
            self._generation, self._by_url, self._scripts = library.generation, {}, {}
            for recording in library.recordings():
                if recording.prepared.is_socket:
                    self._by_url.setdefault(RequestLine.of(recording.key), []).append(recording)
        return self._by_url

    def _script(self, recording: Indexed[Playable]) -> Script:
        if recording not in self._scripts:
            self._scripts[recording] = Script(self._library.interaction(recording))
        return self._scripts[recording]


def _is_refusal(recording: Indexed[Playable]) -> bool:
    return recording.prepared.reply.status != 101
