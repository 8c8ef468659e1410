"""Makes a wrong probability change the reply's text, by biasing two tokens into a tie that the error decides."""

from typing import NamedTuple

from turncheck.history import History, Turn


class Tie(NamedTuple):
    bias: list[list[float]]  # as `logit_bias` takes it
    warm: str  # the token that wins from the cache
    cold: str


def of_first_token(history: History, turn: Turn, healthy: float) -> Tie | None:
    """None unless the reply is plain greedy text, and the error far above what a `healthy` server has."""
    body, response, cold = turn.request.body, turn.response, turn.cold.logprobs
    if not (response and (warm := response.logprobs) and cold) or response.reasoning or not response.content:
        return None
    if body.get("temperature") != 0 or body.keys() & {"logit_bias", "grammar", "response_format"}:
        return None
    if turn.request.choices > 1 or turn.counts.drafted or turn.cold.last_logprobs:
        return None
    letters = {token: history.pieces.get(int(token), "") for token in warm.keys() & cold.keys()}
    errors = {token: warm[token] - cold[token] for token, text in letters.items() if text.isascii() and text.isalpha()}
    ranked = sorted(errors, key=lambda token: (errors[token], token))
    if not ranked or errors[ranked[-1]] - errors[ranked[0]] < 8 * healthy:
        return None
    lead = max(*warm.values(), *cold.values()) + 1
    bias = [[int(token), round(lead - (warm[token] + cold[token]) / 2, 6)] for token in (ranked[-1], ranked[0])]
    return Tie(bias, letters[ranked[-1]], letters[ranked[0]])
