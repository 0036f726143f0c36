"""The hooks around the whole run: one report and one verdict, however many workers there are."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tapecheck.cassette.names import FIXTURES
from tapecheck.commands.scan import Scanner
from tapecheck.core.context import Context
from tapecheck.core.ledger import could_not_check
from tapecheck.errors import CassetteError, TapecheckError
from tapecheck.model.finding import NO_CALLS, NOT_FIRED, UNUSED, Finding
from tapecheck.model.report import EXIT_CODES, Report, verdict_of
from tapecheck.pytest_plugin.testing import Testing
from tapecheck.record.recorder import Recorder
from tapecheck.report.files import to_json, write_report
from tapecheck.report.merge import merge, verdict_of_shard
from tapecheck.report.terminal import finding_lines, summary
from tapecheck.report.text import plain, some
from tapecheck.run.left_over import REPORT, offer_to_prune
from tapecheck.run.run import Run
from tapecheck.verify.pending_writer import PendingWriter
from tapecheck.verify.verifier import Verifier

SCRATCH_VARIABLE = "_TAPECHECK_SCRATCH"
Handover = dict[str, Any]  # plain values, since it goes through xdist's pipe; it is never written


class SessionHooks:
    def __init__(self, config: pytest.Config, testing: Testing, scratch: Path) -> None:
        self._config = config
        self._testing = testing
        self._suite_run = testing.suite_run
        self._scratch = scratch
        self._workers: dict[str, dict[str, Any] | None] = {}  # what each handed in; None if it crashed
        self._report: Report | None = None
        self._errors: list[str] = []
        self._is_idle = False

    def pytest_report_header(self) -> str:
        mode, folder = self._suite_run.mode.name, self._suite_run.context.store.folder
        return plain(f"tapecheck: {mode}, with the cassettes in {folder}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._testing.save_outside_calls()
        if self._config.pluginmanager.has_plugin("dsession"):
            # Each worker has its own proxy, and needs the real keys and URLs for it.
            self._suite_run.restore_environment()
            os.environ[SCRATCH_VARIABLE] = str(self._scratch)
            self._config.add_cleanup(lambda: os.environ.__delitem__(SCRATCH_VARIABLE))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._testing.selection.deselected += items

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._testing.selection.has_gaps |= not report.passed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._workers[node.gateway.id] = getattr(node, "workeroutput", {}).get("tapecheck")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        yield  # after an interruption, fixtures are torn down only now
        if handovers := [part["handover"] for part in self._workers.values() if part]:
            self._suite_run.call(lambda: _take_over(self._suite_run.context, handovers))
        part = self._own_part(session)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["tapecheck"] = part
        elif not self._config.getoption("collectonly"):
            self._conclude(session, part)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report:
            terminalreporter.write_sep("=", "tapecheck")
            # A run of a few tests leaves most recordings unused, which is no news.
            shown = self._report.model_copy(update={"unused": []}) if self._report.partial else self._report
            if self._is_idle:
                lines = [line for finding in _despite_no_calls(shown) for line in finding_lines(finding)]
                lines += [*map(plain, shown.notes), f"tapecheck {shown.mode}: these tests made no call."]
            else:
                lines = [summary(shown, color=terminalreporter.hasmarkup)]
            for line in [*lines, *(f"Error: {plain(error)}" for error in self._errors)]:
                terminalreporter.write_line(line)

    def _own_part(self, session: pytest.Session) -> dict[str, Any]:
        testing, sharing = self._testing, self._suite_run.sharing
        testing.save_fixtures_again()
        testing.save_outside_calls()
        is_whole = testing.selection.covers() and not (session.shouldstop or session.shouldfail)
        is_whole &= session.exitstatus != pytest.ExitCode.INTERRUPTED and not self._config.getoption("setuponly", False)
        report = self._suite_run.stop()
        return {
            "report": to_json(report.model_copy(update={"partial": not is_whole})),
            "handover": _handover_of(self._suite_run.run, report),
            "errors": [str(self._suite_run.run.error)] if self._suite_run.run.error else [],
            "unfinished": sorted(testing.unfinished),
            "unfinished_fixtures": sorted(testing.unfinished_fixtures),
            "not_recorded": list(testing.not_recorded),
            "silent": testing.silent,
            "left_standing": sorted(sharing.left_standing) if sharing else [],
            "left_over": self._left_over(),
        }

    def _left_over(self) -> list[str]:
        """A worker cannot tell what the others have used of a cassette that they share."""
        mode, is_worker = self._suite_run.mode, hasattr(self._config, "workerinput")
        return mode.left_over(only_whole=is_worker) if isinstance(mode, Recorder) else []

    def _offer_to_prune(self, report: Report, cassettes: list[str]) -> None:
        config, settings = self._config, self._suite_run.context.settings
        ours = ("--tapecheck=", "--tapecheck-report=")
        arguments = [word for word in config.invocation_params.args if not word.startswith(ours)]
        replay = shlex.join(["pytest", *arguments, "--tapecheck=replay", f"--tapecheck-report={REPORT}"])
        here, cassette_folder = config.invocation_params.dir, settings.cassettes
        folder = os.path.relpath(cassette_folder, here) if cassette_folder.drive == here.drive else str(cassette_folder)
        flags = ["--cassettes", folder] if folder != "cassettes" else []
        flags += ["--config", given] if (given := config.known_args_namespace.tapecheck_config) else []
        offer_to_prune(report, cassettes, settings, replay, flags)

    def _conclude(self, session: pytest.Session, own: dict[str, Any]) -> None:
        parts = {name: part for name, part in {"main": own, **self._workers}.items() if part}

        def gathered(key: str) -> list[str]:
            return sorted({value for part in parts.values() for value in part[key]})

        report = _joined({name: Report.model_validate(json.loads(part["report"])) for name, part in parts.items()})
        if crashed := [name for name, part in self._workers.items() if part is None]:
            report.findings.append(could_not_check(f"the calls of the worker {some(crashed, 5)} were lost with it"))
            report.partial, report.verdict = True, "breaking" if report.verdict == "breaking" else "inconclusive"
        is_spared = _spared(set(gathered("unfinished")), set(gathered("unfinished_fixtures")))
        _spare(report, is_spared)
        if failed := gathered("not_recorded"):
            report.notes.append(f"Saved nothing for tests that did not pass: {some(failed, 5)}")
        if silent := gathered("silent"):
            note = f"Kept the cassettes of tests that made no call (see tapecheck prune): {some(silent, 5)}"
            report.notes.append(note)
        if standing := gathered("left_standing"):
            why = "tests outside this run may share; to renew them, record the whole suite or delete the file"
            report.notes.append(f"Replayed {some(standing, 5)}, which {why}.")
        redacted = self._suite_run.context.redactor.text
        report.command = ["pytest", *map(redacted, self._config.invocation_params.args)]
        is_green = session.exitstatus == pytest.ExitCode.OK and report.verdict == "ok"
        if is_green and not report.partial and report.mode != "verify":
            left_over = set.intersection(*(set(part["left_over"]) for part in parts.values()))
            left_over.update(unused.cassette for unused in report.unused)
            self._offer_to_prune(report, sorted(name for name in left_over if not is_spared(name)))
        report.notes, report.verbatim = [*map(redacted, report.notes)], [*map(redacted, report.verbatim)]
        report = self._suite_run.context.redacted_again(report)  # one worker may know what is secret in another's
        report.command_exit_code = int(session.exitstatus)

        self._report, self._errors = report, gathered("errors")
        expects_calls = report.mode == "verify" or (not report.partial and (report.mode == "record" or report.unused))
        self._is_idle = not (report.interactions or expects_calls) and _as_idle(report).verdict == "ok"
        try:
            for path in [] if self._errors else self._suite_run.context.settings.report:
                write_report(report, path)
        except TapecheckError as error:
            self._errors.append(str(error))
        if session.exitstatus == pytest.ExitCode.OK and (self._errors or not self._is_idle):
            session.exitstatus = pytest.ExitCode.USAGE_ERROR if self._errors else EXIT_CODES[report.verdict]


def _joined(reports: dict[str, Report]) -> Report:
    if len(reports) == 1:
        return reports["main"]
    is_any_busy = any(report.interactions for report in reports.values())
    report = merge(
        {name: _as_idle(one) if is_any_busy and not one.interactions else one for name, one in reports.items()}
    )
    common = [note for note in reports["main"].notes if all(note in one.notes for one in reports.values())]
    own = [f"{name}: {note}" for name, one in reports.items() for note in one.notes if note not in common]
    report.notes = common + own
    return report


def _despite_no_calls(report: Report) -> list[Finding]:
    """Of a report with no calls: the findings that do not just follow from that."""
    return [finding for finding in report.findings if finding.rule not in (NO_CALLS, UNUSED, NOT_FIRED)]


def _as_idle(report: Report) -> Report:
    """A process may get no calls, but what else it has found counts, such as a request that it refused."""
    findings = _despite_no_calls(report)
    verdict = verdict_of_shard(report, findings)
    return report.model_copy(update={"findings": findings, "verdict": verdict})


def _spared(cassettes: set[str], fixtures: set[str]) -> Callable[[str], bool]:
    """A test that was skipped here may run elsewhere, so its recordings, and its fixtures', are not unused."""

    def is_spared(name: str) -> bool:
        folder, _, leaf = name.rpartition("/")
        is_fixture = folder.rpartition("/")[2] == FIXTURES
        return name in cassettes or (is_fixture and any(leaf.startswith(one.lower()) for one in fixtures))

    return is_spared


