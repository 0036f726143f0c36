"""The words for a request that replay cannot answer."""

from __future__ import annotations

from dataclasses import replace

from yarl import URL

from tapecheck.core.context import Context
from tapecheck.matching.differences import RequestDifference, in_one_line
from tapecheck.matching.library import Library, T
from tapecheck.matching.match import Key, RequestLine
from tapecheck.matching.miss import Closest, closest_in
from tapecheck.model.exchange import Site
from tapecheck.model.finding import MISS, Finding
from tapecheck.model.interaction import Request
from tapecheck.redact import REDACTED
from tapecheck.wire.messages import SENT, is_socket

_Remedy = tuple[str, str]  # its words, and what there is to copy
_RECORD = "record it with"
_IN_THE_MESSAGE = 3
_MOST_DIFFERENCES = 20
_A_MESSAGE = f"$.request.{SENT}["


def no_recording(context: Context, library: Library[T], request: Request, key: Key, named: str | None) -> Finding:
    own = library.recordings(named) if named else []
    if not own:
        library.rescan()
    near = closest_in(library, key, named if own else None)
    is_a_handshake = is_socket(request.body.content)
    if near and is_a_handshake:  # the app has had no chance to send its messages
        near = replace(near, differences=[one for one in near.differences if not one.path.startswith(_A_MESSAGE)])
    summary = f"no recording for {request.method} {request.path}"
    parts = [summary + (f" in cassette {named}" if named else "")]
    record = [(_RECORD, context.record_command)]
    if named and (for_one_test := context.commands_by_cassette.get(named)):
        record = [(_RECORD, context.redactor.text(for_one_test))]
        record.append(("record all that is missing with", context.record_command))
    elif context.record_failed_command:
        record.append(("record all the tests that failed with", context.record_failed_command))
    if named and not own:
        state = "is empty" if context.store.exists(named) else "does not exist"
        parts.append(f"{context.store.path(named)} {state}")
        summary += f", whose cassette {state}"
    if near is None:
        reason = f"there are no recordings in {context.store.folder}"
        return _miss([*parts, reason], record, summary=f"{summary}; {reason}")
    recording = f"{near.cassette}, call {near.index + 1}"
    parts.append(f"closest: {recording}")
    if not near.differences:
        rule = "a request is matched only in the cassette it names"
        summary += f"; another cassette has one, but {rule}"
        return _miss([*parts, f"that one is equal, but {rule}"], record, summary=summary, closest=recording)

    shown = tuple(difference.shown() for difference in near.differences[:_MOST_DIFFERENCES])
    parts += map(in_one_line, shown[:_IN_THE_MESSAGE])
    if more := near.differences[_IN_THE_MESSAGE:]:
        parts.append(f"and {len(more)} more")
    settings = _changes_of_settings(context, near)
    remedies = [*settings, *record]
    may_keep = not (settings or is_a_handshake or (named and not own) or context.settings.keep_answers)
    if may_keep and context.keep_answers_command:
        command = context.redactor.text(context.keep_answers_command)
        remedies.append(("if the edit should not change the answers, keep them with", command))
    finding = _miss(parts, remedies, summary=summary, closest=recording)
    return replace(finding, path=shown[0].path if shown[0].path[0] == "$" else finding.path, differences=shown)


def on_a_captured_host(context: Context, library: Library[T], site: Site, miss: Finding) -> Finding:
    """With nothing recorded from the host, another host's closest recording would only mislead."""
    host = context.redactor.text(site.host)
    allow = "let it go past the proxy, unrecorded, with", f"--allow-host {URL(f'//{host}').host}"
    paths = (RequestLine.of(recording.key).path for recording in library.first_recordings())
    if site.is_of_a_preset or any(path.startswith(f"/{host}/") for path in paths):
        return miss.offering(*allow)
    message = f"no recording of any call to {host}"
    return _miss([message], [(_RECORD, context.record_command), allow], summary=message)


def used_up(context: Context, request: Request, cassette: str, count: int) -> Finding:
    recordings = {1: "its one recording was", 2: "both recordings were"}.get(count, f"all {count} recordings were")
    message = f"{request.method} {request.path} matched in {cassette}, but {recordings} used up (--strict)"
    command = context.record_anew_command
    summary = f"{request.method} {request.path} matched, but {recordings} used up (--strict)"
    return _miss([message], [(f"if the app is right to ask again, {_RECORD}", command)], summary=summary)


def in_a_socket(context: Context, path: str, what: str, found: list[RequestDifference]) -> Finding:
    """`--missing` would replay the socket too, since only its later messages show it to be another."""
    summary = f"on the WebSocket {path}, {what}"
    shown = tuple(difference.shown() for difference in found[:_MOST_DIFFERENCES])
    record = _RECORD, context.record_anew_command
    finding = _miss([summary, *map(in_one_line, shown[:_IN_THE_MESSAGE])], [record], summary=summary)
    return replace(finding, path=shown[0].path if shown else finding.path, differences=shown)


def _changes_of_settings(context: Context, near: Closest) -> list[_Remedy]:
    if rule := near.match_rule():
        return [("a time or an id differs, so add to [match] in tapecheck.toml", rule)]
    if str(near.differences[0].recorded).startswith(f"{REDACTED}:") and not context.settings.redact.prompts:
        return [("the recording holds digests, so set prompts = true under [redact]", "")]
    return []


def _miss(parts: list[str], remedies: list[_Remedy], *, summary: str, closest: str | None = None) -> Finding:
    finding = Finding(MISS, "breaking", "$.request", " | ".join(parts), summary=summary, closest=closest)
    for remedy in remedies:
        finding = finding.offering(*remedy)
    return finding
