"""Turns a recorded conversation, and the assertions that its checks gave, into the steps of a reproducer."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from turncheck.apis import ROUTES, TRANSLATED
from turncheck.checks import noise
from turncheck.checks.assertions import ALIVE, ANSWERED, REFUSED, SLOT_DONE, Assertion, Measure, part
from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.checks.reply import calls_of
from turncheck.history import History, Turn
from turncheck.reproducer import script
from turncheck.runtimes.measures import client_errors, parts
from turncheck.runtimes.reproducer import Claim, Json, Kit, Step

ATTEMPTS = 5  # where timing decides the order of events, one good run shows little
_LABELS = {
    "alive": "the server is still running",
    "status": "HTTP status",
    "answered": "the request is answered",
    "too_long": "the prompt is refused as too long",
    "slot_done": "the slot action succeeds",
    "slot_tokens": "restored tokens",
    "prompt": "tokens in the prompt",
    "choice_count": "choices in the response",
    "prefilled": "prefilled tokens",
    "cached": "cached tokens",
    "prefilled_and_cached": "prefilled and cached tokens",
    "surplus": "usage.active_kv_tokens, less prompt_tokens and completion_tokens",
    "total_prefilled": "prefilled tokens in the whole conversation",
    "parts": "the fields of the response",
    "client_errors": "errors of the official client",
    "cold_distance": "difference of the log-probabilities from a cold run",
    "cold.noise": "difference between two cold runs",
    "most_checkpoints": "most checkpoints, by the log",
    "most_in_ram_cache": "most MiB in the RAM cache, by the log",
}


def of_findings(history: History, other: History | None, findings: Sequence[Result]) -> list[Step]:
    """The findings are of one turn, where the plan ends. `other` is the other side of a change."""
    last = number = findings[0].turn
    turns = history.turns
    # A crash after a disconnect may be seen only with the next request.
    while last < len(turns) and (turns[last].request.concurrent or turns[last - 1].request.disconnect):
        last += 1
    steps = _steps(turns[:last])
    for finding in findings:
        for assertion in finding.assertions:
            for step in _exposed(steps, number, assertion, history):
                if not _claims(step, assertion):
                    step.claims.append(Claim(assertion, finding.check))
    return _with_conditions(steps, history, other)


def of_passes(history: History, results: Sequence[Result], kit: Kit) -> list[Step]:
    """For a run with no finding: all that its checks saw hold, and that the script can see too."""
    steps, measured = _steps(history.turns), _measured(history)
    for result in results:
        step = steps[result.turn - 1]
        for claim in (Claim(each, result.check) for each in result.assertions):
            holds = script.verdict_of(as_json(claim), measured[: result.turn])[0] == script.GONE
            # A server that fails its very first request shows nothing about this conversation.
            is_a_condition = result.turn == 1 and claim.assertion in (ALIVE, ANSWERED)
            if holds and kit.can_measure(step.turn, claim.assertion) and not is_a_condition:
                step.claims.append(claim)
    return _with_conditions(steps, history, None)


def as_before(finding: Result, history: History, other: History | None) -> Result:
    """A part that only the other side's response has is asserted by its path."""
    if finding.code is not Code.PART_GONE or finding.assertions or other is None:
        return finding
    was, now = (set(parts.measure(_answers(each.turns[finding.turn - 1])) or ()) for each in (other, history))
    gone = min(
        (each for each in was - now if not each.endswith("NoneType")), key=lambda it: (len(it), it), default=None
    )
    return replace(finding, assertions=(Assertion("parts", "contains", gone),)) if gone else finding


def _answers(turn: Turn) -> list[tuple[str, str]]:
    """As they came. Those to follow-ups were recorded without their events' names, which repeat their types."""
    answers = [(ROUTES[turn.request.api], turn.response.body if turn.response else "")]
    for asked, answer in zip(turn.request.follow_ups, turn.route_answers, strict=False):
        events = [each for each in answer.content if isinstance(each, dict)] if isinstance(answer.content, list) else []
        lines = (f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in events)
        answers.append((asked.route, "".join(lines)))
    return answers


