"""What counts as a cache miss, and what can cause one. Every command takes both from here."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

WORTH_REUSING = 32  # tokens

Whose = Literal["client", "template", "server", "nobody", "unknown"]


def least_reuse(reusable: int, allowance: int) -> int:
    """`reusable` is how many of the prompt's tokens the server had processed before."""
    return max(reusable - allowance, int(reusable >= WORTH_REUSING))


def is_miss(reusable: int, reused: int, allowance: int) -> bool:
    return reused < least_reuse(reusable, allowance)


def are_alike(one: str | None, other: str | None) -> bool:
    """Whether one text can be an edit of the other."""
    if one == other:
        return True
    texts = [(each or "").split() for each in (one, other)]
    run = 5 if min(map(len, texts)) >= 20 else 1
    first, second = ({tuple(words[at : at + run]) for at in range(len(words) - run + 1)} for words in texts)
    return 2 * len(first & second) >= max(1, min(len(first), len(second)))


def is_side_request(systems: Sequence[str | None], tools: Sequence[object], *, has_replies: bool) -> bool:
    """Whether the later of two requests is for another purpose, such as a title, even if it quotes the same message."""
    return not are_alike(*systems) and (bool(tools[0]) != bool(tools[1]) or not has_replies)


class Cause(StrEnum):
    """The values are JSON keys, and never change."""

    PREFIX_CHANGED = "prefix-changed"
    CACHE_OFF = "cache-off"
    ADAPTER_CHANGED = "adapter-changed"
    PINNED_SLOT = "pinned-slot"
    NEW_CONVERSATION = "new-conversation"
    TEMPLATE_REWRITE = "template-rewrite"
    NO_EARLY_CHECKPOINT = "no-early-checkpoint"
    CHECKPOINT_EVICTED = "checkpoint-evicted"
    CHECKPOINT_UNUSED = "checkpoint-unused"
    CACHE_UNUSED = "cache-unused"
    RAM_CACHE_EVICTED = "ram-cache-evicted"
    SLOT_TAKEN = "slot-taken"
    SLOT_CHOICE = "slot-choice"
    SLOT_BUSY = "slot-busy"
    SLOT_RESTORE = "slot-restore"
    SERVER_SLEPT = "server-slept"
    SERVER_RESTARTED = "server-restarted"
    CONTEXT_FULL = "context-full"
    SHARED_CACHE_FULL = "shared-cache-full"
    WHOLE_MESSAGES_ONLY = "whole-messages-only"
    FAILED_RESTORE = "failed-restore"
    STALE_RESTORE = "stale-restore"
    OVERFLOW = "overflow"
    ERROR = "error"
    CRASH = "crash"
    OUT_OF_MEMORY = "out-of-memory"
    DRIVER_ERROR = "driver-error"
    UNKNOWN = "unknown"


class Meaning(NamedTuple):
    whose: Whose
    text: str
    step: str  # what fixes it, or else what to do next


