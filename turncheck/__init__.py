"""turncheck's Python API. `docs/python.md` is its manual."""

from harness import __version__
from harness.api import bisect, build, diagnose, fuzz, import_requests, report, run, size, verify
from harness.build.builder import Build
from harness.errors import BadInput, BrokenEnvironment, TurncheckError
from harness.findings import Result
from harness.runs.outcome import CaseOutcome, Outcome
from harness.settings import Settings
from harness.sizing import Sizing

__all__ = [
    "BadInput",
    "BrokenEnvironment",
    "Build",
    "CaseOutcome",
    "Outcome",
    "Result",
    "Settings",
    "Sizing",
    "TurncheckError",
    "__version__",
    "bisect",
    "build",
    "diagnose",
    "fuzz",
    "import_requests",
    "report",
    "run",
    "size",
    "verify",
]