def can_show(finding: Result, history: History, kit: Kit) -> bool:
    """Whether the script would fail on the recorded evidence, so that no reproducer is blind to its finding."""
    turn, measured = history.turns[finding.turn - 1], _measured(history)[: finding.turn]
    if not all(kit.can_measure(turn, each) for each in finding.assertions):
        return False
    for name, module in (("parts", parts), ("client_errors", client_errors)):
        if any(each.subject == name for each in finding.assertions):
            measured[-1][name] = module.measure(_answers(turn))
    codes = [
        script.BUG if each.reads("cold") else script.verdict_of(as_json(Claim(each, finding.check)), measured)[0]
        for each in finding.assertions
    ]
    return next((each for each in codes if each != script.GONE), None) == script.BUG  # where the script stops


def document(steps: Sequence[Step], own_keys: Sequence[Json]) -> Json:
    """`own_keys` are the runtime's, of each step."""
    listed: list[Json] = []
    for step, own in zip(steps, own_keys, strict=True):
        group = _group(steps, step)
        wait = max(each.turn.request.wait for each in group)
        leads = {"together": len(group) > 1 and len(group), "wait": wait} if step is group[0] else {}
        listed.append({"file": step.file, **own, **{key: value for key, value in leads.items() if value}})
        listed[-1]["assertions"] = [as_json(each) for each in step.claims]
    return {"attempts": ATTEMPTS if any(_is_timed(step.turn) for step in steps) else 1, "steps": listed}


def as_json(claim: Claim) -> Json:
    assertion = claim.assertion
    return {
        **({"check": claim.check} if claim.check else {}),
        "label": _LABELS.get(assertion.subject, assertion.subject),
        "subject": assertion.subject,
        "relation": assertion.relation,
        **({"like": assertion.like} if assertion.like else {"value": assertion.value}),
    }


def _steps(turns: Sequence[Turn]) -> list[Step]:
    return [Step(turn, f"requests/{turn.number:0{max(2, len(str(len(turns))))}}.json") for turn in turns]


def _is_timed(turn: Turn) -> bool:
    return turn.overlapped or turn.request.disconnect


def _group(steps: Sequence[Step], step: Step) -> Sequence[Step]:
    """Those that are sent at the same time as this one."""
    first = last = step.turn.number - 1
    while first and steps[first].turn.request.concurrent:
        first -= 1
    while last + 1 < len(steps) and steps[last + 1].turn.request.concurrent:
        last += 1
    return steps[first : last + 1]


def _exposed(steps: Sequence[Step], number: int, assertion: Assertion, history: History) -> Sequence[Step]:
    """Timing decides when a death is seen, and which of simultaneous requests suffers."""
    own = steps[number - 1]
    if assertion == ALIVE:
        return steps[next(at for at, step in enumerate(steps) if step is own or _is_timed(step.turn)) :]
    if assertion == ANSWERED:
        return [step for step in _group(steps, own) if step is own or _is_due_an_answer(step.turn, history)]
    if assertion.reads("cold_distance"):
        return [step for step in _group(steps, own) if step is own or step.turn.cold.logprobs]
    return [own]


def _is_due_an_answer(turn: Turn, history: History) -> bool:
    request, context = turn.request, history.conditions.context
    is_too_long = turn.length is not None and context is not None and turn.length >= context
    return not (request.disconnect or is_too_long or (request.expectation and request.expectation.refused))


def _with_conditions(steps: list[Step], history: History, other: History | None) -> list[Step]:
    """An assertion says something only of a server that has had the same conversation, and did not fail otherwise."""
    for step in steps:
        survival = [each for each in step.claims if each.assertion == ALIVE]
        status = [each for each in step.claims if each.assertion.reads("answered", "slot_done")]
        rest = [each for each in step.claims if each not in (*survival, *status)]
        before, after = (
            [Claim(each) for each in conditions if not _claims(step, each)]
            for conditions in (_before_the_status(step, steps), _after_the_status(step, history, other))
        )
        step.claims = [*survival, *before, *status, *after, *rest]
    return steps