MEANINGS = {
    Cause.PREFIX_CHANGED: Meaning(
        "client", "the prompt's prefix changed", "keep what was already sent the same, and put what varies last"
    ),
    Cause.CACHE_OFF: Meaning(
        "client", "`cache_prompt` is false", "leave `cache_prompt` out of the request, and `--no-cache-prompt` off"
    ),
    Cause.ADAPTER_CHANGED: Meaning(
        "client", "the LoRA adapters changed", "send the same `lora` in every request of a conversation"
    ),
    Cause.PINNED_SLOT: Meaning(
        "client",
        "the request was pinned to a slot that did not hold its prompt",
        "leave `id_slot` out, or give each conversation a slot of its own; some builds skip the RAM cache for it",
    ),
    Cause.NEW_CONVERSATION: Meaning("nobody", "another conversation began", "nothing; a first request has no cache"),
    Cause.TEMPLATE_REWRITE: Meaning(
        "template",
        "the chat template rewrote earlier turns",
        "`turncheck templates URL` finds the template's option that keeps them, such as `preserve_thinking`",
    ),
    Cause.NO_EARLY_CHECKPOINT: Meaning(
        "server",
        "no checkpoint was early enough",
        "a newer build or closer checkpoints (`--checkpoint-min-step`), or `--swa-full` for a sliding window",
    ),
    Cause.CHECKPOINT_EVICTED: Meaning("server", "a checkpoint was evicted", "raise llama-server's `--ctx-checkpoints`"),
    Cause.CHECKPOINT_UNUSED: Meaning(
        "server", "a valid checkpoint went unused", "a newer build; `turncheck bisect` finds the commit"
    ),
    Cause.CACHE_UNUSED: Meaning(
        "server",
        "the server did not reuse a prompt that it had processed",
        "`turncheck diagnose` on the server's log says why",
    ),
    Cause.RAM_CACHE_EVICTED: Meaning(
        "server", "the RAM prompt cache had no room for the conversation", "raise llama-server's `--cache-ram`"
    ),
    Cause.SLOT_TAKEN: Meaning(
        "server",
        "another request took the conversation's place in the cache",
        "send side requests elsewhere, or give llama-server a RAM cache (`--cache-ram`) or more slots (`--parallel`)",
    ),
    Cause.SLOT_CHOICE: Meaning(
        "server",
        "the server chose a slot that did not hold the conversation",
        "lower `--slot-prompt-similarity`, or use `--parallel 1` for one user",
    ),
    Cause.SLOT_BUSY: Meaning(
        "server",
        "the slot that held the conversation was at work, so the server took another",
        "pin the request to that slot with `id_slot`, so that it waits",
    ),
    Cause.SLOT_RESTORE: Meaning(
        "server",
        "a slot that was restored from a file was not reused",
        "use a build that saves checkpoints with a slot, or `--swa-full` for a sliding window",
    ),
    Cause.SERVER_SLEPT: Meaning(
        "server", "the server slept, which empties its cache", "raise `--sleep-idle-seconds`, or leave it out"
    ),
    Cause.SERVER_RESTARTED: Meaning(
        "server",
        "the model was loaded again, which empties the cache",
        "keep the model loaded; look for an idle timeout or a model swap in whatever starts the server",
    ),
    Cause.CONTEXT_FULL: Meaning("server", "the context was full, so the server cut the text", "raise `--ctx-size`"),
    Cause.SHARED_CACHE_FULL: Meaning(
        "server", "the KV cache that the slots share was full", "raise `--ctx-size`, or lower `--parallel`"
    ),
    Cause.WHOLE_MESSAGES_ONLY: Meaning(
        "server",
        "FLM reuses only a conversation that grows, whatever start the prompts share",
        "send the earlier messages and the reply again with each request, or try a build with a prefix cache",
    ),
    Cause.FAILED_RESTORE: Meaning(
        "server",
        "a restore failed",
        "on FLM, send no request for another model between turns; `turncheck verify stale-checkpoint` tests the fix",
    ),
    Cause.STALE_RESTORE: Meaning(
        "server",
        "a stale checkpoint was restored",
        "restart the server, since later answers may be corrupted, and report it with this log",
    ),
    Cause.OVERFLOW: Meaning(
        "client", "the prompt overflows the context", "raise the context; `turncheck size` says by how much"
    ),
    Cause.ERROR: Meaning("unknown", "the server gave an error", "`turncheck record` saves the request that draws it"),
    Cause.CRASH: Meaning(
        "server", "the server crashed", "replay the conversation on a newer build, then `turncheck bisect`"
    ),
    Cause.OUT_OF_MEMORY: Meaning(
        "server",
        "the server ran out of memory",
        "for RAM, lower `--cache-ram` and `--ctx-checkpoints`; for a GPU's memory, `--ctx-size` or `--ubatch-size`",
    ),
    Cause.DRIVER_ERROR: Meaning(
        "server",
        "the runtime of the GPU or NPU reported a fault",
        "a newer build, then a newer driver; report it with the quoted lines",
    ),
    Cause.UNKNOWN: Meaning("unknown", "the cause cannot be told", "get more detail"),
}
WHOSE = {cause: meaning.whose for cause, meaning in MEANINGS.items()}


def whose(cause: Cause, candidates: Sequence[Cause] = ()) -> Whose:
    parties = {WHOSE[each] for each in candidates or [cause]}
    return parties.pop() if len(parties) == 1 else "unknown"
