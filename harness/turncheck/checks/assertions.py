"""What must hold of a response, in a form that needs no check to test. A reproducer is made of these."""

from dataclasses import dataclass
from typing import Literal, NewType

from pydantic import JsonValue

Measure = Literal[
    "alive",  # the server neither died nor hung
    "status",  # 0 unless a whole response came
    "answered",  # the response is whole, and is no error
    "too_long",  # the error says that the prompt does not fit
    "slot_done",  # the slot was saved, restored or erased, as the request's step asks
    "slot_tokens",  # that were restored
    "prompt",  # this and the next seven are the response's token counts
    "prefilled",
    "cached",
    "cached_in_usage",
    "prefilled_and_cached",
    "generated",
    "drafted",
    "accepted",
    "surplus",  # tokens that the context holds beside the prompt's and the reply's
    "total_prefilled",  # this and the next are sums over the conversation so far
    "total_accepted",
    "tokens",  # of the prompt, by the server's tokenizer
    "choice_count",
    "content",  # this and the next six are of the first choice
    "reasoning",
    "calls",  # each as its name and its parsed arguments
    "distinct_call_ids",
    "finish_reason",
    "logprobs",  # of the reply's tokens
    "candidates",  # the log-probabilities at the reply's first token, by id
    "then",  # the status and the body of each answer to a follow-up request
    "parts",  # the path and the type of each field of the response
    "client_errors",  # that the official packages' stream helpers raise at the turn's answers
    "most_checkpoints",  # this and the next are the highest figures that the log states
    "most_in_ram_cache",  # MiB
    "cold",  # all these measures of a cold run
    "cold_distance",  # of the log-probabilities from those of a cold run
]
Part = NewType("Part", str)
Subject = Measure | Part
Relation = Literal["==", "!=", "<=", ">=", "between", "near", "in", "contains", "trimmed ==", "of length", "of type"]


@dataclass(frozen=True)
class Assertion:
    subject: Subject
    relation: Relation
    value: JsonValue = None
    like: Subject | None = None  # measured in the same turn, in place of `value`

    def reads(self, *measures: Measure) -> bool:
        return any(each and each.partition(".")[0] in measures for each in (self.subject, self.like))


def part(measure: Measure, *keys: str | int) -> Part:
    return Part(".".join([measure, *map(str, keys)]))


ALIVE = Assertion("alive", "==", True)
ANSWERED = Assertion("answered", "==", True)
REFUSED = Assertion("answered", "==", False)
NO_SURPLUS = Assertion("surplus", "<=", 4)  # a server may force a few tokens before the reply
SLOT_DONE = Assertion("slot_done", "==", True)