def _before_the_status(step: Step, steps: Sequence[Step]) -> Iterator[Assertion]:
    if not _was_cut_off(step.turn):
        yield ALIVE
    failed = [each.turn.response for each in _group(steps, step) if not each.turn.answered]
    if failed and _claims(step, ANSWERED):  # another error is another bug
        seen = {each.status or 0 if each and each.ended == "whole" else 0 for each in failed}
        yield Assertion("status", "in", [*sorted({200, *seen})])


def _was_cut_off(turn: Turn) -> bool:
    return turn.ends_the_server or turn.response is None


def _claims(step: Step, assertion: Assertion) -> bool:
    return any(each.assertion == assertion for each in step.claims)


def _after_the_status(step: Step, history: History, other: History | None) -> Iterator[Assertion]:
    turn = step.turn
    if turn.request.slot_action not in (None, "restore-damaged") and not turn.slot_action_refused:
        yield SLOT_DONE
    is_due = _is_due_an_answer(turn, history) if _was_cut_off(turn) else turn.answered
    if is_due and not step.asserts("answered", "too_long"):
        yield ANSWERED
    elif _was_cut_off(turn) and not turn.request.disconnect:
        yield Assertion("status", "!=", 0)
    length = turn.counts.prompt
    if not turn.answered and (is_due or _claims(step, ANSWERED)):  # an answer to less than was asked is no fix
        length = turn.length
        if turn.request.choices > 1 and turn.request.api not in TRANSLATED:
            yield Assertion("choice_count", "==", turn.request.choices)
    is_of_the_change = other is not None and other.turns[turn.number - 1].length != turn.length
    is_refused_when_fixed = _claims(step, REFUSED)
    if length and not (is_of_the_change or is_refused_when_fixed or step.asserts("prompt", "prefilled_and_cached")):
        # Builds differ a little in what they add to a prompt, which a bound on tokens cannot bear.
        slack = 0 if step.asserts("cached", "prefilled") else 8 + length // 10
        yield Assertion("prompt", "between", [length - slack, length + slack])
    for assertion in (each.assertion for each in step.claims):
        if assertion.subject == "cold_distance" and isinstance(assertion.value, float):
            yield Assertion(part("cold", "noise"), "<=", assertion.value / noise.LARGE_NOISE_MARGIN)


def _measured(history: History) -> list[Json]:
    """The record of each turn, as the subjects of assertions."""
    turns = []
    for turn in history.turns:
        response, counts = turn.response, turn.counts
        measures: Json = {name: value for name, value in counts if name in get_args(Measure)}
        measures |= {"accepted": counts.accepted or 0, "drafted": counts.drafted or 0}
        if counts.prefilled is not None and counts.cached is not None:
            measures["prefilled_and_cached"] = counts.prefilled + counts.cached
        if counts.in_context is not None:
            measures["surplus"] = counts.in_context - (counts.prompt or counts.prefilled or 0) - (counts.generated or 0)
        measures |= {
            "alive": response is not None and not turn.ends_the_server,
            "answered": turn.answered if response else None,
            "slot_done": not turn.slot_action_refused,
            "slot_tokens": turn.slot_tokens,
            "tokens": history.tokens_of(turn) or None,
            "then": [{"status": each.status or 0, "body": each.content} for each in turn.route_answers],
            "most_checkpoints": max((each.held or 0 for each in turn.logged("created")), default=None),
            "most_in_ram_cache": max((each.mebibytes or 0 for each in turn.logged("saved")), default=None),
            "cold_distance": noise.error_of(turn, turn.twin or response),
        }
        if response:
            measures |= {
                "too_long": response.too_long,
                "content": response.content,
                "reasoning": response.reasoning,
                "calls": calls_of(response.tool_calls),
                "distinct_call_ids": len({call.id for call in response.tool_calls} - {""}),
                "finish_reason": response.finish_reason or "",
                "logprobs": response.generated_logprobs,
                "candidates": response.logprobs,
            }
        turns.append(measures)
    return turns
