"""turncheck's Python API. `docs/ci.md` is its manual."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from turncheck.api import (
        bisect,
        build,
        conversations,
        diagnose,
        fuzz,
        import_requests,
        replies,
        report,
        reproduce,
        run,
        size,
        templates,
        verify,
    )
    from turncheck.builds.builder import Build
    from turncheck.checks.findings import Result
    from turncheck.commands.size import Sizing
    from turncheck.errors import BadInput, BrokenEnvironment, TurncheckError
    from turncheck.scenario.schema import Scenario
    from turncheck.settings import Settings
    from turncheck.store.outcome import CaseOutcome, Outcome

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
    "replies",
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
    "Build": "builds.builder",
    "CaseOutcome": "store.outcome",
    "Outcome": "store.outcome",
    "Result": "checks.findings",
    "Scenario": "scenario.schema",
    "Settings": "settings",
    "Sizing": "commands.size",
    "TurncheckError": "errors",
}

if not TYPE_CHECKING:  # so that a type checker still reports a mistyped name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'turncheck' has no attribute {name!r}")
        return getattr(importlib.import_module(f"turncheck.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
