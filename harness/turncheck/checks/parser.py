"""Whether a server reads a dictated reply alike when it streams, and on both sides of a change."""

from turncheck.checks.assertions import REFUSED
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.reply import misreading, parting_point, same_reply
from turncheck.history import Response, Turn
from turncheck.history.scripts import Script
from turncheck.system.printable import excerpt


class Parser(Check):
    name = "parser"
    unexplained = frozenset({Code.OTHER_REPLY})
    also_waived_by = ("protocol", "answer")

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A stream adds up to what the turn before it, which had the same reply, got whole."""
        turn = evidence.turn
        if not (turn.request.is_dictated and evidence.earlier and _is_streamed_again(turn, evidence.earlier[-1])):
            return None
        whole, streamed = evidence.earlier[-1].response, evidence.response
        if not (whole and whole.ended == streamed.ended == "whole"):
            return unknown("one of the two responses did not arrive")
        if whole.error is not None and streamed.error is not None:
            return PASS
        if whole.error is not None:
            return fail(Code.STREAM_DIFFERS, "the reply is refused whole, and not as a stream", assertions=[REFUSED])
        if difference := _difference(whole, streamed):
            part, one, other = difference
            quoted = f"whole {one!r}, streamed {other!r}{_as_written(turn)}"
            summary = f"the stream differs from the whole response in its {part}"
            return fail(Code.STREAM_DIFFERS, summary, excerpt=quoted, assertions=same_reply(whole))
        return PASS

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """What came back as it was written still does, and any other reply is read as before."""
        was, now, script = pair.before.turn.response, pair.after.turn.response, pair.after.turn.request.script
        if not (script and pair.after.turn.request.is_dictated and was and now and pair.after.turn.answered):
            return None  # a new refusal is the finding of another check
        if not (difference := _difference(was, now)):
            return PASS
        part, one, other = difference
        quoted = f"before {one!r}, after {other!r}{_as_written(pair.after.turn)}"
        kept_before, kept_after = _kept(script, was), _kept(script, now)
        if kept_before - kept_after:
            summary = f"a well-formed reply no longer comes back as it was written; it differs in its {part}"
            return fail(Code.MISPARSED, summary, excerpt=quoted, assertions=same_reply(was))
        if "meaning" in kept_after - kept_before:
            return PASS
        summary = f"a {'sloppy ' if script.is_sloppy else ''}reply is read otherwise, in its {part}"
        assertions = same_reply(was) if was.error is None else [REFUSED]
        return fail(Code.OTHER_REPLY, summary, excerpt=quoted, assertions=assertions)


def _is_streamed_again(turn: Turn, last: Turn) -> bool:
    def rest(each: Turn) -> dict[str, object]:
        return {key: value for key, value in each.request.body.items() if key not in ("stream", "stream_options")}

    return bool(turn.request.body.get("stream")) and not last.request.body.get("stream") and rest(turn) == rest(last)


def _kept(script: Script, response: Response) -> set[str]:
    """What of a well-formed reply came back: its meaning, and then each text with the space around it."""
    if script.is_sloppy or response.error is not None or misreading(script, response):
        return set()
    exact = {"text": script.content == response.content, "reasoning": script.reasoning == response.reasoning}
    return {"meaning", *(part for part, is_exact in exact.items() if is_exact)}


def _difference(one: Response, other: Response) -> tuple[str, str, str] | None:
    """The first part that differs, and both spellings of it around that place."""
    old, new = ({"error": each.error or ""} | each.words for each in (one, other))
    for part, text in old.items():
        if text != new[part]:
            start = max(0, parting_point(text, new[part]) - 20)
            return part, excerpt(text, start, start + 80), excerpt(new[part], start, start + 80)
    return None


def _as_written(turn: Turn) -> str:
    return f"; the model wrote {turn.request.script.text!r}" if turn.request.script else ""
