"""The suite file, and the files that belong to it."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from tapecheck.cassette.names import EVALS
from tapecheck.config.file import key_path, read_toml, validated
from tapecheck.config.upstreams import parse_upstream
from tapecheck.contract.checks import ONE_OR_MORE, refuse
from tapecheck.contract.selection import CallPath, Selector
from tapecheck.dialects.presets import USUAL_PRESET
from tapecheck.errors import ConfigError
from tapecheck.evals.case_checks import WrittenCheck
from tapecheck.evals.cases import OWN_FIELDS, Case, read_cases
from tapecheck.evals.metrics import Metric
from tapecheck.evals.template import field_name, field_of, refuse_filters, variables_in, with_files
from tapecheck.model.settings import Section
from tapecheck.model.values import as_text
from tapecheck.redact.headers import is_credential_header
from tapecheck.wire.exact_json import Json, dumps

MOST_REPEATS = 100


def _upstream(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text, re.ASCII) and parse_upstream(text)[0]:
        raise ValueError("give a name or a URL; NAME=URL is for --upstream")
    return text


def _path(text: str) -> str:
    if not re.fullmatch(r"/[!-z|~]*", text):
        raise ValueError("it is what follows the base URL, such as /chat/completions, with no space or variable")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name!r} or its value holds a character that a header cannot")
        if is_credential_header(name.lower()):
            raise ValueError(f"{name} is a credential, and those come from the environment; see --key-env")
    return {name.lower(): value for name, value in headers.items()}


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("it is a share from 0 to 1: write 0.8 for 80%")
    return value


def _template(written: Json, info: ValidationInfo) -> Json:
    template = with_files(written, Path((info.context or {}).get("folder", ".")))
    refuse_filters(template)
    return template


def _environment(variables: dict[str, Json]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch(r"[^=\0]+", name) or isinstance(value, dict | list) or "\0" in as_text(value):
            raise ValueError(f"{name!r} cannot be a variable of the environment; each is a name and a text")
        if variables_in(value):
            raise ValueError(f"{name} has a placeholder, but is the same for all cases; the app gets the case itself")
    return {name: as_text(value) for name, value in variables.items()}


def _words(command: Json) -> Json:
    return shlex.split(command) if isinstance(command, str) else command


def _reference(text: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", text):
        raise ValueError("it has the form module:name, such as triage.app:classify")
    return text


UpstreamText = Annotated[str, AfterValidator(_upstream)]
Target = Annotated[str, AfterValidator(_path)]
SuiteHeaders = Annotated[dict[str, str], AfterValidator(_headers)]
Template = Annotated[dict[str, JsonValue], AfterValidator(_template)]
Environment = Annotated[dict[str, Any], AfterValidator(_template), AfterValidator(_environment)]
Share = Annotated[float, AfterValidator(_share)]


class GraderSettings(Section):
    name: str = Field(min_length=1)
    kind: Annotated[str, Field(pattern="^(pass_fail|classification|pairwise)$")] = "pass_fail"
    at: CallPath = "$.text"
    labels: list[str] = Field(default=[])
    passing: Annotated[list[str], ONE_OR_MORE] = Field(default=[])
    against: CallPath | None = None
    min_pass_rate: Share | None = None

    call: str | None = None
    rubric: Annotated[str, AfterValidator(_template)] | None = None
    request: Template | None = None
    upstream: UpstreamText | None = None
    path: Target | None = None
    headers: SuiteHeaders | None = None

    fixtures: Path
    min_agreement: Share = 0.9

    @property
    def reference(self) -> Selector | None:
        """What a pairwise grader compares an answer with."""
        return Selector(self.against or "$.case.expected") if self.kind == "pairwise" else None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if (self.call is None) == (self.rubric is None):
            raise ValueError("a grader takes either call, a Python function, or rubric, for a model")
        if self.rubric is not None and self.request is None:
            refuse(("request",), 'a rubric needs a model: request = { model = "..." }')
        unused = {"request", "upstream", "path", "headers"} if self.call else set()
        unused |= set() if self.kind == "classification" else {"labels", "passing"}
        unused |= set() if self.kind == "pairwise" else {"against"}
        for key in sorted(unused & self.model_fields_set):
            refuse((key,), "it has no effect on this kind of grader")
        if self.kind == "classification" and not (self.passing and set(self.passing) < set(self.labels)):
            refuse(("passing",), "a classification needs labels, and passing lists some but not all of them")
        return self


class VariantSettings(Section):
    """What is laid over the suite's own settings."""

    name: str = Field(pattern=r"^\S(.*\S)?$")
    request: Template = Field(default={})
    upstream: UpstreamText | None = None
    path: Target | None = None
    headers: SuiteHeaders = Field(default={})
    env: Environment = Field(default={})


