"""The checks that need only the turns so far. Each takes them with the one to be judged last."""

from __future__ import annotations

import hashlib
import re
import struct
from collections.abc import Callable, Iterator, Sequence

from .plan import Plan
from .playing import CHAT, Turn, checkpoints_after
from .replies import Choice, parsed
from .results import BUG, OK, SKIPPED, UNKNOWN, Result, bug
from .routes import routes
from .state import TOLERANCE, distance

Turns = Sequence[Turn]
_NO_LOG = Result(UNKNOWN, "the log has no lines that can be tied to this turn")
_NO_COUNTS = Result(UNKNOWN, "the response does not say how many tokens were processed")


def alive(plan: Plan, turns: Turns) -> Result:
    """The server neither dies nor hangs."""
    turn = turns[-1]
    if turn.death or turn.reply.ended == "timeout":
        return Result(BUG, f"the server {turn.death or f'hung: {turn.reply.error}'}", turn.last_words)
    return Result(OK, "the server is still running")


def errors(plan: Plan, turns: Turns) -> Result:
    """A prompt that fits the context is answered. One that does not fit is refused."""
    turn, reply = turns[-1], turns[-1].reply
    overflow = turn.length - turn.context if turn.length and turn.context else None
    if reply.ended == "abandoned":
        return Result(OK, "the client hung up, as planned")
    if reply.ended != "whole":
        return bug(f"the response broke off: {reply.error}")
    if reply.error is None:
        if overflow is not None and overflow > 0:
            return bug(f"answered a prompt of {turn.length} tokens, though the context holds {turn.context}")
        return Result(OK, "the request was answered")
    if (overflow is not None and overflow >= 0) or (turn.step.expectation or {}).get("refused"):
        return Result(OK, f"the request was refused, as it should be: {reply.error}")
    said = f'HTTP {reply.status} "{reply.error}"'
    if turn.step.error_status not in (None, reply.status):
        return Result(UNKNOWN, f"{said}, which is another error than the one reported")
    if plan.shifts and turn.body.get("n", 1) > 1 and (overflow or 0) + turn.body.get("max_tokens", 0) >= 0:
        return Result(UNKNOWN, f"{said}; a full context cannot be shifted for several answers")
    return bug(said, turn.logged("refused"))


def prefill(plan: Plan, turns: Turns) -> Result:
    """The server reuses what it holds of the prompt: all but the allowance, or up to its best checkpoint."""
    turn, step, reply = turns[-1], turns[-1].step, turns[-1].reply
    if reply.prefilled is None or turn.length is None:
        return _NO_COUNTS
    reused = turn.length - reply.prefilled
    did = f"prefilled {reply.prefilled} of {turn.length} tokens and reused {reused}"
    if step.least_cached is None:
        return _after_a_rewind(turns, reused, did)
    least = max(1, step.least_cached + min(0, turn.drift))
    if reused >= least:
        return Result(OK, f"{did} (healthy: at least {least})")
    if not plan.is_of_a_finding and (reason := _why_it_may_be_gone(plan, turns)):
        return Result(SKIPPED, f"{did}; {reason}")
    if reused >= least - abs(turn.length - (turn.planned_length or turn.length)):
        return Result(UNKNOWN, f"{did}, but the prompt should have had {turn.planned_length} tokens")
    return bug(f"{did} (healthy: at least {least})", turn.logged("cleared", "restored", "reprocess"))


def _why_it_may_be_gone(plan: Plan, turns: Turns) -> str | None:
    holder, *since = turns[(turns[-1].step.held_by or len(turns) - 1) - 1 :]
    if holder.logged("cut") or any(each.logged("slept") for each in since):
        return "the server had slept or shifted its context"
    if turns[-1].step.held_by is None:
        return None
    if plan.ram_cache:
        return "the RAM cache had been full" if any(each.logged("evicted") for each in since) else None
    is_taken = any(each.logged("swapped") for each in since) or any(each.slot == holder.slot for each in since[:-1])
    return "another conversation had taken its slot" if is_taken else None


