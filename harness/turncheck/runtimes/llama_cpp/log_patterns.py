"""The lines of llama-server's log, of every era and of ik_llama.cpp. Function names vary, so only messages count."""

import re
from typing import Literal, NamedTuple

from turncheck.history.events import Event, Variant
from turncheck.runtimes.llama_cpp import log_stems
from turncheck.runtimes.llama_cpp.features import FEATURES
from turncheck.runtimes.log_patterns import NOWHERE, Fields, LogPattern, Span, Table, compiled, decimal
from turncheck.system.printable import shortened, without_colours


def _field(name: str) -> str:
    """In any order. One that ends the line counts only without brackets, since a pager may have cut it short."""
    return rf"(?:(?=(?:[^)]*?(?=\b{name} = \d+[,)])|[^(]*?(?=\b{name} = \d+$))\w+ = #))?"


# Older builds give no `n_tokens`.
_CHECKPOINT = (
    r"(?=[^)]*?\b(?:pos_max|n_tokens) = \d+[,)]|[^(]*?\bn_tokens = \d+$)"
    + "".join(map(_field, ("pos_min", "pos_max", "n_tokens", "(?:n_past|pos_next)")))
    + r"(?:(?=.*?size = % MiB))?"
)


def _size(text: str) -> float | None:
    return decimal(text) if text else None


def _checkpoint(first: str, last: str, tokens: str, _: str = "", size: str = "") -> Fields:
    return {"tokens": int(tokens) if tokens else int(last) + 1, "spans": first != last, "mebibytes": _size(size)}


def _created(count: str, limit: str, *values: str) -> Fields:
    return _checkpoint(*values) | {"held": int(count), "limit": int(limit)}


def _restored(first: str, last: str, tokens: str, resumed_at: str, size: str) -> Fields:
    fields = _checkpoint(first, last, tokens, size=size)
    return fields | {"resumed_at": int(resumed_at) if resumed_at else fields["tokens"] - fields["spans"]}


def _erased(words: str, variant: Variant) -> LogPattern:
    return LogPattern(
        words + _CHECKPOINT, "erased", lambda *values: _checkpoint(*values) | {"variant": variant}, variant, True
    )


def _context_shift(dropped: str, kept: str, left: str) -> Fields:
    return {"tokens": int(dropped), "kept": int(kept or 0), "filled": int(kept or 0) + int(left or 0)}


def _of_task(task: str, *_: str) -> Fields:
    return {"task": int(task)}


def _figures(name: str, words: str, *, is_distinctive: bool = True) -> LogPattern:
    """A line that is no event, and from which lengths are worked out where only the log tells of them."""
    return LogPattern(words, name=name, is_distinctive=is_distinctive)


