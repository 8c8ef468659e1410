"""The lines of llama-server's log, of every era and of ik_llama.cpp, that a diagnosis needs."""

import re
from typing import NamedTuple

from turncheck.runtimes.pasted import NOWHERE, Span, form

# Of older builds, it has no `n_tokens`.
_CHECKPOINT = (
    r"\(pos_min = #, pos_max = #[,)](?: n_tokens = #[,)])?(?: (?:n_past|n_swa = \d+, pos_next) = #[,)])?"
    r"(?:.*?size = % MiB)?"
)
_CHECKPOINT_IF_WHOLE = rf"(?:{_CHECKPOINT})?"

# A kind, whether its words are distinctive enough to count without `slot ... |` or `srv ...:` before them, and them.
_FORMS = [
    ("compared", False, r"- checking sim = [\d.,]+ \(#/#\)"),
    ("passed-over", False, r"- skipping, other lora config"),
    ("similarity", True, r"selected slot by LCP similarity, (?:f_)?sim_best = (\d[.,]\d{3})\b"
                         r"(?: \((?:>|&gt;) % thold\))?(?:, f_keep = (\d[.,]\d{3}))?"),
    ("similarity", True, r"selected slot by (?:LCP|lcp|lcs) similarity()()()"),
    ("age", True, r"selected slot by (?:LRU|lru)(?:, n_tokens = #,)?"),
    ("id", True, r"selected slot by id"),
    ("looked", True, r"- looking for better prompt, base f_keep = (\d[.,]\d{3}), (?:f_)?sim = (\d[.,]\d{3})"),
    ("loaded", True, r"- found better prompt with f_keep = %, (?:f_)?sim = (\d[.,]\d{3})"),
    ("started", False, r"(?:slot is )?processing task(?!, id =)"),  # with an id, it is the queue's debug line
    ("prompt", True, r"new prompt, n_ctx_slot = #, n_keep = -?\d+, (?:task\.n_tokens|n_prompt_tokens) = #"),
    ("common", True, r"=* Cache: cache_size = #, n_past0 = \d+, n_past1 = #, n_past_prompt1 = \d+, n_past2 = #"),
    ("shared", True, r"n_past = #, (?:slot\.prompt\.tokens|cache_tokens)\.size\(\) = #"),
    ("checked", True, r"[Cc]hecking checkpoint with \[#, #\] against #\.\.\."),
    ("restored", True, rf"restored context checkpoint(?: took [\d.,]+ ms)? {_CHECKPOINT_IF_WHOLE}"),
    ("restore-failed", True, r"failed to (?:(?:restore|load) context checkpoint|load prompt from cache)"),
    ("reprocess", True, r"forcing full prompt re-processing|failed to truncate tokens"),
    ("invalidated", True, rf"erased invalidated context checkpoint {_CHECKPOINT}"),
    ("dropped", True, rf"erasing (?:old )?context checkpoint(?: too close to an earlier one)? {_CHECKPOINT}"),
    ("adapter", True, r"clearing cache for lora change"),
    ("from", False, r"(?:(?:cached )?n_(?:tokens|past) = \d+, memory_seq_rm|kv cache rm) \[#, end"),
    ("from", False, r"kv cache rm \[p0, end\).* p0=#"),
    ("position", True, r"prompt processing progress, n_(?:tokens|past) = #, (?:batch\.)?n_tokens = #,"),
    ("progress", True, r"prompt processing, n_tokens = #, progress = %,"),
    ("created", True, rf"created context checkpoint # of # {_CHECKPOINT}"),
    ("done", True, r"prompt (?:processing )?done, n_(?:tokens|past) = #,"),
    ("shifted", False, r"slot context shift|input truncated"),
    ("moved", False, r"reusing chunk"),
    ("prefilled", True, r"prompt eval time = % ms / # tokens"),
    ("total", True, r"total time = [\d.,]+ ms / # tokens"),
    ("released", True, r"stop processing: n_(?:tokens|past) = #, truncated = (\d)"),
    ("released", False, r"slot released.* n_past=#(?:.* truncated=(true))?"),
    ("released", False, r"stop processing()()"),
    ("error", False, r"task id = #, error: (.*)"),
    ("error", False, r'task error.* id_task=# error="(.*)"'),
    ("overflow", True, r"request \(# tokens\) exceeds the available context size \(# tokens\)"),
    ("cancelled", False, r"cancel task, id_task = #"),
    ("loading", False, r"loading model|new slot"),
    ("slots", False, r"initializing(?: slots)?(?:, | \|.* )n_slots = #"),
    ("slept", True, r"(?:server is )?(?:entering|exiting) sleeping state"),
    ("slot-file", False, r"(?:done )?request: POST /slots/#\S* \S+ 2\d\d"),
    ("slot-restored", False, r"restored # context checkpoint\(s\) from"),
    ("purged", False, r"purging slot # with # tokens"),
    ("ram-cache-off", True, r"prompt cache is disabled"),
    ("limit", True, r"prompt cache is enabled, size limit: (?:# MiB|no limit)"),
    ("saved", True, r"- saving prompt with length #, total state size = % MiB"),
    ("listed", True, r"- prompt (?:0x)?\w+: # tokens,(?: \d+ discarded,)? checkpoints: \d+, % MiB"),
    ("state", True, r"- cache state: # prompts, % MiB \(limits: % MiB"),
    ("evicted", True, r"- (?:making room|cache (?:size|token) limit).{0,60}removing oldest entry(?: \(size = % MiB)?"),
    ("too-large", True, r"- prompt state size % MiB exceeds cache size limit % MiB"),
]  # fmt: skip
_PATTERNS = [(kind, form(text)) for kind, _, text in _FORMS]
_ANY = form("|".join(text for _, _, text in _FORMS))
_DISTINCTIVE = form("|".join(text.removeprefix("=* ") for _, is_distinctive, text in _FORMS if is_distinctive))
_DISTINCTIVE_WORDS = ("prompt", "checkpoint", "slot", "time", "n_past", "cache", "sleeping", "tokens")

