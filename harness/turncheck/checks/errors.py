"""Whether the server refuses the right requests, and only those."""

from turncheck.checks.assertions import ANSWERED, REFUSED
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import Judgement, fail, passed, unknown
from turncheck.history import Response, Turn


class Errors(Check):
    name = "errors"
    gravity = 1
    judges_every_turn = explains_no_answer = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A prompt that fits gets no error, whatever the HTTP status. One that does not fit is refused."""
        turn, response, context = evidence.turn, evidence.response, evidence.conditions.context
        if response.ended != "whole":
            return evidence.unanswered()
        length = turn.prompt.length
        if response.error is None:
            if turn.from_log and (fault := turn.from_log.fault) and not fault.is_fatal:
                return fail(Code.SERVER_ERROR, fault.description, fault.lines)
            if turn.from_log and turn.prefilled is None:
                return None  # the log may end before the error
            is_truncated = turn.from_log and turn.logged("cut")  # as older builds do to a long prompt, by design
            if length is not None and context is not None and length > context and not is_truncated:
                message = f"answered a prompt of {length:,} tokens, though the context holds {context:,}"
                return fail(Code.OVERFLOW_ANSWERED, message, assertions=[REFUSED])
            return passed(ANSWERED)

        # A log has no status to name in the error's place.
        refusal, quoted = (f'"{response.error}"', "") if turn.from_log else refusal_of(response)
        log = turn.lines("restore-failed", "restored", "refused")
        if evidence.is_rightly_refused:
            return passed(REFUSED)
        left = (context or 0) - (length or 0)
        if turn.request.choices > 1 and evidence.conditions.shifts and left <= turn.request.body.get("max_tokens", 0):
            return unknown(
                f"{refusal}; the reply may have filled the context, which cannot be shifted for several answers",
                excerpt=quoted,
            )
        if not response.too_long and _crowded(evidence):
            return unknown(
                f"{refusal}; the requests that ran at once do not fit in one context, which their slots may share",
                excerpt=quoted,
            )
        if not response.too_long:
            if (script := turn.request.script) and script.is_open_to_reading:
                return None
            if script and not script.understood:
                return unknown(
                    f"{refusal}, where the generated model is not known to speak this template's language",
                    excerpt=quoted,
                )
            is_client_error = 400 <= (response.status or 0) < 500
            return fail(
                Code.REQUEST_REFUSED if is_client_error else Code.SERVER_ERROR,
                refusal,
                log or turn.last_words,
                excerpt=quoted,
                assertions=[ANSWERED],
            )
        if evidence.fits is None and turn.logged("restore-failed"):
            message = f"{refusal} after a failed restore: either that caused it, or the prompt really overflows"
            return fail(Code.FALSE_OVERFLOW, message, log, excerpt=quoted, assertions=[ANSWERED])
        if evidence.fits is None:
            return unknown(
                f"{refusal}, and the prompt's length is not known, so the overflow may be real", log, excerpt=quoted
            )
        size = f"a prompt of {length:,} tokens" if length is not None else "a prompt"
        room = f"the context of {context:,}" if context is not None else "the context"
        return fail(
            Code.FALSE_OVERFLOW, f"{refusal} for {size} that fits {room}", log, excerpt=quoted, assertions=[ANSWERED]
        )

    def advice(self, code: Code, turn: Turn) -> str | None:
        return turn.advice or super().advice(code, turn)


def refusal_of(response: Response) -> tuple[str, str]:
    """As a summary and an excerpt, because a server's error may echo the request."""
    return f"HTTP {response.status}" if response.status else "an error", f'"{response.error}"'


def _crowded(evidence: Evidence) -> bool:
    turns, context = evidence.history.turns, evidence.conditions.context
    first = last = len(evidence.earlier)
    while first and turns[first].request.concurrent:
        first -= 1
    while last + 1 < len(turns) and turns[last + 1].request.concurrent:
        last += 1
    needed = sum((each.length or 0) + each.request.body.get("max_tokens", 0) for each in turns[first : last + 1])
    return first < last and context is not None and needed > context
