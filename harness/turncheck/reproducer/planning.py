"""Turns a history, real or imagined, into the plan that the script follows."""

import bisect
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turncheck import apis
from turncheck.checks import cost, prefill, routes
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence, each_turn
from turncheck.checks.findings import Result
from turncheck.history import LONG_SESSION, History, Response, Turn
from turncheck.history.cache_model import Ledger
from turncheck.reproducer.imagining import Aimed, StandIn
from turncheck.reproducer.standalone.plan import Json, Plan, Step
from turncheck.reproducer.standalone.playing import SLOT_FOLDER
from turncheck.runtimes.llama_cpp import prompts
from turncheck.scenario.schema import Scenario
from turncheck.settings import DEFAULT_TIMEOUT, QUICK_TIMEOUT

_SMALL_CONTEXT = 16384


@dataclass
class Planned:
    plan: Plan
    bodies: dict[str, Json]  # by file


def of_every_check(history: History, flags: list[list[str]], allowance: int) -> Planned:
    """For a scenario of which it is not known what will fail."""
    planned = _without_checks(history, flags, allowance)
    has_checkpoints = bool(history.conditions.needs_checkpoints)
    for step, evidence in zip(planned.plan.steps, each_turn(history, allowance), strict=True):
        turn = evidence.turn
        # Where this build put its checkpoints says nothing about the next.
        step.least_cached = _least_cached(replace(evidence, ledger=Ledger(complete=False)))
        step.held_by = turn.prompt.held_elsewhere
        reads_the_log = step.number > 1 and not turn.overlapped and not step.chat_file and not turn.request.images
        applies = {
            "alive": True,
            "errors": True,
            "state": True,
            "prefill": step.least_cached is not None or (has_checkpoints and reads_the_log),
            "checkpoint-log": has_checkpoints and reads_the_log and turn.request.choices == 1,
            "counters": not step.chat_file,
            "protocol": not step.chat_file and (turn.request.script is None or turn.request.script.understood),
            "memory": not turn.overlapped and (has_checkpoints or history.conditions.ram_cache),
            "expected": step.expectation is not None,
            "routes": bool(step.follow_ups),
        }
        step.checks = [name for name, is_due in applies.items() if is_due]
    steps = planned.plan.steps
    if len(steps) >= LONG_SESSION or any(step.wait for step in steps):
        planned.plan.not_judged.append("the server's resident memory")
    if any(step.chat_file for step in steps):
        planned.plan.not_judged.append("whether this API's prompts and responses match those of chat")
    return planned


def with_aimed_edits(planned: Planned, scenario: Scenario, aimed: Aimed) -> Planned:
    unedited = _without_checks(aimed.unedited, planned.plan.flags, planned.plan.allowance)
    for step, other, written, numbers in zip(
        planned.plan.steps, unedited.plan.steps, scenario.steps, aimed.carried, strict=True
    ):
        step.replies, step.edits = other.replies, numbers
        if written.edit and step.number in numbers:
            step.aim = written.edit.model_dump(include={"at", "offset", "older"})
    return Planned(planned.plan, unedited.bodies)


def of_findings(
    history: History, before: History | None, findings: Sequence[Result], flags: list[list[str]], allowance: int
) -> Planned:
    """The findings are of one turn, where the plan ends. `before` is given for a regression."""
    last = number = findings[0].turn
    turns = history.turns
    # A crash after a disconnect may be seen only with the next request.
    while last < len(turns) and (turns[last].request.concurrent or turns[last - 1].request.disconnect):
        last += 1
    planned = _without_checks(history.model_copy(update={"turns": turns[:last]}), flags, allowance)
    plan = planned.plan
    plan.is_of_a_finding = True
    step, turn = plan.steps[number - 1], turns[number - 1]
    for each, was, now in zip(plan.steps, before.turns if before else [], turns, strict=False):
        each.prompt_tokens = each.prompt_tokens if was.length == now.length else None
    if not {"alive", "routes"} & {each.check for each in findings}:
        plan.steps[-1].follow_ups = []
    for finding in findings:
        check = finding.check
        if check == "errors" and turn.response:
            step.error_status = turn.response.status
        elif check == "prefill":
            step.least_cached = _least_cached(list(each_turn(history, allowance))[number - 1])
            was_seen = before.turns[number - 1] if before else None
            if was_seen and was_seen.counts.cached is not None and step.least_cached:
                # Where it failed before too, the bug is that it got worse.
                is_worse = was_seen.counts.cached < step.least_cached
                step.least_cached = was_seen.counts.cached - allowance if is_worse else step.least_cached
        elif before and check in ("cost", "prompt", "answer"):
            _add_what_was(plan.steps[:number], before, finding)
        # Timing decides which of simultaneous requests suffers, and when a death is seen.
        alike = [each for each, other in zip(plan.steps, turns, strict=False) if turn.overlapped and other.overlapped]
        for each in plan.steps if check == "alive" else alike if alike and check in ("errors", "state") else [step]:
            each.checks.append(check)
    return planned


