"""Reads both sides, one of them from git, and makes the report."""

from __future__ import annotations

import hashlib
import io
import os
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from tapecheck.cassette import names
from tapecheck.cassette.cassette import Cassette
from tapecheck.cassette.reading import read_cassette
from tapecheck.commands.diff.changes import Pairs, Stored, changes_of
from tapecheck.config.settings import Settings
from tapecheck.core.context import Context
from tapecheck.core.ledger import Outcome, could_not_check
from tapecheck.dialects.view import View
from tapecheck.drift.night import Night, weighed
from tapecheck.errors import CassetteError, ConfigError
from tapecheck.model.finding import Finding
from tapecheck.model.report import Report
from tapecheck.report.outline import kept_answers
from tapecheck.report.text import counted, some

_SHA1_DIGITS = 40


def diff_since(revision: str, settings: Settings) -> Report:
    context = Context(settings, os.environ)
    store, before = context.store, _Revision(revision, settings.cassettes)
    stored = store.names()
    unchanged = set(filter(before.is_unchanged, stored))
    findings: list[Finding] = []
    old = _recordings(_readable(before, [name for name in before.names if name not in unchanged], findings), context)
    new = _recordings((store.read(name) for name in stored if name not in unchanged), context)

    pairs, notes, verbatim = Pairs(old, new, context.matcher), [], []
    if pairs.added and (left := pairs.pair_with_leftovers(_recordings(map(store.read, sorted(unchanged)), context))):
        where = some(sorted({step.cassette for step in left}), 3)
        verbatim.append("tapecheck prune --help")
        notes.append(f"Still there are the recordings from before the edit, in {where}. See: {verbatim[0]}")
    night = Night()
    changed = dict(changes_of(pairs, new, night))
    notes += kept_answers(step.cassette for step in new if step.interaction.kept_answer)
    if slight := sum(not found for found in changed.values()):
        notes.append(f"Not listed: {counted(slight, 'recording')} with only other ids, dates, counts or headers.")
    if not stored and not before.names:
        notes.append(f"There are no cassettes in {settings.cassettes}, and there were none.")

    clean = context.redactor.in_hindsight()  # once more, since a later cassette may have shown more to be secret
    counts: Counter[tuple[str, str, str, str | None, tuple[Finding, ...]]] = Counter()
    for step, found in changed.items():
        request, scrubbed = step.interaction.request, tuple(one.scrubbed(clean) for one in found)
        counts[clean(step.cassette), request.method, clean(request.path), step.interaction.host, scrubbed] += 1
    entries = [
        Outcome(name, method, path, "ok", found).entry(count).on_its_host({host})
        for (name, method, path, host, found), count in counts.items()
        if found
    ]
    entries = weighed(entries, night.tallies(), settings.fail_on)
    return Report(
        mode="diff",
        verdict="ok",
        interactions=[entry.model_copy(update={"verdict": "ok"}) for entry in entries],  # a diff fails nothing
        findings=[one.scrubbed(clean) for one in findings],
        notes=[clean(note) for note in (f"Compared {settings.cassettes} with {revision}.", *notes)],
        verbatim=verbatim,
    )


def _readable(before: _Revision, wanted: list[str], findings: list[Finding]) -> Iterator[Cassette]:
    """The change may be the very repair of a damaged cassette."""
    before.fetch(wanted)
    for name in wanted:
        try:
            yield before.read(name)
        except CassetteError as error:
            findings.append(could_not_check(str(error)))


def _recordings(cassettes: Iterable[Cassette], context: Context) -> list[Stored]:
    """Under today's rules of redaction, which an old revision may not have had."""
    redactor, steps = context.redactor, []
    for cassette in cassettes:
        for interaction in cassette.interactions:
            step = Stored(View(redactor.stored(redactor.again(interaction))), context.matcher)
            step.cassette = cassette.name
            steps.append(step)
    return steps


class _Revision:
    """The cassette folder as it was at a git revision."""

    def __init__(self, revision: str, folder: Path) -> None:
        """Raises ConfigError outside a repository, and for a revision that git does not know."""
        self._revision = revision
        self._folder = folder.resolve()
        # The change may well have deleted the folder.
        self._directory = next(path for path in (self._folder, *self._folder.parents) if path.is_dir())
        self._git("rev-parse", "--show-toplevel", problem=f"diff needs {folder} to be in a git repository")
        unknown = f"git knows no revision {revision!r}; give one commit, branch or tag, and fetch it first"
        tree = self._git("rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{tree}}", problem=unknown)
        self._blobs = self._list(tree.decode().strip())  # by path below the folder
        self._contents: dict[str, bytes] = {}
        self.names = [names.name_of(file) for file in self._blobs if _is_a_cassette(file)]

    def is_unchanged(self, name: str) -> bool:
        file = names.file_of(name)
        if file not in self._blobs:
            return False
        try:
            content = (self._folder / file).read_bytes()
        except OSError:
            return False
        algorithm = "sha1" if len(self._blobs[file]) == _SHA1_DIGITS else "sha256"
        blob = hashlib.new(algorithm, b"blob %d\0" % len(content) + content, usedforsecurity=False)
        return blob.hexdigest() == self._blobs[file]

    def fetch(self, cassettes: Iterable[str]) -> None:
        """Asks git once for all that `read` will need."""
        self._fetch([names.file_of(name) for name in cassettes])

    def read(self, name: str) -> Cassette:
        """Raises CassetteError if it was damaged at that revision."""
        file = names.file_of(name)

        def read_body(body: str) -> bytes:
            return self._take(f"{file.removesuffix(names.SUFFIX)}{names.BODIES_SUFFIX}/{body}")

        try:
            return read_cassette(name, self._take(file), read_body)
        except ValueError as error:
            raise CassetteError(f"{file} cannot be read at {self._revision}: {error}") from None

    def _take(self, file: str) -> bytes:
        if file not in self._contents:
            self._fetch([file])
        if file not in self._contents:
            raise ValueError(f"git does not have {file}")
        return self._contents.pop(file)

    def _fetch(self, files: list[str]) -> None:
        files = [file for file in files if file in self._blobs]
        asked = "".join(f"{self._blobs[file]}\n" for file in files).encode()
        output = io.BytesIO(self._git("cat-file", "--batch", asked=asked))
        for file in files:
            size = output.readline().split()[-1]
            if size.isdigit():  # or else it is "missing", in a partial clone
                self._contents[file] = output.read(int(size) + 1)[:-1]

    def _list(self, tree: str) -> dict[str, str]:
        below = self._folder.relative_to(self._directory)
        blobs = {}
        for line in self._git("ls-tree", "-r", "-z", tree, "--", f"{below.as_posix()}/").split(b"\0")[:-1]:
            facts, _, path = os.fsdecode(line).partition("\t")
            _, kind, blob = facts.split()
            if kind == "blob":
                blobs[Path(path).relative_to(below).as_posix()] = blob
        return blobs

    def _git(self, *arguments: str, asked: bytes = b"", problem: str = "git failed") -> bytes:
        command = ["git", "--literal-pathspecs", *arguments]
        try:
            done = subprocess.run(command, cwd=self._directory, input=asked, capture_output=True, check=False)
        except OSError as error:
            raise ConfigError(f"diff needs git, which cannot be started: {error.strerror}") from None
        if done.returncode:
            reason = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
            raise ConfigError(f"{problem} ({reason})" if reason else problem)
        return done.stdout


def _is_a_cassette(file: str) -> bool:
    is_hidden = any(part.startswith(".") or part.endswith(names.BODIES_SUFFIX) for part in file.split("/"))
    return file.endswith(names.SUFFIX) and not is_hidden
