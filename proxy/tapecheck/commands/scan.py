"""Finds what today's redaction would take out of stored cassettes, and takes it out."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.cassette import disk, names
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.store import Store, read_file, write_file
from tapecheck.cassette.writing import Files, fingerprint, stored_interaction
from tapecheck.errors import CassetteError
from tapecheck.matching.match import Matcher
from tapecheck.matching.naming import name_for
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.model.paths import Location, path_of
from tapecheck.model.values import as_text
from tapecheck.redact import REDACTED, Redactor
from tapecheck.redact.headers import is_private_header
from tapecheck.redact.scrubber import BY_PATH, Scrubber, merged
from tapecheck.wire.body import STREAMS
from tapecheck.wire.exact_json import DEEPEST, Json, dumps, loads

Leak = tuple[str, str]  # place and kind


@dataclass(slots=True)
class Scanned:
    """One file. Nothing here holds a secret, so all of it may be printed."""

    shown: str  # its path
    leaks: list[Leak] = field(default_factory=list)
    error: str | None = None
    is_fixed: bool = False
    new_path: Path | None = None  # where fixing has moved it


class Scanner:
    def __init__(self, folder: Path, redactor: Redactor, matcher: Matcher) -> None:
        self._folder = folder
        self._redactor = redactor
        self._matcher = matcher

    def scan(self, paths: Iterable[Path], fix: bool = False) -> list[Scanned]:
        files = {os.path.abspath(f): (self._root(path, f), f) for path in paths for f in _files_at(path)}.values()
        known_before = self._redactor.secrets.count
        results = [result for root, file in files for result in self._file(root, file, fix=False)]
        # Once more, since a later file may have shown that a value in an earlier one is a credential.
        if self._redactor.secrets.count != known_before or (fix and any(result.leaks for result in results)):
            results = [result for root, file in files for result in self._file(root, file, fix)]
        return results

    def _root(self, given: Path, file: Path) -> Path:
        """The folder from which a file's name counts, and whose lock guards it."""
        if Path(os.path.abspath(file)).is_relative_to(os.path.abspath(self._folder)):
            return self._folder
        return given if given.is_dir() else file.parent

    def _file(self, root: Path, path: Path, fix: bool) -> Iterator[Scanned]:
        result, used = Scanned(self._redactor.text(str(path))), {}
        try:
            with Store(root).locked() if fix and path.exists() else contextlib.nullcontext():
                if path.parent.suffix == names.BODIES_SUFFIX:
                    self._side_file(path, result, fix)
                else:
                    used = self._cassette(root, path, result, fix)
        except CassetteError as error:
            result.error = self._redactor.text(str(error).replace(str(path), result.shown))
            with contextlib.suppress(OSError):
                result.leaks = result.leaks or _lines_with_secrets(path.read_bytes(), self._redactor.scrubber)
        yield result
        # Those that the cassette does not use, or cannot since it is damaged, would be committed all the same.
        if path.suffix == names.SUFFIX:
            for side_file in sorted(path.with_suffix(names.BODIES_SUFFIX).glob("[!.]*")):
                if side_file.name not in used:
                    yield from self._file(root, side_file, fix and not result.error)

    def _side_file(self, path: Path, result: Scanned, fix: bool) -> None:
        try:
            raw = path.read_bytes()
            clean = self._redactor.scrubber.binary(raw)
            result.leaks = [] if clean is raw else _lines_with_secrets(raw, self._redactor.scrubber)
            if fix and result.leaks:
                disk.write_atomically(path, clean)
                result.is_fixed = True
        except OSError as error:
            raise CassetteError(f"{path}: {error.strerror}") from None

    def _cassette(self, root: Path, path: Path, result: Scanned, fix: bool) -> Files:
        """Returns the side files that the cassette uses."""
        cassette = read_file(path)
        clean = replace(cassette, interactions=[self._redactor.again(call) for call in cassette.interactions])
        files: Files = {}
        for index, (old, new) in enumerate(zip(cassette.interactions, clean.interactions, strict=True)):
            stored_interaction(old, files)
            if old != new:
                result.leaks += _changes_in(old, new, self._redactor, f"$.interactions[{index}]")
        target = self._clean_path(root, path, cassette, clean, result)
        if fix and result.leaks:
            self._rewrite(path, target, clean)
            result.is_fixed, result.new_path = True, None if target == path else target
            for call in clean.interactions:
                stored_interaction(call, files)
        return files

    def _clean_path(self, root: Path, path: Path, old: Cassette, new: Cassette, result: Scanned) -> Path:
        """The file that record would write today, which is where replay looks."""
        inside = Path(os.path.relpath(path, root)).as_posix()
        name = names.name_of(inside)
        clean = shown = self._redactor.name(name)
        first = [call.request for call in (*old.interactions[:1], *new.interactions[:1])]
        if first and (clean != name or first[0] != first[1]):
            made, remade = (name_for(request, self._matcher) for request in first)
            if f"/{name}".endswith(f"/{made}"):  # its words are the prompt's, in lower case and past recognition
                above = self._redactor.name(name.removesuffix(made))
                words, _, digest = made.rpartition("-")
                clean = above + remade
                shown = above + (made if remade.startswith(f"{words}-") else f"{REDACTED}-{digest}")
        result.shown = str(Path(self._redactor.text(str(root)), inside if shown == name else shown + path.suffix))
        if shown != name:
            result.leaks.append(("the file's name", "a secret, or words made from one"))
        return path if clean == name else root / names.file_of(clean)

    def _rewrite(self, path: Path, target: Path, clean: Cassette) -> None:
        if target == path:
            write_file(path.resolve(), clean)
            return
        if target.exists():  # two names differed only in their secrets, or an earlier fix was cut short
            there = [self._redactor.again(call) for call in read_file(target).interactions]
            held = set(map(fingerprint, there))
            lacking = [call for call in clean.interactions if fingerprint(call) not in held]
            clean = replace(clean, interactions=there + lacking)
        write_file(target, clean)
        try:
            for file in [path, *path.with_suffix(names.BODIES_SUFFIX).glob("*.bin")]:
                file.unlink()
        except OSError as error:
            raise CassetteError(f"{path}: cannot delete it: {error.strerror}") from None
        # A folder's name may hold the secret too. The target keeps the cassette folder from being empty.
        for folder in (path.with_suffix(names.BODIES_SUFFIX), *path.parents):
            with contextlib.suppress(OSError):
                folder.rmdir()