def _add_what_was(steps: Sequence[Step], before: History, finding: Result) -> None:
    turn, was = before.turns[finding.turn - 1], steps[-1].before or {}
    said, steps[-1].before = turn.response or Response(), was
    if finding.check == "prompt":
        was |= {"prompt_sha256": turn.prompt.tokens and turn.prompt.tokens.digest, "prompt_tokens": turn.length}
    elif finding.check == "answer":
        was |= said.model_dump(include={"content", "reasoning", "finish_reason"})
        was |= {"calls": [[call.name, call.arguments] for call in said.tool_calls], "logprobs": said.logprobs}
        was["along"] = [value if said.is_rated(index) else None for index, value in enumerate(said.generated_logprobs)]
    elif finding.code == Code.FEWER_DRAFTS:
        accepted = sum(each.counts.accepted or 0 for each in before.turns)
        was["least_accepted"] = math.ceil(accepted * cost.FEWER_DRAFTS - cost.SPARE_DRAFTS)
    else:
        for step in steps if finding.code == Code.COSTLIER_CONVERSATION else steps[-1:]:
            if (prefilled := before.turns[step.number - 1].prefilled) is not None:
                step.before = (step.before or {}) | {"prefilled": prefilled}


def _least_cached(evidence: Evidence) -> int | None:
    """The fewest reused tokens that `prefill` accepts on this turn. None if it accepts any number."""
    turn, length = evidence.turn, evidence.turn.length
    if length is None or not turn.answered:
        return None

    def is_accepted(reused: int) -> bool:
        counts = turn.counts.model_copy(update={"prefilled": length - reused})
        changed = turn.model_copy(update={"response": evidence.response.model_copy(update={"counts": counts})})
        said = prefill.Prefill().judge(replace(evidence, turn=changed))
        return said is None or said.status != "fail"

    return bisect.bisect_left(range(length), True, key=is_accepted) or None


def _without_checks(history: History, flags: list[list[str]], allowance: int) -> Planned:
    conditions, bodies = history.conditions, dict[str, Json]()
    steps = [_step(turn, history, bodies) for turn in history.turns]
    if any(step.slot_action or step.follow_ups for step in steps):
        flags = [*flags, ["--slot-save-path", SLOT_FOLDER]]
    plan = Plan(
        history.scenario,
        flags,
        steps,
        allowance=allowance,
        timeout=QUICK_TIMEOUT if (conditions.context or 0) <= _SMALL_CONTEXT else DEFAULT_TIMEOUT,
        exact=conditions.exact,
        lossy=conditions.lossy,
        shifts=conditions.shifts,
        exact_shifts=conditions.exact_shifts,
        needs_checkpoints=bool(conditions.needs_checkpoints),
        ram_cache=conditions.ram_cache,
        varying_keys=sorted(routes.VARYING) if any(step.follow_ups for step in steps) else [],
    )
    return Planned(plan, bodies)


def _step(turn: Turn, history: History, bodies: dict[str, Json]) -> Step:
    request, name = turn.request, f"requests/{turn.number:0{max(2, len(str(len(history.turns))))}}"
    step = Step(turn.number, apis.ROUTES[request.api], f"{name}.json", wait=request.wait)
    own = {step.file: apis.body_of(request.api, request.body)}
    if request.api in apis.TRANSLATED:
        step.chat_file = f"{name}-as-chat.json"
        own[step.chat_file] = prompts.without_stamps(request.body) if request.api == "messages" else request.body
    for file, body in own.items():
        step.replies += [
            {"file": file, "path": path, "turn": each.turn, "part": each.part} for path, each in _stand_ins(body, [])
        ]
        bodies[file] = json.loads(json.dumps(body))
    step.slot_action, step.concurrent, step.prompt_tokens = request.slot_action, request.concurrent, turn.length
    if request.disconnect:
        step.hang_up = "generation" if request.while_generating else "prefill"
    if request.expectation:
        step.expectation = request.expectation.model_dump(exclude_none=True)
    step.follow_ups = [each.model_dump(exclude_none=True) for each in request.follow_ups]
    conditions, script = history.conditions, request.script
    step.has_known_limits = conditions.exact and conditions.one_cache and not request.own_fields
    step.has_known_shifts = conditions.exact and conditions.shifts and conditions.language is None
    if conditions.scripted and (script is None or script.calls or request.expects == "answer"):
        step.expects = request.expects
    if script and script.understood:
        calls = [[call.name, call.arguments] for call in script.calls]
        step.says = {"text": script.text, "content": script.content, "reasoning": script.reasoning, "calls": calls}
    return step


def _stand_ins(value: Any, path: list[str | int]) -> Iterator[tuple[list[str | int], StandIn]]:
    if isinstance(value, StandIn):
        yield path, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _stand_ins(each, [*path, key])
