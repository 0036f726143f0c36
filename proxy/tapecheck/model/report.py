"""The report of a run. Its JSON form is an interface: add fields, and never change one."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, WrapSerializer, model_serializer

from tapecheck.model.causes import Cause, causes_among
from tapecheck.model.finding import UNCHECKED, Finding, Severity, reaches

Verdict = Literal["ok", "breaking", "inconclusive"]
CallVerdict = Literal["ok", "breaking", "inconclusive", "unmatched"]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "breaking": 1, "inconclusive": 3}
_ONLY_IF_SET = {"host", "uncounted"}  # of entries and of tokens; the rest is of findings
_ONLY_IF_SET |= {"alternatives", "verbatim", "summary", "differences", "closest", "evidence", "grounds"}


def _without_unset(value: object, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
    return {name: field for name, field in handler(value).items() if field or name not in _ONLY_IF_SET}


_AsWritten = Annotated[Finding, WrapSerializer(_without_unset)]


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Entry(_Model):
    """A call and its outcome. Repeats with the same outcome share one entry."""

    cassette: str
    method: str
    path: str
    verdict: CallVerdict
    count: int = 1
    findings: list[_AsWritten] = []
    host: str | None = None  # of a captured call, unless it is a preset's

    def on_its_host(self, captured: Container[str | None]) -> Entry:
        """The proxy files a captured call under `/HOST`. A report has the host apart, and the URL's own path."""
        host, slash, rest = self.path[1:].partition("/")
        return self.model_copy(update={"host": host, "path": slash + rest}) if host in captured else self

    @property
    def call(self) -> str:
        return f"{self.method} {self.host or ''}{self.path}".strip()

    @property
    def place(self) -> str:
        return f"{self.cassette} ({self.call})" if self.cassette and self.call else self.cassette or self.call


class CauseEntry(_Model):
    """One thing that went wrong, however many calls it touched. It is worked out from the findings, and never read."""

    rule: str
    severity: Severity
    path: str
    count: int  # of calls; 0 if it is about the run as a whole
    cassettes: list[str]
    message: str
    advice: str | None

    @classmethod
    def of(cls, cause: Cause) -> CauseEntry:
        finding = cause.finding
        return cls(
            rule=finding.rule,
            severity=finding.severity,
            path=finding.path,
            count=cause.count,
            cassettes=cause.cassettes,
            message=cause.message,
            advice=finding.advice,
        )


class Unused(_Model):
    """A recording that no call of the run exercised."""

    cassette: str
    index: int  # its place in the cassette, from 0
    method: str
    path: str
    key: str  # a digest of its request, to tell whether the cassette has changed since


class Tokens(_Model):
    input: int = 0
    output: int = 0
    uncounted: int = 0  # answers that lack one of their counts, or both

    @classmethod
    def total(cls, parts: Sequence[Tokens]) -> Tokens:
        return cls(**{name: sum(getattr(part, name) for part in parts) for name in cls.model_fields})

    @property
    def in_words(self) -> str:
        """Without a sum of zero, which says only that no answer had that count."""
        return ", ".join(f"{count:,} {way}" for count, way in ((self.input, "in"), (self.output, "out")) if count)

    @model_serializer(mode="wrap")
    def _as_written(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return _without_unset(self, handler)


class Tally(_Model):
    """What a verify saw of one group of calls. Recordings and fields are known by digests."""

    answers: int = 0
    recordings: list[str] = []  # those that were compared
    seen: dict[str, int] = {}  # for each field, the answers in which it held data
    lost: dict[str, list[str]] = {}  # for each field, the recordings that had it where the answer did not


class Report(_Model):
    version: Literal[1] = 1
    mode: str  # record, replay, verify, check or eval
    verdict: Verdict
    command_exit_code: int | None = None
    interactions: list[Annotated[Entry, WrapSerializer(_without_unset)]] = []
    findings: list[_AsWritten] = []  # about the run as a whole
    unused: list[Unused] = []
    notes: list[str] = []  # what the run saved, kept or left out, and why
    verbatim: list[str] = []  # the commands with which notes end
    tokens: Tokens = Tokens()  # spent on live calls
    fail_on: Severity = "breaking"
    command: list[str] = []
    partial: bool = False  # the run is known to have left tests or recordings out
    shard: str | None = None  # I/N
    tallies: dict[str, Tally] = {}  # by group: the evidence by which `merge` weighs all shards together

    @property
    def exit_code(self) -> int:
        return self.command_exit_code or EXIT_CODES[self.verdict]

    @property
    def causes(self) -> list[Cause]:
        return causes_among(self.findings, self.interactions)

    def offer(self, words: str, command: str) -> None:
        """Adds a note that ends in a command."""
        self.notes.append(f"{words}: {command}")
        self.verbatim.append(command)

    @model_serializer(mode="wrap")
    def _with_causes(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = _without_unset(self, handler)
        head: dict[str, Any] = {name: fields[name] for name in ("version", "mode", "verdict") if name in fields}
        return {**head, "causes": [CauseEntry.of(cause).model_dump() for cause in self.causes], **fields}


def verdict_of_call(verdict: CallVerdict, findings: Iterable[Finding], fail_on: Severity) -> CallVerdict:
    """Findings that reach the bar make a call breaking, unless they only say why it could not be checked."""
    judged = (finding for finding in findings if finding.rule not in UNCHECKED)
    return "breaking" if verdict != "unmatched" and reaches(judged, fail_on) else verdict


def verdict_of(entries: Iterable[Entry], findings: Iterable[Finding] = (), fail_on: Severity = "breaking") -> Verdict:
    """Breaking wins. A replay miss is `unmatched` with a breaking finding; a live call with no recording has none."""
    entries, findings = list(entries), list(findings)
    judged = [finding for finding in findings if finding.rule not in UNCHECKED]
    if reaches(judged, fail_on) or any(entry.verdict == "breaking" or reaches(entry.findings) for entry in entries):
        return "breaking"
    all_were_checked = len(judged) == len(findings) and all(entry.verdict == "ok" for entry in entries)
    return "ok" if entries and all_were_checked else "inconclusive"