def _after_a_rewind(turns: Turns, reused: int, did: str) -> Result:
    turn, checkpoints = turns[-1], checkpoints_after(turns[:-1])
    if turn.events is None:
        return _NO_LOG
    is_disturbed = turn.logged("swapped", "shifted", "slept", "cleared") or not turn.body.get("cache_prompt", True)
    if is_disturbed or turn.step.slot_action not in (None, "save") or not checkpoints.knows(turn.slot):
        return Result(SKIPPED, f"{did}; the log does not show which checkpoints were held")
    for created, made_by in reversed(checkpoints.of_slot(turn.slot)):
        # A window is restored less its last token, and only if the prompts still agree just past it.
        is_better = reused < created.tokens - created.spans < (turn.length or 0) - 2 * created.spans
        if is_better and created.tokens + 2 * created.spans <= (turn.common[made_by - 1] or 0):
            return bug(f"{did}, though a valid checkpoint of {created.tokens} was held", [created])
    return Result(OK, f"{did}; no better checkpoint was held")


def checkpoint_log(plan: Plan, turns: Turns) -> Result:
    """A restored checkpoint is one that the server holds, and has only tokens that the new prompt shares."""
    turn, checkpoints = turns[-1], checkpoints_after(turns[:-1])
    if not turn.logged("prompt"):
        return _NO_LOG
    result = Result(OK, "no checkpoint was restored")
    for event in turn.events or []:
        if event.kind == "restored":
            restored = f"restored a checkpoint of {event.tokens} tokens"
            resumed_at = event.fields.get("n_past", event.tokens - event.spans)
            held = [each for each in checkpoints.of_slot(event.slot) if each.created.tokens == event.tokens]
            if not checkpoints.knows(event.slot) or not any(each.logged("created") for each in turns):
                result = Result(SKIPPED, f"{restored}; the log does not show which were held")
            elif not held:
                return bug(f"{restored} that the server did not hold", [event])
            elif held[-1].turn == len(turns) or (common := turn.common[held[-1].turn - 1]) is None:
                result = Result(SKIPPED, f"{restored}; whether this prompt shares them is not known")
            elif (resumed_at if event.spans else event.tokens) > common:
                shares = f"which shares only {common} with this prompt"
                return bug(f"{restored} from turn {held[-1].turn}, {shares}", [held[-1].created, event])
            else:
                result = Result(OK, f"{restored}, which this prompt shares")
        checkpoints.note(event, len(turns))
    return _checkpoint_lengths(turn) or result


def _checkpoint_lengths(turn: Turn) -> Result | None:
    prefilled, length = turn.reply.prefilled, turn.length
    if prefilled is None or length is None:
        return None
    for event in turn.logged("created"):
        if event.tokens > length:
            return bug(f"created a checkpoint of {event.tokens} tokens from a prompt of {length}", [event])
    for event in turn.logged("restored", "created")[:1]:
        reused = event.fields.get("n_past", event.tokens - event.spans)
        # A wholly cached prompt has its last token processed again.
        adds_up = reused + prefilled == length or (reused, prefilled) == (length, 1)
        if event.kind == "restored" and not adds_up and not turn.logged("reprocess"):
            return bug(f"restored {reused} tokens and prefilled {prefilled}, but the prompt has {length}", [event])
    return None


