"""Whether the changed side still answers."""

from turncheck.checks.assertions import ALIVE, ANSWERED, REFUSED, SLOT_DONE, Assertion
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.errors import refusal_of
from turncheck.checks.findings import PASS, Judgement, fail
from turncheck.checks.pairs import PairEvidence


class Answered(Check):
    name = "answered"
    also_waived_by = ("alive", "errors", "protocol")

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """A turn that was answered before the change is answered after it."""
        now = pair.after.turn
        if not pair.before.turn.answered:
            return _refused_alike(pair)
        if now.slot_action_refused and not pair.before.turn.slot_action_refused and now.answered:
            summary = "the server no longer agrees to an action on its slot"
            return fail(Code.NO_LONGER_ANSWERED, summary, assertions=[SLOT_DONE])
        if now.answered:
            return PASS
        if now.response is None:
            # What ended the server is a finding of an earlier turn, and has the assertions.
            return fail(Code.NO_LONGER_REACHED, "was answered before; now the server is gone before this turn")
        if pair.before.code("errors") == Code.OVERFLOW_ANSWERED and now.response.too_long:
            return PASS
        refusal, quoted = refusal_of(now.response)
        instead, quoted = (f"the server {now.exit_status}", "") if now.exit_status else (f"it gets {refusal}", quoted)
        log = now.lines("refused") or now.last_words
        summary, assertions = f"was answered before; now {instead}", [ALIVE] if now.ends_the_server else []
        return fail(Code.NO_LONGER_ANSWERED, summary, log, excerpt=quoted, assertions=[*assertions, ANSWERED])


def _refused_alike(pair: PairEvidence) -> Judgement | None:
    """An agent compacts its history when it is told that the prompt is too long, and gives up on other errors."""
    was, now = pair.before.turn.response, pair.after.turn.response
    is_refused_by_right = pair.before.status("errors") == pair.after.status("errors") == "pass"
    if not (was and now and is_refused_by_right and was.too_long and now.error and not now.too_long):
        return None
    refusal, quoted = refusal_of(now)
    return fail(
        Code.REFUSED_OTHERWISE,
        f"was refused as too long; now it gets {refusal}, of another type",
        excerpt=quoted,
        assertions=[REFUSED, Assertion("too_long", "==", True)],
    )
