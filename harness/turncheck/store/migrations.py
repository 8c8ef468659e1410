"""Brings what earlier releases stored up to date as it is loaded. No other code knows of them.

Scenarios, cases and recipes have only gained optional keys, and so need nothing.
"""

import itertools
import re
from typing import Any

from turncheck.apis import streams
from turncheck.history import History
from turncheck.history.events import Variant
from turncheck.scenario.generator import Outline
from turncheck.store.record import RunRecord
from turncheck.system import redaction

# As the generated model of those releases had them.
_CALL, _END_OF_THINKING, _BIAS_FOR_A_CALL = 262, 256, {"262": 40}
_ERASED_BY_FIRST_WORD: dict[str, Variant] = {"erased": "invalidated", "erasing": "dropped", "superseding": "superseded"}
_STREAM, _KEPT_CHARACTERS = re.compile(r"\s*(?:data|event|):"), 200_000
_FEATURES_OF_THE_FIRST_CORPORA = [
    *("several slots", "several answers to one request", "the RAM prompt cache", "sleep and wake", "long replies"),
    *("speculative decoding", "images", "LoRA adapters", "context shift", "--cache-reuse"),
    *("flash attention and 16-bit or quantised caches", "upstream's default settings", "sampling and cache_prompt"),
]


def upgraded_outline(outline: Outline) -> Outline:
    """The first corpora did not say which features their seeds choose from."""
    return outline.model_copy(update={"among": _FEATURES_OF_THE_FIRST_CORPORA}) if outline.among is None else outline


def upgrade_run(record: RunRecord) -> None:
    """The first release stored secrets as they were typed."""
    redaction.learn([*record.command, *(flag for case in record.cases for flag in case.flags)])


def upgrade_stored_history(data: dict[str, Any]) -> None:
    """Renames, before the data is validated. What is malformed is left for that to name."""
    for turn in _objects(data.get("turns")):
        answers = _objects([turn.get("response"), turn.get("twin"), turn.get("cold")])
        within = [each for answer in answers for each in (*_objects(answer.get("other_choices")), answer.get("alike"))]
        for answer in (*answers, *_objects(within)):
            if "leaders" in answer:
                answer["top_logprobs"] = answer.pop("leaders")
            if answer.get("ended") == "cut":
                answer["ended"] = "broken"


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def upgrade_history(history: History) -> None:
    """The first two releases left these to be worked out by whatever read the history."""
    for turn in history.turns:
        for event in turn.logged("erased"):
            event.variant = event.variant or _ERASED_BY_FIRST_WORD.get(event.line.partition(" ")[0])
        if (response := turn.response) and "content_type" not in response.model_fields_set:
            response.content_type = streams.CONTENT_TYPE if _STREAM.match(response.body) else ""
            response.is_shortened = len(response.body) > _KEPT_CHARACTERS
        is_steered = turn.request.body.get("logit_bias") == _BIAS_FOR_A_CALL
        if turn.response and is_steered and "called_while_thinking" not in turn.model_fields_set:
            pairs = itertools.pairwise(turn.response.generated_ids)
            turn.called_while_thinking = any(now == _CALL and last != _END_OF_THINKING for last, now in pairs)