_UNDECODED = r"failed to decode the batch|Context size has been exceeded\."
# Each has its words, its event, the fields of that, its name, and whether the words are distinctive.
_OF_A_REQUEST = (
    _figures("compared", r"- checking sim = [\d.,]+ \(#/#\)", is_distinctive=False),
    LogPattern(
        r"- skipping, other lora config", "cleared", lambda: {"variant": "adapter"}, "passed-over", is_live=False
    ),
    _figures(
        "similarity",
        r"selected slot by LCP similarity, (?:f_)?sim_best = (\d[.,]\d{3})\b"
        r"(?: \((?:>|&gt;) % thold\))?(?:, f_keep = (\d[.,]\d{3}))?",
    ),
    _figures("similarity", r"selected slot by (?:LCP|lcp|lcs) similarity()()()"),
    _figures("age", r"selected slot by (?:LRU|lru)(?:, n_tokens = #,)?"),
    _figures("id", r"selected slot by id"),
    LogPattern(r"processing task, is_child = 1", "started", lambda: {"variant": "choice"}, "started"),
    LogPattern(r"(?:slot is )?processing task(?!, id =)", "started", name="started"),  # with an id, it is the queue's
    LogPattern(
        r"new prompt, n_ctx_slot = #, n_keep = -?\d+, (?:task\.n_tokens|n_prompt_tokens) = #",
        "prompt",
        lambda _, tokens: {"tokens": int(tokens)},
        "prompt",
        True,
    ),
    _figures("common", r"=* Cache: cache_size = #, n_past0 = \d+, n_past1 = #, n_past_prompt1 = \d+, n_past2 = #"),
    _figures("held", r"=* Cache: cache_size = #, n_past0? = #"),
    _figures("kept", r"=* Prompt cache: cache size: #,.* f_keep: (\d[.,]\d+)"),
    _figures("was", r"old: \.\.\.(.*)", is_distinctive=False),
    _figures("now", r"new: \.\.\.(.*)", is_distinctive=False),
    _figures("shared", r"n_past = #, (?:slot\.prompt\.tokens|cache_tokens)\.size\(\) = #"),
    LogPattern(
        r"[Cc]hecking checkpoint with \[#, #\] against #\.\.\.",
        "compared",
        lambda first, last, _: _checkpoint(first, last, ""),
        "checked",
        True,
        is_live=False,
    ),
    LogPattern(rf"restored context checkpoint{_CHECKPOINT}", "restored", _restored, "restored", True),
    LogPattern(r"restored context checkpoint", "unread", None, "restored", True),
    LogPattern(
        r"failed to (?:(?:restore|load) context checkpoint|load prompt from cache)",
        "restore-failed",
        None,
        "restore-failed",
        True,
    ),
    LogPattern(r"forcing full prompt re-processing|failed to truncate tokens", "reprocess", None, "reprocess", True),
    _erased(r"erased invalidated context checkpoint", "invalidated"),
    _erased(r"erasing (?:old )?context checkpoint", "dropped"),
    _erased(r"superseding context checkpoint", "superseded"),
    LogPattern(r"clearing cache for lora change", "cleared", lambda: {"variant": "adapter"}, "adapter", True),
    _figures(
        "from", r"(?:(?:cached )?n_(?:tokens|past) = \d+, memory_seq_rm|kv cache rm) \[#, end", is_distinctive=False
    ),
    _figures("from", r"kv cache rm \[p0, end\).* p0=#", is_distinctive=False),
    _figures("position", r"prompt processing progress, n_(?:tokens|past) = #, (?:batch\.)?n_tokens = #,"),
    _figures("progress", r"prompt processing, n_tokens = #, progress = %,"),
    LogPattern(rf"created context checkpoint # of #{_CHECKPOINT}", "created", _created, "created", True),
    _figures("done", r"prompt (?:processing )?done, n_(?:tokens|past) = #,"),
    LogPattern(
        rf"slot context shift(?=.*n_discard = #){_field('n_keep')}{_field('n_left')}", "cut", _context_shift, "cut"
    ),
    LogPattern(r"slot context shift|input truncated", "cut", name="cut", is_live=False),
    LogPattern(r"reusing chunk", "shifted", name="moved"),
    LogPattern(
        r"prompt eval time = % ms / # tokens", "prefilled", lambda _, tokens: {"tokens": int(tokens)}, "prefilled", True
    ),
    _figures("total", r"total time = [\d.,]+ ms / # tokens"),
    LogPattern(
        r"stop processing: n_(?:tokens|past) = #, truncated = (\d)",
        "finished",
        lambda tokens, _: {"tokens": int(tokens)},
        "released",
        True,
    ),
    _figures("released", r"slot released.* n_past=#(?:.* truncated=(true))?", is_distinctive=False),
    LogPattern(r"stop processing()()", "finished", name="released"),
    LogPattern(r"task id = #, error: (.*)", "refused", _of_task, "error"),
    LogPattern(r'task error.* id_task=# error="(.*)"', "refused", _of_task, "error"),
    LogPattern(
        r"request \(# tokens\) exceeds the available context size \(# tokens\)",
        "refused",
        None,
        "overflow",
        True,
        is_live=False,
    ),
    _figures("retried", r"failed to find free space in the KV cache, retrying"),
    LogPattern(rf"(?:{_UNDECODED}).{{0,200}}?\bret = #", "refused", None, "undecoded", True, is_live=False),
    LogPattern(r"cancel task, id_task = #", "cancelled", _of_task, "cancelled"),
)
# Until March 2024, most lines named a slot and no task, and the timings named neither.
_OF_AN_EARLY_BUILD = (
    _figures("started", r"is processing \[task id: ", is_distinctive=False),
    _figures("split", r"in cache: # tokens \| to process: # tokens", is_distinctive=False),
    _figures("split", r"slot progression(?=.* n_past=#).* n(?:um)?_prompt_tokens_processed=#", is_distinctive=False),
    _figures("from", r"kv cache rm - \[#, end", is_distinctive=False),
    LogPattern(r"context shift - ", "cut", name="cut", is_live=False),
    _figures("unowned", r"\bprint_timings: prompt eval time = % ms / # tokens"),
    _figures("released", r"released \(# tokens in cache\)()", is_distinctive=False),
)
_OF_THE_SERVER = (
    LogPattern(r"loading model|new slot", "loaded", name="loading", is_live=False),
    LogPattern(r"initializing(?: slots)?(?:, | \|.* )n_slots = #", "loaded", name="slots", is_live=False),
    LogPattern(
        r"(?:done )?request: POST /slots/#\S* \S+ 2\d\d",
        "swapped",
        lambda slot: {"variant": "slot-file", "slot": int(slot)},
        "slot-file",
        is_live=False,
    ),
    LogPattern(
        r"restored # context checkpoint\(s\) from",
        "swapped",
        lambda count: {"variant": "slot-file", "held": int(count)},
        "slot-file",
    ),
    LogPattern(
        r"purging slot # with \d+ tokens", "swapped", lambda slot: {"variant": "purged", "slot": int(slot)}, "purged"
    ),
    LogPattern(r"saving idle slot", "swapped", lambda: {"variant": "idle"}),
    LogPattern(r"clearing prompt with", "emptied"),
    LogPattern(
        r"prompt cache is disabled", "ram-cache", lambda: {"variant": "off"}, "ram-cache-off", True, is_live=False
    ),
)
_OF_THE_RAM_CACHE = (
    LogPattern(
        r"prompt cache is enabled, size limit: (?:# MiB|no limit)",
        "ram-cache",
        lambda limit: {"limit": int(limit or 0)},
        "limit",
        True,
        is_live=False,
    ),
    LogPattern(
        r"- looking for better prompt, base f_keep = (\d[.,]\d{3}), (?:f_)?sim = (\d[.,]\d{3})",
        "ram-cache",
        None,
        "looked",
        True,
        is_live=False,
    ),
    LogPattern(
        r"- found better prompt with f_keep = %, (?:f_)?sim = (\d[.,]\d{3})",
        "swapped",
        lambda keep, similarity: {"from_ram": True, "keep": decimal(keep), "similarity": decimal(similarity)},
        "found",
        True,
    ),
    LogPattern(
        r"- saving prompt with length #, total state size = % MiB",
        "stored",
        lambda tokens, size: {"tokens": int(tokens), "mebibytes": decimal(size)},
        "saving",
        True,
    ),
    LogPattern(r"- prompt is already in the cache", "stored", lambda: {"variant": "duplicate"}),
    LogPattern(
        r"- prompt (?:0x)?\w+: # tokens,(?: \d+ discarded,)? checkpoints: \d+, % MiB",
        "stored",
        lambda tokens, size: {"tokens": int(tokens), "mebibytes": decimal(size)},
        "listed",
        True,
        is_live=False,
    ),
    LogPattern(
        r"- cache state: # prompts, % MiB \(limits: % MiB",
        "saved",
        lambda count, size, limit: {"prompts": int(count), "mebibytes": decimal(size), "limit": decimal(limit) or None},
        "state",
        True,
    ),
    LogPattern(
        r"- (?:making room|cache (?:size|token) limit).{0,60}removing oldest entry(?: \(size = % MiB)?",
        "evicted",
        lambda size: {"mebibytes": _size(size)},
        "evicted",
        True,
    ),
    LogPattern(
        r"- prompt state size % MiB exceeds cache size limit % MiB",
        "evicted",
        lambda size, limit: {"variant": "too-large", "mebibytes": decimal(size), "limit": decimal(limit)},
        "too-large",
        True,
    ),
)
_OF_NO_EVENT = LogPattern(
    r"[Cc]hecking checkpoint with|n_past = \d+, (?:slot\.prompt|cache_tokens|memory_seq_rm)"
    r"|n_past was set to|\d+ tokens since last checkpoint|context checkpoints (?:en|dis)abled|- prompt 0x"
    r"|main/do_checkpoint|after context reuse|trying to reuse chunks|appended \d+ context|accepted \d+/"
    r"|prompt (?:processing progress|done), n_past|need to evaluate at least|\w+ speculative checkpoint"
    r"|n_(?:gen|decoded) = \d+, (?:tg|n_remaining)|slot decode token|only caching to alora"
    r"|Parsing chat message|[Pp]rompt(?::| =)|(?:prompt|cache) token \d+:"  # these quote a conversation
)
# For a line that neither the table nor its stems explain. A live run must know that something happened.
_PARTLY_READ = Table(
    (
        LogPattern(r"- found better prompt", "swapped", lambda: {"from_ram": True}),
        LogPattern(r"purging slot|restored \d+ context|truncated context checkpoint", "swapped"),
        LogPattern(r"- (?:.*removing oldest entry|prompt state size .* exceeds)", "evicted"),
        LogPattern(r"cancel task", "cancelled"),
        LogPattern(r".*(?:checkpoint|pos_min|n_past)", "unread"),
    )
)
_OF_FEATURES = tuple(pattern for each in FEATURES for pattern in each.log_patterns)
TABLE = Table((*_OF_FEATURES, *_OF_A_REQUEST, *_OF_AN_EARLY_BUILD, *_OF_THE_SERVER, *_OF_THE_RAM_CACHE, _OF_NO_EVENT))
NAMED = Table(each for each in TABLE.patterns if each.name)
OF_THE_RAM_CACHE = frozenset(each.name for each in _OF_THE_RAM_CACHE)
OF_A_REQUEST = frozenset(each.name for each in (*_OF_A_REQUEST, *_OF_AN_EARLY_BUILD))

