"""Any server that speaks OpenAI's API, judged on what its responses offer."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from turncheck.apis import CONVERSATION_APIS
from turncheck.errors import BadInput, BrokenEnvironment, Unsupported
from turncheck.history import ColdRun, Conditions, History, Request, Response, Turn
from turncheck.history.cache_model import add_shared
from turncheck.http import responses
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.runtimes import cold_runs
from turncheck.runtimes.base import Runtime, Server
from turncheck.runtimes.target import Target
from turncheck.runtimes.url_reproducer.kit import UrlKit
from turncheck.scenario.schema import Scenario, Step


class OpenAiServer(Server):
    dialect = responses.Dialect(
        responses.counts_in_usage, too_long=r"context[_ ](length|size)|[Mm]ax(imum)? length|too long"
    )

    cold: cold_runs.ColdRuns

    def adapted(self, request: Request, step: Step, scenario: Scenario) -> Request:
        if request.api not in CONVERSATION_APIS or request.slot_actions or (step.tag or scenario.tag) != "full":
            raise Unsupported("this needs a particular runtime's routes; name it with --runtime")
        # Some servers refuse log-probabilities in a stream with tools.
        is_rated = request.api == "chat" and not request.body.get("stream")
        request.body |= (self.cold.body if is_rated else {"model": self.cold.body["model"]}) | {"temperature": 0}
        return request

    def observe(self, turn: Turn, earlier: Sequence[Turn]) -> None:
        turn.cold = ColdRun(missing=cold_runs.NO_LOGPROBS)

    def run_cold(self, history: History) -> None:
        add_shared(history.turns)
        self.cold.add_to(history.turns)

    def ask_without_cache(self, request: Request) -> Response | None:
        """No standard way exists. This one is llama.cpp's, and the counters show whether it worked."""
        response = self.ask(Request(api=request.api, body=request.body | {"cache_prompt": False}))
        return response if response and response.counts.cached == 0 else None


class OpenAi(Runtime):
    name = "openai"
    executable = ""
    scenario_folder = "."
    reproducer = UrlKit(OpenAiServer.dialect.too_long)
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
        if target not in self.cold_runs:
            self.cold_runs[target] = self._cold_runs_of(target, server)
        elif not client.accepts_connections():
            raise BrokenEnvironment(f"{target.value} no longer accepts connections")
        server.cold = self.cold_runs[target]
        yield server

    def _cold_runs_of(self, target: Target, server: OpenAiServer) -> cold_runs.ColdRuns:
        body = {"model": self.settings.model or _only_model(server.client)}
        # A wrong key or model name would otherwise be a finding against the server.
        if (response := server.ask(cold_runs.greeting(body))) and response.error:
            raise BrokenEnvironment(
                f"{target.value} does not answer a plain request; check --model, and the key in {KEY_VARIABLE}",
                [response.error],
            )
        body |= cold_runs.logprobs_fields(server.ask, body)
        if target.cold:
            return self.second_server(target, server, body)
        return cold_runs.ColdRuns(server.ask_without_cache, body)


def _only_model(client: Client) -> str:
    listed = client.ask("/v1/models", timeout=30).get("data")
    names = [str(each.get("id")) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if len(names) != 1:
        raise BrokenEnvironment(f"{client.url}/v1/models lists {len(names)} models; name one with --model", names[:10])
    return names[0]
