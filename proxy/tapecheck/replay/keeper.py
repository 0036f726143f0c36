"""`record --keep-answers`: replay, in which an edited request takes the place of its original. It cannot go live."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import final

from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.names import is_of_an_eval
from tapecheck.conversation.edits import NoOriginal, Originals
from tapecheck.conversation.steps import Step
from tapecheck.core.call import Call, Reply, Scope
from tapecheck.core.context import Context
from tapecheck.core.ledger import Ledger
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError
from tapecheck.faults.spec import FAULT_HEADER, only_in_replay
from tapecheck.matching.library import Indexed
from tapecheck.matching.match import Key
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.model.report import Unused
from tapecheck.redact import REDACTED
from tapecheck.replay import misses
from tapecheck.replay.prepared import Playable
from tapecheck.replay.recordings import Recordings
from tapecheck.report.outline import kept_answers
from tapecheck.report.text import counted
from tapecheck.wire.exact_json import to_text
from tapecheck.wire.sharing import SharedParts

_NOT_KEPT = "no answer is kept, since "
_TAKEN = "another request of this run fits the same recording at least as well"


class _Original(Step):
    recording: Indexed[Playable]


@dataclass(slots=True, eq=False)
class _Edit:
    original: _Original
    edited: Step
    named: str | None  # the cassette, if the request named it
    scopes: list[Scope | None] = field(default_factory=list)  # of its calls


@final
class AnswerKeeper:
    """It writes only at the end of the run, since until then another request may lay claim to the same recording."""

    name = "record"
    is_live = False

    def __init__(self, context: Context) -> None:
        if context.settings.missing or context.settings.replace:
            raise ConfigError("--keep-answers records nothing live, so it goes with neither --missing nor --replace")
        self._context = context
        self._recordings = Recordings(context, watch=False)
        self._originals: dict[str | None, tuple[Originals[_Original], bool]] = {}
        self._edits: dict[tuple[str, Key], _Edit] = {}  # by the original's cassette and key
        self._unedited: set[tuple[str, Key]] = set()
        self._disputed: set[_Edit] = set()
        self._held: set[str] = set()
        self._shared = SharedParts()  # the edited requests are kept to the end, each with its history

    async def handle(self, call: Call) -> Reply:
        if call.live.headers.get(FAULT_HEADER):
            raise only_in_replay(self.name)
        self._context.redactor.learn_from(call.live)
        recordings = self._recordings
        recordings.library.rescan()
        if call.live.messages is not None:  # a WebSocket is replayed as it stands
            return await recordings.converse(call)
        if queue := recordings.find(call.live, call.cassette):
            place = queue[0].cassette, queue[0].key
            self._unedited.add(place)
            if place in self._edits:
                self._disputed.add(self._edits[place])
            return recordings.play(call, queue)
        edit = self._edit_for(call)
        if isinstance(edit, NoOriginal):
            return recordings.miss(call, None, why=_NOT_KEPT + edit.reason)
        edit.scopes.append(call.scope)
        return recordings.play(call, recordings.library.queue_of(edit.original.recording))

    def hold(self, cassette: str) -> None:
        """It is one test's own, and stays as it is if that test never ends."""
        self._held.add(cassette)

    async def end(self, scope: Scope, *, keep: bool) -> None:
        """A test that did not pass leaves its recordings as they are."""
        if keep:
            self._held.discard(scope.cassette)
        for edit in () if keep else self._edits.values():
            edit.scopes = [other for other in edit.scopes if other is not scope]

    def load(self) -> Iterator[None]:
        return self._recordings.load()

    def start(self) -> None:
        pass

    def rewind(self, cassette: str | None = None) -> None:
        self._recordings.rewind(cassette)

    async def finish(self, succeeded: bool) -> None:
        context, by_cassette = self._context, dict[str, list[_Edit]]()
        await self.foresee_end(context.ledger)
        for (name, _), edit in self._edits.items():
            if edit.scopes and edit not in self._disputed and name not in self._held:
                by_cassette.setdefault(name, []).append(edit)
        if not by_cassette:
            # A process with no calls, such as xdist's first, knows nothing of what the others replaced.
            context.ledger.notes += ["No request was replaced."] if context.ledger.entries() else []
            return
        with context.store.locked():
            kept = [name for old, edits in sorted(by_cassette.items()) for name in self._save(old, edits, succeeded)]
        note = f"Replaced {counted(len(kept), 'request')} in {context.store.folder}, with no live call."
        if not succeeded:
            note = f"Added {counted(len(kept), 'edited request')}. The old ones stay, since the command failed."
        context.ledger.notes += [note, *kept_answers(kept)]

    async def foresee_end(self, ledger: Ledger) -> None:
        for edit in sorted(self._disputed, key=lambda edit: edit.edited.key):
            self._report_as_a_miss(edit, ledger)

    def unused(self) -> list[Unused]:
        return []

    def _edit_for(self, call: Call) -> _Edit | NoOriginal:
        redactor = self._context.redactor
        request = redactor.stored_request(redactor.request(call.live))
        if request.body.form == "json":
            self._shared.put_into(request.body.content)
        edited = Step(View(Interaction(request, Response(502))), self._context.matcher)
        originals, are_its_own = self._originals_in(call.cassette)
        found = originals.find(edited, are_its_own=are_its_own)
        if isinstance(found, NoOriginal):
            return found
        # Of several cassettes with that request, the one that replay answered from.
        original = next((step for step in found if step.recording.cassette == step.own_name), found[0])
        if _placeholders(edited) < _placeholders(original):
            return NoOriginal("the request may hold a secret that only a live run knows to redact")

        place = original.recording.cassette, original.recording.key
        edit, rival = _Edit(original, edited, call.cassette), self._edits.get(place)
        if rival and rival.edited.key == edited.key:
            return NoOriginal(_TAKEN) if rival in self._disputed else rival
        if place in self._unedited:
            return NoOriginal(_TAKEN)
        if rival:
            ours, theirs = originals.edit(original, edited), originals.edit(original, rival.edited)
            if not theirs < ours:
                self._disputed.add(rival)
            if not ours < theirs:
                return NoOriginal(_TAKEN)
        self._edits[place] = edit
        return edit

    def _report_as_a_miss(self, edit: _Edit, ledger: Ledger) -> None:
        """Its calls have had their answer, but the run fails as it would have in another order."""
        context, request = self._context, edit.edited.interaction.request
        finding = misses.no_recording(context, self._recordings.library, request, edit.edited.key, edit.named)
        findings = [finding.lowered("breaking", _NOT_KEPT + _TAKEN).scrubbed(context.redactor.text)]
        name = edit.named or self._as_stored(edit.edited.interaction).own_name
        ledger.add(ledger.outcome(name, request.method, request.path, findings, "unmatched"))

    def _originals_in(self, cassette: str | None) -> tuple[Originals[_Original], bool]:
        """And whether the cassette's name vouches for them. One `--name` for many conversations does not."""
        if cassette not in self._originals:
            library, steps = self._recordings.library, []
            for recording in library.recordings(cassette):
                if cassette or not is_of_an_eval(recording.cassette):
                    steps.append(_Original(View(library.as_matched(recording)), self._context.matcher))
                    steps[-1].recording = recording
            is_for_all = cassette == self._context.settings.name and len({step.opening for step in steps}) > 1
            self._originals[cassette] = Originals(steps, self._context.matcher), cassette is not None and not is_for_all
        return self._originals[cassette]

    def _save(self, name: str, edits: list[_Edit], succeeded: bool) -> list[str]:
        """Returns the cassette of each answer that it kept. The file is read anew, since others may have written it."""
        context = self._context
        first = min(edits, key=lambda edit: edit.original.recording.index)
        # A name that was made from the request changes with it, or a plain record would leave this file behind.
        is_named_by_request = first.named is None and first.original.own_name == name
        new_name = self._as_stored(first.edited.interaction).own_name if is_named_by_request else name
        # Their keys are worked out anew, like those of the file, since a secret may have come late.
        by_original = {self._as_stored(edit.original.interaction).key: edit for edit in edits}

        cassette, left, edited = context.store.read_or_empty(name), [], []
        keys = [self._as_stored(interaction).key for interaction in cassette.interactions]
        for key, edit in by_original.items():
            if key not in keys and self._as_stored(edit.edited.interaction).key not in keys and new_name == name:
                self._report_as_a_miss(edit, context.ledger)  # another worker has put its own request there
        for interaction, key in zip(cassette.interactions, keys, strict=True):
            if key not in by_original:
                left.append(interaction)
                continue
            request = by_original[key].edited.interaction.request
            edited.append(context.redactor.again(_with_request(interaction, request)))
            if not succeeded:
                left.append(interaction)
            elif new_name == name:
                left.append(edited[-1])

        if new_name == name:
            context.store.write(replace(cassette, interactions=left if succeeded else left + edited))
        elif edited:
            self._add_to(context.store.read_or_empty(new_name), edited, cassette)
            if not left:
                context.store.delete(name)
            elif succeeded:
                context.store.write(replace(cassette, interactions=left))
            context.ledger.rename({name: new_name})
        return [new_name] * len(edited)

    def _add_to(self, target: Cassette, interactions: list[Interaction], source: Cassette) -> None:
        days = [*map(target.last_seen, target.interactions), *map(source.last_seen, interactions)]
        joined = replace(target, interactions=[*target.interactions, *interactions], checked=min(days))
        self._context.store.write(joined)

    def _as_stored(self, interaction: Interaction) -> Step:
        """Under today's rules, and with all that is known to be secret by now."""
        redactor = self._context.redactor
        return Step(View(redactor.stored(redactor.again(interaction))), self._context.matcher)


def _placeholders(step: Step) -> int:
    return to_text(step.view.request).count(REDACTED)


def _with_request(interaction: Interaction, edited: Request) -> Interaction:
    """The headers stay those that went to the provider."""
    request = replace(interaction.request, path=edited.path, query=edited.query, body=edited.body)
    return replace(interaction, request=request, kept_answer=True)
