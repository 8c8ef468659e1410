"""A running FLM. It offers no tokenizer, so lengths come from a cold run."""

import itertools
import time
from collections.abc import Sequence

from turncheck.apis import ROUTES, TRANSLATED
from turncheck.errors import Unsupported
from turncheck.history import ColdRun, Counts, History, Request, Response, Turn
from turncheck.history.cache_model import add_shared
from turncheck.http import responses
from turncheck.runtimes import cold_runs
from turncheck.runtimes.base import Server
from turncheck.runtimes.flm.log_patterns import FULL_TAG_ADVICE, ROUTE_WITHOUT_LOCK, Reader
from turncheck.runtimes.llama_cpp.features import slots
from turncheck.scenario.schema import Scenario, Step

NO_LOGPROBS = "this FLM gives no log-probabilities"
# After an error, a disconnect or another route, FLM clears its context only once it has released its
# lock, and logs nothing when it is done. A request sent meanwhile races with that, and verdicts vary.
CLEARING_SECONDS = 2.0


def _counts(usage: responses.Usage, timings: responses.Timings) -> Counts:
    counts = Counts(prefilled=usage.prompt_tokens, generated=usage.completion_tokens, in_context=usage.active_kv_tokens)
    # `prompt_tokens` is the prefilled part alone, except where `cached_tokens` stands beside it.
    if usage.cached_tokens is not None and usage.prompt_tokens is not None:
        counts.prompt, counts.cached = usage.prompt_tokens, usage.cached_tokens
        counts.prefilled = usage.prompt_tokens - usage.cached_tokens
    return counts


# The first and the last are also what FLM says when a prefill fails for another reason.
_TOO_LONG = r"Max length reached|Prompt does not fit in the context window|Request exceeds the \d+-token|Prefill failed"
DIALECT = responses.Dialect(_counts, too_long=_TOO_LONG)
# FLM's Nanbeige class fails on a whole reply as short as one token.
_BRIEFLY = {"max_tokens": 1, "stream": True}


def pause_after(turn: Turn) -> float:
    return 0 if turn.request.api == "chat" and turn.answered else CLEARING_SECONDS


class FlmServer(Server):
    dialect = DIALECT
    reader = Reader

    tag = ""
    other_tag: str | None = None

    def rated_body(self) -> cold_runs.Body:
        """With the fields that ask for log-probabilities, if this FLM gives them for this model."""
        body = {"model": self.tag, "top_k": 1, "stream": True}
        return body | cold_runs.logprobs_fields(self.ask, body)

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        if request.api in TRANSLATED or request.slot_actions or slots.ServerKeys.of(scenario.server).slots > 1:
            raise Unsupported("FLM has no slots, and neither Anthropic's nor the Responses API")
        tags = {"full": self.tag, "short": self.tag.partition(":")[0], "other": self.other_tag}
        if (tag := tags[step.tag or scenario.tag]) is None:
            raise Unsupported("a model switch needs a second installed model; name it with --other-model TAG")
        # Sampling settings persist into later requests, so every request states them.
        request.body |= {"model": tag, "top_k": 1} | ({"think": True} if scenario.thinking else {})
        if self.cold and request.api == "chat" and tag != self.other_tag:
            request.body |= {key: self.cold.body[key] for key in ("logprobs", "top_logprobs")}
        request.expects = "anything" if step.aside is not None else request.expects
        return request

    def exchange(self, number: int, request: Request) -> Turn:
        turn = super().exchange(number, request)
        time.sleep(pause_after(turn))
        return turn

    def mark_end_in_log(self, request: Request) -> None:
        if ROUTES[request.api] == ROUTE_WITHOUT_LOCK:
            self.client.ask("/api/version", timeout=10)

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        annotate(turn, earlier)

    def run_cold(self, history: History) -> None:
        usable = not any(turn.ends_the_server for turn in history.turns)
        for turn in history.turns:
            if usable and turn.prompt.length is None and turn.response and not turn.request.disconnect:
                usable = self._measure(turn)
        if usable and self.cold:
            self.cold.add_to(history.turns)
        add_shared(history.turns)
        if history.conditions.no_answers:
            # A model of zeros never says what the next prompt has it say, so such a checkpoint cannot be reused.
            for previous, turn in itertools.pairwise(history.turns):
                if _checkpointed_its_reply(previous):
                    turn.prompt.shared = None

    def _empty_the_cache(self) -> Turn:
        """One message is always a miss, and makes the next request one too."""
        flush = {"model": self.tag, "messages": [{"role": "user", "content": "turncheck"}], **_BRIEFLY}
        emptied = self.exchange(0, Request(body=flush))
        if emptied.counts.cached is not None:  # a newer FLM, whose prefix cache only Ollama's routes empty
            self.exchange(0, Request(api="ollama-chat", body=flush | {"options": {"num_predict": 1}}))
        return emptied

    def ask_without_cache(self, request: Request) -> Response | None:
        cold = self.exchange(0, request) if self._empty_the_cache().answered else None
        return cold.response if cold and not _touched_cache(cold) else None

    def _measure(self, turn: Turn) -> bool:
        """Sends the request to an emptied cache. Returns whether the server is still there."""
        emptied = self._empty_the_cache()
        if not emptied.answered:
            return not emptied.ends_the_server
        body = turn.request.body | _BRIEFLY | {"stream": turn.request.api == "chat"}
        if body["model"] != self.other_tag:
            body["model"] = self.tag
        cold = self.exchange(0, Request(api=turn.request.api, body=body))
        if cold.response and not _touched_cache(cold):
            if cold.answered:
                turn.prompt.length, turn.prompt.fits = cold.counts.prompt or cold.prefilled, True
            elif cold.response.too_long:
                turn.prompt.fits = False
        return not cold.ends_the_server


def _checkpointed_its_reply(turn: Turn) -> bool:
    """FLM's Gemma 4 class replaces the prompt's checkpoint with one that holds the reply too."""
    return len({event.tokens for event in turn.logged("created")}) > 1


def _touched_cache(turn: Turn) -> bool:
    """Before its prefill. Some routes restore afterwards, only to generate."""
    for event in turn.events or []:
        if event.kind in ("prefilled", "created"):
            break
        if event.kind in ("restored", "restore-failed", "swapped", "unread"):
            return True
    return bool(turn.counts.cached)


def annotate(turn: Turn, earlier: Sequence[Turn]) -> None:
    turn.cold = ColdRun(missing=NO_LOGPROBS)
    checkpoint = next(iter(turn.logged("created")), None)
    if turn.answered and checkpoint and not turn.logged("restored", "swapped", "unread"):
        turn.prompt.length, turn.prompt.fits = checkpoint.tokens, True  # it began from nothing
    model = str(turn.request.body.get("model", ":"))
    if ":" not in model and earlier:
        turn.advice = FULL_TAG_ADVICE.format(model=model)
    response, limit = turn.response, turn.request.body.get("max_tokens")
    if response and response.finish_reason == "stop" and limit and (turn.counts.generated or 0) >= limit:
        turn.notes.append("FLM says `stop` where it reached max_tokens")
