"""Whether a response is well formed, and says what the model wrote."""

from collections.abc import Iterator

from turncheck.apis import CONVERSATION_APIS
from turncheck.checks import noise
from turncheck.checks.assertions import ANSWERED, Assertion, part
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, passed, unknown
from turncheck.checks.reply import as_scripted, misreading, parsed_arguments
from turncheck.history import Request, Response
from turncheck.system.printable import excerpt

FINISH_REASONS = ("stop", "length", "tool_calls")
UNFINISHED_CHARACTER = 3
_SOME_CALL, _NO_CALL = Assertion("calls", "!=", []), Assertion("calls", "==", [])


class Protocol(Check):
    name = "protocol"
    judges_every_turn = explains_no_answer = True

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Tool calls, finish reasons and streams are well formed, and the conversation reaches its final answer."""
        turn, response = evidence.turn, evidence.response
        if response.ended == "broken" and not turn.exit_status:
            return fail(Code.BROKEN_OFF, "the response broke off", excerpt=response.error or "", assertions=[ANSWERED])
        script = turn.request.script
        if script and script.is_open_to_reading and not response.malformed:
            return None
        if not turn.answered:
            return evidence.unanswered()
        if script and not script.understood and not response.malformed:
            return unknown("the generated model is not known to speak this template's language here")
        if defect := next(_defects(turn.request, response), None):
            return defect
        if response.finish_reason == "length" and _had_room(evidence):
            return fail(
                Code.WRONG_FINISH_REASON,
                "the finish reason is 'length', though no limit was reached",
                assertions=[Assertion("finish_reason", "!=", "length")],
            )
        if script and response.finish_reason != "length" and (wrong := misreading(script, response)):
            return fail(
                Code.MISPARSED,
                "the reply is not what the model wrote",
                excerpt=f"{wrong}; the model wrote {script.text!r}",
                assertions=as_scripted(script),
            )
        if script and turn.request.expects == "call" and not script.calls:
            return unknown("the generated model knows no call in this template's language")
        if turn.request.expects == "anything":
            return PASS
        if reason := evidence.conditions.no_answers:
            return unknown(reason)
        if turn.request.expects == "call":
            missing, assertions = None if response.tool_calls else "no tool call", [_SOME_CALL]
        else:
            assertions = [_NO_CALL, Assertion("content", "!=", "")]
            missing = None if response.content.strip() and not response.tool_calls else "no final answer"
        if missing is None:
            return passed(*assertions)
        if evidence.conditions.scripted and not _ran_out(evidence) and not turn.called_while_thinking:
            return fail(
                Code.NO_CALL if turn.request.expects == "call" else Code.NO_ANSWER,
                f"{missing} came back",
                excerpt=f"finish reason {response.finish_reason}, content {excerpt(response.content, 0, 80)!r}",
                assertions=assertions,
            )
        return unknown(f"{missing} came back, which may be the model's choice or the token limit")


def _ran_out(evidence: Evidence) -> bool:
    turn, context = evidence.turn, evidence.conditions.context
    generated = turn.counts.generated
    if generated is None:
        return evidence.response.finish_reason == "length"
    # With speculation, a server counts a whole draft against the context before it has given its tokens out.
    margin = 1 + (turn.counts.drafted or 0)
    at_context = context is not None and (turn.length or 0) + generated >= context - margin
    return at_context or generated >= turn.request.body["max_tokens"]


def _had_room(evidence: Evidence) -> bool:
    """Only where turncheck has set every limit itself."""
    turn, conditions = evidence.turn, evidence.conditions
    is_known = conditions.exact and conditions.one_cache and not turn.request.own_fields and turn.length is not None
    return is_known and not _ran_out(evidence)


def _defects(request: Request, response: Response) -> Iterator[Judgement]:
    yield from (fail(Code.MALFORMED_RESPONSE, "the response is malformed", excerpt=each) for each in response.malformed)
    if request.api not in CONVERSATION_APIS:
        return
    reason, limit = response.finish_reason, request.body.get("max_tokens") or 0
    is_bounded = limit > 0 and not {"n_predict", "max_completion_tokens"} & request.body.keys()
    # A server may go a few tokens further to finish a character.
    if is_bounded and request.choices == 1 and (response.counts.generated or 0) > limit + UNFINISHED_CHARACTER:
        yield fail(
            Code.PAST_THE_LIMIT,
            f"{response.counts.generated:,} tokens were generated, with a limit of {limit:,}",
            assertions=[Assertion("generated", "<=", limit + UNFINISHED_CHARACTER)],
        )
    for own, top_logprobs in zip(response.generated_logprobs, response.top_logprobs, strict=False):
        if top_logprobs and own > top_logprobs[0] + noise.TOLERANCE:
            yield fail(
                Code.MALFORMED_RESPONSE,
                f"a token has the log-probability {own:.3g}, and the likeliest {top_logprobs[0]:.3g}",
            )
    for number, other in enumerate(response.other_choices, 2):
        if other.generated_ids and other.generated_ids == response.generated_ids and other.content != response.content:
            summary = f"choice {number} has the tokens of the first, and another text"
            yield fail(Code.MISPARSED, summary, excerpt=f"{excerpt(other.content, 0, 80)!r}")
    if reason not in FINISH_REASONS:
        known = Assertion("finish_reason", "in", [*FINISH_REASONS])
        yield fail(Code.WRONG_FINISH_REASON, "the finish reason is unknown", excerpt=repr(reason), assertions=[known])
    if reason == "tool_calls" and not response.tool_calls:
        # Either the reason or the lost call may be the fault, and only the step tells which.
        right = _SOME_CALL if request.expects == "call" else Assertion("finish_reason", "!=", reason)
        yield fail(
            Code.WRONG_FINISH_REASON, "the finish reason is 'tool_calls', but there is no call", assertions=[right]
        )
    if reason == "stop" and response.tool_calls:
        right = _NO_CALL if request.expects == "answer" else Assertion("finish_reason", "==", "tool_calls")
        yield fail(Code.WRONG_FINISH_REASON, "a tool call came with the finish reason 'stop'", assertions=[right])
    if reason == "length":
        return  # a call that the limit cut short is incomplete by right
    offered = {tool["function"]["name"] for tool in request.body.get("tools", [])}
    ids = [call.id for call in response.tool_calls]
    if not all(ids) or len(set(ids)) < len(ids):
        own_ids = Assertion("calls", "of length", like="distinct_call_ids")
        yield fail(Code.MALFORMED_CALL, "the tool calls do not each have an id of their own", assertions=[own_ids])
    for index, call in enumerate(response.tool_calls):
        if call.name not in offered:
            yield fail(
                Code.MALFORMED_CALL,
                "the server called a tool that was not offered",
                excerpt=repr(call.name),
                assertions=[Assertion(part("calls", index, 0), "in", sorted(offered))],
            )
        if not isinstance(parsed_arguments(call.arguments), dict):
            yield fail(
                Code.MALFORMED_CALL,
                "a call's arguments are not a JSON object",
                excerpt=f"{call.name!r} with {excerpt(call.arguments, 0, 80)!r}",
                assertions=[Assertion(part("calls", index, 1), "of type", "dict")],
            )
