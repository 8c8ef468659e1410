"""The likely cause of what a request lost, and the step that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.checks.prefill import WORTH_REUSING
from harness.codes import Code
from harness.findings import Result
from harness.logged import LoggedRequest

# By key, which is stable: the cause in words, and the next step.
CAUSES = {
    "crash": ("the server crashed", "replay the conversation on a newer build, then `turncheck bisect`"),
    "failed-restore": ("a restore failed", "on FLM, send the full model tag; then `turncheck verify restore-failure`"),
    "stale-restore": (
        "a stale checkpoint was restored",
        "restart the server, since later answers may be corrupted, and report it with this log",
    ),
    "overflow": ("the prompt overflows the context", "raise the context; `turncheck size` says by how much"),
    "error": ("the server gave an error", "`turncheck record` saves the request that draws it"),
    "checkpoint-unused": (
        "a valid checkpoint went unused",
        "this is the server's doing: `turncheck bisect` finds the commit",
    ),
    "checkpoint-evicted": ("a checkpoint was evicted", "raise llama-server's `--ctx-checkpoints`"),
    "no-early-checkpoint": (
        "no checkpoint was early enough",
        "try a newer build or closer checkpoints, and `preserve_thinking` where the template has it",
    ),
    "prefix-changed": (
        "the client changed the prefix",
        "`turncheck record` shows what changed; a new conversation, or a template that drops reasoning, looks the same",
    ),
    "unknown": ("the log does not say why", "get a log with more detail"),
}


@dataclass(frozen=True)
class Explanation:
    cause: str | None = None
    detail: str = ""
    lost: int | None = None  # tokens that were processed a second time


def explain(
    request: LoggedRequest,
    previous: LoggedRequest | None,
    evicted: Sequence[int],
    findings: Sequence[Result],
    allowance: int,
) -> Explanation:
    loss = _loss(request, previous, evicted, findings, allowance)
    if request.crash:
        return Explanation("crash", request.crash[0], loss.lost)
    if request.logged("restore-failed"):
        return Explanation("failed-restore", "", loss.lost)
    if stale := [each for each in findings if each.check == "checkpoint-log"]:
        return Explanation("stale-restore", stale[0].message, loss.lost)
    if request.too_long and not any(each.check == "errors" for each in findings):
        known = request.prompt is not None and request.context is not None
        return Explanation(
            "overflow", f"the context holds {request.context:,}" if known else "its lengths are not logged"
        )
    return Explanation("error", request.error) if request.error else loss


def _loss(
    request: LoggedRequest,
    previous: LoggedRequest | None,
    evicted: Sequence[int],
    findings: Sequence[Result],
    allowance: int,
) -> Explanation:
    reused, shared = request.reused, request.shared
    had = previous.prompt if previous else None
    if request.appends is False and (previous or not request.logged("unmatched")):
        return Explanation("prefix-changed", "FLM also misses on any request of one or two messages")
    if reused is None or shared is None:
        if request.logged("reprocess") or (reused == 0 and request.appends):
            return Explanation("unknown", "how much of the prompt was in the cache is not logged")
        if reused is not None and had is not None and min(had, request.prompt or had) - reused > allowance:
            return Explanation("prefix-changed", f"{reused:,} of the last prompt's {had:,} tokens were reused")
        return Explanation()
    wasted = max(0, min(shared, (request.prompt or shared + 1) - 1) - reused)
    if had is None:
        had = max((each.tokens or 0 for each in request.held), default=0)
    changed = max(0, min(had, request.prompt or had) - shared - request.shared_margin)
    parts = f"the prompt parts from the cache at token {'about ' * (request.shared_margin > 2)}{shared:,}"
    if changed > max(allowance, wasted):
        return Explanation("prefix-changed", parts, wasted + changed)
    if wasted <= allowance and (reused or shared < WORTH_REUSING):
        return Explanation(lost=0)
    # Some builds hold a checkpoint against two tokens fewer than the prompts share.
    fitting = any(reused + each.spans < (each.tokens or 0) <= shared - 2 for each in request.held)
    if fitting or any(each.code == Code.CHECKPOINT_UNUSED for each in findings):
        return Explanation("checkpoint-unused", parts, wasted)
    if gone := [each for each in evicted if reused < each <= shared]:
        return Explanation("checkpoint-evicted", f"{parts}, and one at {max(gone):,} had been dropped", wasted)
    earliest = min((each.tokens or 0 for each in request.held if (each.tokens or 0) > shared), default=None)
    return Explanation(
        "no-early-checkpoint", parts + (f", and the next is at {earliest:,}" if earliest else ""), wasted
    )
