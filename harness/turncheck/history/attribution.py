"""The one place that decides the cause of a cache miss: from a client's requests, from a run, or from a log alone.

Where the evidence allows several causes, it names them all.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from turncheck.history import cache_model
from turncheck.history.cache_model import Arrival, CacheState, Conversation, Conversations
from turncheck.history.causes import MEANINGS, WHOSE, Cause, is_miss, is_side_request
from turncheck.history.records import History, LoggedTurn, Turn
from turncheck.history.responses import Response
from turncheck.system.printable import excerpt

_REPLY_OPENING = 16  # tokens around a prompt's end, where a template that drops reasoning diverges from it
_LONG_REPLY = 2048
_QUOTED = 30  # characters on each side of a mismatch
_CHANGES = (Cause.PREFIX_CHANGED, Cause.TEMPLATE_REWRITE)  # a log has no messages, and so cannot tell these apart
_UNUSED = (Cause.NO_EARLY_CHECKPOINT, Cause.CACHE_OFF, Cause.ADAPTER_CHANGED)
_GIVEN_UP = (Cause.NO_EARLY_CHECKPOINT, *_CHANGES, Cause.NEW_CONVERSATION)
_GAPS = (Cause.NO_EARLY_CHECKPOINT, Cause.CHECKPOINT_EVICTED)
_ANOTHER = "likely another conversation"


class SecondCost(NamedTuple):
    """Tokens before a change in the prompt, which the server processed again all the same."""

    cause: Cause
    tokens: int


def _of_the_prompt(changed: int, allowance: int, *, by_template: bool) -> Cause | None:
    """`changed` tokens lie past the place where the prompt parts from the last one."""
    return None if changed <= allowance else Cause.TEMPLATE_REWRITE if by_template else Cause.PREFIX_CHANGED


def _change_is_the_cause(cause: Cause, changed: int, second: SecondCost) -> bool:
    """A gap between checkpoints costs nothing until the prompt changes. A fault of the server may be the graver."""
    return cause == Cause.TEMPLATE_REWRITE or second.cause in _GAPS or changed > second.tokens


def _of_checkpoints(turn: Turn, state: CacheState, shared: int) -> tuple[Cause, int]:
    """The slot held `shared` tokens of the prompt, and could not go back to them. Also gives the evicted checkpoint."""
    slot, reused = turn.slot, turn.reused or 0
    later = [each for each in state.live if each.slot == slot and reused + each.spans < each.tokens]
    # Some builds hold a checkpoint against two tokens fewer than the prompts share.
    if state.shows_the_choices_of(turn) and (
        state.best_unused(turn) or any(each.surely_suits(turn, 2) for each in later)
    ):
        return Cause.CHECKPOINT_UNUSED, 0
    evicted = max((each for each in state.evicted if reused < each <= shared), default=0)
    return Cause.CHECKPOINT_EVICTED if evicted else Cause.NO_EARLY_CHECKPOINT, evicted


# From a client's requests


@dataclass(slots=True)
class Attribution:
    cause: Cause
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    remedy: str | None = None  # for this very case
    second: SecondCost | None = None

    @property
    def step(self) -> str:
        if self.cause == Cause.UNKNOWN:
            return "`turncheck diagnose` on the server's log says more"
        return self.remedy or MEANINGS[self.cause].step


class RequestChanges(NamedTuple):
    """How a client's request differs from the last one of its conversation."""

    setting: Cause | None = None  # that a field outside the prompt would be
    history_is_stored: bool = False  # by the server, so that the bodies cannot be compared
    is_new_conversation: bool = False
    is_interrupted: bool = False  # by another conversation's request
    rendered: tuple[int, int, str | None] | None = None  # tokens kept and changed, and the remedy if by the template
    may_change_prompt: bool = False  # this and the next go by the differences that `rendered` does not show
    changes_prompt: bool = False
    edits_text: bool = False  # that `rendered` does show


