"""Drafts from n-grams, from a second model or from a draft head, which the server checks several tokens at a time."""

from itertools import pairwise
from typing import Literal, get_args

from pydantic import Field

from turncheck.checks import noise
from turncheck.checks.assertions import Assertion
from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, Result, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.history import Conditions, History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, SharedConversation, Variant, Written
from turncheck.runtimes.llama_cpp.features import long_replies

# These keep an index of their own, which is one more cache that must follow the prompt. Their names are upstream's.
Indexed = Literal["ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"]
INDEXED = get_args(Indexed)
_OF_THE_CACHE = {"id_slot", "cache_prompt", "n_keep", "n_discard"}  # fields that leave the choice of tokens alone


class ServerKeys(Keys):
    speculation: Literal["ngram", "draft", "self", "head", Indexed] | None = Field(
        None, description="Where drafts come from."
    )


class Drafts(Check):
    name = "drafts"

    def judge(self, evidence: Evidence) -> Judgement | None:
        if not (evidence.turn.answered and evidence.turn.counts.drafted):
            return None
        if evidence.response.finish_reason == "length":
            return _accepts_its_own(evidence)
        return _stops_at_the_end(evidence)

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        """An answer that wastes drafts is better than none."""
        return (Transition.EXCUSED, now) if pair.before.reason_for_no_answer else super().new_failure(pair, was, now)


def _accepts_its_own(evidence: Evidence) -> Judgement | None:
    """A model that drafts for itself guesses every token, unless the two contexts hold different things."""
    turn, conditions = evidence.turn, evidence.conditions
    request, accepted, drafted = turn.request, turn.counts.accepted or 0, turn.counts.drafted or 0
    # The draft context has no adapter, no lossy cache and no sampling settings, and reads an image causally.
    is_alike = conditions.exact and not (conditions.lossy or request.images or "--lora" in conditions.command)
    is_steered = "logit_bias" in request.body or set(request.own_fields) - _OF_THE_CACHE
    if not (_drafts_for_itself(conditions) and is_alike) or is_steered:
        return None
    if accepted == drafted:
        return PASS
    gaps = [each[0] - each[1] for each in (*evidence.response.top_logprobs, *turn.cold.top_logprobs) if len(each) > 1]
    if not gaps or min(gaps) <= noise.TOLERANCE:
        return unknown("a draft was rejected, which rounding may have decided")
    return fail(
        Code.DRAFT_REJECTED,
        f"the model drafts for itself, and yet only {accepted:,} of {drafted:,} drafted tokens are accepted",
        size=drafted - accepted,
        assertions=[Assertion("accepted", ">=", accepted + 1)],
    )


def _stops_at_the_end(evidence: Evidence) -> Judgement | None:
    """A recurrent state cannot drop what follows the end of a reply, so the next turn would process the reply again."""
    turn, conditions = evidence.turn, evidence.conditions
    accepted, generated = turn.counts.accepted or 0, turn.counts.generated
    is_recurrent = conditions.needs_checkpoints and not conditions.window
    if not (is_recurrent and conditions.exact) or "stop" in turn.request.body or turn.request.choices > 1:
        return None
    if generated is None:
        return unknown("the server did not say how many tokens it generated")
    if accepted <= generated:
        return PASS
    return fail(
        Code.DRAFTED_PAST_THE_END,
        f"{accepted:,} drafted tokens are accepted for a reply of {generated:,}, and stay in the cache",
        size=accepted - generated,
        assertions=[Assertion("accepted", "<=", generated)],
    )


class Speculation(Feature):
    name = "speculative decoding"
    proof = "drafts that were accepted, and unless the model drafts for itself, others that were rejected"
    server_keys = ServerKeys
    checks = (Drafts(),)
    variants = (
        *(Variant({"speculation": kind}) for kind in ("self", "draft", "ngram")),
        Variant({"speculation": "head"}, families=("hybrid",)),
    )
    tunings = (
        "--spec-draft-n-min 3",
        "--spec-draft-n-max 1",
        "--spec-draft-p-min 0.5",
        "--spec-draft-n-ubatch 16",
        "--spec-draft-sampling probabilistic",
        "--no-spec-draft-backend-sampling",
        "--backend-sampling",
        "--spec-default",
    )
    quick = (
        "ngram-drafts",
        "ngram-drafts@attention",
        "draft-model",
        "draft-model@recurrent",
        "draft-head",
        "self-drafts",
    )
    deep = (
        *("ngram-drafts@sliding", "ngram-drafts@recurrent", "draft-model@attention", "draft-model@sliding"),
        *("draft-model-travels", "draft-model-travels@attention", "draft-model-sampled", "draft-head-travels"),
        *("draft-model-returns", "draft-grammar", *INDEXED),
        *("self-drafts@sliding", "self-drafts@recurrent", "self-drafts@attention"),
    )
    files = ("common/speculative*", "common/ngram*", "common/sampling*", "src/llama-memory-recurrent*")

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        kind = ServerKeys.of(scenario.server).speculation
        if kind == "ngram" or kind in INDEXED:
            return _ngram_flags("ngram-simple" if kind == "ngram" else str(kind), build)
        if kind == "head":
            flags = ["--spec-type", build.flag("draft-mtp"), "--spec-draft-n-max", "3", "--draft-p-min", "0"]
            return [*flags, "--threads-draft", "1", "-ctkd", "f32", "-ctvd", "f32"]
        flags = [build.flag("--model-draft"), build.generated(str(kind)), "--threads-draft", "1", "--draft-p-min", "0"]
        flags += [build.flag("--spec-draft-n-max", "--draft-max"), "5", "-ctkd", "f32", "-ctvd", "f32"]
        return [*flags, "--spec-type", "draft-simple"] if build.offers("draft-simple") else flags

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"]["speculation"] = pick("ngram", "draft", pick(*INDEXED))
        scenario |= {"long_replies": True, "max_tokens": pick(40, 100), "preserve_thinking": pick(True, True, False)}

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        if shared.server["speculation"] != "self":  # a short reply gives the others too little to guess
            long_replies.lengthen(shared)

    def ran(self, history: History) -> bool:
        drafted = sum(turn.counts.drafted or 0 for turn in history.turns)
        accepted = sum(turn.counts.accepted or 0 for turn in history.turns)
        return accepted > 0 and (accepted < drafted or _drafts_for_itself(history.conditions))


def _drafts_for_itself(conditions: Conditions) -> bool:
    values = dict(pairwise(conditions.command))
    return "--model" in values and values["--model"] == values.get("--model-draft")


def _ngram_flags(kind: str, build: ServerBuild) -> list[str]:
    """With upstream's lengths, the generated model's text would repeat too seldom."""
    flags = [build.flag("--spec-type"), build.flag(kind)]
    if kind == "ngram-cache":
        return flags
    if kind == "ngram-mod":
        lookup = build.flag("--spec-ngram-mod-n-match")
        return [*flags, lookup, "2", "--spec-ngram-mod-n-min", "1", "--spec-ngram-mod-n-max", "3"]
    lookup = build.flag(f"--spec-{kind}-size-n", "--spec-ngram-size-n")
    return [*flags, lookup, "2", lookup.removesuffix("n") + "m", "4"]