class SuiteSettings(Section):
    name: str | None = Field(None, pattern=r"^\w[\w./-]*$")
    prompt_version: Annotated[str, BeforeValidator(str)] | None = None
    cases: Path
    upstream: UpstreamText = USUAL_PRESET
    path: Target = "/chat/completions"
    headers: SuiteHeaders = Field(default={})
    request: Template = Field(default={})
    function: Annotated[str, AfterValidator(_reference)] | None = None
    command: Annotated[list[str], BeforeValidator(_words), Field(min_length=1)] | None = None
    env: Environment = Field(default={})
    timeout: float = Field(120, gt=0, allow_inf_nan=False)
    repeat: int = Field(1, ge=1, le=MOST_REPEATS)
    min_pass_rate: Share | None = None
    significance: float = Field(0.05, gt=0, lt=0.5)
    stale_after_days: int = Field(180, ge=1)
    checks: list[Any] = Field(default=[])  # they are made for each case, which fills their placeholders
    metrics: list[Metric] = Field(default=[])
    grader: list[GraderSettings] = Field(default=[])
    variant: list[VariantSettings] = Field(default=[])

    @property
    def runs_the_app(self) -> bool:
        return bool(self.function or self.command)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        has_request = bool(self.request) or any(variant.request for variant in self.variant)
        if sum(map(bool, (self.request, self.function, self.command))) > 1 or not (has_request or self.runs_the_app):
            refuse(("request",), "a suite takes one of request, function and command")
        if self.runs_the_app:
            unused, cause = {"request", "upstream", "path", "headers"}, "the app makes its own calls; give it env"
        else:
            unused, cause = {"env", "timeout"}, "it is for a suite with a function or a command"
        for number, variant in enumerate(self.variant):
            for key in sorted(unused & variant.model_fields_set):
                refuse(("variant", number, key), cause)
        unused -= {"upstream"}
        if any(grader.rubric for grader in self.grader):
            unused -= {"path", "headers"}  # they say where the grader's model is
        for key in sorted(unused & self.model_fields_set):
            refuse((key,), cause)
        for key in ("metrics", "grader", "variant"):
            for name, count in Counter(table.name for table in getattr(self, key)).items():
                if count > 1:
                    refuse((key,), f"the name {name!r} is used twice")
        return self


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to answer the cases. A suite that lists none has one, without a name."""

    name: str
    request: dict[str, Json]
    upstream: str
    path: str
    headers: dict[str, str]
    env: dict[str, str]

    @classmethod
    def of(cls, suite: SuiteSettings, own: VariantSettings | None) -> Variant:
        if own is None:
            return cls("", suite.request, suite.upstream, suite.path, suite.headers, suite.env)
        request, headers = _laid_over(suite.request, own.request), suite.headers | own.headers
        upstream, path = own.upstream or suite.upstream, own.path or suite.path
        return cls(own.name, request, upstream, path, headers, suite.env | own.env)


def _laid_over(below: Json, above: Json) -> Json:
    """Tables are joined key by key. Any other value, a list too, takes the other's place."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _laid_over(below.get(key), value) for key, value in above.items()}


@dataclass(frozen=True, slots=True)
class Suite:
    file: Path
    settings: SuiteSettings
    variants: list[Variant]  # the first is the one that is judged
    variables: list[str]  # of the requests

    @classmethod
    def read(cls, file: Path) -> Suite:
        settings = validated(SuiteSettings, read_toml(file), file.parent, lambda at: f"{file}: {key_path(at)}")
        variants = [Variant.of(settings, own) for own in settings.variant] or [Variant.of(settings, None)]
        for variant in variants:
            if not settings.runs_the_app and not variables_in(variant.request):
                place = f"the request of the variant {variant.name}" if variant.name else "request"
                cause = "it has no variable such as {{ text }}, so every case would send the same"
                raise ConfigError(f"{file}: {place}: {cause}")
        return cls(file, settings, variants, variables_in([variant.request for variant in variants]))

    @property
    def name(self) -> str:
        return self.settings.name or self.file.stem

    @property
    def cassette(self) -> str:
        return EVALS + self.name

    @property
    def baseline_file(self) -> Path:
        return self.file.with_suffix(".baseline.json")

    @property
    def history_file(self) -> Path:
        return self.file.with_suffix(".history.jsonl")

    def read_cases(self) -> list[Case]:
        settings, folder = self.settings, self.file.parent
        checks = [WrittenCheck(table, folder, str(self.file), number) for number, table in enumerate(settings.checks)]
        reads = [grader.reference for grader in settings.grader if grader.reference]
        variables = [*self.variables, *variables_in([grader.rubric for grader in settings.grader])]
        cases = read_cases(folder / settings.cases, folder, variables, reads, checks)
        if not (settings.metrics or settings.grader):
            for case in cases:
                if not case.checks:
                    raise ConfigError(f"{case.row.place}: nothing is checked for this case; give {self.file} checks")
        if not settings.runs_the_app:
            paths = [selector for case in cases for check in case.checks for selector in check.rule.selectors]
            paths += [*(metric.selector for metric in settings.metrics), *(Selector(g.at) for g in settings.grader)]
            for path in paths:
                if "result" in path.parts:
                    cause = "only a function or a command has a result; a request's answer is at $.text and $.output"
                    raise ConfigError(f"{self.file}: {path.text}: {cause}")
        return cases

    def inputs_of(self, case: Case) -> dict[str, str]:
        """The fields that make it the case that it is. An app may read any but those that say what is right."""
        names = self.variables
        if self.settings.runs_the_app:
            plain = dict.fromkeys(map(field_name, case.row.fields))
            names = [name for name in plain if name not in OWN_FIELDS and not name.startswith("expected")]
        return {name: as_text(field_of(case.row.fields, name)) for name in names}


def digest(value: Json) -> str:
    """Stored in baselines, so it must never change."""
    return hashlib.sha256(dumps(value, sort_keys=True)).hexdigest()[:12]
