"""One run of a suite, from its files to its report."""

from __future__ import annotations

import asyncio
import contextlib
import shlex
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from tapecheck.config.settings import Settings
from tapecheck.contract.contracts import Contracts
from tapecheck.core.context import Context
from tapecheck.core.ledger import could_not_check
from tapecheck.errors import ConfigError
from tapecheck.evals.asker import Asker, Progress
from tapecheck.evals.baseline import check_writable, read_baseline
from tapecheck.evals.blank import blank_report
from tapecheck.evals.cases import Case
from tapecheck.evals.endpoints import Endpoints
from tapecheck.evals.graders import Grader, Work
from tapecheck.evals.ineffective import warnings_on
from tapecheck.evals.lanes import Lanes, check_app
from tapecheck.evals.owners import Owner
from tapecheck.evals.paid_answers import CallOrder, PaidAnswers
from tapecheck.evals.results import AnswerSource, CaseAttempt, CaseResult, EvalReport, Grade
from tapecheck.evals.scoring import Answered, Scorer
from tapecheck.evals.suite import Suite, Variant, digest
from tapecheck.evals.template import filled
from tapecheck.evals.verdict import judge
from tapecheck.matching.match import Key
from tapecheck.model.values import NOTHING, as_text, shortened
from tapecheck.record.merge import Policy
from tapecheck.report.text import counted, some

_LONGEST_INPUT = 2000
Answering = Callable[[CallOrder, Owner], Awaitable[Answered]]  # runs one case once


@dataclass(frozen=True, slots=True)
class Wishes:
    """What the command line asks for beyond the settings."""

    source: AnswerSource = "live"
    repeat: int | None = None
    save_baseline: bool = False
    fresh: bool = False