def _spare(report: Report, is_spared: Callable[[str], bool]) -> None:
    report.unused = [unused for unused in report.unused if not is_spared(unused.cassette)]
    lasting = [finding for finding in report.findings if finding.rule != UNUSED]
    if lasting != report.findings and (report.partial or not report.unused):
        report.findings = lasting
        report.verdict = verdict_of(report.interactions, lasting if report.interactions else [], report.fail_on)


def _handover_of(run: Run, report: Report) -> Handover:
    """What a worker knows to be secret, and where it has written calls."""
    pending = run.mode.pending_folder if isinstance(run.mode, Verifier) else None
    return {
        "secrets": list(run.context.redactor.secrets),
        "cassettes": sorted({entry.cassette for entry in report.interactions}) if run.mode.name == "record" else [],
        "pending": pending and str(pending),
    }


def _take_over(context: Context, handovers: Sequence[Handover]) -> None:
    """Under xdist, a value that one worker stored may be a secret that only another has seen.

    The main process then answers for the workers' files when its run ends.
    """
    secrets = context.redactor.secrets
    for handover in handovers:
        secrets.learn(handover["secrets"])
    for handover in handovers:
        if set(secrets) - set(handover["secrets"]):
            secrets.register(partial(_redact_again, context, handover))


def _redact_again(context: Context, handover: Handover) -> None:
    store = context.store
    stored = set(store.names()).intersection(handover["cassettes"])
    for result in Scanner(store.folder, context.redactor, context.matcher).scan(map(store.path, stored), fix=True):
        if result.error:
            raise CassetteError(f"a secret may remain, so run `tapecheck scan`: {result.error}")
    if handover["pending"]:
        try:
            writer = PendingWriter.of_ended(Path(handover["pending"]))
            writer.redact_again(context.redactor, context.settings.limits.max_body_bytes)
        except OSError as error:
            context.ledger.notes.append(f"Cannot keep the answers for accept: {error.strerror}.")
