"""Whether the server survives."""

from turncheck.checks.assertions import ALIVE
from turncheck.checks.base import Change, Check, Transition
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Judgement, Result, fail, passed
from turncheck.checks.pairs import PairEvidence


class Alive(Check):
    name = "alive"
    gravity = 3
    judges_every_turn = explains_no_answer = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        """The server neither dies nor hangs."""
        turn = evidence.turn
        if turn.exit_status:
            return fail(Code.CRASH, f"the server {turn.exit_status}", turn.last_words, assertions=[ALIVE])
        if evidence.response.ended == "timeout":
            return fail(Code.HANG, f"the server hung: {evidence.response.error}", turn.last_words, assertions=[ALIVE])
        return None if turn.from_log else passed(ALIVE)  # a server may die without a word in its log

    def new_failure(self, pair: PairEvidence, was: Result | None, now: Result) -> Change:
        if pair.before.turn.response is None:
            return Transition.REGRESSED, now.with_remark("the failure moved here from an earlier turn")
        return super().new_failure(pair, was, now)
