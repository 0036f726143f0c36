"""The rules of the first release, by which its cassettes go on matching. No call is stored by them.

They took out some harmless text that stays today, and left some secrets that go today. Where a request finds no
recording, it is redacted by these rules and looked up again. Cassettes' names go by them too. So they must
never change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from tapecheck.redact import patterns, places
from tapecheck.redact.assignments import NamedValue
from tapecheck.redact.embedded import Member
from tapecheck.redact.patterns import Forms, Range, SecretForm
from tapecheck.redact.rules import Rules
from tapecheck.wire.exact_json import Json

_PEM = "[A-Z ]{0,20}PRIVATE KEY-----"
_BARE_PEM = rf"-----BEGIN {_PEM}(?:\s|\\++[nr])*+[\w+/]{{16}}[\w\s+/=\\]*+(?:-----END {_PEM})?"
_FORMS = Forms([*patterns.FIRST_FORMS, SecretForm("-----BEGIN", "-", _BARE_PEM)])


class ReleasedRules(Rules):
    def keys_by_form(self, text: str) -> list[Range]:
        return _FORMS.find(text)

    def named_values(self, text: str) -> Iterable[NamedValue]:
        return ()

    def is_secret_in_url(self, name: str, value: str) -> bool:
        is_long_enough = len(value) >= 8 or places.is_credential(name)
        return places.is_credential_parameter(name) and is_long_enough and not patterns.is_example(value)

    def is_secret_field(self, name: str, value: str, all_names: Collection[str]) -> bool:
        return places.is_credential_parameter(name) or places.is_secret(name)

    def may_be_secret(self, name: str) -> bool:
        return places.is_secret(name)

    def is_secret_member(self, parent: str, name: str, value: str, neighbours: Mapping[str, Json]) -> bool:
        return places.is_secret(name)

    def is_secret_in_text(self, member: Member, text: str) -> bool:
        return places.is_secret(member.name) and not patterns.is_example(str(member.value))

    def is_one_text(self, parent: str, items: list[str]) -> bool:
        return False
