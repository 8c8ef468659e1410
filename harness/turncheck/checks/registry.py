"""Every check, and the results that they give together."""

from collections.abc import Iterable, Iterator, Sequence

from turncheck.checks import (
    alive,
    answer,
    answered,
    checkpoint_log,
    constraints,
    contract,
    cost,
    counters,
    errors,
    expected,
    memory,
    prefill,
    prompt,
    protocol,
    resources,
    response,
    route_changes,
    sanitizer,
    state,
    translation,
)
from turncheck.checks.base import Check
from turncheck.checks.evidence import Evidence, each_turn
from turncheck.checks.findings import Judgement, Result, unknown
from turncheck.checks.pairs import AIMED_AT_AFTER, JudgedTurn, PairEvidence
from turncheck.history import History
from turncheck.runtimes import feature_registry
from turncheck.settings import DEFAULT_ALLOWANCE

# In the order in which reports list them.
_GENERAL: tuple[Check, ...] = (
    alive.Alive(),
    sanitizer.Sanitizer(),
    errors.Errors(),
    prefill.Prefill(),
    checkpoint_log.CheckpointLog(),
    counters.Counters(),
    state.State(),
    protocol.Protocol(),
    contract.Contract(),
    answered.Answered(),
    cost.Cost(),
    prompt.Prompt(),
    answer.Answer(),
    constraints.Constraints(),
    response.WholeResponse(),
    memory.Memory(),
    resources.ResourceUse(),
    translation.Translation(),
    expected.Expected(),
    route_changes.ComparedRoutes(),
)
_GENERAL_NAMES = {each.name for each in _GENERAL}
_PARTS = [each for each in feature_registry.CHECKS if each.name in _GENERAL_NAMES]
_ALL = (*_GENERAL, *(each for each in feature_registry.CHECKS if each not in _PARTS))
_GRAVEST_FIRST = ("fail", "unknown", "pass")
_PARTS_OF = {check.name: [each for each in _PARTS if each.name == check.name] for check in _ALL}


def _defines(method: str, check: Check) -> bool:
    return any(getattr(type(each), method) is not getattr(Check, method) for each in (check, *_PARTS_OF[check.name]))


ALL_CHECKS = {each.name: each for each in _ALL}
CHECKS = {each.name: each for each in _ALL if _defines("judge", each)}
PAIR_CHECKS = {each.name: each for each in _ALL if _defines("compare", each)}


def judge(history: History, allowance: int = DEFAULT_ALLOWANCE) -> list[Result]:
    return [result for evidence in each_turn(history, allowance) for result in judge_turn(evidence, CHECKS)]


def judge_turn(evidence: Evidence, names: Iterable[str]) -> Iterator[Result]:
    for name in names:
        if judgement := judgement_of(name, evidence):
            yield result_of(name, judgement, evidence)


def judgement_of(name: str, evidence: Evidence) -> Judgement | None:
    """A server feature may add to a general check. The gravest judgement stands."""
    check = CHECKS[name]
    if not evidence.turn.response:
        return unknown("the turn was never reached") if check.judges_every_turn else None
    if not (parts := _PARTS_OF[name]):
        return check.judge(evidence)
    return _gravest(each.judge(evidence) for each in (check, *parts))


def difference_of(name: str, pair: PairEvidence) -> Judgement | None:
    return _gravest(each.compare(pair) for each in (PAIR_CHECKS[name], *_PARTS_OF[name]))


def _gravest(judgements: Iterable[Judgement | None]) -> Judgement | None:
    return min(filter(None, judgements), key=lambda each: _GRAVEST_FIRST.index(each.status), default=None)


def result_of(name: str, judgement: Judgement, evidence: Evidence) -> Result:
    advice = CHECKS[name].advice(judgement.code, evidence.turn) if judgement.code else None
    return Result.of(judgement, name, evidence.history.scenario, evidence.turn.number, advice)


def each_turn_of_both(pairs: Sequence[tuple[History, History]], allowance: int) -> list[PairEvidence]:
    conversations: list[list[PairEvidence]] = [[] for _ in pairs]
    by_name = {(after.scenario, len(after.turns)): each for (_, after), each in zip(pairs, conversations, strict=True)}
    for (before, after), conversation in zip(pairs, conversations, strict=True):
        name = after.scenario
        other = name.removesuffix(AIMED_AT_AFTER) if name.endswith(AIMED_AT_AFTER) else name + AIMED_AT_AFTER
        other_aim = by_name.get((other, len(after.turns)), ())
        start = 0
        for was, now in zip(_judged(before, allowance), _judged(after, allowance), strict=True):
            if was.starts_a_sequence and now.starts_a_sequence:
                start = len(conversation)
            conversation.append(PairEvidence(was, now, allowance, conversation, other_aim, start))
    return [pair for each in conversations for pair in each]


def _judged(history: History, allowance: int) -> Iterator[JudgedTurn]:
    for evidence in each_turn(history, allowance):
        yield JudgedTurn(evidence, {each.check: each for each in judge_turn(evidence, CHECKS)}, CHECKS)
