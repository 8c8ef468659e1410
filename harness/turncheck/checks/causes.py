"""A finding's cause in words. `--known` takes these spellings as well as codes, so they never change."""

from collections.abc import Sequence

from turncheck.checks.codes import OF_SANITIZERS, Code
from turncheck.checks.findings import Result, is_waived
from turncheck.history import History
from turncheck.system.printable import shape

_OTHER_SLOT = "another slot or the RAM cache took the turn"
_IN_WORDS = {
    Code.HELD_ELSEWHERE: _OTHER_SLOT,
    Code.OTHER_SLOT: _OTHER_SLOT,
    Code.PREFIX_UNUSED: "no checkpoint was needed",
    Code.WHOLLY_CACHED: "the prompt was wholly cached",
    Code.CHECKPOINT_UNUSED: "a checkpoint went unused",
    Code.SHORT_PROMPT: "a short prompt got no checkpoint",
    Code.TEMPLATE_REWRITE: "the template rewrote earlier turns",
    Code.CHECKPOINT_TOO_EARLY: "the last prompt's checkpoint stood too early or was evicted",
    Code.NO_CHECKPOINT: "the last prompt got no checkpoint",
    Code.WINDOW_BATCHES: "a long prefill on top of a sliding window",
    Code.AMONG_CHATS: "among several conversations",
    Code.CORRUPT_CACHE: "with no restore",
    Code.STALE_WINDOW: "after a window's restore",
    Code.STALE_RESTORE: "after a restore",
}


def cause_of(finding: Result, history: History) -> str:
    if finding.check == "sanitizer":
        return "; ".join(reports_of(finding, history))
    if any(turn.request.slot_action == "restore" for turn in history.turns[: finding.turn]):
        return "after a slot restore"
    if finding.check in ("prefill", "state") and finding.code in _IN_WORDS:
        return _IN_WORDS[finding.code]
    return " ".join(shape(finding.message.replace(",", "")).split()[:7])


def reports_of(finding: Result, history: History, known: Sequence[str] = ()) -> list[str]:
    """The names of a turn's sanitizer reports, less the known ones, so that one of them cannot hide another."""
    return [
        report.name
        for report in history.turns[finding.turn - 1].sanitizer_reports
        if not any(is_waived(f"sanitizer:{name}", known) for name in (OF_SANITIZERS[report.sanitizer], report.name))
    ]


def is_known(finding: Result, history: History, known: Sequence[str]) -> bool:
    if finding.check == "sanitizer":
        return not reports_of(finding, history, known)
    return any(is_waived(f"{finding.check}:{name}", known) for name in (finding.code, cause_of(finding, history)))
