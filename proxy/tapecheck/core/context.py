"""What the modes of one run share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from tapecheck.cassette.store import Store
from tapecheck.config.redaction import redactor_for
from tapecheck.config.settings import Settings
from tapecheck.contract.contracts import Contracts
from tapecheck.contract.implied import implied_findings
from tapecheck.core.ledger import Ledger
from tapecheck.dialects.view import View
from tapecheck.drift.settings import without_ignored
from tapecheck.errors import CassetteError
from tapecheck.matching.match import Matcher
from tapecheck.model.finding import Finding
from tapecheck.model.report import Entry, Report
from tapecheck.report.merge import joined_entries

DUMMY_KEY = "tapecheck-replay-dummy-key"


class Context:
    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self.environment = environment
        self.store = Store(settings.cassettes)
        self.matcher = Matcher(settings.match)
        self.redactor = redactor_for(settings, environment, DUMMY_KEY)
        self.contracts = Contracts(settings.contract)
        self.ledger = Ledger(settings.fail_on)
        self.offer_to_record(missing="tapecheck record --missing", anew="tapecheck record")
        self.record_failed_command: str | None = None  # where `record_command` is for one test alone
        self.commands_by_cassette: dict[str, str] = {}  # where tests run side by side: each one's own
        self.keep_answers_command: str | None = None

    def offer_to_record(self, *, missing: str, anew: str) -> None:
        """For the way in, which knows how the run was started."""
        self._record_command, self._record_anew_command = missing, anew

    @property
    def record_command(self) -> str:
        """What a miss tells the user to run. It may hold a key that only a request has shown to be one."""
        return self.redactor.text(self._record_command)

    @property
    def record_anew_command(self) -> str:
        """For what `--missing` would answer from the recordings."""
        return self.redactor.text(self._record_anew_command)

    def check(self, view: View, cassette: str, recorded: View | None = None) -> list[Finding]:
        """What holds in every mode: the user's contracts, and what the request itself demands."""
        implied = without_ignored(implied_findings(view, recorded), self.settings.verify)
        return self.contracts.check(view, cassette) + implied if self.contracts else implied

    def redacted_again(self, report: Report) -> Report:
        """Without the secrets that came late. The name of a cassette that exists must stay as it is."""
        if not self.redactor.secrets.came_late:
            return report
        clean = cache(self.redactor.in_hindsight())

        def cleaned(old: Entry) -> Entry:
            stays = clean(old.cassette) == old.cassette or self.is_stored(old.cassette)
            name = old.cassette if stays else clean(old.cassette)
            findings = [finding.scrubbed(clean) for finding in old.findings]
            place = {"cassette": name, "host": old.host and clean(old.host), "path": clean(old.path)}
            return old.model_copy(update={**place, "findings": findings})

        return report.model_copy(
            update={
                "interactions": joined_entries(map(cleaned, report.interactions)),
                "findings": [finding.scrubbed(clean) for finding in report.findings],
                "notes": list(map(clean, report.notes)),
                "verbatim": list(map(clean, report.verbatim)),
            }
        )

    def is_stored(self, cassette: str) -> bool:
        try:
            return self.store.exists(cassette)
        except CassetteError:  # a call was refused for that name
            return False
