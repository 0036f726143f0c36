"""The change report: recorded calls, sent again with another model or system prompt."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tapecheck.cassette.choosing import chosen
from tapecheck.cassette.names import is_of_an_eval
from tapecheck.commands.resend.screening import is_key_field, why_left_out, why_unsafe
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import first_segment, parse_upstream
from tapecheck.contract.contracts import Contracts
from tapecheck.conversation.sameness import origin_of
from tapecheck.core.context import Context
from tapecheck.dialects import WORDS
from tapecheck.dialects.presets import PRESETS
from tapecheck.dialects.view import View
from tapecheck.errors import ConfigError
from tapecheck.evals.asker import Asker, Progress
from tapecheck.evals.endpoints import Endpoint, Endpoints
from tapecheck.evals.graders import Grader, Work, is_a_graders
from tapecheck.evals.paid_answers import PaidAnswers
from tapecheck.evals.results import Grade, GraderResult, ResultModel
from tapecheck.evals.suite import Suite, digest
from tapecheck.evals.template import variables_in
from tapecheck.evals.wording import said
from tapecheck.model.report import Tokens
from tapecheck.model.values import with_texts
from tapecheck.report.text import counted, some
from tapecheck.wire.exact_json import Json


class Side(ResultModel):
    model: str | None
    answer: str
    tokens: Tokens
    total_ms: int
    breaches: list[str]  # of the project's contracts

    @classmethod
    def of(cls, view: View, contracts: Contracts, cassette: str) -> Side:
        tokens = Tokens(input=view.answer.input_tokens, output=view.answer.output_tokens)
        model = view.answer.model or view.asked_model
        breaches = [finding.message for finding in contracts.check(view, cassette) if finding.severity == "breaking"]
        answer, total_ms = said(view.document), view.interaction.total_ms
        return cls(model=model, answer=answer, tokens=tokens, total_ms=total_ms, breaches=breaches)


class AnswerChange(ResultModel):
    cassette: str
    index: int  # its place in the cassette, from 0
    input: str
    old: Side
    new: Side | None = None
    problem: str = ""  # why there is no new answer
    grade: Grade | None = None


class ChangeReport(ResultModel):
    """It has no verdict."""

    version: Literal[1] = 1
    mode: Literal["compare"] = "compare"
    model: str | None
    system: str | None
    grader: GraderResult | None
    changes: list[AnswerChange]
    notes: list[str]
    complete: bool = False  # every call was made, a grader's too


@dataclass(frozen=True, slots=True)
class _Job:
    change: AnswerChange
    endpoint: Endpoint
    request: Json


class Comparison:
    def __init__(
        self,
        settings: Settings,
        environment: Mapping[str, str],
        cassettes: Sequence[str],
        model: str | None,
        system: str | None,
        grader: tuple[Suite, str] | None,
    ) -> None:
        """Raises TapecheckError for every mistake that can be known before a call is made."""
        self._model, self._system = model, system
        self._names = {*PRESETS, *(parse_upstream(text)[0] for text in settings.upstream)}
        self._endpoints = Endpoints(settings, environment, is_live=True)
        self._grader = _pairwise(*grader, self._endpoints) if grader else None
        self._jobs: list[_Job] = []
        self._contracts = Contracts(settings.contract)
        reader, left_out, seen = Context(settings, environment), Counter[str](), set()
        for cassette in chosen(reader.store, cassettes):
            if not cassettes and is_of_an_eval(cassette.name):
                continue
            for index, call in enumerate(cassette.interactions):
                view = View(reader.redactor.again(call))
                key = reader.matcher.key(view.interaction.request)
                if reason := "equal to an earlier one" if key in seen else self._add(view, cassette.name, index):
                    left_out[reason] += 1
                else:
                    seen.add(key)
        self._context = Context(self._endpoints.proxy_settings(), environment)
        self.report = ChangeReport(
            model=model and reader.redactor.text(model),
            system=system and ("(not shown)" if settings.redact.prompts else reader.redactor.text(system)),
            grader=self._grader.result if self._grader else None,
            changes=[job.change for job in self._jobs],
            notes=[f"Left out {counted(count, 'call')} {reason}." for reason, count in left_out.items()],
        )

    def plan(self) -> list[str]:
        origins = Counter(job.endpoint.origin for job in self._jobs)
        lines = [f"{counted(count, 'call')} to {origin}" for origin, count in origins.items()]
        return [*lines, *([self._grader.plan(len(self._jobs))] if self._grader else []), *self.report.notes]

    async def run(self, progress: Callable[[str], Progress]) -> ChangeReport:
        which = digest([self._model, self._system, self._context.settings.upstream])
        paid = PaidAnswers(self._context, f"compare-{which}")
        paid.take_up_unfinished()
        asker = Asker(self._context, "compare", paid, self._endpoints.missing_keys)
        async with asker.running():
            if self._grader and self._jobs:
                await self._grader.test(asker, 0, progress("fixtures"))
            await asker.each(self._jobs, lambda job: self._compare(asker, job), progress("calls"))
        for change in self.report.changes:
            change.problem = "" if change.new else change.problem or f"not run: {asker.stopped}"
        failures = [finding.message for entry in asker.ledger.entries() for finding in entry.findings]
        is_all_answered = bool(self._jobs) and all(change.new for change in self.report.changes)
        self.report.complete = is_all_answered and asker.is_finished and not failures
        reasons = sorted({*failures, *filter(None, [asker.stopped])})
        if reasons and is_all_answered:  # so they are the grader's, and no change shows them
            self.report.notes.append(f"A call could not be made: {some(reasons, 5)}")
        self.report.notes += [f"Warning: {finding.message}." for finding in self._context.ledger.findings]
        self.report.notes += paid.settle(is_finished=asker.is_finished)
        if (redactor := self._context.redactor).secrets.came_late:
            return ChangeReport.model_validate(with_texts(self.report.model_dump(), redactor.without_secrets))
        return self.report

    async def _compare(self, asker: Asker, job: _Job) -> None:
        change, place = job.change, (0, 0, 0)
        reply = await asker.ask(job.endpoint, job.request, place)
        change.new = Side.of(reply.view, self._contracts, change.cassette) if reply.view else None
        change.problem = reply.problem
        if change.new and change.new.answer != change.old.answer and self._grader and self._grader.result.is_trusted:
            work = Work(change.input, change.new.answer, change.old.answer, {})
            change.grade = await self._grader.grade(asker, work, place)

    def _add(self, view: View, cassette: str, index: int) -> str | None:
        """Returns why the call is left out, if it is."""
        sent = view.interaction.request
        if sent.method != "POST" or not view.dialect.asks_a_model or not isinstance(view.request, dict):
            return "that no model answered"
        if is_a_graders(view):
            return "that a grader made"
        if view.error:
            return "whose recorded answer is an error"
        left_out = why_left_out(view, side_effects=False)
        if reason := left_out.why if left_out else why_unsafe(sent):
            return f"that cannot be sent as recorded: {reason}"
        name = first_segment(sent.path) if first_segment(sent.path) in self._names else ""
        path, request = sent.path.removeprefix(f"/{name}" if name else ""), view.request
        if self._model:
            path, request = view.dialect.with_model(path, request, self._model)
        if self._system is not None:
            if (changed := view.dialect.with_system(request, self._system)) is None:
                return "to an API without system prompts"
            request = changed
        query = "&".join(field for field in sent.query.split("&") if not is_key_field(field))
        headers = {header: value for header, value in sent.headers if header in WORDS.version_headers.split()}
        endpoint = self._endpoints.add(name, f"{path}?{query}" if query else path, headers, request)
        origin = view.interaction.origin
        if endpoint.is_default and origin and origin_of(origin) != origin_of(endpoint.origin):
            raise ConfigError(
                f"nothing was sent: {cassette} was recorded against {origin}, and its requests would go to "
                f"{endpoint.origin}, with your key; say which is meant with --upstream {name}=URL"
            )
        old = Side.of(view, self._contracts, cassette)
        change = AnswerChange(cassette=cassette, index=index, input=view.document["input"], old=old)
        self._jobs.append(_Job(change, endpoint, request))
        return None


def _pairwise(suite: Suite, name: str, endpoints: Endpoints) -> Grader:
    graders = {grader.name: grader for grader in suite.settings.grader if grader.kind == "pairwise"}
    if name not in graders:
        raise ConfigError(f"{suite.file} has no pairwise grader named {name!r}; it has {', '.join(graders) or 'none'}")
    if variables_in(graders[name].rubric):
        raise ConfigError(f"{suite.file}: the rubric of {name} uses a case's variables, and recorded calls have none")
    return Grader(graders[name], suite, endpoints)