def of_request(changes: RequestChanges, cached: int | None, allowance: int) -> Attribution | None:
    """`cached` is the server's count for a request that missed. Without one, None if nothing points to a miss."""
    if changes.setting and not cached:
        is_certain = changes.setting != Cause.PINNED_SLOT
        return Attribution(changes.setting, () if is_certain else (changes.setting, Cause.CACHE_UNUSED))
    if changes.history_is_stored:
        return None if cached is None else Attribution(Cause.UNKNOWN)
    if changes.is_new_conversation and not changes.is_interrupted:
        if changes.rendered and cached is not None and is_miss(changes.rendered[0], cached, allowance):
            return Attribution(Cause.CACHE_UNUSED, (Cause.NO_EARLY_CHECKPOINT, Cause.SLOT_CHOICE, Cause.CACHE_UNUSED))
        return Attribution(Cause.NEW_CONVERSATION)
    by_server = Cause.SLOT_TAKEN if changes.is_interrupted else Cause.CACHE_UNUSED
    if changes.rendered:
        kept, changed, remedy = changes.rendered
        wasted = 0 if cached is None else kept - cached
        second = SecondCost(Cause.SLOT_TAKEN if changes.is_interrupted and not cached else _GAPS[0], wasted)
        least = _REPLY_OPENING if changes.edits_text and wasted > allowance else allowance
        cause = _of_the_prompt(changed, least, by_template=remedy is not None)
        if cause and _change_is_the_cause(cause, changed, second):
            return Attribution(cause, (), remedy, second if wasted > allowance else None)
        if cached is not None and not changes.may_change_prompt:
            if changes.is_interrupted:
                return Attribution(by_server, (by_server, Cause.RAM_CACHE_EVICTED, Cause.CACHE_UNUSED))
            if changed > _REPLY_OPENING:
                return Attribution(Cause.NO_EARLY_CHECKPOINT, (Cause.NO_EARLY_CHECKPOINT, by_server))
            return Attribution(by_server)
    if changes.changes_prompt:
        return Attribution(Cause.PREFIX_CHANGED)
    if cached is None:
        likely = Attribution(Cause.PREFIX_CHANGED, (Cause.PREFIX_CHANGED, Cause.UNKNOWN))
        return likely if changes.may_change_prompt else None
    rivals = (by_server,) if changes.rendered else (Cause.TEMPLATE_REWRITE, by_server)
    return Attribution(Cause.UNKNOWN, (Cause.PREFIX_CHANGED, *rivals) if changes.may_change_prompt else rivals)


# From a run


class Miss(NamedTuple):
    turn: int
    cause: Cause
    tokens_lost: int
    step: str
    second: SecondCost | None


def misses(history: History, allowance: int) -> Iterator[Miss]:
    """Whether or not they are the server's fault."""
    for turn, state in cache_model.states(history):
        earlier = history.turns[: turn.number - 1]
        before, reused = _conversation_of(turn, earlier), turn.reused
        if before is None or turn.is_unordered or not (turn.length and before.length) or reused is None:
            continue
        reusable = min(before.length + _lost_reply(turn, before), turn.length - 1)
        if is_miss(reusable, reused, allowance) and not _returns_to_a_branch(turn, before, earlier, allowance):
            cause, second = _of_turn(history, turn, before, state, allowance)
            remedy = turn.advice if cause in (Cause.TEMPLATE_REWRITE, Cause.FAILED_RESTORE) else None
            yield Miss(turn.number, cause, reusable - reused, remedy or MEANINGS[cause].step, second)


def rewritten(turn: Turn, earlier: Sequence[Turn], allowance: int) -> Turn | None:
    """The turn that `turn` only appends to, if the template lost much of that one or of its reply all the same."""
    before = _conversation_of(turn, earlier)
    return before if before and _of_the_change(turn, before, allowance) == Cause.TEMPLATE_REWRITE else None


def _messages(turn: Turn) -> list[dict[str, Any]]:
    return list(turn.request.body.get("messages", []))


