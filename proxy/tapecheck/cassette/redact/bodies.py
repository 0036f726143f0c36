"""Redacts a body of any form, and a query."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote_plus, unquote_plus

from tapecheck.cassette.redact import places
from tapecheck.cassette.redact.places import REDACTED
from tapecheck.cassette.redact.scrubber import Scrubber
from tapecheck.cassette.redact.values import Survey, strings_in
from tapecheck.wire.body import Body, Part
from tapecheck.wire.event import Event
from tapecheck.wire.exact_json import Json

OnSecret = Callable[[str, list[str]], None]  # told of each secret member's name and strings before any text is searched


def redact_body(body: Body, scrubber: Scrubber, on_secret: OnSecret) -> Body:
    match body.form:
        case "empty":
            return body
        case "json":
            content = _documents([body.content], False, scrubber, on_secret)[0]
        case "text":
            content = scrubber.text(body.content)
        case "form":
            content = redact_fields(body.content, scrubber, on_secret)
        case "binary":
            content = scrubber.binary(body.content)
        case "multipart":
            content = _parts(body.content, scrubber, on_secret)
        case _:
            content = _events(body.content, scrubber, on_secret)
    return body if content is body.content else replace(body, content=content)


def redact_fields(encoded: str, scrubber: Scrubber, on_secret: OnSecret) -> str:
    """A query or a form. Fields that hold no secret keep their spelling."""
    fields = [field.partition("=") for field in encoded.split("&")]
    secret = {
        name
        for name, _, _ in fields
        if places.is_credential_parameter(key := unquote_plus(name)) or scrubber.is_secret(key)
    }
    for name, _, value in fields:
        if name in secret:
            on_secret(unquote_plus(name), [unquote_plus(value), value])

    def clean(text: str) -> str:
        plain = unquote_plus(text)
        scrubbed = scrubber.text(plain)
        return scrubber.text(text) if scrubbed == plain else quote_plus(scrubbed)

    return "&".join(
        clean(name) + equals + (REDACTED if value and name in secret else clean(value))
        for name, equals, value in fields
    )


def _documents(documents: list[Json], is_stream: bool, scrubber: Scrubber, on_secret: OnSecret) -> list[Json]:
    survey = Survey(documents, is_stream, scrubber)
    for name, value in survey.secret_members:
        on_secret(name, strings_in(value))
    return survey.redacted(scrubber)


def _parts(parts: list[Part], scrubber: Scrubber, on_secret: OnSecret) -> list[Part]:
    secret = [part.body.form == "text" and scrubber.is_secret(part.name) for part in parts]
    for part, is_secret in zip(parts, secret, strict=True):
        if is_secret:
            on_secret(part.name, [part.body.content])
    return [
        Part(
            {name: scrubber.text(value) for name, value in part.headers.items()},
            Body("text", REDACTED) if is_secret else redact_body(part.body, scrubber, on_secret),
        )
        for part, is_secret in zip(parts, secret, strict=True)
    ]


def _events(events: list[Event], scrubber: Scrubber, on_secret: OnSecret) -> list[Event]:
    payloads = [event.text if event.data is None else event.data for event in events]
    framings = [[e.name, e.before, e.after, e.headers, e.wrapper] for e in events]
    new_payloads = _documents(payloads, True, scrubber, on_secret)
    new_framings = _documents(framings, False, scrubber, on_secret)
    if new_payloads is payloads and new_framings is framings:
        return events
    redacted = []
    for event, payload, (name, before, after, headers, wrapper) in zip(events, new_payloads, new_framings, strict=True):
        if event.data is None:
            data, text = None, payload
        else:
            data, text = payload, event.text if payload == event.data else None
        redacted.append(Event(data, name, text, before, after, headers, wrapper))
    return redacted
