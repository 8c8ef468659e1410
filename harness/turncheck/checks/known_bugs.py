"""Particular bugs of upstream, told by their signatures. A match names a finding more exactly, and never makes one."""

from collections.abc import Callable
from dataclasses import dataclass

from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence

CHECKPOINT_FLOOR = 64  # tokens; some builds of llama.cpp make no checkpoint of a shorter prompt
TWO_BATCHES = 1024  # tokens, at llama.cpp's default of 512 in a physical batch


@dataclass(frozen=True)
class KnownBug:
    code: Code
    narrows: frozenset[Code]  # the general codes that its findings would have
    signature: Callable[[Evidence], bool]
    workaround: str | None = None


def _long_prefill_on_a_window(evidence: Evidence) -> bool:
    is_long = any(turn.counts.cached and (turn.prefilled or 0) > TWO_BATCHES for turn in evidence.so_far)
    return bool(evidence.conditions.window) and is_long


def _after_a_short_prompt(evidence: Evidence) -> bool:
    return any(0 < (turn.length or 0) < CHECKPOINT_FLOOR for turn in evidence.earlier[-1:])


KNOWN_BUGS = (
    KnownBug(
        Code.WINDOW_BATCHES,
        frozenset({Code.AMONG_CHATS, Code.CORRUPT_CACHE, Code.STALE_WINDOW}),
        _long_prefill_on_a_window,
        workaround="start the server with `-b 512` or `--swa-full`",
    ),
    KnownBug(
        Code.SHORT_PROMPT,
        frozenset({Code.TEMPLATE_REWRITE, Code.CHECKPOINT_TOO_EARLY, Code.NO_CHECKPOINT}),
        _after_a_short_prompt,
    ),
)


def resembling(code: Code, evidence: Evidence) -> KnownBug | None:
    return next((bug for bug in KNOWN_BUGS if code in bug.narrows and bug.signature(evidence)), None)