def _conversation_of(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    """The last answered turn that has one of its messages, apart from the system's."""
    if isinstance(turn.request.body.get("prompt"), str):  # it has no messages, so most of the tokens must do
        alike = (each for each in reversed(earlier) if 2 * (turn.common_with(each) or 0) > (each.length or 0))
        return next((each for each in alike if each.answered), None)
    own = [each for each in _messages(turn) if each.get("role") != "system"]
    has_replies = any(each.get("role") == "assistant" for each in own)
    for other in reversed(earlier):
        if other.answered and any(each in _messages(other) for each in own[:2]):
            firsts = [_messages(each)[0] for each in (other, turn)]
            systems = [str(each.get("content")) if each.get("role") == "system" else None for each in firsts]
            tools = [each.request.body.get("tools") for each in (other, turn)]
            if not is_side_request(systems, tools, has_replies=has_replies):
                return other
    return None


def _returns_to_a_branch(turn: Turn, before: Turn, earlier: Sequence[Turn], allowance: int) -> bool:
    """It reused the whole of an older prompt, which it has more of than of the last one."""
    common = max(turn.common_with(each) or 0 for each in earlier)
    branches = (each for each in earlier if turn.common_with(each) == common)
    return common > (turn.common_with(before) or 0) + allowance and any(
        not is_miss(each.length or 0, turn.reused or 0, allowance) for each in branches
    )


def _reply_sent_back(turn: Turn, before: Turn) -> dict[str, Any]:
    added = _messages(turn)[len(_messages(before)) :] if turn.continues(before) else []
    is_the_reply = added and before.response and added[0].get("content") == before.response.content
    return added[0] if is_the_reply else {}


def _lost_reply(turn: Turn, before: Turn) -> int:
    """The tokens of a reply that came back, if the prompt parts from the cache before they begin."""
    common, response = turn.common_with(before), before.response
    if common is None or response is None or before.logged("cut") or not _reply_sent_back(turn, before):
        return 0
    parts_in_the_thought = response.reasoning and response.generated_ids and turn.prompt.shared == common
    return said_tokens(response) if common < (before.length or 0) or parts_in_the_thought else 0


def said_tokens(response: Response) -> int:
    """About how many tokens of a reply were not its reasoning."""
    said = len(response.content) + len(response.words["calls"])
    return (response.counts.generated or 0) * said // max(1, said + len(response.reasoning))


def _changed(turn: Turn, before: Turn) -> int:
    common = turn.common_with(before)
    return 0 if common is None else min((before.length or 0) + _lost_reply(turn, before), turn.length or 0) - common


def _of_the_change(turn: Turn, before: Turn, allowance: int) -> Cause | None:
    is_whole = turn.common_with(before) == before.length
    drops_the_thought = is_whole and not _reply_sent_back(turn, before).get("reasoning_content")
    return _of_the_prompt(
        _changed(turn, before), allowance, by_template=turn.continues(before) and not drops_the_thought
    )


def _of_turn(
    history: History, turn: Turn, before: Turn, state: CacheState, allowance: int
) -> tuple[Cause, SecondCost | None]:
    request, kept = turn.request, turn.common_with(before)
    if not request.may_use_cache:
        return Cause.CACHE_OFF, None
    if request.body.get("lora") != before.request.body.get("lora"):
        return Cause.ADAPTER_CHANGED, None
    if turn.logged("restore-failed"):
        return Cause.FAILED_RESTORE, None
    if any(each.lost_every_cache for each in history.turns[before.number : turn.number]):
        return Cause.SERVER_SLEPT, None
    if kept is None:  # without a tokenizer, the messages are the evidence
        return Cause.UNKNOWN if turn.continues(before) else Cause.PREFIX_CHANGED, None
    second = SecondCost(_of_the_server(history, turn, before, state, allowance), kept - (turn.reused or 0))
    is_gap = second.tokens > allowance
    cause = _of_the_change(turn, before, _REPLY_OPENING if is_gap and not turn.continues(before) else allowance)
    if cause and _change_is_the_cause(cause, _changed(turn, before), second):
        return cause, second if is_gap else None
    return second.cause, None


def _of_the_server(history: History, turn: Turn, before: Turn, state: CacheState, allowance: int) -> Cause:
    """Why it did not reuse what the two prompts share."""
    request, kept = turn.request, turn.common_with(before) or 0
    since = history.turns[before.number : turn.number]
    if turn.arrival and before.number in turn.arrival.busy:
        return Cause.SLOT_BUSY
    if before.logged("cut"):
        return Cause.CONTEXT_FULL
    if any(each.request.slot_actions for each in since):
        return Cause.SLOT_RESTORE if request.slots_of("restore") else Cause.CACHE_UNUSED
    if turn.events is None:
        return Cause.CACHE_UNUSED
    if request.pinned_slot is not None and turn.slot != before.slot:
        return Cause.PINNED_SLOT
    if not turn.prompt.held_elsewhere and (turn.prompt.shared or 0) + allowance >= kept:
        if history.conditions.needs_checkpoints is False or not (turn.reused or turn.logged("reprocess")):
            return Cause.CACHE_UNUSED
        return _of_checkpoints(turn, state, kept)[0]
    if any(each.logged("evicted") for each in since):
        return Cause.RAM_CACHE_EVICTED
    if request.pinned_slot is not None:  # so the server chose no slot
        return Cause.PINNED_SLOT
    return Cause.SLOT_CHOICE if turn.prompt.held_elsewhere or len(since) == 1 else Cause.SLOT_TAKEN


# From a log alone, where only lengths show which conversation a request belongs to


@dataclass(slots=True)
class Explanation:
    cause: Cause | None = None
    detail: str = ""
    lost: int | None = None  # tokens that were processed a second time
    candidates: tuple[Cause, ...] = ()  # empty where the cause is certain
    follows: Conversation | None = None  # what the request is taken to go on from
    second: SecondCost | None = None
    may_be_a_branch: bool = False  # it has much of that conversation, and the length of its next request

    def settle_template(self, rewrites_history: bool | None) -> None:
        """By what a running server's template is seen to do."""
        if rewrites_history and self.cause == Cause.TEMPLATE_REWRITE:
            self.candidates = ()
        elif rewrites_history is False and Cause.TEMPLATE_REWRITE in self.candidates:
            left = tuple(cause for cause in self.candidates if cause != Cause.TEMPLATE_REWRITE)
            self.cause = left[0] if len(left) == 1 or self.cause == Cause.TEMPLATE_REWRITE else self.cause
            self.candidates = left if len(left) > 1 else ()

    def reconsider(self, length: int, later: "Explanation", *, later_appends: bool) -> None:
        """A later request seems to go on from the conversation that this one, of `length`, was taken to change."""
        if later_appends or WHOSE[later.cause or Cause.UNKNOWN] == "server":
            if not self.may_be_a_branch:  # a client may take its change back, as an agent that switches modes does
                self.take_for_another_conversation()
        elif later.follows and length < (later.follows.length or 0):
            self.cause = Cause.UNKNOWN

    def take_for_another_conversation(self) -> None:
        """What it shared with the one before, and did not reuse, is lost all the same."""
        self.cause, self.lost = self.second or (None, None)
        self.candidates, self.follows, self.second = (), None, None
        self.detail = f"{_ANOTHER}, since the one before it went on later"


def _quoted(was: str, now: str) -> str:
    at = len(os.path.commonprefix([was, now]))  # noqa: RUF071
    old, new = (excerpt(each, max(0, at - _QUOTED), at + _QUOTED) for each in (was, now))
    return f"the cache has {old!r}, and the prompt {new!r}"


def _given_up(tokens: int) -> str:
    return f"the slot gave up at least {tokens:,} of its tokens"


def _in_the_slot(similarity: float | None) -> str:
    return f"{similarity:.1%} of the prompt was in the slot"


class LogAttribution:
    """Explains a request: by a fault or an error if it had one, and else by what it lost of the cache."""

    def __init__(self, turn: LoggedTurn, conversations: Conversations, arrival: Arrival, allowance: int) -> None:
        self._turn, self._log, self._allowance = turn, turn.from_log, allowance
        self._length, self._shared, self._reused = turn.length, turn.prompt.shared, turn.reused
        self._conversations, self._arrival = conversations, arrival

    def explain(self, impossible_restore: str | None, *, has_wrong_error: bool) -> Explanation:
        """The arguments are what the checks found."""
        turn, log = self._turn, self._log
        loss = self._by_tokens() if log.matched is None and not log.by_messages else self._by_messages()
        follows = loss.follows = loss.follows or self._arrival.continued or self._arrival.met
        if log.mismatch and (loss.cause or loss.lost is None):
            loss = loss if loss.cause else Explanation(Cause.UNKNOWN, "", None, _CHANGES, follows)
            loss.detail = "; ".join(filter(None, [loss.detail, _quoted(*log.mismatch)]))
        if log.fault:
            candidates: tuple[Cause, ...] = () if log.fault.is_certain else (Cause.OUT_OF_MEMORY, Cause.CRASH)
            candidates = (Cause.CRASH, Cause.OUT_OF_MEMORY, Cause.ERROR) if log.fault.is_suspected else candidates
            return Explanation(log.fault.cause, log.fault.telling_line, loss.lost, candidates, follows)
        if turn.logged("restore-failed"):
            return Explanation(Cause.FAILED_RESTORE, "", loss.lost, (), follows)
        if impossible_restore:
            return Explanation(Cause.STALE_RESTORE, impossible_restore, loss.lost, (), follows)
        if log.crowded_out and not (turn.error or loss.cause):
            detail = "the server tried smaller batches, and the log does not show the outcome"
            return Explanation(Cause.SHARED_CACHE_FULL, detail, None, (Cause.SHARED_CACHE_FULL,), follows)
        if not turn.error:
            return Explanation(Cause.CONTEXT_FULL, follows=follows) if not loss.cause and turn.logged("cut") else loss
        if log.crowded_out:
            return Explanation(Cause.SHARED_CACHE_FULL, turn.error, follows=follows)
        if has_wrong_error or not turn.too_long:
            return Explanation(Cause.ERROR, turn.error, follows=follows)
        if self._length is not None and log.context is not None:
            return Explanation(Cause.OVERFLOW, f"the context holds {log.context:,}", follows=follows)
        return Explanation(Cause.OVERFLOW, "its lengths are not logged", None, (Cause.OVERFLOW, Cause.ERROR), follows)

    def _by_messages(self) -> Explanation:
        """The server compares whole messages, and has one cache."""
        log, met, shared, reused = self._log, self._arrival.met, self._shared, self._reused
        candidates: tuple[Cause, ...]
        if log.matched and reused == 0:
            if shared:
                return Explanation(Cause.FAILED_RESTORE, lost=shared)
            detail, lost = "its messages matched, yet nothing was reused", met.length if met else None
            return Explanation(Cause.UNKNOWN, detail, lost, (Cause.TEMPLATE_REWRITE, Cause.CACHE_UNUSED))
        if log.matched is not False:
            return Explanation(lost=None if reused is None or shared is None else 0)
        if met is None or self._turn.logged("unmatched"):
            return Explanation(detail="the log shows no cache that it could have used")
        if self._turn.logged("cleared"):
            return Explanation(Cause.SERVER_RESTARTED, "", None, (Cause.SERVER_RESTARTED, Cause.NEW_CONVERSATION))
        length, had = self._length or 0, met.length or 0
        if not log.by_messages:  # a build with a prefix cache
            return self._changed_prefix(met, had, "no saved prefix matches", min(length, had))
        if log.messages is not None and log.messages <= 2:
            return Explanation(Cause.WHOLE_MESSAGES_ONLY, "a request of one or two messages always misses")
        suited = self._conversations.could_be_continued(self._turn, 0)
        if met.turn.request.api != "chat" or (suited and suited[0] is not met and length > 2 * had):
            candidates = (Cause.SLOT_TAKEN, Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
            return Explanation(
                Cause.SLOT_TAKEN, f"{self._conversations.program} keeps one conversation", None, candidates
            )
        detail = "its messages or tools do not match the last ones"
        if log.messages is not None and log.messages > (met.log.messages or log.messages):
            return Explanation(Cause.PREFIX_CHANGED, detail, None, (Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION))
        if met.log.matched and length > had:  # so this client does send conversations that grow
            candidates = (Cause.PREFIX_CHANGED, Cause.WHOLE_MESSAGES_ONLY, Cause.NEW_CONVERSATION)
            return Explanation(Cause.UNKNOWN, detail, None, candidates)
        candidates = (Cause.WHOLE_MESSAGES_ONLY, Cause.PREFIX_CHANGED)
        return Explanation(Cause.WHOLE_MESSAGES_ONLY, "the log shows no change by the client", None, candidates)

    def _by_tokens(self) -> Explanation:
        turn, log, reused = self._turn, self._log, self._reused
        if not reused and any(each.variant == "adapter" for each in turn.logged("cleared")):
            return Explanation(Cause.ADAPTER_CHANGED, lost=self._shared)
        if self._shared is not None:
            return self._by_shared_tokens(self._shared)
        if self._arrival.continued:
            return Explanation(lost=0)
        if log.wasted_at_least > self._allowance:
            return self._unused(_in_the_slot(log.similarity), log.wasted_at_least)
        if log.keep and log.similarity and max(log.keep, log.similarity) < 0.5:
            return self._by_shares(log.similarity, log.keep)
        if self._length is not None and reused is not None and log.chosen_by != "similarity":
            found = self._of_another_slot(reused)
            if found.cause or not turn.logged("reprocess") or log.chosen_by:
                return found
        if turn.logged("reprocess"):
            return self._started_over()
        # One long reply may hold a checkpoint or two. More than that were made for earlier prompts.
        is_of_prompts = sum(each.variant == "invalidated" for each in turn.logged("erased")) > 2
        if self._length is None and log.given_up_at_least > max(self._allowance, 0 if is_of_prompts else _LONG_REPLY):
            detail = _given_up(log.given_up_at_least)
            if is_of_prompts and reused:
                return Explanation(Cause.PREFIX_CHANGED, detail, None, (*_CHANGES, Cause.NEW_CONVERSATION))
            return Explanation(Cause.UNKNOWN, detail, None, _GIVEN_UP)
        return Explanation()

    def _started_over(self) -> Explanation:
        """The server says that it did, and no line counts the tokens that the prompt shared."""
        log, facts = self._log, ["the server started over"]
        if earliest := min((each.tokens for each in log.held if each.tokens), default=None):
            facts[0] += f", as it could not go back even to its earliest checkpoint shown, at {earliest:,}"
        if log.given_up_at_least > 0:
            facts.append(_given_up(log.given_up_at_least))
        if (log.similarity or 0) >= 0.5:  # whichever conversation it is, that much was processed again
            detail = "; ".join([*facts, _in_the_slot(log.similarity)])
            return Explanation(Cause.NO_EARLY_CHECKPOINT, detail, None, (Cause.NO_EARLY_CHECKPOINT, *_CHANGES))
        unsaid = "how much of the prompt was in the cache is not logged"
        facts.append(unsaid if log.similarity is None else _in_the_slot(log.similarity))
        return Explanation(Cause.UNKNOWN, "; ".join(facts), None, _GIVEN_UP)

    def _by_shares(self, similarity: float, keep: float) -> Explanation:
        """No length is logged, but the two shares give the prompt's against that of what the slot held."""
        if similarity < 0.01 or keep / similarity < 0.5:
            return Explanation(detail=_ANOTHER)
        detail = f"only the first {similarity:.0%} of the prompt was in the slot"
        candidates = (*_CHANGES, Cause.NEW_CONVERSATION)
        if self._last_eviction():
            return Explanation(Cause.UNKNOWN, detail, None, (*candidates, Cause.RAM_CACHE_EVICTED))
        if 0.9 <= keep / similarity <= 1.25:
            return Explanation(Cause.PREFIX_CHANGED, detail, None, candidates)
        # The slot may have held another conversation, and nothing shows what became of this request's own.
        lost = Cause.RAM_CACHE_EVICTED if self._conversations.has_ram_cache else Cause.SLOT_TAKEN
        return Explanation(Cause.UNKNOWN, detail, None, (*candidates, lost))

    def _by_shared_tokens(self, shared: int) -> Explanation:
        log, length, reused, allowance, met = self._log, self._length, self._reused, self._allowance, self._arrival.met
        most, reusable = shared + log.shared_margin, shared if length is None else min(shared, length - 1)
        wasted = 0 if reused is None else max(0, reusable - reused)
        if self._arrival.continued and wasted <= allowance:
            return Explanation(lost=0)
        had = met.length if met and met.length else self._length_held(shared)
        changed = max(0, min(had, length or had) - most)
        detail = f"the prompt parts from the cache at token {'about ' if log.shared_margin > 2 else ''}{shared:,}"
        detail += f" of {log.in_cache:,}" if log.in_cache and length is None else ""

        # The slot may have held another conversation than this request's, with no more than a system text in common.
        is_of_the_slot = log.chosen_by == "similarity" and (met is None or changed <= allowance)
        if length is not None and not is_of_the_slot and (met is None or had - most > allowance):
            found = self._of_another_slot(most)
            if found.cause and (found.follows is not met or met is None) and (found.lost or 0) > 2 * wasted:
                return found
        unused = self._unused(detail, wasted) if reused is not None and is_miss(reusable, reused, allowance) else None
        cause = _of_the_prompt(changed, allowance, by_template=self._diverges_at_a_reply(shared))
        if cause == Cause.TEMPLATE_REWRITE:
            found = Explanation(cause, f"{detail}, where an earlier reply began", wasted + changed, _CHANGES[::-1])
        elif cause:
            found = self._changed_prefix(met, had, detail, wasted + changed)
        else:
            return unused or Explanation(lost=None if reused is None else 0)
        if unused and unused.cause and wasted > allowance:
            second = SecondCost(next(iter(unused.candidates), unused.cause), wasted)
            if not (changed > wasted or (found.cause == cause and _change_is_the_cause(cause, changed, second))):
                return unused
            if found.lost:
                found.second = second
                found.detail += f", and {self._turn.prefilled:,} were prefilled" if self._turn.prefilled else ""
        return found

    def _length_held(self, shared: int) -> int:
        """Of the prompt in the slot, at least, where its own request is not in the log."""
        log = self._log
        in_cache = log.in_cache or (round(shared / log.keep) if log.keep and not log.swapped else 0)
        is_more_than_a_reply = in_cache - shared > min(_LONG_REPLY, in_cache // 2)
        return max([in_cache if is_more_than_a_reply else 0, *(each.tokens or 0 for each in log.held)])

    def _diverges_at_a_reply(self, shared: int) -> bool:
        met, most = self._arrival.met, shared + self._log.shared_margin + _REPLY_OPENING
        if met is None or (self._length or 0) <= most + _REPLY_OPENING:
            return False  # a prompt that ends there asks for that reply again
        # A prompt that goes on past a reply's end has kept that reply, and diverges in the client's next message.
        return any(
            shared - _REPLY_OPENING <= start <= most and shared < (end if end > start else start + _REPLY_OPENING)
            for start, end in met.replies
        )

    def _unused(self, detail: str, wasted: int) -> Explanation:
        """The slot held tokens of this prompt, and they were processed again."""
        turn, log, state, shared = self._turn, self._log, self._arrival.state, self._shared or 0
        if turn.slot_files and not any(each.held for each in turn.slot_files):
            follows = next(iter(self._conversations.could_be_continued(turn, 0)), None)
            return Explanation(Cause.SLOT_RESTORE, detail, wasted, (), follows)
        cause, evicted = _of_checkpoints(turn, state, shared)
        has_searched = bool(self._reused) or log.searched
        if cause == Cause.CHECKPOINT_UNUSED and not has_searched:
            candidates = (Cause.CACHE_OFF, cause)
            return Explanation(Cause.UNKNOWN, f"{detail}, and no checkpoint is seen to be tried", wasted, candidates)
        if cause != Cause.NO_EARLY_CHECKPOINT:
            return Explanation(
                cause, f"{detail}, and one at {evicted:,} had been dropped" if evicted else detail, wasted
            )
        if earliest := min((each.tokens for each in state.live if each.tokens > shared), default=None):
            detail += f", and the next is at {earliest:,}"
        if has_searched:
            return Explanation(cause, detail, wasted)
        # Builds that log nothing of checkpoints keep one at each prompt's end, which only a change precedes.
        if log.keep is not None and log.keep < 0.9 and log.context is None:
            return Explanation(cause, detail, wasted, _UNUSED)
        rivals = _UNUSED if self._arrival.met else (*_UNUSED, Cause.SLOT_RESTORE)
        return Explanation(Cause.UNKNOWN, f"{detail}, yet nothing was reused", wasted, rivals)

    def _changed_prefix(self, before: Conversation | None, had: int, detail: str, lost: int) -> Explanation:
        """The server had the last prompt at hand, and this one does not start with it."""
        length, common = self._length or had, self._shared or self._reused or 0
        if before and before.turn.logged("cut"):
            return Explanation(Cause.CONTEXT_FULL, detail, lost, (Cause.CONTEXT_FULL, Cause.PREFIX_CHANGED), before)
        if length < had // 2 and common < length // 10:
            return Explanation(detail=_ANOTHER)
        if length < had // 2:
            detail = f"{detail}, and is much shorter than the last, as a summary's or a side request's is"
            return Explanation(Cause.UNKNOWN, detail, None, (Cause.NEW_CONVERSATION, Cause.PREFIX_CHANGED), before)
        candidates = [*_CHANGES, *([Cause.NEW_CONVERSATION] if length < had or common < had // 2 else [])]
        for other in self._conversations.could_be_continued(self._turn, common):
            if other is not before and self._is_of_likely_length(other) and (cause := self._how_lost(other)):
                candidates.append(cause)
        # With next to nothing in common, only its length suggests that it is the same conversation.
        is_unlike = before is not None and common < had // 10 and not self._is_of_likely_length(before)
        cause = Cause.UNKNOWN if is_unlike else Cause.PREFIX_CHANGED
        may_be_a_branch = before is not None and common >= had // 4 and self._is_of_likely_length(before)
        return Explanation(cause, detail, lost, tuple(dict.fromkeys(candidates)), before, None, may_be_a_branch)

    def _of_another_slot(self, known: int) -> Explanation:
        """The request did not meet its conversation, if it has one."""
        log, arrival = self._log, self._arrival
        if (before := self._likeliest_conversation(known)) is None:
            return self._without_a_conversation()
        had, used = before.length or 0, known if self._reused is None else self._reused
        lost, is_close = min(had, self._length or 0) - used, self._is_of_likely_length(before)
        detail = f"{used:,} of the {had:,} tokens of the request at line {before.log.line:,} were reused"
        others = (Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)

        def likely(cause: Cause, why: str, *also: Cause) -> Explanation:
            candidates = tuple(dict.fromkeys((cause, *also, *others)))
            return Explanation(cause if is_close else Cause.UNKNOWN, f"{detail}{why}", lost, candidates, before)

        def one_of(why: str, *candidates: Cause) -> Explanation:
            return Explanation(Cause.UNKNOWN, f"{detail}{why}", lost, candidates, before)

        if before.loss == Cause.SERVER_SLEPT and arrival.emptied:  # whatever the client sent, nothing was left to reuse
            rivals = () if is_close else (before.loss, Cause.NEW_CONVERSATION)
            return Explanation(before.loss, f"it slept at line {before.loss_line:,}", lost, rivals, before)
        if before.loss and not (before.in_slot and (before.is_latest or before is arrival.met)):
            why = f"; see line {before.loss_line:,}"
            if before.is_loss_certain and is_close:
                return Explanation(before.loss, detail + why, lost, (before.loss, Cause.NEW_CONVERSATION), before)
            return likely(before.loss, why)
        server, is_elsewhere = self._conversations, before.log.slot != log.slot
        if log.chosen_by == "id" and is_elsewhere:
            return likely(Cause.PINNED_SLOT, f"; that was in slot {before.log.slot}, and this in slot {log.slot}")
        if log.chosen_by is None and is_elsewhere and before.in_slot:
            if server.logs_choices:  # older builds say nothing of a choice by id
                return likely(Cause.PINNED_SLOT, f"; that was in slot {before.log.slot}, and no slot was chosen")
            why = ", and how its slot was chosen is not logged"
            return one_of(why, *others, Cause.PINNED_SLOT, Cause.SLOT_CHOICE, Cause.SLOT_TAKEN)
        if log.chosen_by == "id" and before.saved_mib is not None and not before.in_slot:
            return likely(Cause.PINNED_SLOT, "; they were in the RAM cache, which a pinned request may not look in")
        if log.order <= before.log.ended:
            return likely(Cause.SLOT_CHOICE, ", and its slot was still busy")
        if before is arrival.met and self._shared is not None:
            return Explanation(follows=before)
        if not before.is_latest:
            # A prompt as long as its own since then may as well have been its own next one, changed.
            since = [each.length or 0 for each in server.known if each.log.order > before.log.order]
            is_alone, cause = all(each < 0.85 * had for each in since), self._how_lost(before)
            if cause and is_alone and (server.has_ram_cache is False or before.is_overwritten):
                return likely(cause, ", and another request had taken its slot")
            also = (Cause.SLOT_TAKEN, *([Cause.RAM_CACHE_EVICTED] if server.last_eviction > before.log.order else []))
            if server.has_ram_cache and before.may_have_missed:
                return likely(Cause.PREFIX_CHANGED, ", though the RAM cache should have had them", *_CHANGES, *also)
            return one_of(", and other requests came between", Cause.NEW_CONVERSATION, *_CHANGES, *also)
        if log.chosen_by != "age":  # nothing says how much of the prompt the slot held
            if log.context and self._reused and not self._turn.logged("created", "restored", "cut"):
                return self._changed_prefix(before, had, detail, lost)  # this build would have logged a checkpoint
            cache_off = () if self._reused else (Cause.CACHE_OFF,)
            return one_of("", *_CHANGES, Cause.NO_EARLY_CHECKPOINT, Cause.NEW_CONVERSATION, *cache_off)
        if had <= server.threshold * (self._length or 0) and is_elsewhere:
            detail = (
                f"the request at line {before.log.line:,} was another's, such as a title's, or too short to draw it"
            )
            return Explanation(Cause.UNKNOWN, detail, None, (Cause.SLOT_CHOICE, *others), before)
        found = self._changed_prefix(before, had, f"{detail}, and no slot matched it", lost)
        if found.cause and self._shared is None:
            # Slots with other adapters are passed over, and a similarity of 0 turns the comparison off.
            is_turned_off = is_elsewhere and not server.compares_slots
            found.candidates += (Cause.ADAPTER_CHANGED, *([Cause.SLOT_CHOICE] if is_turned_off else []))
        return found

    def _likeliest_conversation(self, known: int) -> Conversation | None:
        """Of those that the request would have missed, with only `known` tokens in its slot."""
        suited = [
            each
            for each in self._conversations.could_be_continued(self._turn, known)
            if is_miss(each.length or 0, known, self._allowance) and (each.is_logged or self._is_of_likely_length(each))
        ]
        if not suited or suited[0].is_loss_certain:
            return next(iter(suited), None)
        return next((each for each in suited if each.is_latest and self._is_of_likely_length(each)), suited[0])

    def _without_a_conversation(self) -> Explanation:
        length, reused, emptied, known = (
            self._length or 0,
            self._reused,
            self._arrival.emptied,
            self._conversations.known,
        )
        if not known and reused == 0:
            if emptied and emptied.kind == "slept":
                return Explanation(Cause.SERVER_SLEPT, f"it slept at line {emptied.line_number:,}")
            if line := self._last_eviction():
                candidates = (Cause.RAM_CACHE_EVICTED, Cause.PREFIX_CHANGED, Cause.NEW_CONVERSATION)
                return Explanation(Cause.RAM_CACHE_EVICTED, f"see line {line:,}", None, candidates)
        latest = known[-1] if known else None
        if latest and (had := latest.length) and latest.is_latest and not latest.loss and self._shared is None:
            if is_miss(min(had, length), reused or 0, self._allowance) and length >= 0.75 * had:
                detail = f"{reused:,} of the last prompt's {had:,} tokens were reused, and this one is shorter"
                return Explanation(Cause.UNKNOWN, detail, None, (Cause.NEW_CONVERSATION, *_CHANGES), latest)
            if length < had:
                return Explanation(detail=_ANOTHER)
        return Explanation()

    def _last_eviction(self) -> int:
        """Its line, or 0 if there was none since the request before."""
        return next((each.line_number for each in reversed(self._turn.logged("evicted")) if not each.variant), 0)

    def _is_of_likely_length(self, conversation: Conversation) -> bool:
        """Whether the prompt is as long as that conversation's next one commonly is."""
        length = conversation.length or 0
        return length <= (self._length or 0) <= 1.25 * max(length, conversation.log.left_in_cache or 0) + 256

    def _how_lost(self, conversation: Conversation) -> Cause | None:
        if conversation.loss:
            return conversation.loss
        is_safe = conversation.in_slot or (self._conversations.has_ram_cache and not conversation.is_overwritten)
        return None if is_safe else Cause.SLOT_TAKEN
