"""What checking a call in production gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tapecheck.errors import TapecheckError


@dataclass(frozen=True, slots=True)
class Violation:
    """`contract`, `field` and `check` come from the config alone, so they are safe as labels and in logs."""

    contract: str  # `(request)` for what the request itself demands
    field: str  # the check's path
    check: str  # such as `one_of`
    message: str  # quotes the value, shortened and redacted

    def __str__(self) -> str:
        return f"contract {self.contract!r}: {self.field} fails {self.check}"


@dataclass(frozen=True, slots=True)
class Result:
    violations: tuple[Violation, ...]
    contracts: tuple[str, ...]  # those that applied
    model: str | None  # the one that really answered, if the provider says
    finish: str | None
    error: str | None  # the provider's reason, if it sent an error in place of an answer
    output: Any = field(repr=False)  # the JSON in the answer's text, as it was checked

    @property
    def ok(self) -> bool:
        return not self.violations and self.error is None

    def raise_if_bad(self) -> None:
        """Raises ContractError unless `ok`."""
        if not self.ok:
            raise ContractError(self)


class ContractError(TapecheckError):
    """A bad answer. Its text quotes nothing of the call, since it will end up in logs."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "; ".join(dict.fromkeys(map(str, self.result.violations))) or "the provider answered with an error"
