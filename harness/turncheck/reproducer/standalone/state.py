"""Looks for a wrong answer: the same request goes to a new server that neither caches nor speculates."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from .plan import Json, Plan
from .playing import Turn
from .replies import Choice, Token, tokens_in
from .results import OK, SKIPPED, UNKNOWN, Result, bug
from .server import Flags, Server

TOLERANCE = 1e-3  # well above the rounding of a 32-bit cache, and below any fault seen
LOSSY_BOUND = 0.08  # with flash attention, or a cache of 16 bits or fewer
NOISE_MARGIN = 10
UNDERFLOW = -80.0  # below this, a 32-bit probability loses its digits
NEGLIGIBLE = -20.0  # a log-probability so low that its own rounding nears the tolerance
LONG_REPLY = 24  # tokens
_OF_SPECULATION = re.compile(r"--spec-.*|--draft.*|-md|--model-draft")

Difference = tuple[float, str]
ColdServer = Callable[[str, Flags], Server]  # by name and flags; it is started on first use


def check(plan: Plan, turns: Sequence[Turn], cold_server: ColdServer) -> Result:
    """A turn's probabilities equal those that the same build gives with an empty cache."""
    turn, flags = turns[-1], [each for each in plan.flags if not _OF_SPECULATION.fullmatch(each[0])]
    if not _is_rated(turn.reply.first):
        return Result(UNKNOWN, "the response has no log-probabilities")
    server = cold_server("cold", flags)
    body = {key: value for key, value in turn.body.items() if key not in ("id_slot", "n")}
    cold = server.send(turn.route, {**body, "cache_prompt": False})
    if not (cold.answered and _is_rated(cold.first)) or cold.cached != 0:
        return Result(UNKNOWN, f"the cold run {'used the cache' if cold.cached else 'gave no log-probabilities'}")
    differences = [*_differences(turn, cold.first), *_at_the_end(turn, server, body)]
    size, where = max(differences, key=lambda each: each[0])
    if size <= TOLERANCE:
        return Result(OK, f"log-probabilities are within {size:.2g} of a cold run (healthy: under {TOLERANCE})")

    limit = LOSSY_BOUND if plan.lossy else TOLERANCE
    if not plan.exact:
        other = cold_server("control", [*flags, ["--ubatch-size", "61"]]).send(
            turn.route, {**body, "cache_prompt": False}
        )
        if not _is_rated(other.first):
            return Result(UNKNOWN, "the second cold run, which measures the noise, gave no log-probabilities")
        limit = max(limit, NOISE_MARGIN * distance(cold.first.tokens[0].candidates, other.first.tokens[0].candidates))
    size, where = next((each for each in differences if each[0] > limit), (size, where))  # the rest follow from it
    differs = f"log-probabilities differ from a cold run by {size:.2g} {where} (healthy: under {limit:.2g})"
    if _was_shifted_approximately(plan, turns):
        return Result(SKIPPED, f"{differs}; the server moved a part of its cache, which is approximate by design")
    if size > limit:
        return bug(differs, turn.logged("restored", "reprocess", "shifted", "cut")[:4])
    if turn.tokens and turn.reply.cached:
        # Rounding depends on the batches, so a healthy turn equals a run that is split where it took up its work.
        _complete(server, body, turn.tokens[: turn.reply.cached])
        alike = server.send(turn.route, body).first
        if _is_rated(alike) and all(each[0] <= TOLERANCE for each in _differences(turn, alike)):
            return Result(OK, "log-probabilities equal those of a cold run in the same batches")
    return Result(SKIPPED, f"{differs}, which is too near the noise between healthy runs to tell")


def distance(one: dict[int, float], other: dict[int, float]) -> float:
    """The largest difference. A token that one list lacks is at most as likely as that list's last."""

    def excess(these: dict[int, float], those: dict[int, float]) -> float:
        floor = min(those.values())
        return max(value - max(those.get(token, floor), UNDERFLOW) for token, value in these.items())

    return max(excess(one, other), excess(other, one), 0.0)


def _is_rated(choice: Choice) -> bool:
    return bool(choice.tokens and choice.tokens[0].candidates)


def _differences(turn: Turn, cold: Choice) -> Iterator[Difference]:
    is_greedy = not turn.body.get("temperature")
    # Where a response leaves drafted tokens out, only its first is known to be in the same place in both runs.
    has_gaps = turn.reply.drafted and len(turn.reply.first.tokens) != turn.reply.generated
    for number, choice in turn.reply.choices.items():
        listed = choice.tokens[:1] if has_gaps else choice.tokens
        for index, (warm, fresh) in enumerate(zip(listed, cold.tokens)):  # noqa: B905
            where = f"at token {index + 1} of {f'choice {number + 1}' if number else 'the reply'}"
            if warm.candidates and fresh.candidates:  # older builds give an accepted draft none
                yield distance(warm.candidates, fresh.candidates) if index == 0 else _gap(warm, fresh), where
            if warm.id != fresh.id:
                if turn.reply.drafted and is_greedy and fresh.candidates:
                    own = fresh.candidates.get(warm.id, min(fresh.candidates.values()))
                    yield abs(fresh.logprob - own), f"{where}, where a draft was accepted that is not the likeliest"
                break


def _gap(one: Token, other: Token) -> float:
    """Between the two likeliest tokens of each."""
    leaders = [sorted(each.candidates.values(), reverse=True)[:2] for each in (one, other)]
    return max((abs(was - now) for was, now in zip(*leaders) if max(was, now) > NEGLIGIBLE), default=0)  # noqa: B905


def _at_the_end(turn: Turn, server: Server, body: Json) -> Iterator[Difference]:
    """A fault in generating would be the same in both runs, and is not in a prefill of the same tokens."""
    reply, cuts = turn.reply.first.tokens, [each.fields for each in turn.logged("cut") if each.slot == turn.slot]
    is_whole = len(reply) == turn.reply.generated  # a stream leaves out the tokens that add no text
    if not (turn.tokens and is_whole and reply[-1].candidates and (cuts or len(reply) >= LONG_REPLY)):
        return
    context = list(turn.tokens)
    for token in reply[:-1]:
        if cuts and len(context) == cuts[0]["n_keep"] + cuts[0]["n_left"]:
            cut = cuts.pop(0)
            del context[cut["n_keep"] : cut["n_keep"] + cut["n_discard"]]
        context.append(token.id)
    for fresh in _complete(server, body, context)[:1]:
        likely = [
            {token: value for token, value in each.candidates.items() if value > NEGLIGIBLE} or each.candidates
            for each in (reply[-1], fresh)
        ]
        yield distance(*likely), f"at token {len(reply)} of the reply"


def _complete(server: Server, body: Json, prompt: list[int]) -> list[Token]:
    kept: Json = {key: body[key] for key in ("lora", "logit_bias", "n_probs") if key in body}
    answer = server.ask("/completion", {**kept, "prompt": prompt, "n_predict": 1, "cache_prompt": False})
    return tokens_in(answer.get("completion_probabilities"))


def _was_shifted_approximately(plan: Plan, turns: Sequence[Turn]) -> bool:
    # A recurrent state has no need to forget what a context shift drops.
    if plan.is_of_a_finding or (
        plan.exact_shifts and not (plan.needs_checkpoints and any(each.logged("cut") for each in turns))
    ):
        return False
    return plan.shifts and any(
        each.logged("shifted", "cut") or (each.reply.cached or 0) > max(filter(None, each.common), default=0) + 1
        for each in turns
    )