_SLOT = re.compile(r"(?:slot +\S+ *)?\bid *(\d{1,6}) *\| *task *(-?\d{1,12}) *\| *")
_SERVER = re.compile(r"(?<![A-Za-z])(?:srv|que) +[^\s:]+: *")
# ik_llama.cpp, and upstream until September 2024, name the slot at the end.
_FUNCTION = re.compile(r"(?:INFO|WARN|ERR) \[ *\w+\] *")
_SLOT_AT_END = re.compile(r"id_slot=(\d{1,6})(?: *id_task=(\d{1,12}))?")
_ENDS_A_PREFIX = re.compile(r"(?:^[^A-Za-z]*|[:\]|)>=\d] *|\b[IWED] +|[=:] ?\" *)$")
_OTHER_PROGRAM = re.compile(r"(?:_print|timings): *$")  # llama-cli and the bindings print timings too
_QUOTED = re.compile(
    r'[^"]{0,40}"(forcing full prompt re-processing|restored context checkpoint)"\W{1,8}([0-9][0-9,]{0,11}) tokens'
)


class Found(NamedTuple):
    kind: str  # `other` for a line that only names its slot and task
    start: int
    spans: list[Span]  # of the slot, the task, and the kind's own values


def find(line: str) -> Found | None:
    slot = _SLOT.search(line) if "task" in line else None
    server = _SERVER.search(line) if "srv" in line or "que" in line else None
    # A request's text is logged only by `srv`, and then might imitate a slot's line.
    if server and not (slot and slot.start() < server.start()):
        return _message(line, server.start(), server.end(), [NOWHERE, NOWHERE])
    if slot:
        spans = [slot.span(1), slot.span(2)]
        is_bare = slot.end() >= len(line.rstrip())  # timings follow on lines of their own
        found = _message(line, slot.start(), slot.end(), spans)
        is_of_a_request = is_bare and slot[2] != "-1"
        return found or (Found("other", slot.start(), spans) if is_of_a_request else None)
    if " [" in line and (function := _FUNCTION.search(line)):
        named = _SLOT_AT_END.search(line)
        spans = [named.span(1), named.span(2)] if named else [NOWHERE, NOWHERE]
        return _message(line, function.start(), function.end(), spans)
    if not any(word in line for word in _DISTINCTIVE_WORDS):
        return None
    if quoted := _QUOTED.match(line):
        return Found("quoted", 0, [NOWHERE, NOWHERE, quoted.span(1), quoted.span(2)])
    bare = _DISTINCTIVE.search(line, 0, 1000)
    if not bare or _OTHER_PROGRAM.search(before := line[: bare.start()]):
        return None
    if bare.lastindex or _ENDS_A_PREFIX.search(before):  # words without figures may be someone's own sentence
        return _message(line, bare.start(), bare.start(), [NOWHERE, NOWHERE])
    return None


def _message(line: str, start: int, at: int, spans: list[Span]) -> Found | None:
    for kind, pattern in _PATTERNS if _ANY.match(line, at) else ():
        if match := pattern.match(line, at):
            return Found(kind, start, [*spans, *(match.span(each + 1) for each in range(pattern.groups))])
    return None
