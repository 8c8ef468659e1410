"""The kinds of failure. A code never changes its meaning; a message may be reworded in any release."""

from enum import StrEnum


class Code(StrEnum):
    # alive
    CRASH = "crash"
    HANG = "hang"
    # sanitizer
    MEMORY_ERROR = "memory-error"
    UNDEFINED_BEHAVIOUR = "undefined-behaviour"
    THREAD_ERROR = "thread-error"
    # errors
    REQUEST_REFUSED = "request-refused"
    SERVER_ERROR = "server-error"
    FALSE_OVERFLOW = "false-overflow"
    OVERFLOW_ANSWERED = "overflow-answered"
    # prefill and state
    AFTER_SLOT_RESTORE = "after-slot-restore"
    # prefill
    HELD_ELSEWHERE = "held-elsewhere"
    OTHER_SLOT = "other-slot"
    PREFIX_UNUSED = "prefix-unused"
    WHOLLY_CACHED = "wholly-cached"
    CHECKPOINT_UNUSED = "checkpoint-unused"
    SHORT_PROMPT = "short-prompt"
    TEMPLATE_REWRITE = "template-rewrite"
    CHECKPOINT_TOO_EARLY = "checkpoint-too-early"
    NO_CHECKPOINT = "no-checkpoint"
    # checkpoint-log and state
    STALE_RESTORE = "stale-restore"
    # checkpoint-log
    DROPPED_CHECKPOINT = "dropped-checkpoint"
    PHANTOM_CHECKPOINT = "phantom-checkpoint"
    LENGTHS_DISAGREE = "lengths-disagree"
    # counters
    COUNTS_DISAGREE = "counts-disagree"
    CONTEXT_MISCOUNTED = "context-miscounted"
    IMPOSSIBLE_REUSE = "impossible-reuse"
    WRONG_SHIFT = "wrong-shift"
    # state
    WINDOW_BATCHES = "window-batches"
    STALE_WINDOW = "stale-window"
    AMONG_CHATS = "among-chats"
    CORRUPT_CACHE = "corrupt-cache"
    WRONG_DRAFT = "wrong-draft"
    ALONG_THE_REPLY = "along-the-reply"
    CHOICES_DIFFER = "choices-differ"
    AFTER_SHIFT = "after-shift"
    # memory
    TOO_MANY_CHECKPOINTS = "too-many-checkpoints"
    RAM_CACHE_OVERFULL = "ram-cache-overfull"
    KEEPS_GROWING = "keeps-growing"
    KEPT_WHILE_ASLEEP = "kept-while-asleep"
    HOLDS_MORE = "holds-more"
    # drafts
    DRAFT_REJECTED = "draft-rejected"
    DRAFTED_PAST_THE_END = "drafted-past-the-end"
    # translation
    UNLIKE_CHAT = "unlike-chat"
    # expected
    NOT_AS_EXPECTED = "not-as-expected"
    # routes
    ROUTE_NOT_AS_EXPECTED = "route-not-as-expected"
    FIELD_IGNORED = "field-ignored"
    OTHER_GRAMMAR = "other-grammar"
    # protocol
    BROKEN_OFF = "broken-off"
    MALFORMED_RESPONSE = "malformed-response"
    WRONG_FINISH_REASON = "wrong-finish-reason"
    MALFORMED_CALL = "malformed-call"
    MISPARSED = "misparsed"
    NO_CALL = "no-call"
    NO_ANSWER = "no-answer"
    PAST_THE_LIMIT = "past-the-limit"
    # parser
    STREAM_DIFFERS = "stream-differs"
    # contract
    BREAKS_CLIENT = "breaks-client"
    CHOICES_OUT_OF_ORDER = "choices-out-of-order"
    WRONG_TYPE = "wrong-type"
    STREAM_MISMATCH = "stream-mismatch"
    USAGE_MISMATCH = "usage-mismatch"
    UNLIKE_WHOLE = "unlike-whole"
    NEWLY_VIOLATED = "newly-violated"
    # answered
    NO_LONGER_ANSWERED = "no-longer-answered"
    NO_LONGER_REACHED = "no-longer-reached"
    REFUSED_OTHERWISE = "refused-otherwise"
    # cost
    COSTLIER_TURN = "costlier-turn"
    COSTLIER_CONVERSATION = "costlier-conversation"
    FEWER_DRAFTS = "fewer-drafts"
    ONLY_LOSES = "only-loses"
    # resources
    FAR_SLOWER = "far-slower"
    FAR_MORE_MEMORY = "far-more-memory"
    LEAKS_DESCRIPTORS = "leaks-descriptors"
    # prompt
    TEXT_LOST = "text-lost"
    UNLIKE_JINJA = "unlike-jinja"
    OTHER_PROMPT = "other-prompt"
    # answer
    OTHER_PROBABILITIES = "other-probabilities"
    OTHER_REPLY = "other-reply"
    DRIFTED = "drifted"
    # constraints
    CONSTRAINT_BROKEN = "constraint-broken"
    # response and routes
    PART_GONE = "part-gone"
    # response
    OTHER_RESPONSE = "other-response"


OF_SANITIZERS = {"address": Code.MEMORY_ERROR, "undefined": Code.UNDEFINED_BEHAVIOUR, "thread": Code.THREAD_ERROR}

ADVICE = {Code.TEMPLATE_REWRITE: "set `preserve_thinking`, where the template has it"}
