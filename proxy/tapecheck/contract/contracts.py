"""Contracts: which calls a set of checks is for, and what the app reads from their answers."""

from __future__ import annotations

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self
from urllib.parse import unquote

from pydantic import Field, StringConstraints, model_validator

from tapecheck.contract import reliance
from tapecheck.contract.checks import ONE_OR_MORE, Check, refuse
from tapecheck.contract.selection import EVAL_PARTS, REQUEST_PARTS, CallPath, Selector, names_along
from tapecheck.dialects.base import Finish
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction
from tapecheck.model.settings import Section
from tapecheck.model.values import NOTHING, Failure, is_wholly_redacted, one_line, quoted
from tapecheck.wire.exact_json import Json

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Globs = Annotated[list[_Text] | None, Field(min_length=1), ONE_OR_MORE]


class When(Section):
    """All that is given must fit. Each takes one value or a list of alternatives."""

    path: _Globs = None
    cassette: _Globs = None
    model: _Globs = None
    finish: Annotated[list[Finish] | None, Field(min_length=1), ONE_OR_MORE] = None


class Contract(Section):
    name: _Text
    when: When = Field(default_factory=When)
    depends_on: Annotated[list[CallPath], ONE_OR_MORE] = Field(default_factory=list)
    trim: bool = False
    checks: list[Check] = Field(default_factory=list)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.trim and not self.depends_on:
            refuse(("trim",), "it needs depends_on, which says what to keep")
        if not self.checks and not self.depends_on:
            raise ValueError("a contract needs checks or depends_on")
        for number, check in enumerate(self.checks):
            for part in sorted(check.rule.parts & EVAL_PARTS):
                refuse(("checks", number), f"$.{part} exists only in an eval")
        for number, path in enumerate(self.depends_on):
            if Selector(path).parts & (REQUEST_PARTS | EVAL_PARTS):
                refuse(("depends_on", number), "it lists parts of the answer; for the request, write a check")
        return self


class _Terms:
    """A contract in the form that runs."""

    def __init__(self, contract: Contract) -> None:
        self.name = contract.name
        self.trims = contract.trim
        self.rules = [check.rule for check in contract.checks]
        self.dependencies = [reliance.Dependency(path, _label(self.name)) for path in contract.depends_on]
        self.paths_as_text = [sentence for check in contract.checks for sentence in check.paths_taken_as_text()]
        self.reads_the_answer = bool(self.dependencies) or not all(rule.is_about_request for rule in self.rules)
        when = contract.when
        self._path, self._cassette, self._model = _glob(when.path), _glob(when.cassette), _glob(when.model)
        self._finish = when.finish

    def applies(self, view: View, cassette: str | None) -> bool:
        return self.fits_place(view, cassette) and self.fits_model(view) and self.fits_finish(view)

    def fits_place(self, view: View, cassette: str | None) -> bool:
        path = view.interaction.request.path
        fits_path = self._path is None or _fits(self._path, path) or _fits(self._path, unquote(path))
        return fits_path and (self._cassette is None or _fits(self._cassette, cassette))

    def fits_finish(self, view: View) -> bool:
        return self._finish is None or view.answer.finish in self._finish

    def fits_model(self, view: View) -> bool:
        return self._model is None or _fits(self._model, view.asked_model) or _fits(self._model, view.answer.model)

    def failures(self, view: View, *, answered: bool) -> list[Failure]:
        document = view.document
        failures: list[Failure] = []
        for rule in self.rules:
            if answered or rule.is_about_request:
                failures += rule.failures(document)
        for dependency in self.dependencies if answered else ():
            failures += dependency.absence(document)
        return _causes(failures, document) if failures else failures


