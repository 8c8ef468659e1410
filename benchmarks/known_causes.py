"""Findings on unpatched builds that have been traced to upstream. `docs/upstream-bugs.md` has a row for each."""

SLOT_RESTORE = ["checkpoint-log:after a slot restore", "state:after a slot restore", "prefill:after a slot restore"]
EVERY_BUILD = [
    "state:a long prefill on top of a sliding window",
    "prefill:the template rewrote earlier turns",
    "prefill:another slot or the RAM cache took the turn",
    "prefill:the last prompt's checkpoint stood too early or was evicted",
]
KNOWN = {
    "0.3.21": [
        *SLOT_RESTORE,
        *EVERY_BUILD,
        "prefill:a short prompt got no checkpoint",
        "prefill:the prompt was wholly cached",
    ],
    "0.3.38": EVERY_BUILD,
}
