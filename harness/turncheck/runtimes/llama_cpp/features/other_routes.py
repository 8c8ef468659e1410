"""The routes beside chat, such as /completion and /slots. They share the slots and the cache with it."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from pydantic import Field

from turncheck.history import FollowUp, History, Request
from turncheck.runtimes.feature import Feature, Keys, Pick, ServerBuild, SharedConversation, Variant, Written, matching
from turncheck.runtimes.llama_cpp.features.own_fields import OwnFields
from turncheck.scenario import requests
from turncheck.system.strict import Strict, Where

MAX_FOLLOW_UPS = 1000
_OF_THE_SERVER = ("*/server/server-*", "*/server/server.cpp")
_EMBEDDINGS = ("/embedding", "/embeddings", "/v1/embeddings")
# None of these reads a file, runs a program or reaches another machine, except a slot's in turncheck's own folder.
_PLAIN_ROUTES = (
    *("/completion", "/v1/completions", "/infill", "/v1/chat/completions", "/v1/messages", "/v1/responses"),
    *("/v1/chat/completions/input_tokens", "/v1/messages/count_tokens", "/v1/responses/input_tokens"),
    *("/v1/chat/completions/control", "/tokenize", "/detokenize", "/apply-template", *_EMBEDDINGS, "/rerank"),
    *("/health", "/props", "/v1/models", "/metrics", "/lora-adapters", "/slots"),
)
_SLOT_ROUTE = re.compile(r"/slots/[0-9]{1,3}\?action=(save|restore|erase)")
# A value that the server would load. Each route has its own keys for those, so that none may start like one.
_ADDRESS = re.compile(r'(?<!\\)"(http|file:)', re.IGNORECASE)
# The generated model has no tokens for filling in the middle, so the bytes 1 to 3 stand for them.
_INFILL_TOKENS = ",".join(
    f"tokenizer.ggml.fim_{part}_token_id=int:{token}" for token, part in enumerate(("pre", "suf", "mid"), 1)
)


class ScenarioKeys(Keys):
    then: list[FollowUp] = Field(
        [], max_length=MAX_FOLLOW_UPS, description="Requests to other routes, which follow the last step."
    )


class OtherRoutes(Feature):
    name = "other routes"
    scenario_keys = ScenarioKeys
    suits_other_templates = False  # the generated model is then another, of which the scenarios know nothing
    variants = (Variant(),)
    quick = ("completion-routes", "slot-routes")
    deep = (
        "slot-routes@hybrid",
        "api-spellings",
        "embedding-routes",
        "rerank-route",
        "refused-requests",
        "failed-midway",
        "activated-adapter",
    )
    files = (*_OF_THE_SERVER, "common/chat.*", "common/json*", "common/sampling*", "src/llama-grammar*")

    def scenarios_of_source(self, files: Collection[str], changed: Sequence[str]) -> tuple[list[str], list[str]]:
        names = [f"options-{each}" for each in requests.OPTIONS]
        if matching(changed, (*_OF_THE_SERVER, *OwnFields.files)):
            return names, []
        return [], [each for each in names if not each.endswith("pairs")]

    def deeper(self, nearest: Sequence[str], changed: Sequence[str]) -> list[str]:
        is_near = any(each.startswith(("options-", "template-")) for each in nearest)
        return [f"options{requests.EDITED}"] * is_near

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        names = set()
        for index, each in enumerate(scenario.part(ScenarioKeys).then):
            if each.route not in _PLAIN_ROUTES and not _SLOT_ROUTE.fullmatch(each.route):
                yield ("then", index, "route"), f"expected one of {', '.join(_PLAIN_ROUTES)} or /slots/N?action=save"
            if _ADDRESS.search(json.dumps(each.body)):
                yield ("then", index, "body"), "no value may start with http or file:; give an image as a data: URL"
            if each.like is not None and each.like not in names:
                yield ("then", index, "like"), "no earlier request has this `name`"
            if each.keys and each.like is None:
                yield ("then", index, "keys"), "this goes with `like`"
            names.add(each.name)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        answered = {each.route for each in scenario.part(ScenarioKeys).then if each.status == [200]}
        # Without a seed, a request that samples would be answered otherwise on the other side.
        flags = [build.flag("--seed"), "1"] if scenario.part(ScenarioKeys).then else []
        flags += [build.flag("--metrics")] if "/metrics" in answered else []
        flags += [build.flag("--override-kv"), _INFILL_TOKENS] if "/infill" in answered else []
        flags += [build.flag("--reranking")] if "/rerank" in answered else []
        return flags + ([build.flag("--embeddings"), "--pooling", "last"] if answered & {*_EMBEDDINGS} else [])

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        if step is scenario.steps[-1]:
            request.follow_ups = scenario.part(ScenarioKeys).then

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        body = {"prompt": "Go on.\n\n", "n_predict": 4, "temperature": 0}
        shared.scenario["then"] = [{"route": route, "body": body} for route in ("/completion", "/v1/completions")]

    def ran(self, history: History) -> bool:
        return any(each.status == 200 for turn in history.turns for each in turn.route_answers)
