"""Whether what the log says of checkpoints can be true."""

from turncheck.checks import noise
from turncheck.checks.assertions import NO_SURPLUS, Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown, unread
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Event, Turn
from turncheck.history.cache_model import CacheState, Checkpoint


class CheckpointLog(Check):
    name = "checkpoint-log"
    judges_every_turn = shows_corruption = True

    def judge(self, evidence: Evidence) -> Judgement:
        """The log tells a possible story: a restored checkpoint was created, is still live, and holds only
        tokens that the new prompt shares; the lengths add up."""
        turn = evidence.turn
        if turn.events is None:
            first = evidence.history.turns[0]
            never_could = evidence.conditions.command and first.answered and not (first.overlapped or first.events)
            return (unread if never_could else unknown)("no log lines could be tied to this turn")
        if lines := turn.lines("unread"):
            return unread("the log has a line about the cache that turncheck cannot read", lines[:3])
        judgements = [_lengths(turn), _silence(evidence)]
        for event, cache in evidence.cache.during(turn):
            if event.kind == "restored" and event.tokens:
                judgements.insert(0, _restore(event, cache, turn))
        return min(judgements, key=lambda each: ("fail", "unknown", "pass").index(each.status))

    def did_the_same(self, pair: PairEvidence) -> bool:
        return noise.sides_agree(pair)

    def is_unknown_by_chance(self, pair: PairEvidence) -> bool:
        return super().is_unknown_by_chance(pair) or pair.after.evidence.follows_an_overlap


def _restore(event: Event, cache: CacheState, turn: Turn) -> Judgement:
    restored = f"restored a checkpoint of {event.tokens:,} tokens"
    if _given_up(event, turn):
        return PASS
    if unmatched := turn.lines("unmatched"):
        return fail(
            Code.STALE_RESTORE,
            f"{restored}, though no message of this request was in the cache",
            [*unmatched, event.line],
        )
    live = [each for each in cache.of(event.slot).checkpoints if each.tokens == event.tokens]
    if not (live if turn.from_log else cache.knows(event.slot)):
        return unknown(f"{restored}, and the log does not show which the server held", [event.line])
    if not live:
        if gone := [each for each in cache.gone if each.tokens == event.tokens]:
            message = f"{restored}{_origin(gone[-1], turn)} that the server has since dropped"
            return fail(Code.DROPPED_CHECKPOINT, message, [gone[-1].line, event.line])
        if not cache.live and not cache.gone:
            return unread(f"{restored}, and the log shows none being created", [event.line])
        return fail(Code.PHANTOM_CHECKPOINT, f"{restored} that was never created", [event.line])
    checkpoint = live[-1]
    rivals = live if cache.of(event.slot).may_hold_less else [checkpoint]
    answers = {each.suits(turn, event.resumed_at if each.spans else None) for each in rivals}
    suits = answers.pop() if len(answers) == 1 else None
    # A similarity is logged for the slot's own prompt, which one from the RAM cache may have replaced.
    if suits is None or (not suits and turn.from_log and turn.from_log.swapped and turn.shared_margin):
        return unknown(f"{restored}; whether this prompt shares them is not known", [event.line])
    if suits:
        return PASS
    common = checkpoint.common_with(turn)
    in_counts = [NO_SURPLUS] if turn.counts.in_context else []
    why = "was another request" if common is None else f"shares only {common:,} with this prompt"
    return fail(
        Code.STALE_RESTORE,
        f"{restored}{_origin(checkpoint, turn)}, which {why}",
        list(dict.fromkeys([checkpoint.line, event.line, *turn.lines("reprocess", "refused")])),
        assertions=in_counts if common is None else [Assertion("cached", "<=", common)],
    )


def _origin(checkpoint: Checkpoint, turn: Turn) -> str:
    if checkpoint.made_by is None:
        return ""
    return " from the request before" if turn.from_log else f" from turn {checkpoint.made_by.number}"


def _given_up(restore: Event, turn: Turn) -> bool:
    """A server with one checkpoint restores it first and compares tokens afterwards. If the context
    then holds only what was prefilled, it noticed the mismatch."""
    whole = [event.tokens for event in turn.logged("created") if event.whole_context]
    return bool(whole) and restore.resumed_at is None and whole[0] == _prefilled(turn)


def _prefilled(turn: Turn) -> int | None:
    parts = turn.logged("prefilled")
    return sum(event.tokens or 0 for event in parts) if parts else turn.prefilled


def _lengths(turn: Turn) -> Judgement:
    # Whether the server's own count of the prompt is right is for `counters` to say.
    prefilled, length = _prefilled(turn), next((each.tokens for each in turn.logged("prompt")), turn.length)
    if prefilled is None or not turn.answered or (turn.from_log and not turn.from_log.is_exact):
        return PASS
    if not turn.logged("restored", "created"):
        return PASS
    log = turn.lines("restored", "prefilled", "created")
    kinds = [event.kind for event in turn.events or []]
    # A restore after the prefill only rewinds to what was just processed.
    before_prefill = (turn.events or [])[: kinds.index("created") if "created" in kinds else None]
    restores = [
        event
        for event in before_prefill
        if event.kind == "restored" and event.tokens is not None and not _given_up(event, turn)
    ]
    if restores and "reprocess" not in kinds:
        reused = restores[-1].tokens if restores[-1].resumed_at is None else restores[-1].resumed_at
        total = (reused or 0) + prefilled
        added = f"restored {reused:,} tokens and prefilled {prefilled:,}, which makes {total:,}"
        # A wholly cached prompt has its last token processed again.
        if length is not None and total != length and (reused, prefilled) != (length, 1):
            return fail(Code.LENGTHS_DISAGREE, f"{added}, but the prompt has {length:,}", log)
        whole = [event.tokens for event in turn.logged("created") if event.whole_context]
        if whole and whole[0] != total:
            return fail(Code.LENGTHS_DISAGREE, f"{added}, but the context then held {whole[0]:,}", log)
    for index, event in enumerate(turn.logged("created")):
        # A server may make a second checkpoint, which holds the reply too.
        reply = (turn.counts.generated or 0) if index and event.whole_context else 0
        if length is not None and (event.tokens or 0) > length + reply:
            return fail(
                Code.LENGTHS_DISAGREE,
                f"created a checkpoint of {event.tokens:,} tokens from a prompt of {length:,}",
                log,
            )
    return PASS


def _silence(evidence: Evidence) -> Judgement:
    """A log that hides its checkpoint lines must not pass for a healthy one."""
    turn = evidence.turn
    if not turn.answered:
        return PASS
    turns = [turn] if turn.from_log else evidence.history.turns
    if not any(each.logged("prompt", "created", "restored", "reprocess") for each in turns):
        return unread("the log shows no cache lines at this level of detail")
    answered = [each for each in evidence.earlier if each.answered]
    cached = turn.counts.cached
    if not (evidence.conditions.needs_checkpoints and answered and cached) or turn.logged(
        "restored", "swapped", "shifted"
    ):
        return PASS
    # A sliding window can be rewound some way without one, and another slot may hold the prompt's start.
    if evidence.conditions.window or not evidence.conditions.one_cache or turn.prompt.follows:
        return PASS
    if cached < (answered[-1].counts.prompt or answered[-1].length or 0) and answered[-1] is evidence.earlier[-1]:
        return unread(f"the server rewound to {cached:,} tokens, and the log shows no checkpoint restored")
    return PASS
