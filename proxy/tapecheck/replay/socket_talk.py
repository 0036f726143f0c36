"""One WebSocket in replay: sends each recorded message once the app has said all that came before it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace

from tapecheck.core.call import GOING_AWAY, POLICY_VIOLATION, TOO_BIG, Call, Channel, Closed
from tapecheck.core.context import Context
from tapecheck.core.socket_log import SocketLog, Sound
from tapecheck.dialects.loose import tag_of
from tapecheck.dialects.sockets import MadeUpIds
from tapecheck.errors import LimitError
from tapecheck.matching.differences import RequestDifference, differences
from tapecheck.matching.match import text_of
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Request
from tapecheck.replay import misses
from tapecheck.replay.socket_script import Script
from tapecheck.wire.body import Body
from tapecheck.wire.exact_json import Json
from tapecheck.wire.messages import SENT

_LOOK_EVERY = 0.05  # seconds; a timer for each message would cost as much as the message
_FOR_ONE_SCRIPT = 0.1  # of the time that replay waits, if another script has something to say


class Talk:
    """Sockets to one URL often open alike. It plays the first script that still fits what the app has said."""

    def __init__(
        self,
        context: Context,
        call: Call,
        scripts: list[Script],
        is_taken: Callable[[Script], bool],
        on_end: Callable[[Talk], None],
        *,
        drops: bool,
    ) -> None:
        """With `drops`, the connection breaks in the middle of the server's messages."""
        self.miss: Finding | None = None
        self.has_dropped = False
        self._context = context
        self._scripts = scripts
        self._is_taken = is_taken
        self._on_end = on_end
        self._drops = drops
        self._log = SocketLog(call.live, context.settings.limits)
        self._ids = MadeUpIds(self._log.dialect)
        self._path = scripts[0].interaction.request.path
        self._next = 0  # of the first script's cues
        self._silent_for = 0.0  # seconds

    @property
    def script(self) -> Script:
        return self._scripts[0]

    async def run(self, app: Channel) -> None:
        closed = Closed(GOING_AWAY)
        try:
            closed = await self._play_watched(app)
        except LimitError as error:
            closed = Closed(TOO_BIG, f"tapecheck: {error}")
            self.miss = Finding("request-refused", "breaking", "$.request", f"the socket was closed: {error}")
        except asyncio.CancelledError:
            self._app_has_left("until the run ended")
            raise
        finally:
            self._log.join_sounds()
            self._on_end(self)
            if self.miss and closed.code == GOING_AWAY:
                closed = Closed(POLICY_VIOLATION, self.miss.line)
            await app.close(closed)

    async def _play_watched(self, app: Channel) -> Closed:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as patience:
                    watcher = asyncio.create_task(self._watch(patience))
                    try:
                        return await self._play(app)
                    finally:
                        watcher.cancel()
            if other := self._one_that_goes_on():
                self._turn_to([other, *(script for script in self._scripts if script is not other)], *self._progress)
            elif self._next == len(self.script.cues):
                what = "the app is waiting for the rest of an answer that the recorded app hung up on"
                self.miss = self._missed(what)
            else:
                self.miss = self._never_came(f"for {self._silent_for:.0f} s (limits.max_socket_wait)")

    async def _play(self, app: Channel) -> Closed:
        """Returns how to close the socket."""
        log = self._log
        while self.miss is None:
            script = self.script
            cues = script.cues
            while self._next < len(cues):
                cue = cues[self._next]
                if cue.due > log.messages_sent or cue.due_audio > log.audio_sent:
                    break
                if self._drops and self._next >= len(cues) // 2:
                    return self._drop()
                data = script.with_ids(self._next, self._ids) if cue.repeats_an_id else cue.data
                if isinstance(data, Closed):
                    return data
                self._next += 1
                await app.send(data)
                self._silent_for = 0
            if self._drops and self._next == len(cues):
                return self._drop()
            said = await app.receive()
            self._silent_for = 0
            if isinstance(said, Closed):
                self._app_has_left("when the app closed the socket")
                return said
            progress = self._progress
            self._follow(log.from_app(said), *progress)
        return Closed(GOING_AWAY)

    def _drop(self) -> Closed:
        self.has_dropped = True
        return Closed(None)

    @property
    def _progress(self) -> tuple[int, int]:
        return self._log.messages_sent, self._log.audio_sent

    def _follow(self, said: Json | Sound, count: int, offset: int) -> None:
        """Keeps the scripts that have this after `count` messages and `offset` bytes of audio."""
        if isinstance(said, Sound):
            fitting = [script for script in self._scripts if self._has_sound(script, said, offset)]
        else:
            said = self._ids.neutral(said)
            fitting = [script for script in self._scripts if self._has_message(script, said, count)]
        if not fitting:
            self.miss = self._other_sound(said, offset) if isinstance(said, Sound) else self._other_message(said, count)
        elif fitting[0] is self.script:
            self._scripts = fitting
        else:
            self._turn_to(sorted(fitting, key=self._is_taken), count, offset)

    def _turn_to(self, scripts: list[Script], count: int, offset: int) -> None:
        self._next = min(scripts[0].place_after(self.script, self._next), scripts[0].due_by(count, offset))
        self._scripts = scripts

    def _one_that_goes_on(self) -> Script | None:
        """In the first script the app spoke on, or left, at this point. In another it may have waited, as today."""
        for other in self._scripts[1:]:
            if other.place_after(self.script, self._next) < other.due_by(*self._progress):
                return other
        return None

    def _has_message(self, script: Script, said: Json, number: int) -> bool:
        return number < len(script.messages) and self._are_alike(script.messages[number], said)

    def _has_sound(self, script: Script, sound: Sound, offset: int) -> bool:
        if not sound.content:
            return True
        if script.is_silenced:
            is_same = offset + len(sound.content) <= len(script.sound)
        else:
            is_same = script.sound.startswith(sound.content, offset)
        return is_same and any(self._are_alike(envelope, sound.envelope) for envelope in script.envelopes)

    def _are_alike(self, recorded: Json, said: Json) -> bool:
        if recorded == said:  # as most are, and then there is nothing in it to redact or to mask
            return True
        old, new = (text_of(self._context.matcher.key(self._as_request(one))) for one in (recorded, said))
        return old == new or self._context.redactor.fills_blanks(old, new)

    def _as_request(self, message: Json) -> Request:
        """Redacted as its API's, and then matched as no API's, so that all of it counts."""
        redactor = self._context.redactor
        request = Request("GET", self._path, body=Body("json", {SENT: [message]}))
        return replace(redactor.stored_request(redactor.request_again(request)), path="/")

    def _differences(self, recorded: Json, said: Json) -> list[RequestDifference]:
        old, new = (self._context.matcher.comparable(self._as_request(one))[SENT] for one in (recorded, said))
        return list(differences(old[0], new[0], f"$.request.{SENT}[*]"))

    def _other_message(self, said: Json, number: int) -> Finding:
        rivals = {
            one: self._differences(one.messages[number], said) for one in self._scripts if number < len(one.messages)
        }
        what = f"the app's message {number + 1}{self._kind_of(said)}"
        if not rivals:
            return self._missed(f"{what} has no recording, since the recorded app sent no more")
        self._scripts = [min(rivals, key=lambda script: len(rivals[script]))]
        return self._missed(f"{what} has no recording", rivals[self.script])

    def _other_sound(self, sound: Sound, offset: int) -> Finding:
        script = self.script
        if script.envelopes and (found := self._differences(script.envelopes[0], sound.envelope)):
            return self._missed("the app's audio comes in another form than it was recorded in", found)
        if script.is_silenced or sound.content.startswith(script.sound[offset:]):
            return self._missed(f"the app sent more audio than the {len(script.sound):,} bytes that were recorded")
        return self._missed(f"the app's audio is not the recorded one, in the piece from byte {offset:,} on")

    def _app_has_left(self, when: str) -> None:
        """It may hang up on the tail of an answer, since how much of that it got was a matter of timing."""
        for script in self._scripts:
            if not self._is_waiting(script):
                self._scripts = [script]
                return
        self.miss = self._never_came(when)

    def _is_waiting(self, script: Script) -> bool:
        """Whether an answer of that script is yet to come."""
        last = script.ends[-1] if script.ends else len(script.cues) - 1
        return script.due_by(*self._progress) <= last

    def _never_came(self, when: str) -> Finding:
        script, log = self.script, self._log
        cue = script.cues[script.due_by(*self._progress)]
        if cue.due > log.messages_sent and log.messages_sent < len(script.messages):
            what = f"the app's message {log.messages_sent + 1}{self._kind_of(script.messages[log.messages_sent])}"
        else:
            what = f"{cue.due_audio - log.audio_sent:,} more bytes of the app's audio"
        return self._missed(f"replay was waiting for {what} {when}")

    def _kind_of(self, message: Json) -> str:
        kind = tag_of(message)[1] or (next(iter(message), None) if isinstance(message, dict) else None)
        return f" ({self._context.redactor.text(kind)[:80]})" if kind else ""

    def _missed(self, what: str, found: list[RequestDifference] | None = None) -> Finding:
        return misses.in_a_socket(self._context, self._path, what, found or [])

    async def _watch(self, patience: asyncio.Timeout) -> None:
        """A socket with nothing left to play may lie idle for as long as it likes."""
        while not self._is_stuck():
            await asyncio.sleep(_LOOK_EVERY)
            self._silent_for += _LOOK_EVERY
        patience.reschedule(0)

    def _is_stuck(self) -> bool:
        longest, script = self._context.settings.limits.max_socket_wait, self.script
        if self._silent_for < longest * _FOR_ONE_SCRIPT:
            return False
        if self._next < script.due_by(*self._progress):  # the app is slow to read
            return False
        is_unfinished = (one.due_by(*self._progress) < len(one.cues) or one.stops_in_an_answer for one in self._scripts)
        if self._silent_for >= longest and all(is_unfinished):
            return True
        return self._one_that_goes_on() is not None
