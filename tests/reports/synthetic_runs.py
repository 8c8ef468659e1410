"""Judged runs of any size, for the rules of layout."""

from pathlib import Path

from support import made_up_history

from turncheck.builds.coverage.record import Coverage, FileCoverage
from turncheck.checks.assertions import ALIVE
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.checks.verdict import Comparison
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.store.record import CaseRecord, RunRecord, ScenarioRecord, SideRecord

FOLDER = Path("/home/someone/.cache/turncheck/runs/20260101-120000-abcdefgh")


def findings(count, name="chat", check="state", status="fail", message="it went wrong"):
    codes = list(Code)
    return [
        Result(
            check, name, 2, status, message, ("a log line",) * 3, None, codes[index % len(codes)], assertions=[ALIVE]
        )
        for index in range(count)
    ]


def case(name="fix", scenario="chat", comparison=None, unreached=0, **record):
    histories = {"before": made_up_history(500, 1000, name=scenario), "after": made_up_history(500, 500, name=scenario)}
    for each in histories.values():
        each.conditions.command = ["llama-server"]
    record_of_chat = ScenarioRecord(name=scenario, folder="01-chat", shipped=True)
    files = [FileCoverage(file=f"src/file-{number}.cpp", unreached=[1, 3, 5]) for number in range(unreached)]
    usual = {
        "runtime": "llama.cpp",
        "sides": {side: SideRecord(target=f"/home/someone/{side}/llama-server") for side in histories},
        "inputs": {"model": "generated"},
        "coverage": Coverage(files=files) if files else None,
    }
    comparison = comparison or Comparison()
    return CaseOutcome(
        CaseRecord(name=name, folder="01-fix", **usual | record),
        allowance=128,
        scenarios=[ScenarioOutcome(record_of_chat, FOLDER / "01-fix/01-chat/chat.yaml", histories)],
        comparison=comparison,
        doubts=comparison.doubts,
    )


def run(*cases, **record):
    made = RunRecord(turncheck="0.1.0", kind="verify", created="2026-01-01T12:00:00+00:00", allowance=128, **record)
    return Outcome(FOLDER, made, list(cases), is_live=True)
