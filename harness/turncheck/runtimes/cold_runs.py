"""Cold runs that need only OpenAI's API: the same request again, answered with nothing cached."""

import functools
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turncheck.checks import noise
from turncheck.errors import BrokenEnvironment
from turncheck.history import ColdRun, Logprobs, Request, Response, Turn
from turncheck.http import responses
from turncheck.http.client import Client
from turncheck.system.printable import without_credentials

Body = dict[str, Any]
Ask = Callable[[Request], Response | None]

CANDIDATES = 20  # the most that OpenAI's API allows
NO_LOGPROBS = "this server gives no log-probabilities for such a request"
PLAIN_WORDS = "root ::= [a-z ] root"  # a grammar that never ends, and is always whole UTF-8
_MAY_TOUCH_THE_CACHE = ("cache_prompt", "id_slot", "n")


def greeting(body: Body) -> Request:
    """It differs with the count of candidates, so that a fault with repeated prompts cannot pass for their limit."""
    message = {"role": "user", "content": f"Count to {body.get('top_logprobs', 1)}."}
    return Request(body={"messages": [message], "max_tokens": 1, **body})


def logprobs_fields(ask: Ask, body: Body) -> Body:
    """What asks for as many candidates as the server allows. Empty if it gives none."""
    allowed, refused, count = 1, CANDIDATES + 1, CANDIDATES
    while allowed + 1 < refused:
        response = ask(greeting(body | {"logprobs": True, "top_logprobs": count}))
        if response is None or response.error is not None:
            refused = count
        elif _candidates(response):
            allowed = count
        else:
            return {}
        count = (allowed + refused) // 2
    return {"logprobs": True, "top_logprobs": allowed} if allowed > 1 else {}


def _candidates(response: Response | None) -> Logprobs | None:
    """A forced token has no rivals, and a model that computes nothing rates all alike. Such runs always agree."""
    logprobs = response.logprobs if response else None
    return logprobs if logprobs and len(set(logprobs.values())) > 1 else None


def _as_completion(text: str, reply: str) -> Request:
    """The other fields are for llama-server, which reads this route's `logprobs` as a count."""
    return Request(
        api="completions", body={"prompt": f'{text} "On{reply}', "n_probs": CANDIDATES, "grammar": PLAIN_WORDS}
    )


def _as_unfinished_reply(text: str, reply: str) -> Request:
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": f'"On{reply}'}]
    goes_on = {"continue_final_message": True, "add_generation_prompt": False}
    return Request(body={"messages": messages, "chat_template_kwargs": {"enable_thinking": False}, **goes_on})


# The ways to have a text continued. Few servers give log-probabilities for both.
_FORMS = (_as_completion, _as_unfinished_reply)


@dataclass
class ColdRuns:
    ask: Ask  # with nothing cached
    body: Body  # the model's name, and the fields for log-probabilities
    is_separate: bool = False  # `ask` goes to a second server

    def add_to(self, turns: Sequence[Turn]) -> None:
        for turn in (each for each in turns if each.answered):
            turn.cold = self._run(turn)
        if any((noise.error_of(turn, turn.response) or 0) > noise.TOLERANCE for turn in turns):
            for turn in turns:
                turn.cold = turn.cold.model_copy(update={"noise": self.sampled_noise})

    def _run(self, turn: Turn) -> ColdRun:
        warm = turn.response
        if warm is None or not _candidates(warm):
            return ColdRun(missing=NO_LOGPROBS)
        body = {key: value for key, value in turn.request.body.items() if key not in _MAY_TOUCH_THE_CACHE}
        cold = self.ask(Request(api=turn.request.api, body=body))
        if cold is None:
            return ColdRun(missing="this server's cache cannot be emptied; give a second server with --cold")
        if cold.counts.prompt != warm.counts.prompt and cold.logprobs:
            return ColdRun(missing="the cold run's prompt has another length")
        if cold.reasoning != warm.reasoning and len(warm.generated_ids) != warm.counts.generated:
            return ColdRun(missing="the cold run reasoned otherwise, and the log-probabilities may begin after that")
        run = ColdRun(logprobs=cold.logprobs, generated_ids=cold.generated_ids, top_logprobs=cold.top_logprobs)
        # Some servers leave out a count of 0. Two that never give one may share a fault of the cache.
        is_unproven = self.is_separate and cold.counts.cached is None and warm.counts.cached is None
        if is_unproven and cold.logprobs and noise.largest(turn, warm, run) <= noise.TOLERANCE:
            return ColdRun(missing="neither server counts cached tokens, so nothing shows that one has its cache off")
        return run

    def _request(self, form: Request, count: int, **more: object) -> Request:
        return Request(api=form.api, body=self.body | form.body | {"max_tokens": count, "temperature": 0} | more)

    @functools.cached_property
    def sampled_noise(self) -> float | None:
        """Between tokens that are generated one at a time and the same in a prompt. No cache takes part."""
        for form in _FORMS:
            samples = []
            for place in noise.SAMPLED_PLACES:
                further = self.ask(self._request(form(noise.SAMPLE_TEXT, ""), place + 1))
                if not (further and further.last_logprobs and further.counts.generated == place + 1):
                    break
                # Servers spell a token in their own ways, so only a shorter reply tells the text before it.
                shorter = self.ask(self._request(form(noise.SAMPLE_TEXT, ""), place))
                whole = shorter and self.ask(self._request(form(noise.SAMPLE_TEXT, shorter.content), 1))
                has_the_same_tokens = whole and whole.counts.prompt == (further.counts.prompt or 0) + place
                if has_the_same_tokens and (batched := _candidates(whole)):
                    samples.append(noise.distance(further.last_logprobs, batched))
            if 2 * len(samples) >= len(noise.SAMPLED_PLACES):
                return max(samples)
        return None

    def gap_from(self, ask_warm: Ask) -> float:
        """On a new text, which the other server cannot have cached either. 0 if it reuses the start of each."""
        for form in _FORMS * 2:
            text = form(secrets.token_urlsafe(), "")
            warm, cold = ask_warm(self._request(text, 1, cache_prompt=False)), self.ask(self._request(text, 1))
            if warm and not warm.counts.cached and (one := _candidates(warm)) and (other := _candidates(cold)):
                return noise.distance(one, other)
        return 0


def on_second_server(client: Client, dialect: responses.Dialect, ask_warm: Ask, body: Body) -> ColdRuns:
    """Refuses one that caches, or that computes something else: every verdict would then be wrong."""
    name = f"the cold server at {without_credentials(client.url)}"

    def ask(request: Request) -> Response:
        response = responses.read(request, client.send(request), dialect)
        if response.ended != "whole" and not client.accepts_connections():
            raise BrokenEnvironment(f"{name} accepts no connections")
        if response.counts.cached:
            raise BrokenEnvironment(f"{name} reused cached tokens; start it with its prompt cache off")
        return response

    if "logprobs" not in body:
        raise BrokenEnvironment("a cold server is of no use here, since the server gives no log-probabilities")
    for _ in range(2):  # a cache shows in the second
        if not _candidates(response := ask(greeting(body))):
            raise BrokenEnvironment(f"{name} gives no log-probabilities", [response.error] if response.error else [])
    runs = ColdRuns(ask, body, is_separate=True)
    gap = runs.gap_from(ask_warm)
    # Where the noise is not known, no difference will count as a finding.
    if gap > noise.TOLERANCE and runs.sampled_noise is not None and gap > noise.limit_for(runs.sampled_noise):
        raise BrokenEnvironment(
            f"with nothing cached, {name} differs from the other by {gap:.2g}; give both the same model and settings"
        )
    return runs