# In the message of an error.
NO_ROOM = re.compile(r"Context size has been exceeded|too big compared to KV size")
TOO_LONG = re.compile(r"context size", re.I)
OVERFLOW = compiled(r"request \(# tokens\) exceeds the available context size \(# tokens")
# What people write of a line in their own words.
QUOTED = re.compile(
    r'[^"]{0,40}"(?:(forcing full prompt re-processing)|restored context checkpoint)"\W{1,8}([0-9][0-9,]{0,11}) tokens'
)
# The text around a mismatch, which ik_llama.cpp prints bare.
MISMATCH = re.compile(r"(?:^|[:\]|>] )(?:(cache :)|prompt:) (.*)")
# As the server starts.
CONFIG_FILE = re.compile(r"using config file: ([^\n\x1b]+)")
VERSION = re.compile(r"\bbuild(?:_info: b|:? )([1-9]\d*)(?:-| \()([0-9a-f]{7,40})\b")
# By which its lines are told from those of other programs.
NAMES = re.compile(
    r"llama|ggml|GGML|server-(?:context|task)|common/\w+\.cpp|lemonade|\d\.\d{3}\.\d{3} E |^(?:CUDA|ROCm) error"
    r"|\(Process\) .{0,200}(?:vk::|radv/|(?:CUDA|ROCm) error)"  # Lemonade's backend, if that uses a GPU
)
OPENING = re.compile(r"\b(?:slot|srv|que) +[\w()]+:|eval time =|total time =|(?:INFO|WARN|ERR) \[|== Cache")

