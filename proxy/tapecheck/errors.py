"""Errors whose message is written for the user. The command line prints them as they are and exits with 2."""


class TapecheckError(Exception):
    """Wrong usage, or a file that cannot be used."""


class ConfigError(TapecheckError):
    """A mistake in an option, a variable or a config file."""


class CassetteError(TapecheckError):
    """A cassette that cannot be read, named or written."""


class BodyError(TapecheckError):
    """A body that cannot be decoded, and so cannot be redacted."""


class LimitError(BodyError):
    """A body past a limit of size or nesting."""
