"""Where a run's records may hold secrets. Verdicts are worked out from the masked records, so names and codes stay."""

from typing import Any

from turncheck.system import redaction

_COMMANDS = {"command", "flags", "server_args"}
# Others' words, which are shown as evidence.
_QUOTED = {
    "message",
    "quoted",
    "error",
    "line",
    "last_words",
    "unmarked_reports",
    "other_lines",
    "missing",
    "malformed",
    "notes",
    "problem",
    "stream_problem",
    "over_chat",
    "made",
}
_DESCRIBING = {
    "target",
    "cold",
    "source",
    "inputs",
    "description",
    "skipped",
    "not_run",
    "not_covered",
    "found",
    "text",
}
_CODES = {
    "sanitizer",
    "sanitizers",
    "intent",
    "after",
    "kind",
    "api",
    "expects",
    "ended",
    "finish_reason",
    "slot_action",
    "slot_steps",
    "role",
    "runtime",
    "scenario",
}
_NUMBERS = {"tokens", "pieces", "generated_ids", "generated_logprobs", "top_logprobs", "features"}


def masked_record(data: dict[str, Any]) -> dict[str, Any]:
    def visit(key: str, value: Any) -> Any:
        if key in ("must_fix", "exercised"):  # their keys are names
            return value
        if key in _COMMANDS:
            return redaction.masked_command(value)
        if key in _QUOTED | _DESCRIBING:
            return redaction.in_strings(value)
        if isinstance(value, dict):
            return {name: visit(name, each) for name, each in value.items()}
        return [visit(key, each) for each in value] if isinstance(value, list) else value

    return dict(visit("", data))


def masked_history(data: dict[str, Any]) -> dict[str, Any]:
    def visit(key: str, value: Any) -> Any:
        if key in _CODES | _NUMBERS:
            return value
        if key in _COMMANDS:
            return redaction.masked_command(value)
        if key in _QUOTED or (key == "body" and isinstance(value, str)):  # a response as it came
            return redaction.in_strings(value)
        if isinstance(value, dict) and key != "body":
            return {name: visit(name, each) for name, each in value.items()}
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return [visit(key, each) for each in value]
        return redaction.in_strings(value, redaction.numbered)

    shown = dict(visit("", data))
    if any(masked["request"] != turn["request"] for masked, turn in zip(shown["turns"], data["turns"], strict=True)):
        # The tokens would spell out what was masked. Their digests still tell whether two prompts are equal.
        for tokens in filter(None, (turn["prompt"]["tokens"] for turn in shown["turns"])):
            tokens |= {"base": 0, "kept": 0, "added": []}
        shown["pieces"] = {}
    return shown
