"""Whether a server reads a dictated reply alike when it streams, and on both sides of a change."""

import json
from collections.abc import Sequence

from turncheck.checks.assertions import REFUSED
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.reply import misreading, parsed_arguments, parting_point, same_reply
from turncheck.history import Response, ToolCall, Turn
from turncheck.history.scripts import Call, Script
from turncheck.system.printable import excerpt

_SPACES = {f"the space {side} the {name}" for side in ("before", "after") for name in ("text", "reasoning")}


class Parser(Check):
    name = "parser"
    unexplained = frozenset({Code.OTHER_REPLY})
    also_waived_by = ("protocol", "answer")

    def judge(self, evidence: Evidence) -> Judgement | None:
        """A stream adds up to what the turn before it, which had the same reply, got whole."""
        turn, script = evidence.turn, evidence.turn.request.script
        if not (
            script and turn.request.is_dictated and evidence.earlier and _is_streamed_again(turn, evidence.earlier[-1])
        ):
            return None
        whole, streamed = evidence.earlier[-1].response, evidence.response
        if not (whole and whole.ended == streamed.ended == "whole"):
            return unknown("one of the two responses did not arrive")
        if whole.error is not None and streamed.error is not None:
            return PASS
        if whole.error is not None:
            return fail(Code.STREAM_DIFFERS, "the reply is refused whole, and not as a stream", assertions=[REFUSED])
        if script.is_open_to_reading and _gave_up(whole, streamed):
            return None
        compared = map(_with_objects, (whole, streamed)) if turn.request.api == "messages" else (whole, streamed)
        if difference := _difference(*compared):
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
        kept_before, kept = _kept(script, was), _kept(script, now)
        # A sloppy reply has no right reading, but one that only loses what the model meant is the worse.
        if (lost := kept_before - kept) and not (script.is_sloppy and kept - kept_before):
            kind = "sloppy" if script.is_sloppy else "well-formed"
            summary = f"in a {kind} reply, {min(lost, key=len)} no longer comes back as the model meant it"
            return fail(Code.MISPARSED, summary, excerpt=quoted, assertions=same_reply(was))
        if script.understood and (was.error is not None or misreading(script, was)) and not misreading(script, now):
            return PASS
        summary = f"a {'sloppy ' if script.is_sloppy else ''}reply is read otherwise, in its {part}"
        assertions = same_reply(was) if was.error is None else [REFUSED]
        return fail(Code.OTHER_REPLY, summary, excerpt=quoted, assertions=assertions)


def _is_streamed_again(turn: Turn, last: Turn) -> bool:
    def rest(each: Turn) -> dict[str, object]:
        return {key: value for key, value in each.request.body.items() if key not in ("stream", "stream_options")}

    is_streamed_now = bool(turn.request.body.get("stream")) and not last.request.body.get("stream")
    return is_streamed_now and turn.request.api == last.request.api and rest(turn) == rest(last)


def _with_objects(response: Response) -> Response:
    """The Messages API streams arguments as text. Whole, they are an object, which is empty if that text is no JSON."""

    def as_object(arguments: str) -> str:
        parsed = parsed_arguments(arguments)
        return json.dumps(parsed if isinstance(parsed, dict) else {}, ensure_ascii=False)

    calls = [each.model_copy(update={"arguments": as_object(each.arguments)}) for each in response.tool_calls]
    return response.model_copy(update={"tool_calls": calls})


def _gave_up(whole: Response, streamed: Response) -> bool:
    """Where a parser finds nothing in a reply, llama-server sends the raw text whole, and streams none of it."""
    is_empty = not (streamed.error or streamed.content or streamed.reasoning or streamed.tool_calls)
    return is_empty and not (whole.reasoning or whole.tool_calls)


def _kept(script: Script, response: Response) -> set[str]:
    """The parts of a reply that came back as they were meant."""
    if response.error is not None:
        return set()
    written = _parts(script.reasoning, script.content, script.calls)
    read = _parts(response.reasoning, response.content, response.tool_calls)
    kept = {name for name, value in written.items() if read.get(name) == value}
    return kept - _SPACES if script.is_sloppy else kept


def _parts(reasoning: str, text: str, calls: Sequence[Call | ToolCall]) -> dict[str, str]:
    parts = {"the number of calls": str(len(calls))}
    for number, call in enumerate(calls, 1):
        parts[f"the name of call {number}"] = call.name
        if isinstance(arguments := parsed_arguments(call.arguments), dict):
            parts[f"the names of call {number}'s arguments"] = repr(sorted(arguments))
            for place, name in enumerate(sorted(arguments), 1):
                parts[f"argument {place} of call {number}"] = json.dumps([name, arguments[name]], sort_keys=True)
    for name, words in (("the text", text), ("the reasoning", reasoning)):
        parts[name] = words.strip()
        if words.strip():
            parts[f"the space before {name}"], _, parts[f"the space after {name}"] = words.partition(words.strip())
    return parts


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
