"""Says where redaction has changed a stored call, and why, in words that hold no secret."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.cassette.writing import Files, stored_interaction
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.model.paths import Location, path_of
from tapecheck.model.values import REDACTED, as_text
from tapecheck.redact.headers import is_private_header
from tapecheck.redact.redactor import Redactor
from tapecheck.redact.scrubber import BY_PATH, Scrubber, merged
from tapecheck.wire.body import STREAMS
from tapecheck.wire.exact_json import DEEPEST, Json, dumps, loads

Leak = tuple[str, str]  # place and kind


def changes_in(old: Interaction, new: Interaction, redactor: Redactor, root: str) -> list[Leak]:
    scrubber = redactor.scrubber
    leaks = [
        *_headers(old.request, new.request, scrubber, f"{root}.request"),
        *_headers(old.response, new.response, scrubber, f"{root}.response"),
    ]
    files: Files = {}
    before, after = (_as_stored(call, files) for call in (old, new))
    last_piece = None
    for location, was, now in _differences(before, after, ()):
        is_side_file = location[-1] == "file" and isinstance(was, str) and was in files
        kind = _kind(location, files[was].decode("latin-1") if is_side_file else was, now, scrubber)
        if kind is None and location[1] in STREAMS:
            piece, last_piece = last_piece, location[3:]
            if piece == last_piece and REDACTED not in str(now):
                continue  # one more piece of the same secret
            kind = "a secret that is split over events"
        kind = kind or (BY_PATH if redactor.settings.paths else "a secret")
        leaks.append((path_of(location, root) + (f" ({was})" if is_side_file else ""), kind))
    return leaks


def lines_with_secrets(raw: bytes, scrubber: Scrubber) -> list[Leak]:
    """For a file that is no readable cassette."""
    text = raw.decode("latin-1")
    leaks, line, position = [], 1, 0
    for span in merged(scrubber.key_spans(text) if "\0" in text else scrubber.spans(text)):
        line, position = line + text.count("\n", position, span.start), span.start
        leaks.append((f"line {line}", span.kind))
    return list(dict.fromkeys(leaks))


def _headers(old: Request | Response, new: Request | Response, scrubber: Scrubber, root: str) -> Iterator[Leak]:
    """A header that today's rules drop is no leak for that alone."""
    for name, value in old.headers:
        if (name, value) not in new.headers and value.rpartition(" ")[2] not in ("", REDACTED):
            kinds = ["a private header"] if is_private_header(name) else [span.kind for span in scrubber.spans(value)]
            if kinds:
                yield path_of(("headers", scrubber.text(name)), root), kinds[0]


def _as_stored(call: Interaction, files: Files) -> Json:
    stored = loads(dumps(stored_interaction(call, files)), DEEPEST + 10)
    for message in ("request", "response"):
        stored[message].pop("headers", None)
    return stored


def _differences(old: Json, new: Json, location: Location) -> Iterator[tuple[Location, Json, Json]]:
    """Locations are made of the new names, since an old one may be the secret."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and len(old) == len(new):
        for (old_name, was), (name, now) in zip(old.items(), new.items(), strict=True):
            if old_name == name:
                yield from _differences(was, now, (*location, name))
            else:
                yield (*location, name), {old_name: was}, now
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from _differences(was, now, (*location, index))
    else:
        yield location, old, new


def _kind(location: Location, was: Json, now: Json, scrubber: Scrubber) -> str | None:
    if spans := scrubber.spans(as_text(was)):
        return spans[0].kind
    if f"{REDACTED}:" in str(now):
        return "the app's input, although prompts = true"
    is_secret = location[-1] in ("query", "form") or any(scrubber.rules.may_be_secret(str(step)) for step in location)
    return "a value under a secret's name" if is_secret else None
