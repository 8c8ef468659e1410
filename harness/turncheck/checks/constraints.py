"""Whether a reply still keeps what its request demands of it."""

from collections.abc import Iterator
from typing import Any

from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import Judgement, fail
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.reply import parsed_arguments, same_reply
from turncheck.history import Request, Response
from turncheck.system.printable import shortened

_LONGEST_TOKEN = 12  # characters, in the model that says anything


class Constraints(Check):
    name = "constraints"
    also_waived_by = ("answer", "parser", "protocol")

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """No server enforces all that a request can ask for, so a demand counts where the unchanged side met it."""
        request, was, now = pair.after.turn.request, pair.before.turn.response, pair.after.turn.response
        if not (was and now and pair.both_answered and pair.same_prompt) or was.words == now.words:
            return None
        if not pair.after.history.conditions.generated or (request.script and request.script.is_sloppy):
            return None  # such a reply may break one by chance
        broken_before = {*_broken(request, was)}
        if broken := next((each for each in _broken(request, now) if each not in broken_before), None):
            before, after = (shortened(" ".join(each.words.values()).strip(), 160) for each in (was, now))
            quoted = f"before {before!r}, after {after!r}"
            return fail(Code.CONSTRAINT_BROKEN, f"the reply now {broken}", excerpt=quoted, assertions=same_reply(was))
        return None


def _broken(request: Request, response: Response) -> Iterator[str]:
    body, calls = request.body, response.tool_calls
    stop = body.get("stop") or []
    if any(str(each) in response.content for each in (stop if isinstance(stop, list) else [stop]) if each):
        yield "holds a stop word"
    if calls and body.get("tool_choice") == "none":
        yield "has a call, though `tool_choice` is none"
    if calls[1:] and body.get("parallel_tool_calls") is False:
        yield "has several calls, though `parallel_tool_calls` is off"
    if response.reasoning and body.get("reasoning_format") == "none":
        yield "has its reasoning taken out, though `reasoning_format` is none"
    budget = body.get("thinking_budget_tokens", body.get("reasoning_budget_tokens"))
    if request.is_dictated and isinstance(budget, int) and 0 <= budget < len(response.reasoning) / _LONGEST_TOKEN - 2:
        yield "reasons for longer than its budget"
    if response.finish_reason == "length":
        return  # what is cut short is incomplete by right
    if not calls and body.get("tool_choice") == "required":
        yield "has no call, though `tool_choice` requires one"
    if not calls and (schema := format_of(body)) is not None and violates(response.content, schema):
        yield "does not match the schema that was asked for"
    schemas = {each["function"]["name"]: each["function"].get("parameters", {}) for each in body.get("tools", [])}
    if any(violates(call.arguments, schemas.get(call.name, False)) for call in calls):
        yield "has a call that does not match its tool's schema"


def format_of(body: dict[str, Any]) -> Any:
    wanted = body.get("response_format")
    if not isinstance(wanted, dict) or wanted.get("type") == "text":
        return body.get("json_schema")
    holder = wanted.get("json_schema", wanted)
    return holder.get("schema", {"type": "object"}) if isinstance(holder, dict) else None


def violates(text: str, schema: Any) -> bool:
    from jsonschema import Draft202012Validator as Validator  # few runs need it
    from referencing import Registry

    if (value := parsed_arguments(text)) is text:
        return True
    try:
        # With an empty registry, a `$ref` loads nothing.
        return not Validator(schema, registry=Registry(), format_checker=Validator.FORMAT_CHECKER).is_valid(value)
    except Exception:  # a scenario's schema may be no schema, which fails in many ways
        return False
