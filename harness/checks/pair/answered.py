from harness.checks.pair.evidence import PairEvidence
from harness.codes import Code
from harness.findings import PASS, Judgement, fail


def check(pair: PairEvidence) -> Judgement | None:
    """A turn that was answered before the change is answered after it."""
    now = pair.after.turn
    if not pair.before.turn.answered:
        return None
    if now.slot_action_refused and not pair.before.turn.slot_action_refused and now.answered:
        return fail(Code.NO_LONGER_ANSWERED, f"the server no longer agrees to {now.request.slot_action} its slot")
    if now.answered:
        return PASS
    if now.response is None:
        return fail(Code.NO_LONGER_REACHED, "was answered before; now the server is gone before this turn")
    if pair.before.code("errors") == Code.OVERFLOW_ANSWERED and now.response.too_long:
        return PASS
    said = f'HTTP {now.response.status} "{now.response.error}"' if now.response.status else f'"{now.response.error}"'
    instead = f"the server {now.exit_status}" if now.exit_status else f"it gets {said}"
    return fail(Code.NO_LONGER_ANSWERED, f"was answered before; now {instead}", now.lines("refused") or now.last_words)
