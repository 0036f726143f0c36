"""Applies a suite's checks and metrics, and the project's contracts, to an answer: a fresh one, or the baseline's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tapecheck.contract.contracts import Contracts
from tapecheck.contract.selection import ANSWER_PARTS, ANY_PART, REQUEST_PARTS, Selector, names_along
from tapecheck.dialects.base import Answer
from tapecheck.dialects.view import View
from tapecheck.evals.baseline import SavedAnswer
from tapecheck.evals.case_checks import CaseCheck
from tapecheck.evals.cases import Case
from tapecheck.evals.failures import emptiness_of
from tapecheck.evals.results import CaseAttempt, Grade
from tapecheck.evals.suite import Suite, digest
from tapecheck.model.finding import Finding
from tapecheck.model.interaction import Interaction, Request, Response
from tapecheck.model.lazy import lazy
from tapecheck.model.report import Tokens
from tapecheck.model.values import NOTHING, Failure, is_redacted, is_wholly_redacted, one_line, quoted, strings_in
from tapecheck.redact import Redactor
from tapecheck.wire.exact_json import Json

Document = dict[str, Json]
_ALWAYS_KEPT = ("text", "tool_calls", "finish", "model")
_KEPT_IF_READ = frozenset({"response", "events", "status", "calls", "result"})  # large, or new in every answer
_LOOKING_INSIDE = ("call", "model", "schema")
_MOST_REASONS = 5
_ENDINGS = {"length": "the token limit cut the answer", "refusal": "the answer was refused or filtered"}


@dataclass(repr=False)
class Answered:
    """What came of running a case once. All of it is redacted."""

    calls: list[View] = field(default_factory=list)
    result: Json = NOTHING
    failure: str = ""  # the app's own, such as an exception
    problem: str = ""  # why there is nothing to judge

    @lazy
    def model_calls(self) -> list[View]:
        """Without embeddings and tools, unless no call is to an API that is known for a model's."""
        return [view for view in self.calls if view.dialect.asks_a_model] or self.calls


class Scorer:
    """For one case."""

    def __init__(self, suite: Suite, case: Case, contracts: Contracts, redactor: Redactor) -> None:
        self.warnings: list[Finding] = []  # of contracts that redaction kept from checking
        self._suite, self._case, self._contracts, self._redactor = suite, case, contracts, redactor
        self._metrics = suite.settings.metrics
        self._scrub = redactor.text
        paths = [selector for check in case.checks for selector in check.rule.selectors]
        paths += [metric.selector for metric in self._metrics]
        self._kept = (*_ALWAYS_KEPT, *sorted(_bulky(paths) - {"calls", "result"}))
        graded = [Selector(grader.at) for grader in suite.settings.grader]
        takes_all = suite.settings.runs_the_app and any(path.text == "$" for path in (*paths, *graded))
        self._reads_calls = takes_all or "calls" in _bulky([*paths, *graded])
        self._kept_of_calls = _parts_of_calls(paths).union(*map(_needs_of_calls, case.checks))

    def attempt(self, answered: Answered) -> CaseAttempt:
        if answered.problem:
            return CaseAttempt(outcome="unchecked", reasons=[answered.problem])
        document, views = self.document_of(answered), answered.calls
        failures = [] if answered.failure else self._failures(self._case.checks, document)
        breaches = [*filter(None, [answered.failure]), *self._breaches(views)]
        reasons = [*breaches, *(failure.describe(self._scrub) for failure in failures)][:_MOST_REASONS]
        attempt = CaseAttempt(
            outcome="failed" if reasons else "passed",
            reasons=[*_causes(answered, failures), *reasons] if reasons else [],
            breach=breaches[0] if breaches else "",
            answer=self._kept_of(answered),
            calls=len(views),
            tokens=Tokens.total([Tokens(input=v.answer.input_tokens, output=v.answer.output_tokens) for v in views]),
        )
        if self._suite.settings.variant:
            attempt.total_ms = sum(view.interaction.total_ms for view in views)
            attempt.asked = digest([[view.interaction.request.target, view.request] for view in views])
        if doubt := self._doubt(answered, document, failures, breaches):
            attempt.outcome, attempt.reasons = "unchecked", [doubt]
            return attempt
        attempt.metrics = {metric.name: metric.value(document) for metric in self._metrics}
        attempt.near_misses = {m.name: remedy for m in self._metrics if (remedy := m.near_miss(document))}
        optional = (check.rule.at for check in self._case.checks if check.rule.optional)
        attempt.optional = {path.text: bool(path.find(document)) for path in optional}
        return attempt

    def pair(
        self, saved: Sequence[SavedAnswer], fresh: Sequence[tuple[Answered, CaseAttempt]]
    ) -> tuple[list[CaseAttempt], list[bool]]:
        """The baseline's attempts, and which fresh answers pass. Both get only checks that both can have."""
        whole = [old.answer for old in saved if not old.breach]
        checks = [check for check in self._case.checks if _hold(whole, check.rule.selectors, _needs_of_calls(check))]
        metrics = [one for one in self._metrics if _hold(whole, [one.selector], _parts_of_calls([one.selector]))]
        sent = {part: value for part, value in self.document_of(fresh[0][0]).items() if part in REQUEST_PARTS}
        # A contract may be younger than the baseline, and the same answer would have broken it then as well.
        breaking = [now.answer for answered, now in fresh if now.breach and not answered.failure]
        attempts = []
        for old in saved:
            document = {"tool_calls": [], **sent, **old.answer, "case": self._case.row.fields}
            if isinstance(text := old.answer.get("text"), str) and (output := _output_in(text)) is not None:
                document["output"] = output
            has_failed = old.breach or old.answer in breaking or self._failures(checks, document)
            attempts.append(
                CaseAttempt(
                    outcome="failed" if has_failed else "passed",
                    breach=old.breach,
                    answer=old.answer,
                    metrics={metric.name: metric.value(document) for metric in metrics},
                    grades={name: Grade(passed=passed) for name, passed in old.grades.items()},
                )
            )
        if self._case.checks and not checks:
            return attempts, []
        return attempts, [not (now.breach or self._failures(checks, self.document_of(one))) for one, now in fresh]

    def document_of(self, answered: Answered) -> Document:
        """What `$` stands for. It has `calls` only if a path names them, or `$..price` would find each price twice."""
        calls = [view.document for view in answered.model_calls]
        document = {**(calls[-1] if calls else {}), "case": self._case.row.fields}
        if self._reads_calls:
            document["calls"] = calls
        if answered.result is not NOTHING:
            document["result"] = answered.result
        return document

    def stored(self, view: View) -> Document:
        """The call as a cassette would hold it."""
        call = self._redactor.stored(view.interaction)
        return view.document if call is view.interaction else View(call).document

    def _kept_of(self, answered: Answered) -> Document:
        calls = list(map(self.stored, answered.model_calls))
        kept = {part: calls[-1][part] for part in self._kept if calls and calls[-1].get(part, []) != []}
        if self._reads_calls:
            parts = {*self._kept_of_calls, *_ALWAYS_KEPT, "output"}
            kept["calls"] = [{part: value for part, value in call.items() if part in parts} for call in calls]
        return kept if answered.result is NOTHING else {"result": answered.result, **kept}

    def _breaches(self, views: Sequence[View]) -> Iterator[str]:
        for view in views if self._contracts else ():
            for finding in self._contracts.check(view, self._suite.cassette):
                if finding.severity == "breaking":
                    yield self._scrub(finding.message)
                else:
                    self.warnings.append(finding)

    def _doubt(self, answered: Answered, document: Document, failures: list[Failure], breaches: list[str]) -> str:
        """Why the checks show nothing, whether they held or not."""
        if (failures or breaches) and (emptiness := next(filter(None, map(emptiness_of, answered.calls)), "")):
            return emptiness
        if breaches or not all(map(self._is_due_to_redaction, failures)):
            return ""
        if failures:
            return f"redaction took out what is checked: {failures[0].describe(self._scrub)}"
        for check in self._case.checks:
            if check.plain.excludes and self._is_blind(check, document):
                return f"redaction took out a part of {check.rule.at.text}, which may be what the check excludes"
        return ""

    def _is_due_to_redaction(self, failure: Failure) -> bool:
        """An answer that is wrong anyway stays wrong, though it holds a secret."""
        wanted_a_secret = self._scrub(failure.expected) != failure.expected
        return failure.hidden and (wanted_a_secret or is_wholly_redacted(failure.value))

    def _is_blind(self, check: CaseCheck, document: Document) -> bool:
        values = [value for _, value in check.rule.at.find(document) if is_redacted(value)]
        return bool(values) and any(self._scrub(text) != text for text in strings_in(check.plain.excludes))

    def _failures(self, checks: Sequence[CaseCheck], document: Document) -> list[Failure]:
        return [failure for check in checks for failure in check.failures(document, self._case.row)]