class Runner:
    def __init__(self, suite: Suite, settings: Settings, wishes: Wishes, environment: Mapping[str, str]) -> None:
        """Raises TapecheckError for every mistake that can be known before a call is made."""
        if settings.shard and wishes.save_baseline:
            raise ConfigError("one shard cannot become the baseline; give --save-baseline to tapecheck merge")
        self._suite, self._wishes = suite, wishes
        self._runs_the_app = suite.settings.runs_the_app
        cases = suite.read_cases()
        self._baseline = read_baseline(suite.baseline_file)
        if wishes.save_baseline:
            check_writable(suite.baseline_file)
        self._contracts = Contracts(settings.contract)
        endpoints = Endpoints(settings, environment, is_live=wishes.source != "replay")
        if self._runs_the_app:
            endpoints.add_all(suite.settings.upstream)
        sending = [] if self._runs_the_app else suite.variants
        self._endpoints = {one.name: endpoints.add(one.upstream, one.path, one.headers, one.request) for one in sending}
        self._graders = [Grader(grader, suite, endpoints) for grader in suite.settings.grader]
        self._missing_keys = endpoints.missing_keys
        context = self._context = Context(endpoints.proxy_settings(), environment)
        if self._runs_the_app:
            check_app(suite, context)
        words = ["tapecheck", "eval", str(suite.file), "--record"]
        flags = ["--repeat", str(wishes.repeat)] if wishes.repeat else []
        flags += ["--cassettes", str(settings.cassettes)] if settings.cassettes != Path("cassettes") else []
        context.offer_to_record(missing=shlex.join([*words, "--missing", *flags]), anew=shlex.join(words + flags))
        scrub = self._scrub = context.redactor.text
        self._turns: dict[Key | None, asyncio.Lock] = {}
        self._recorded = None
        if wishes.source != "live":
            context.store.check_inside(suite.cassette)
            self._recorded = context.store.read_or_empty(suite.cassette)

        report = self.report = blank_report(suite, cases, self._baseline, wishes.source, wishes.repeat, scrub)
        report.shard, report.graders = settings.shard, [grader.result for grader in self._graders]
        report.findings = [one.scrubbed(scrub) for one in (*warnings_on(suite, cases), *self._contracts.warnings())]
        self._ids = {result.id for result in report.cases} if self._runs_the_app else set()
        self._work = settings.own_share(list(zip(cases, report.cases, strict=True)))
        report.cases = [result for _, result in self._work]

    def plan(self) -> list[str]:
        """What a run would send, in words."""
        repeat, cases, lines = self.report.suite.repeat, len(self._work), []
        for variant in self._suite.variants:
            if self._runs_the_app:
                what = f"{counted(cases * repeat, 'run')} of {self.report.suite.app}"
            else:
                endpoint = self._endpoints[variant.name]
                where = f"{endpoint.origin or self._suite.cassette} (POST {endpoint.target})"
                what = f"{counted(cases * repeat, 'call')} to {where}"
            whose = f" for the variant {variant.name}" if variant.name else ""
            lines.append(self._scrub(f"{what}{whose}: {counted(cases, 'case')}, {counted(repeat, 'time')} each"))
        lines += [grader.plan(cases * repeat * len(self._suite.variants)) for grader in self._graders]
        lines += ["The app makes its own calls, which only a run can count"] if self._runs_the_app else []
        lines += ["--missing pays only for those that the cassette lacks"] if self._context.settings.missing else []
        if (limit := self._context.settings.max_calls) is not None:
            lines.append(f"--max-calls stops the run after {limit:,}")
        return lines + [f"A live run needs a key in {variables}" for variables in sorted(self._missing_keys)]

    async def run(self, progress: Callable[[str], Progress]) -> EvalReport:
        """Raises TapecheckError if a request is rejected, the app cannot be imported or the cassette not written."""
        context, report = self._context, self.report
        paid = None if self._wishes.source == "replay" else self._paid()
        records = self._wishes.source == "record"
        asker = Asker(context, self._suite.cassette, paid, self._missing_keys, self._ids, records=records)
        async with asker.running():
            for number, grader in enumerate(self._graders):
                await grader.test(asker, number, progress(f"fixtures of {grader.settings.name}"))
            for variant in self._suite.variants:
                what = f"cases of {variant.name}" if variant.name else "cases"
                await self._run_variant(asker, variant, progress(what))
            self._add_unasked(asker)
            if paid and records:
                # A whole run becomes the cassette. One that was stopped only adds to it.
                is_whole = report.is_complete and not report.shard
                if self._recorded and self._runs_the_app and not is_whole:
                    paid.fall_back_on(self._recorded, self._unchecked())
                asker.record(Policy(may_replace=not asker.stopped, only_this_run=is_whole))

        self._conclude(asker)
        if paid:
            lacks_baseline = self._wishes.save_baseline and not report.is_complete
            report.notes += paid.settle(is_finished=asker.is_finished and not lacks_baseline)
        return report.scrubbed(context.redactor.without_secrets) if context.redactor.secrets.came_late else report

    def _add_unasked(self, asker: Asker) -> None:
        report = self.report
        for result, variant in product(report.cases, self._suite.variants):
            attempts = result.attempts_of(variant.name)
            unasked = report.suite.repeat - len(attempts)
            attempts += [CaseAttempt(outcome="unchecked", reasons=[f"not run: {asker.stopped}"])] * unasked

    def _conclude(self, asker: Asker) -> None:
        context, report = self._context, self.report
        report.interactions = [*asker.ledger.entries(), *context.ledger.entries()]
        report.tokens = context.ledger.tokens
        report.findings += context.ledger.findings
        if asker.stopped:
            report.findings.append(could_not_check(f"the run was stopped: {asker.stopped}", asker.advice))
        report.partial = bool(asker.stopped or report.shard)
        if report.is_complete and not report.partial and (idle := self._contracts.unmatched_names()):
            report.notes.append(f"These contracts applied to no call of this eval: {some(idle, 5)}.")
        report.notes += context.ledger.notes
        judge(report, is_new_baseline=self._wishes.save_baseline)

    def _paid(self) -> PaidAnswers:
        settings = self._context.settings
        which = digest([str(self._suite.file.resolve()), settings.shard, settings.upstream])
        paid = PaidAnswers(self._context, f"{self._suite.name}-{which}", self._ids)
        if not self._wishes.fresh:
            paid.take_up_unfinished()
        if self._recorded and settings.missing:
            paid.take_up(self._recorded)
        return paid

    def _unchecked(self) -> set[Owner]:
        """Those of other shards too."""
        names, repeats = [variant.name for variant in self._suite.variants], range(self.report.suite.repeat)
        checked = {
            Owner(result.id, repeat, name)
            for result, name in product(self.report.cases, names)
            for repeat, attempt in enumerate(result.attempts_of(name))
            if attempt.outcome != "unchecked"
        }
        return {Owner(*parts) for parts in product(self._ids, repeats, names)} - checked

    async def _run_variant(self, asker: Asker, variant: Variant, progress: Progress) -> None:
        asker.begin_variant()
        if not self._runs_the_app:
            await asker.each(self._work, lambda item: self._send_case(asker, variant, *item), progress)
            return
        lanes = Lanes(self._suite, variant, asker)

        async def run_case(item: tuple[Case, CaseResult]) -> None:
            await self._run_case(asker, variant, partial(lanes.answer, item[0].row.fields), *item)

        async with contextlib.aclosing(lanes):
            await asker.each(self._work, run_case, progress)

    async def _send_case(self, asker: Asker, variant: Variant, case: Case, result: CaseResult) -> None:
        endpoint, request = self._endpoints[variant.name], filled(variant.request, case.row.fields, case.row.typed)

        async def send(order: CallOrder, _: Owner) -> Answered:
            asked = await asker.ask(endpoint, request, order)
            return Answered([asked.view]) if asked.view else Answered(problem=asked.problem)

        # Requests that match take turns, so that each gets the same answer in replay as when it was recorded.
        async with self._turns.setdefault(asker.key_of(endpoint, request), asyncio.Lock()):
            await self._run_case(asker, variant, send, case, result)

    async def _run_case(
        self, asker: Asker, variant: Variant, answer: Answering, case: Case, result: CaseResult
    ) -> None:
        scorer = Scorer(self._suite, case, self._contracts, self._context.redactor)
        number, checked = self._suite.variants.index(variant), []
        for repeat in range(self.report.suite.repeat):
            order = (number, result.number, repeat)
            answered = await answer((*order, 0), Owner(result.id, repeat, variant.name))
            attempt = scorer.attempt(answered)
            if not result.input and not answered.problem:
                result.input = shortened(self._shown_input(case, scorer, answered), _LONGEST_INPUT)
            if attempt.outcome == "passed" and self._graders:
                attempt.grades = await self._grades(asker, case, scorer, answered, order)
            result.attempts_of(variant.name).append(attempt)
            checked += [] if attempt.outcome == "unchecked" else [(answered, attempt)]
        for warning in scorer.warnings:
            self._context.ledger.add_finding(warning)
        if self._baseline and checked and number == 0 and not result.unpaired:
            result.baseline, result.paired = scorer.pair(self._baseline.cases[result.id].answers, checked)
            digests = self._baseline.graders
            same = {grader.name for grader in self.report.graders if digests.get(grader.name) == grader.digest}
            for old in result.baseline:
                old.grades = {name: grade for name, grade in old.grades.items() if name in same}

    def _shown_input(self, case: Case, scorer: Scorer, answered: Answered) -> str:
        """As it was sent, where it was: only then do all the rules of redaction apply to it."""
        if answered.calls:
            return str(scorer.stored(answered.model_calls[0])["input"])
        return "" if self._context.settings.redact.prompts else self._own_input(case)

    def _own_input(self, case: Case) -> str:
        inputs = self._suite.inputs_of(case)
        return self._scrub(next(iter(inputs.values())) if len(inputs) == 1 else as_text(inputs))

    async def _grades(
        self, asker: Asker, case: Case, scorer: Scorer, answered: Answered, order: CallOrder
    ) -> dict[str, Grade]:
        grades, document = {}, scorer.document_of(answered)
        question = self._own_input(case) if self._runs_the_app else document["input"]
        for number, grader in enumerate(self._graders, 1):
            answer, reference = grader.selector.value(document), grader.settings.reference
            other = reference.value(document) if reference else None
            if not grader.result.is_trusted:
                continue
            if answer is NOTHING or other is NOTHING:
                grades[grader.result.name] = Grade(passed=False, reason="the answer has nothing to grade at its path")
            else:
                work = Work(question, answer, other, document["case"])
                grades[grader.result.name] = await grader.grade(asker, work, (*order, number))
        return grades
