"""Recorded answers as values, so that a unit test's fake is never typed by hand."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tapecheck.cassette.store import Store, read_file
from tapecheck.config.load import load_settings
from tapecheck.dialects.view import View
from tapecheck.wire.exact_json import Json, dumps


@dataclass(frozen=True, slots=True)
class Recording:
    """One call. The names are those of the paths in a contract, and the values are the test's own to change."""

    path: str
    status: int
    request: Any
    response: Any  # a stream's is assembled as it would have come unstreamed; a binary one is bytes
    events: list[Any]  # a stream's JSON payloads
    text: str | None
    output: Any
    tool_calls: list[dict[str, Any]]
    model: str | None
    finish: str | None


def recordings(cassette: str | os.PathLike[str], *, cassettes: str | os.PathLike[str] | None = None) -> list[Recording]:
    """The calls of a cassette, in order. Raises TapecheckError if it is missing or damaged.

    `cassette` is a name, such as `billing/refund`, or the path of a file that ends in `.json`.
    `cassettes` is the folder for a name, and defaults to the configured one.
    """
    name = os.fspath(cassette)
    if name.endswith(".json") and cassettes is None:
        found = read_file(Path(name))
    else:
        folder = load_settings().cassettes if cassettes is None else Path(cassettes)
        found = Store(folder).read(name.removesuffix(".json"))
    return [_recording(View(interaction)) for interaction in found.interactions]


def _recording(view: View) -> Recording:
    request, response, answer = view.interaction.request, view.interaction.response, view.answer
    return Recording(
        request.path,
        response.status,
        _own(view.request),
        response.body.content if response.body.form == "binary" else _own(view.response),
        _own([event.data for event in response.body.events if event.data is not None]),
        answer.text,
        _own(view.output),
        _own(view.document["tool_calls"]),
        answer.model,
        answer.finish,
    )


def _own(value: Json) -> Json:
    """A copy that shares nothing, made of Python's plain types."""
    return json.loads(dumps(value))
