"""turncheck's Python API. `docs/python.md` is its manual."""

from typing import TYPE_CHECKING

from turncheck import _implementation

if TYPE_CHECKING:
    from harness import __version__
    from harness.api import (
        bisect,
        build,
        conversations,
        diagnose,
        fuzz,
        import_requests,
        report,
        reproduce,
        run,
        size,
        templates,
        verify,
    )
    from harness.build.builder import Build
    from harness.errors import BadInput, BrokenEnvironment, TurncheckError
    from harness.findings import Result
    from harness.runs.outcome import CaseOutcome, Outcome
    from harness.runtimes.flm.sizing import Sizing
    from harness.scenario.schema import Scenario
    from harness.settings import Settings

__all__ = [
    "BadInput",
    "BrokenEnvironment",
    "Build",
    "CaseOutcome",
    "Outcome",
    "Result",
    "Scenario",
    "Settings",
    "Sizing",
    "TurncheckError",
    "__version__",
    "bisect",
    "build",
    "conversations",
    "diagnose",
    "fuzz",
    "import_requests",
    "report",
    "reproduce",
    "run",
    "size",
    "templates",
    "verify",
]

# The rest is in `api`. Each is loaded on first use, because pytest imports this package in every project.
_HOMES = {
    "BadInput": "errors",
    "BrokenEnvironment": "errors",
    "Build": "build.builder",
    "CaseOutcome": "runs.outcome",
    "Outcome": "runs.outcome",
    "Result": "findings",
    "Scenario": "scenario.schema",
    "Settings": "settings",
    "Sizing": "runtimes.flm.sizing",
    "TurncheckError": "errors",
    "__version__": "",
}

if not TYPE_CHECKING:  # so that a type checker still reports a mistyped name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'turncheck' has no attribute {name!r}")
        return getattr(_implementation.module(_HOMES.get(name, "api")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
