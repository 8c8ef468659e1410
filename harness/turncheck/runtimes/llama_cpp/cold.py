"""The same prompts and replies once more, on a second server that neither caches nor speculates."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from pydantic import TypeAdapter, ValidationError

from turncheck.checks.noise import SAMPLE_TEXT, SAMPLED_PLACES, TOLERANCE, distance, error_of
from turncheck.errors import BrokenEnvironment
from turncheck.history import LONG_REPLY, ColdRun, Conditions, Logprobs, Request, Turn
from turncheck.history.cache_model import context_at_the_end
from turncheck.http import responses
from turncheck.http.client import Client
from turncheck.runtimes.cold_runs import CANDIDATES, PLAIN_WORDS
from turncheck.runtimes.llama_cpp.prompts import Tokens
from turncheck.system import progress

_TOKENS = TypeAdapter(list[responses.Token])
# The fields that decide which token is taken. Others, such as tools, mean something only on the chat route.
_SHAPE_THE_REPLY = ("lora", "logit_bias", "grammar", "temperature", "seed", "top_k", "top_p", "min_p", "ignore_eos")
_NOISE = ("noise", "")  # its key among the known runs
_SHAPE_A_SHIFT = ("n_keep", "n_discard")

ColdServer = Callable[[str, Sequence[str]], AbstractContextManager[Client]]  # by name and added flags
Work = Sequence[tuple[Turn, Tokens | None]]
Known = dict[tuple[str, str], ColdRun]


def on_the_same_server(client: Client, work: Work) -> None:
    """For one that turncheck cannot start a second time."""
    for turn, prompt in work:
        turn.cold = _cold_run(client, turn, prompt)
        turn.cold.control = None if prompt is None else _in_two_parts(client, turn, prompt, len(prompt) * 5 // 7)
    if _differ(work):
        _note_noise(work, _measure_noise(client, CANDIDATES))


def on_another_server(start: ColdServer, known: Known, conditions: Conditions, work: Work) -> None:
    """What this build has done with these flags earlier in this run, and is in `known`, is not done again."""

    def runs(name: str, flags: Sequence[str]) -> list[ColdRun]:
        found: list[ColdRun] = []
        with ExitStack() as stack:
            client = None
            for turn, prompt in work:
                split = turn.counts.cached if name == "cold" and conditions.lossy and conditions.generated else None
                key = name, _what_decides(turn, split)
                if (run := known.get(key)) is None:
                    client = client or stack.enter_context(start(name, flags))
                    run = _cold_run(client, turn, prompt)
                    if split and prompt is not None and not turn.request.images:
                        _complete(client, turn.request, prompt[:split].tolist(), 1)
                        run.alike = _generated(client, turn, prompt, use_cache=True)[0]
                    if run.logprobs:
                        known[key] = run
                found.append(run.model_copy())
        return found

    try:
        for (turn, _), run in zip(work, runs("cold", []), strict=True):
            turn.cold = run
        if not conditions.exact:
            for (turn, _), run in zip(work, runs("control", ["--ubatch-size", "61"]), strict=True):
                turn.cold.control = run.logprobs
        if not conditions.exact and not conditions.generated and _differ(work):
            if _NOISE not in known:
                with start("noise", []) as client:
                    known[_NOISE] = ColdRun(noise=_measure_noise(client, CANDIDATES))
            _note_noise(work, known[_NOISE].noise)
    except BrokenEnvironment as error:
        # The reason is posted with a run's summary, so the error's text, which may be another program's, stays out.
        progress.say(f"Warning: for a cold run, {error}")
        for turn, _ in work:
            turn.cold.missing, turn.cold.control = "the server for the cold run did not start", None


def _differ(work: Work) -> bool:
    return any((error_of(turn, turn.twin or turn.response) or 0) > TOLERANCE for turn, _ in work)


def _note_noise(work: Work, measured: float | None) -> None:
    """The control alone often shows no noise where there is much, and so must not stand without this."""
    for turn, _ in work:
        turn.cold.noise = measured
        turn.cold.control = None if measured is None else turn.cold.control


def _what_decides(turn: Turn, split: int | None) -> str:
    digest = turn.prompt.tokens.digest if turn.prompt.tokens else ""
    return json.dumps([digest, _fields(turn.request), _reply(turn), turn.lines("cut"), split])


def _fields(request: Request) -> dict[str, Any]:
    return {key: request.body[key] for key in (*_SHAPE_THE_REPLY, *_SHAPE_A_SHIFT) if key in request.body}


def _reply(turn: Turn) -> list[int]:
    """Empty unless the response names every token. A stream leaves out those that add no text."""
    response = turn.twin or turn.response
    return response.generated_ids if response and len(response.generated_ids) == response.counts.generated else []


def _cold_run(client: Client, turn: Turn, prompt: Tokens | None) -> ColdRun:
    if prompt is None:
        return ColdRun(missing="the server would not tokenize the prompt for a cold run")
    run, reused = _generated(client, turn, prompt, use_cache=False)
    if reused:
        return ColdRun(missing="the cold run used the cache")
    reply = _reply(turn)
    # A fault in generating would be the same in both runs, and is not in a prefill of the same tokens.
    if reply and (len(reply) >= LONG_REPLY or turn.logged("cut")) and not turn.request.images and not turn.twin:
        context = context_at_the_end(turn, prompt.tolist())
        run.last_logprobs = responses.first_token_logprobs(_complete(client, turn.request, context, 1)[0])
    return run


def _generated(client: Client, turn: Turn, prompt: Tokens, *, use_cache: bool) -> tuple[ColdRun, int | None]:
    """With the count of tokens that were reused."""
    reply = _reply(turn)
    tokens, timings = _complete(client, turn.request, prompt.tolist(), max(1, len(reply)), use_cache=use_cache)
    run = ColdRun(logprobs=responses.first_token_logprobs(tokens), speculated=bool(timings.draft_n))
    if reply:
        run.generated_ids = [each.id for each in tokens if each.id is not None]
        run.top_logprobs = responses.top_logprobs(tokens)
    return run, timings.cache_n


def _in_two_parts(client: Client, turn: Turn, prompt: Tokens, split: int) -> Logprobs | None:
    """Other batches, and no rewind: the noise of a server that cannot be restarted with another batch size."""
    _complete(client, turn.request, prompt[: split or 1].tolist(), 1)
    return responses.first_token_logprobs(_complete(client, turn.request, prompt.tolist(), 1, use_cache=True)[0])


def _complete(
    client: Client, request: Request, prompt: list[int], count: int, *, use_cache: bool = False
) -> tuple[list[responses.Token], responses.Timings]:
    body = {"temperature": 0} | _fields(request) | {"cache_prompt": use_cache, "n_predict": count}
    body["n_probs"] = request.body.get("n_probs", CANDIDATES)
    try:
        if request.images:  # which no list of tokens can stand for
            kept = {key: value for key, value in request.body.items() if key not in ("stream_options", "id_slot", "n")}
            answer = client.ask("/v1/chat/completions", kept | body | {"stream": False, "max_tokens": count})
            listed = answer["choices"][0]["logprobs"]["content"]
        else:
            answer = client.ask("/completion", body | {"prompt": prompt})
            listed = answer["completion_probabilities"]
        return _TOKENS.validate_python(listed), responses.Timings.model_validate(answer["timings"])
    except (LookupError, TypeError, ValidationError):
        return [], responses.Timings()


def _measure_noise(client: Client, candidates: int) -> float | None:
    """How far a healthy server's probabilities move between tokens generated one at a time and the same in a batch.

    Quantised weights and caches turn that rounding into a large difference, though only now and then, so this takes
    several samples. It never reuses a cache, so that no fault of one can pass for noise.
    None if the server gives no probabilities.
    """
    prompt = client.ask("/tokenize", {"content": SAMPLE_TEXT, "add_special": True}).get("tokens")
    if not isinstance(prompt, list):
        return None

    def generate(tokens: list[int | None], count: int) -> list[responses.Token]:
        body = {"prompt": tokens, "n_predict": count, "n_probs": candidates, "grammar": PLAIN_WORDS}
        answer = client.ask("/completion", body | {"cache_prompt": False, "temperature": 0})
        try:
            return _TOKENS.validate_python(answer.get("completion_probabilities"))
        except ValidationError:
            return []

    reply = generate(prompt, SAMPLED_PLACES.stop)
    samples = []
    for place in (each for each in SAMPLED_PLACES if each < len(reply)):
        one_by_one = responses.first_token_logprobs(reply[place:])
        batched = responses.first_token_logprobs(generate([*prompt, *(each.id for each in reply[:place])], 1))
        if one_by_one and batched:
            samples.append(distance(one_by_one, batched))
    return max(samples, default=None)
