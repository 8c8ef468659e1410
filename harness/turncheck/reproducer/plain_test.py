"""Where a plan allows it, its test for llama.cpp's suite is plain requests and assertions, ready to be merged."""

from collections.abc import Sequence
from dataclasses import dataclass

from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.reproducer.planning import Planned
from turncheck.reproducer.standalone.plan import Plan, Step
from turncheck.reproducer.standalone.playing import CHAT
from turncheck.runtimes.llama_cpp.command_line import CommandLine
from turncheck.runtimes.llama_cpp.features.ram_cache import ROOMY

# The fields of upstream's ServerProcess, and the variables for flags that it has no field for.
_FIELDS = {
    "--model": "model_file",
    "--jinja": "jinja",
    "--threads": "n_threads",
    "--cache-type-k": "ctk",
    "--cache-type-v": "ctv",
    "--flash-attn": "fa",
    "--parallel": "n_slots",
    "--cache-ram": "cache_ram",
    "--ctx-size": "n_ctx",
    "--batch-size": "n_batch",
    "--ubatch-size": "n_ubatch",
    "--kv-unified": "kv_unified",
    "--swa-full": "swa_full",
    "--lora": "lora_files",
    "--chat-template-file": "chat_template_file",
    "--slot-save-path": "slot_save_path",
}
_VARIABLES = {
    "--device": "LLAMA_ARG_DEVICE",
    "--cache-reuse": "LLAMA_ARG_CACHE_REUSE",
    "--ctx-checkpoints": "LLAMA_ARG_CTX_CHECKPOINTS",
}
_USUAL_REPLY = 2  # characters
_PAST_THE_FIRST_TOKEN = (Code.ALONG_THE_REPLY, Code.CHOICES_DIFFER)


@dataclass(frozen=True)
class PlainTest:
    settings: list[str]  # Python statements
    asserted: dict[int, list[str]]  # the checks, by turn
    is_whole: bool  # it fails whenever the script finds the bug


def of(planned: Planned, findings: Sequence[Result]) -> PlainTest | None:
    plan = planned.plan
    flags = [each for each in plan.flags if each != ["--no-warmup"]]
    if not all(name in _FIELDS or name in _VARIABLES for name, *_ in flags) or plan.lossy or not plan.exact:
        return None
    line = CommandLine([word for each in flags for word in each])
    context = int(line.value("--ctx-size") or 0) // int(line.value("--parallel") or 1)
    if not all(_is_plain(step, planned, context) for step in plan.steps):
        return None
    asserted = {step.number: [each for each in step.checks if _can_assert(each, step, plan)] for step in plan.steps}
    shown = [each for each in findings if each.check in asserted[each.turn] and each.code not in _PAST_THE_FIRST_TOKEN]
    if findings and not shown:
        return None
    return PlainTest([_setting(*each) for each in flags], asserted, bool(findings) and len(shown) == len(findings))


def _is_plain(step: Step, planned: Planned, context: int) -> bool:
    is_special = step.concurrent or step.hang_up or step.edits or step.follow_ups or step.wait or step.expectation
    fits = step.prompt_tokens is not None and step.prompt_tokens < context
    body = planned.bodies[step.file]
    if step.route != CHAT or is_special or not fits or body.get("stream"):
        return False
    # A long reply may end early, and the limits would then have to move with it.
    return all(len(body["messages"][each["path"][1]][each["path"][2]]) <= _USUAL_REPLY for each in step.replies)


def _can_assert(check: str, step: Step, plan: Plan) -> bool:
    if check == "prefill":  # without the log, nothing shows whether the server had to give a conversation up
        is_kept = step.held_by is None or ["--cache-ram", str(ROOMY)] in plan.flags
        return step.least_cached is not None and is_kept
    if check == "state":
        return plan.is_of_a_finding or plan.exact_shifts or not plan.shifts
    return check in ("alive", "errors")


def _setting(name: str, value: str | None = None, *_: str) -> str:
    if name in _VARIABLES:
        return f"monkeypatch.setenv({_VARIABLES[name]!r}, {value!r})"
    if value is None:
        written = "True"
    elif name == "--slot-save-path":
        written = "str(tmp_path)"
    elif value.startswith("models/"):
        paths = ", ".join(f"str(FOLDER / {each!r})" for each in value.split(","))
        written = f"[{paths}]" if name == "--lora" else paths
    else:
        written = str(int(value)) if value.isdecimal() else repr(value)
    return f"server.{_FIELDS[name]} = {written}"
