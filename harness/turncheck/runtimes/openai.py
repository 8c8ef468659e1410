"""Any server that speaks OpenAI's API, judged on what its responses offer."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from turncheck.apis import CONVERSATION_APIS
from turncheck.errors import BadInput, BrokenEnvironment, Unsupported
from turncheck.history import ColdRun, Conditions, History, Request, Turn
from turncheck.history.cache_model import add_shared
from turncheck.http import responses
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.runtimes.base import Runtime, Server
from turncheck.runtimes.target import Target
from turncheck.scenario.schema import Scenario, Step

_LOGPROBS = {"logprobs": True, "top_logprobs": 20}


class OpenAiServer(Server):
    dialect = responses.Dialect(
        responses.counts_in_usage, too_long=r"context[_ ](length|size)|[Mm]ax(imum)? length|too long"
    )

    model = ""
    gives_logprobs = False

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        if request.api not in CONVERSATION_APIS or request.slot_actions or (step.tag or scenario.tag) != "full":
            raise Unsupported("this needs a particular runtime's routes; name it with --runtime")
        request.body |= {"model": self.model, "temperature": 0}
        # Some servers refuse them in a stream with tools.
        if self.gives_logprobs and request.api == "chat" and not request.body.get("stream"):
            request.body |= _LOGPROBS
        return request

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        turn.cold = ColdRun(missing="this server gives no log-probabilities for such a request")

    def run_cold(self, history: History) -> None:
        add_shared(history.turns)
        for turn in history.turns:
            if turn.answered and turn.response and turn.response.logprobs:
                # No standard way exists. This one is llama.cpp's, and the counters show whether it worked.
                cold = self.exchange(0, Request(body=turn.request.body | {"cache_prompt": False}))
                worked = cold.response is not None and cold.counts.cached == 0
                turn.cold = (
                    ColdRun(logprobs=cold.response.logprobs)
                    if cold.response and worked
                    else ColdRun(missing="this server's cache cannot be turned off for a cold run")
                )


class OpenAi(Runtime):
    name = "openai"
    executable = ""
    scenario_folder = "."
    generates = 2

    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        if not all(attached) or self.server_args or self.settings.chat_template:
            raise BadInput("--runtime openai only attaches to a URL, and cannot change that server's settings")
        return {"model": self.settings.model or "the server's only one"}

    def not_covered(self, scenarios: Sequence[Scenario]) -> list[str]:
        return ["the server's log and tokenizer", "other models and settings", "images"]

    def workers(self) -> int:
        return 1

    @contextlib.contextmanager
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> Iterator[Server]:
        if target.log:
            raise BadInput("--runtime openai reads no log; name the server's own runtime")
        key = os.environ.get(KEY_VARIABLE) or os.environ.get("OPENAI_API_KEY")
        client = Client(target.value, self.settings.timeout, key=key)
        server = OpenAiServer(
            client, Conditions(context=self.settings.context, fresh=False), None, folder / "server.log"
        )
        server.model = self.settings.model or _only_model(client)
        # A wrong key or model name would otherwise be a finding against the server.
        probe = {"model": server.model, "messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1}
        server.gives_logprobs = server.exchange(0, Request(body=probe | _LOGPROBS)).answered
        if (
            not server.gives_logprobs
            and (response := server.exchange(0, Request(body=probe)).response)
            and response.error
        ):
            raise BrokenEnvironment(
                f"{target.value} does not answer a plain request; check --model, and the key in {KEY_VARIABLE}",
                [response.error],
            )
        yield server


def _only_model(client: Client) -> str:
    listed = client.ask("/v1/models", timeout=30).get("data")
    names = [str(each.get("id")) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if len(names) != 1:
        raise BrokenEnvironment(f"{client.url}/v1/models lists {len(names)} models; name one with --model", names[:10])
    return names[0]
