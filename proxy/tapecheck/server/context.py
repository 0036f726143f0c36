"""What the modes of one run share."""

from __future__ import annotations

from collections.abc import Mapping

from tapecheck.cassette.match import Matcher
from tapecheck.cassette.redact import Redactor
from tapecheck.cassette.redact.known import keys_in
from tapecheck.cassette.store import Store
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import parse_upstream
from tapecheck.contract.contracts import Contracts
from tapecheck.contract.drift import without_ignored
from tapecheck.contract.implied import implied_findings
from tapecheck.dialects.view import View
from tapecheck.model.finding import Finding
from tapecheck.server.ledger import Ledger

DUMMY_KEY = "tapecheck-replay-dummy-key"


class Context:
    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self.environment = environment
        self.store = Store(settings.cassettes)
        self.matcher = Matcher(settings.match)
        keys = [DUMMY_KEY, *keys_in(environment, filter(None, [settings.key_env]))]
        keys += filter(None, (parse_upstream(text)[1].password for text in settings.upstream))
        self.redactor = Redactor(settings.redact, settings.limits, keys, self.matcher.mask)
        self.contracts = Contracts(settings.contract)
        self.ledger = Ledger(settings.fail_on)
        self.record_command = "tapecheck record --missing"  # what a miss tells the user to run

    def check(self, view: View, cassette: str, recorded: View | None = None) -> list[Finding]:
        """What holds in every mode: the user's contracts, and what the request itself demands."""
        implied = without_ignored(implied_findings(view, recorded), self.settings.verify)
        return self.contracts.check(view, cassette) + implied if self.contracts else implied