def counters(plan: Plan, turns: Turns) -> Result:
    """Prefilled and cached tokens add up to the prompt, and no more are cached than an earlier turn shares."""
    turn, reply = turns[-1], turns[-1].reply
    if reply.prefilled is None or reply.cached is None or turn.length is None:
        return _NO_COUNTS
    logged = [each.fields["n_tokens"] for each in turn.logged("prompt") if "n_tokens" in each.fields]
    counted = f"{reply.prefilled} prefilled + {reply.cached} cached"
    if {reply.prompt, reply.prefilled + reply.cached, *logged[:1]} != {turn.length} or reply.cached < 0:
        message = f"the prompt has {turn.length} tokens; the response counts {reply.prompt}, as {counted}"
        return bug(message, turn.logged("prompt"))
    if reply.cached_in_usage not in (None, reply.cached):
        return bug(f"the timings count {reply.cached} cached tokens, and the usage {reply.cached_in_usage}")
    if not 0 <= reply.accepted <= reply.drafted:
        return bug(f"of {reply.drafted} drafted tokens, {reply.accepted} count as accepted")
    saved = [each.slot_tokens for each in turns[:-1] if each.step.slot_action == "save"]
    is_restored = turn.step.slot_action == "restore" and turn.slot_tokens is not None
    if is_restored and saved and saved[-1] not in (None, turn.slot_tokens):
        return bug(f"{saved[-1]} tokens were saved, and {turn.slot_tokens} restored")
    if wrong := _wrong_shift(turn):
        return wrong
    if (most := _most_reusable(plan, turns)) is not None and reply.cached > most:
        return bug(f"{reply.cached} tokens count as cached, but no earlier turn shares over {most}")
    return Result(OK, f"{counted} = {turn.length}")