def _files_at(path: Path) -> Iterator[Path]:
    """A side file is scanned with its cassette, where it has one."""
    if not path.is_dir():
        owner = path.parent.parent / (path.parent.stem + names.SUFFIX)
        yield owner if path.parent.suffix == names.BODIES_SUFFIX and owner.exists() else path
        return
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(path, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for file in (Path(parent, name) for name in sorted(files) if name[0] != "."):
            if file.suffix == names.SUFFIX or file.parent.suffix == names.BODIES_SUFFIX:
                yield from _files_at(file)
    yield from (Path(error.filename) for error in unreadable)


def _changes_in(old: Interaction, new: Interaction, redactor: Redactor, root: str) -> list[Leak]:
    """Where redaction has changed a stored call, and why, in words that hold no secret."""
    scrubber = redactor.scrubber
    leaks = [
        *_header_leaks(old.request, new.request, scrubber, f"{root}.request"),
        *_header_leaks(old.response, new.response, scrubber, f"{root}.response"),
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


def _lines_with_secrets(raw: bytes, scrubber: Scrubber) -> list[Leak]:
    """For a file that is no readable cassette."""
    text = raw.decode("latin-1")
    leaks, line, position = [], 1, 0
    for span in merged(scrubber.key_spans(text) if "\0" in text else scrubber.spans(text)):
        line, position = line + text.count("\n", position, span.start), span.start
        leaks.append((f"line {line}", span.kind))
    return list(dict.fromkeys(leaks))


def _header_leaks(old: Request | Response, new: Request | Response, scrubber: Scrubber, root: str) -> Iterator[Leak]:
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