_SLOT = re.compile(r"(?:slot +\S+ *)?\bid *(\d{1,6}) *\| *task *(-?\d{1,12}) *\| *")
_SERVER = re.compile(r"(?<![A-Za-z])(?:srv|que) +[^\s:]+: *")
# ik_llama.cpp, and upstream until September 2024, name the slot at the end.
_FUNCTION = re.compile(r"(?:INFO|WARN|ERR) \[ *\w+\] *")
_SLOT_AT_END = re.compile(r"(?:id_slot|slot_id)=(\d{1,6})(?:(?: *id_task|.* task_id)=(\d{1,12}))?")
_EARLY_SLOT = re.compile(
    r"\bslot (\d{1,6}) *[:-]? *"
    r"(?=is processing \[task id: (\d{1,12})\]|in cache: \d|kv cache rm - |context shift - |released \(\d)"
)
_DISTINCTIVE = compiled("|".join(each.words.removeprefix("=* ") for each in TABLE.patterns if each.is_distinctive))
# Each of those has one of these, which are much cheaper to look for.
_DISTINCTIVE_WORDS = (
    *("prompt", "checkpoint", "slot", "time", "n_past", "cache", "tokens"),
    *(word for each in _OF_FEATURES if each.is_distinctive for word in re.findall(r"(?<!\\)\b[a-z]{3,}", each.words)),
)
_ENDS_A_PREFIX = re.compile(r"(?:^[^A-Za-z]*|[:\]|)>=\d] *|\b[IWED] +|[=:] ?\" *)$")
_OTHER_PROGRAM = re.compile(r"(?:_print|timings): *$")  # llama-cli and the bindings print timings too


