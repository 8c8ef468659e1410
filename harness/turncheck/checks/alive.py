from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail


def check(evidence: Evidence) -> Judgement:
    """The server neither dies nor hangs."""
    turn = evidence.turn
    if turn.exit_status:
        return fail(Code.CRASH, f"the server {turn.exit_status}", turn.last_words)
    if evidence.response.ended == "timeout":
        return fail(Code.HANG, f"the server hung: {evidence.response.error}", turn.last_words)
    return PASS
