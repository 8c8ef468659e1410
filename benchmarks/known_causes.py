"""Findings on unpatched builds that have been traced to upstream. `docs/upstream-bugs.md` has a row for each."""

SLOT_RESTORE = ["checkpoint-log:after a slot restore", "state:after-slot-restore", "prefill:after-slot-restore"]
EVERY_BUILD = [
    "state:window-batches",
    "prefill:template-rewrite",
    "prefill:other-slot",
    "prefill:held-elsewhere",
    "prefill:checkpoint-too-early",
    "contract:choices-out-of-order",
]
KNOWN = {
    "0.3.21": [*SLOT_RESTORE, *EVERY_BUILD, "prefill:short-prompt", "prefill:wholly-cached", "contract:breaks-client"],
    "0.3.38": EVERY_BUILD,
}
