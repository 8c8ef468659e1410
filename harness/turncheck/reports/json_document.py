"""The result as one JSON document. Keys are only ever added."""

import json
from typing import Any

from turncheck.checks.findings import Result
from turncheck.history import Turn
from turncheck.reports import causes, text, waivers
from turncheck.store import known_bugs
from turncheck.store.outcome import CaseOutcome, HunkOutcome, Outcome
from turncheck.store.record import SideName
from turncheck.system import redaction

_NEW_LOG_LINES = 8


def render(outcome: Outcome) -> str:
    return dumps(document(outcome))


def dumps(data: dict[str, Any], indent: int | None = 2) -> str:
    # A CI runner obeys "##[" anywhere in its output; JSON reads the escape as the same text.
    return json.dumps(redaction.in_strings(data), indent=indent).replace("##[", "#\\u0023[") + "\n"


def document(outcome: Outcome) -> dict[str, Any]:
    common: dict[str, Any] = {
        "version": 1,
        "folder": str(outcome.folder),
        "live": outcome.is_live,
        "exit_code": outcome.exit_code,
    }
    ran = [
        _case(each) | {"warnings": list(waivers.warnings(outcome, each))}
        for each in outcome.cases
        if not each.record.not_run
    ]
    if searches := [each for each in outcome.cases if each.record.exercised]:
        counts = [each.record.exercised for each in searches]
        common["turns"] = sum(each.get("requests", 0) + each.get("requests to shrink", 0) for each in counts)
        common["saved"] = [str(each.file) for case in searches for each in case.scenarios if each.record.found]
    if surveyed := [each for case in outcome.cases for each in known_bugs.survey(case)]:
        common["known_bugs"] = {each.bug.id: each.answer for each in surveyed}
    if outcome.record.kind == "run":
        return common | {"findings": [found for each in ran for found in each["findings"]], "runs": ran}
    not_run = [
        {"name": each.name, "reason": each.not_run, "recording": each.recorded and each.recorded.model_dump()}
        for each in (case.record for case in outcome.cases)
        if each.not_run
    ]
    return common | {"cases": ran, "not_run": not_run}


def _case(case: CaseOutcome) -> dict[str, Any]:
    record = case.record
    verdict = {"verdict": case.verdict, "expected": record.expected} if case.comparison else {}
    return {
        "name": case.name,
        **verdict,
        **{group.key: [_finding(case, each, group.side) for each in group.results] for group in text.groups(case)},
        "unknown": [_address(each) for each in case.unknown],
        "causes": causes.entries_of_run(case),
        "doubts": case.doubts,
        "correctness_not_judged": case.why_correctness_is_unknown,
        "coverage": _coverage(case),
        "lines_not_counted": case.why_lines_are_uncounted,
        "changed_files": record.changed_files,
        "same_build": record.same_build,
        "same_libraries": record.same_libraries,
        "hunks": [_hunk(each) for each in case.hunks],
        "failures": [each.model_dump() for each in case.failures],
        "not_played": {each.name: each.skipped for each in record.scenarios if each.skipped},
        "not_reaching": case.not_reaching,
        "reused": case.reused,
        "without_cold_runs": case.without_cold_runs,
        "exercised": record.exercised,
        "not_covered": record.not_covered,
        "pairs": record.pairs and record.pairs.model_dump(mode="json"),
        "new_log_lines": [each.text for each in case.new_log_lines[:_NEW_LOG_LINES]],
        "runtime": record.runtime,
        "seeds": record.seeds,
        "inputs": record.inputs,
        "sides": {name: side.model_dump() for name, side in record.sides.items()},
        "turns": {
            each.record.name: {
                side: [_turn(turn) for turn in history.turns] for side, history in each.histories.items()
            }
            for each in case.scenarios
        },
    }


def _coverage(case: CaseOutcome) -> dict[str, Any] | None:
    if (coverage := case.coverage) is None:
        return None
    return {
        "changed": coverage.changed,
        "ran": coverage.ran,
        "not_compiled": coverage.not_compiled,
        "unreached": [{"file": file, "line": line} for file, line in coverage.unreached],
        "uncounted_servers": case.uncounted_servers,
        "conversations_tried": case.record.conversations_tried,
        "searched": case.record.searched,
    }


def _hunk(hunk: HunkOutcome) -> dict[str, Any]:
    lists = {
        "fixed": hunk.fixes,
        "regressed": hunk.breaks,
        "needed_to_fix": hunk.needed_to_fix,
        "needed_to_break": hunk.needed_to_break,
    }
    found = {key: list(map(finding, results)) for key, results in lists.items()}
    return {"name": hunk.label, "verdict": hunk.alone and hunk.alone.verdict, **found, "doubts": hunk.doubts}


def _address(result: Result) -> dict[str, Any]:
    return {"check": result.check, "scenario": result.scenario, "turn": result.turn, "message": result.message}


def finding(result: Result) -> dict[str, Any]:
    known = result.known_bug and vars(result.known_bug)
    return _address(result) | {
        "code": result.code,
        "log": list(result.log),
        "advice": result.advice,
        "known_bug": known,
    }


def _finding(case: CaseOutcome, result: Result, side: SideName) -> dict[str, Any]:
    return finding(result) | {"reproduce": case.reproduce(result, side), "script": case.script_command(result)}


def _turn(turn: Turn) -> dict[str, int | None]:
    return {"prompt": turn.length, "prefilled": turn.prefilled, "needed": turn.needed}
