"""Commands that run one scenario of a run again."""

import shlex
from pathlib import Path

from turncheck.settings import DEFAULT_ALLOWANCE
from turncheck.store.record import CaseRecord, ScenarioRecord, SideName, SideRecord


def to_run(case: CaseRecord, name: SideName, scenario: str, allowance: int) -> str:
    side = case.sides[name]
    own = _flags_of(side, "--log", "--cold", "--server-arg", "--chat-template")
    return shlex.join(["turncheck", "run", side.target, scenario, *_shared_flags(case, allowance), *own])


def to_verify(case: CaseRecord, scenario: str, allowance: int) -> str:
    words = ["--before", case.sides["before"].target, "--after", case.sides["after"].target, "--scenario", scenario]
    for name, side in case.sides.items():
        words += _flags_of(side, f"--{name}-log", f"--{name}-cold", f"--{name}-arg", f"--{name}-template")
    return shlex.join(["turncheck", "verify", *words, *_shared_flags(case, allowance)])


def from_source(case: CaseRecord, folder: Path, scenario: str, allowance: int) -> str:
    """For a scenario that a finished build cannot run. `folder` is the case's, which keeps its patches."""
    first, last = (case.sides.get(name) or case.sides["target"] for name in ("before", "after"))
    if "target" in case.sides:
        words = ["run", str(first.source), scenario]
    elif last.patches:
        patches = [f"--patch={folder / f'after-{number}.patch'}" for number in range(1, len(last.patches) + 1)]
        words = ["verify", "--source", str(first.source), *patches, "--scenario", scenario]
    else:
        words = ["verify", "--before", str(first.source), "--after", str(last.source), "--scenario", scenario]
    return shlex.join(["turncheck", *words, *_shared_flags(case, allowance)])


def to_script(run_folder: str, scenario: ScenarioRecord, check: str, case: str | None) -> str:
    out = f"repro-{scenario.folder.partition('-')[2]}"
    words = ["turncheck", "reproduce", run_folder, "--scenario", scenario.name, "--out", out, "--check", check]
    return shlex.join([*words, "--case", case] if case else words)


def _flags_of(side: SideRecord, log: str, cold: str, argument: str, template: str) -> list[str]:
    words = [log, side.log] if side.log else []
    words += [cold, side.cold] if side.cold else []
    words += [f"{argument}={each}" for each in side.server_args]
    return [*words, template, side.chat_template] if side.chat_template else words


def _shared_flags(case: CaseRecord, allowance: int) -> list[str]:
    return case.flags if allowance == DEFAULT_ALLOWANCE else [*case.flags, "--allowance", str(allowance)]