class Contracts:
    """The contracts of one run."""

    def __init__(self, contracts: Sequence[Contract]) -> None:
        for name, count in Counter(contract.name for contract in contracts).items():
            if count > 1:
                raise ConfigError(f"{count} contracts have the name {name!r}; each needs one of its own")
        self._all = [_Terms(contract) for contract in contracts]
        self._matched: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._all)

    def check(self, view: View, cassette: str | None = None, *, faulted: bool = False) -> list[Finding]:
        findings = []
        for terms in self._all:
            if terms.applies(view, cassette):
                self._matched.add(terms.name)
                failures = terms.failures(view, answered=not faulted and is_answered(view))
                findings += [_finding(terms.name, failure) for failure in failures]
        return findings

    def failures(self, view: View, name: str | None = None) -> dict[str, list[Failure]]:
        """By each contract that applies. A name takes the place of the path and cassette that its contract asks for."""
        applying = [terms for terms in self._meant_for(view, name) if terms.fits_finish(view)]
        return {terms.name: terms.failures(view, answered=is_answered(view)) for terms in applying}

    def kept_off_by_finish(self, view: View, name: str | None = None) -> list[str]:
        """The contracts that would have checked the answer, had it ended otherwise. None if another has checked it."""
        meant = [terms for terms in self._meant_for(view, name) if terms.reads_the_answer]
        return [] if any(terms.fits_finish(view) for terms in meant) else [terms.name for terms in meant]

    def members_named_by(self, name: str) -> set[str]:
        """The keys that stand in a contract's paths, schemas and classes."""
        terms = next(terms for terms in self._all if terms.name == name)
        paths = [*(rule.at for rule in terms.rules), *terms.dependencies]
        return set().union(*(names_along(path.text) for path in paths), *(rule.names for rule in terms.rules))

    def _meant_for(self, view: View, name: str | None) -> list[_Terms]:
        if name is None:
            return [terms for terms in self._all if terms.fits_place(view, None) and terms.fits_model(view)]
        if named := [terms for terms in self._all if terms.name == name]:
            return [terms for terms in named if terms.fits_model(view)]
        names = ", ".join(repr(terms.name) for terms in self._all) or "none"
        raise ConfigError(f"there is no contract named {name!r}; the config has {names}")

    def warnings(self) -> list[Finding]:
        """About what is written in them, whatever the calls are."""
        return [
            Finding("taken-as-text", "warning", "$", f"{_label(terms.name)}: {sentence}")
            for terms in self._all
            for sentence in terms.paths_as_text
        ]

    def unmatched_names(self) -> list[str]:
        return [terms.name for terms in self._all if terms.name not in self._matched]

    def unmatched(self) -> list[Finding]:
        advice = "Compare its `when` with the paths, cassettes and models of the calls."
        return [
            Finding("contract-unmatched", "warning", "$", f"{_label(name)} matched no call", advice=advice)
            for name in self.unmatched_names()
        ]

    def weigh(self, drift: list[Finding], recorded: View, live: View, cassette: str) -> list[Finding]:
        """Grades drift by what the app reads. That a field is missing altogether is reported by `check`."""
        relying = [terms for terms in self._all if terms.dependencies and terms.applies(live, cassette)]
        if not relying or not is_answered(live) or not is_answered(recorded):
            return drift
        dependencies = [path for terms in relying for path in terms.dependencies]
        return reliance.weigh(drift, dependencies, recorded, live, is_trimmed=any(terms.trims for terms in relying))

    def trim(self, view: View, cassette: str) -> Interaction:
        if not any(terms.trims and terms.applies(view, cassette) for terms in self._all) or not is_answered(view):
            return view.interaction
        applying = [terms for terms in self._all if terms.applies(view, cassette)]
        read = [path for terms in applying for rule in terms.rules for path in rule.selectors]
        return reliance.trimmed(view, read + [path for terms in applying for path in terms.dependencies])


def is_answered(view: View) -> bool:
    """False for an error, even one inside a 200, and for a redirect."""
    return view.interaction.response.status < 300 and view.error is None


def _causes(failures: list[Failure], document: dict[str, Json]) -> list[Failure]:
    """An answer without JSON is one cause, however many checks look into `$.output`."""
    echoes = [failure for failure in failures if names_along(failure.at)[:1] == ("output",)]
    if not echoes or "output" in document:
        return failures
    text = document.get("text", NOTHING)
    expected = f"JSON in the answer's text, which is {quoted(text)}"
    cause = Failure(echoes[0].check, "$.output", "$.output", NOTHING, expected, is_wholly_redacted(text))
    return [cause, *(failure for failure in failures if failure not in echoes)]


def _label(name: str) -> str:
    return f"contract '{one_line(name)}'"


def _finding(name: str, failure: Failure) -> Finding:
    message = f"{_label(name)}: {failure.describe()}"
    if failure.hidden:
        advice = "Redaction replaced a value that this check reads. Narrow the redaction, or check another field."
        return Finding("contract-redacted", "warning", failure.path, f"{message} (redacted, so unsure)", advice=advice)
    return Finding("contract", "breaking", failure.path, message, advice="Fix the app or its prompt, or the contract.")


def _glob(patterns: list[str] | None) -> re.Pattern[str] | None:
    if patterns is None:
        return None
    # Brackets stand for themselves: they are in the names of parametrised tests, and so of cassettes.
    return re.compile("|".join(fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns))


def _fits(glob: re.Pattern[str], text: str | None) -> bool:
    return text is not None and glob.match(text) is not None