def _causes(answered: Answered, failures: list[Failure]) -> list[str]:
    """What is likely to be behind a failure."""
    causes = [_ENDINGS[finish] for view in answered.calls if (finish := view.answer.finish) in _ENDINGS]
    causes += [f"a call was answered with {one_line(view.error, 200)}" for view in answered.calls if view.error]
    looks_inside = any(failure.at.startswith(("$.result.", "$.result[")) for failure in failures)
    if looks_inside and not isinstance(answered.result, dict | list):
        causes.append(f"the result is no JSON object or array, but {one_line(quoted(answered.result), 200)}")
    return list(dict.fromkeys(causes))


def _bulky(paths: Iterable[Selector]) -> frozenset[str]:
    parts = frozenset(part for path in paths for part in path.parts)
    return (parts & _KEPT_IF_READ) | ({"response"} if ANY_PART in parts else set())


def _parts_of_calls(paths: Iterable[Selector]) -> frozenset[str]:
    """Those that the paths name in the items of `$.calls`, in filters too."""
    words = {word for path in paths if "calls" in path.parts for word in re.findall(r"\w+", path.text)}
    return (REQUEST_PARTS | ANSWER_PARTS) & words


def _needs_of_calls(check: CaseCheck) -> frozenset[str]:
    takes_whole_calls = names_along(check.rule.at.text) in ((), ("calls",)) and check.rule.name in _LOOKING_INSIDE
    return REQUEST_PARTS | ANSWER_PARTS if takes_whole_calls else _parts_of_calls(check.rule.selectors)


def _hold(saved: Sequence[Document], paths: Sequence[Selector], of_calls: frozenset[str]) -> bool:
    """Whether saved answers have the parts that the paths read. Only some calls have events, or JSON in their text."""
    bulky, needed = _bulky(paths), of_calls - {*_ALWAYS_KEPT, "events", "output"}
    calls = (call for answer in saved for call in answer.get("calls", ()))
    return all(bulky <= answer.keys() for answer in saved) and all(needed <= call.keys() for call in calls)


def _output_in(text: str) -> Json:
    view = View(Interaction(Request("POST", ""), Response(200)))
    view.answer = Answer(text)
    return view.output