class Message(NamedTuple):
    """Where the parts of a line are."""

    heading: Literal["slot", "server", "function", "early"] | None  # what the server printed before it
    start: int  # of all that the server printed
    at: int
    slot: Span = NOWHERE
    task: Span = NOWHERE


def message_in(line: str) -> Message | None:
    slot = _SLOT.search(line) if "task" in line else None
    server = _SERVER.search(line) if "srv" in line or "que" in line else None
    # A request's text is logged only by `srv`, and then might imitate a slot's line.
    if server and not (slot and slot.start() < server.start()):
        return Message("server", *server.span())
    if slot:
        return Message("slot", slot.start(), slot.end(), slot.span(1), slot.span(2))
    if " [" in line and (function := _FUNCTION.search(line)):
        named = _SLOT_AT_END.search(line)
        places = (named.span(1), named.span(2)) if named else (NOWHERE, NOWHERE)
        return Message("function", function.start(), function.end(), *places)
    if "slot " in line and (early := _EARLY_SLOT.search(line)):
        return Message("early", early.start(), early.end(), early.span(1), early.span(2))
    bare = _DISTINCTIVE.search(line, 0, 1000) if any(word in line for word in _DISTINCTIVE_WORDS) else None
    if not bare or _OTHER_PROGRAM.search(before := line[: bare.start()]):
        return None
    # Words without figures may be someone's own sentence.
    return Message(None, bare.start(), bare.start()) if bare.lastindex or _ENDS_A_PREFIX.search(before) else None


class Reader:
    """For a live run, whose log has all that the server prints before a message. Only timings come without."""

    def __init__(self) -> None:
        self._task: int | None = None  # of the last line that named a slot

    def read(self, line: str) -> Event | str | None:
        line = without_colours(line).strip()
        if (message := message_in(line)) is None:
            return None
        text, is_of_a_slot = line[message.at :], message.heading == "slot"
        if is_of_a_slot:
            self._task = task if (task := int(line[slice(*message.task)])) >= 0 else None
        slot = int(line[slice(*message.slot)] or 0)
        pattern, match = TABLE.match(text) or (None, None)
        if pattern and match and pattern.event != "unread":
            if not (pattern.event and pattern.is_live):
                return None
            event = pattern.event_of(shortened(text), match.groups(""), slot)
        elif message.heading in ("slot", "server") and (reworded := _reworded(text, slot, is_of_a_slot=is_of_a_slot)):
            event = reworded
        else:
            return text if is_of_a_slot and text else None
        if is_of_a_slot or event.kind == "prefilled":
            event.task = self._task
        elif message.heading != "server" or event.kind == "unread":
            return None
        return event


def _reworded(text: str, slot: int, *, is_of_a_slot: bool) -> Event | None:
    if fields := log_stems.fields_of(text, is_of_a_slot=is_of_a_slot):
        return Event(**{"line": shortened(text), "slot": slot, "is_reworded": True} | fields)
    found = _PARTLY_READ.match(text)
    return found and found[0].event_of(shortened(text), (), slot)
