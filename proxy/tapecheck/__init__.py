"""Record, replay and verify the traffic between an app and its LLM provider."""

TYPE_CHECKING = False  # type checkers take it for typing's, which is slow to import
if TYPE_CHECKING:
    from tapecheck.api.checker import Checker
    from tapecheck.api.fakes import Recording, recordings
    from tapecheck.api.result import ContractError, Result, Violation
    from tapecheck.errors import TapecheckError

__all__ = ["Checker", "ContractError", "Recording", "Result", "TapecheckError", "Violation", "recordings"]

# Each name is imported when it is first used, since the command line starts through this module too.
_HOMES = {
    "Checker": "api.checker",
    "ContractError": "api.result",
    "Recording": "api.fakes",
    "Result": "api.result",
    "TapecheckError": "errors",
    "Violation": "api.result",
    "recordings": "api.fakes",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        import importlib

        if name not in _HOMES:
            raise AttributeError(f"module 'tapecheck' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"tapecheck.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