def _wrong_shift(turn: Turn) -> Result | None:
    """A context shift keeps and drops what the request says, but for four tokens that `n_keep` cannot claim."""
    keep, discard = turn.body.get("n_keep", 0), turn.body.get("n_discard", 0)
    for cut in turn.logged("cut") if turn.step.has_known_shifts else []:
        kept = min((turn.context or 0) - 4, (turn.length or 0) if keep < 0 else keep)
        left = cut.fields["n_keep"] + cut.fields["n_left"] - kept
        dropped = min(discard or left // 2, left - 1)
        if (cut.fields["n_keep"], cut.fields["n_discard"]) != (kept, dropped):
            return bug(f"a context shift should keep {kept} tokens and drop {dropped}", [cut])
    return None


def _most_reusable(plan: Plan, turns: Turns) -> int | None:
    turn, most = turns[-1], 0
    if not turn.body.get("cache_prompt", True):
        return 0
    if turn.overlapped or (plan.shifts and any(each.events is None or each.logged("shifted", "cut") for each in turns)):
        return None
    for index, earlier in enumerate(turns[:-1]):
        shared = turn.common[index] if turn.common else None
        if shared is None or (shared == earlier.length and earlier.reply.generated is None):
            return None
        most = max(most, shared + (earlier.reply.generated or 0) if shared == earlier.length else shared)
    return None if plan.shifts and not plan.is_of_a_finding else most  # some builds do not log a shift


def protocol(plan: Plan, turns: Turns) -> Result:
    """Tool calls, finish reasons and streams are well formed, and say what the model wrote."""
    turn = turns[-1]
    if defect := next(_defects(turn), None) or _misreading(turn):
        return bug(defect)
    return Result(OK, f"the response is well formed, and ends with {turn.reply.first.finish_reason!r}")


def _defects(turn: Turn) -> Iterator[str]:
    reply, choice, limit = turn.reply, turn.reply.first, turn.body.get("max_tokens") or 0
    calls, reason = list(choice.calls.values()), choice.finish_reason
    yield from reply.malformed
    if turn.route != CHAT:
        return
    if len([each for each in reply.choices.values() if each.finish_reason]) < turn.body.get("n", 1):
        yield "a choice is missing, or has no finish reason"
    is_bounded = limit > 0 and not {"n_predict", "max_completion_tokens"} & turn.body.keys()
    # A server may go a few tokens further to finish a character.
    if is_bounded and len(reply.choices) == 1 and (reply.generated or 0) > limit + 3:
        yield f"{reply.generated} tokens were generated, with a limit of {limit}"
    if any(each.candidates and each.logprob > max(each.candidates.values()) + TOLERANCE for each in choice.tokens):
        yield "a token is likelier than the likeliest"
    if reason == "length":
        # With speculation, a server counts a whole draft against the context before it has given its tokens out.
        room = min(limit, (turn.context or 0) - (turn.length or 0) - 1 - reply.drafted)
        if turn.step.has_known_limits and reply.generated is not None and reply.generated < room:
            yield "the finish reason is 'length', though no limit was reached"
        return  # a call that the limit cut short is incomplete by right
    if reason != ("tool_calls" if calls else "stop"):
        yield f"the finish reason is {reason!r}, with {len(calls)} tool calls"
    if len({call["id"] for call in calls} - {""}) < len(calls):
        yield "the tool calls do not each have an id of their own"
    for call in calls:
        if call["name"] not in {tool["function"]["name"] for tool in turn.body.get("tools", [])}:
            yield f"the server called {call['name']!r}, which was not offered"
        if not isinstance(parsed(call["arguments"]), dict):
            yield f"the arguments of {call['name']!r} are not a JSON object: {call['arguments'][:80]!r}"
    if turn.step.expects == "call" and not calls:
        yield f"no tool call came back, but {choice.content[:80]!r}"
    if turn.step.expects == "answer" and (calls or not choice.content.strip()):
        yield "no final answer came back"


def _misreading(turn: Turn) -> str | None:
    says, choice = turn.step.says, turn.reply.first
    if not says or choice.finish_reason == "length":
        return None
    reasoning = choice.reasoning.strip()
    # A generation prompt may begin the reasoning.
    is_begun = says["reasoning"] and reasoning.endswith(says["reasoning"]) and reasoning.count(says["reasoning"]) == 1
    parts = {
        "calls": ([[name, parsed(arguments)] for name, arguments in says["calls"]], _calls(choice)),
        "text": (says["content"], choice.content.strip()),
        "reasoning": (says["reasoning"], says["reasoning"] if is_begun else reasoning),
    }
    for name, (meant, read) in parts.items():
        if meant != read:
            return f"the {name} came back as {read!r}, not {meant!r}; the model wrote {says['text']!r}"
    return None


def _calls(choice: Choice) -> list[list[object]]:
    return [[call["name"], parsed(call["arguments"])] for call in choice.calls.values()]


def memory(plan: Plan, turns: Turns) -> Result:
    """Checkpoints and the RAM cache stay within the limits that the server itself logs."""
    turn = turns[-1]
    if not turn.logged("started"):
        return _NO_LOG
    for event in turn.logged("created"):
        count, limit = event.count_and_limit
        if count > limit:
            return bug(f"holds {count} checkpoints, though its limit is {limit}", [event])
    for event in turn.logged("saved"):
        sizes = [float(each) for each in re.findall(r"(\d+\.\d+) MiB", event.text)]
        if len(sizes) > 1 and 0 < sizes[1] < sizes[0] - 0.002:  # the log rounds them, and 0 stands for no limit
            return bug(f"the RAM cache holds {sizes[0]:g} MiB, though its limit is {sizes[1]:g}", [event])
    if not any(each.logged("created", "saved") for each in turns):
        return Result(SKIPPED, "the log states no sizes")
    return Result(OK, "the sizes in the log are within their limits")


def expected(plan: Plan, turns: Turns) -> Result:
    """The turn does what its scenario expects of it."""
    reply, wanted = turns[-1].reply, turns[-1].step.expectation or {}
    if wanted.get("refused"):
        return bug("the request was answered, and should be refused")
    if wanted.get("reply", "") not in reply.first.content:
        return bug(f"the reply {reply.first.content[:80]!r} lacks {wanted['reply']!r}")
    if reply.prefilled is None or reply.cached is None:
        return _NO_COUNTS
    if reply.prefilled > wanted.get("most_prefilled", reply.prefilled):
        return bug(f"prefilled {reply.prefilled} tokens (expected: at most {wanted['most_prefilled']})")
    if reply.cached < wanted.get("least_cached", 0):
        return bug(f"reused {reply.cached} tokens (expected: at least {wanted['least_cached']})")
    return Result(OK, "the turn is as the scenario expects")


def answered(plan: Plan, turns: Turns) -> Result:
    """A turn that was answered before the change is still answered."""
    turn = turns[-1]
    if turn.slot_action_refused:
        return bug(f"the server refused to {turn.step.slot_action} its slot")
    return errors(plan, turns) if turn.reply.answered else bug(f'HTTP {turn.reply.status} "{turn.reply.error}"')


def cost(plan: Plan, turns: Turns) -> Result:
    """No more tokens are prefilled than before the change, give or take the allowance, and as many drafts are taken."""
    compared = [
        (each.reply, each.step.before) for each in turns if each.step.before and "prefilled" in each.step.before
    ]
    if any(reply.prefilled is None for reply, _ in compared):
        return _NO_COUNTS
    now, was = sum(reply.prefilled or 0 for reply, _ in compared), sum(before["prefilled"] for _, before in compared)
    did = f"prefilled {now} tokens{f' in {len(compared)} turns' if len(compared) > 1 else ''}; before the change, {was}"
    # What is saved on one turn must not pay for a loss on all the others.
    growth = sum(max((reply.prefilled or 0) - before["prefilled"], -plan.allowance) for reply, before in compared)
    if growth > plan.allowance:
        return bug(did, turns[-1].logged("restored", "reprocess"))
    accepted, least = sum(each.reply.accepted for each in turns), (turns[-1].step.before or {}).get("least_accepted", 0)
    if accepted < least:
        return bug(f"{accepted} drafted tokens were accepted (healthy: at least {least})")
    return Result(OK, did)


def prompt(plan: Plan, turns: Turns) -> Result:
    """The request becomes the same tokens as before the change."""
    tokens, before = turns[-1].tokens, turns[-1].step.before or {}
    if tokens is None:
        return Result(UNKNOWN, "the server would not tokenize the prompt")
    if hashlib.sha256(struct.pack(f"<{len(tokens)}i", *tokens)).hexdigest().startswith(before["prompt_sha256"]):
        return Result(OK, f"the prompt is the same {len(tokens)} tokens as before the change")
    return bug(f"the prompt's {len(tokens)} tokens are not the {before['prompt_tokens']} from before the change")


def answer(plan: Plan, turns: Turns) -> Result:
    """The reply and its probabilities are the same as before the change."""
    choice, before = turns[-1].reply.first, turns[-1].step.before or {}
    now = [choice.reasoning, choice.content, _calls(choice), choice.finish_reason]
    calls = [[name, parsed(arguments)] for name, arguments in before["calls"]]
    if now != (was := [before["reasoning"], before["content"], calls, before["finish_reason"]]):
        return bug(f"the reasoning, text, calls and finish reason are {now}; before the change, {was}")
    if not (choice.tokens and choice.tokens[0].candidates):
        return Result(UNKNOWN, "the response has no log-probabilities")
    gaps = [distance(choice.tokens[0].candidates, {int(token): value for token, value in before["logprobs"].items()})]
    along = zip(choice.tokens, before["along"])  # noqa: B905
    gaps += [abs(token.logprob - old) for token, old in along if token.candidates and old is not None]
    differs = f"log-probabilities differ from those before the change by {max(gaps):.2g} (healthy: under {TOLERANCE})"
    return Result(OK if max(gaps) <= TOLERANCE else BUG, differs)


CHECKS: dict[str, Callable[[Plan, Turns], Result]] = {
    each.__name__.replace("_", "-"): each
    for each in (
        alive,
        errors,
        prefill,
        checkpoint_log,
        counters,
        protocol,
        memory,
        expected,
        routes,
        answered,
        cost,
        prompt,
        answer,
    )
}
