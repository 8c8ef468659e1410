"""Measures how far a healthy server's probabilities move when the same tokens are processed another way.

A cache holds tokens that were generated one at a time, while a cold run processes them in batches. Quantised weights
and caches turn the rounding between the two into a large difference, though only now and then. So this takes several
samples. It never reuses a cache, so that no fault of one can pass for noise.
"""

from pydantic import TypeAdapter, ValidationError

from turncheck.checks.noise import distance
from turncheck.http import responses, shapes
from turncheck.http.client import Client

_TEXT = (
    "A harbour town keeps 12 ferries, and each of them crosses the bay twice a day. On Monday the tide was late, "
    "so the clerk wrote down which boats had left, which were waiting, and why. Her notes begin:"
)
_GENERATED, _EVERY = 40, 5  # tokens
_PLAIN_WORDS = "root ::= [a-z ] root"  # which never ends, and is always whole UTF-8
_TOKENS = TypeAdapter(list[shapes.Token])


def measured(client: Client, candidates: int) -> float | None:
    """None if the server will not say."""
    prompt = client.ask("/tokenize", {"content": _TEXT, "add_special": True}).get("tokens")
    if not isinstance(prompt, list):
        return None

    def generate(tokens: list[int | None], count: int) -> list[shapes.Token]:
        body = {"prompt": tokens, "n_predict": count, "n_probs": candidates, "grammar": _PLAIN_WORDS}
        answer = client.ask("/completion", body | {"cache_prompt": False, "temperature": 0})
        try:
            return _TOKENS.validate_python(answer.get("completion_probabilities"))
        except ValidationError:
            return []

    reply = generate(prompt, _GENERATED)
    samples = []
    for place in range(_EVERY - 1, len(reply), _EVERY):
        one_by_one = responses.first_token_logprobs(reply[place:])
        batched = responses.first_token_logprobs(generate([*prompt, *(each.id for each in reply[:place])], 1))
        if one_by_one and batched:
            samples.append(distance(one_by_one, batched))
    return max(samples, default=None)
