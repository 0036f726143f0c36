"""Takes secrets out of a call before anything is written."""

from tapecheck.cassette.redact.places import REDACTED
from tapecheck.cassette.redact.redactor import Redactor
from tapecheck.cassette.redact.settings import RedactSettings

__all__ = ["REDACTED", "RedactSettings", "Redactor"]
