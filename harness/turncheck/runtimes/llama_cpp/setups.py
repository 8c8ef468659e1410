"""How somebody else's llama-server was set up, as the keys of a scenario."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from turncheck.runtimes.llama_cpp.command_line import CommandLine
from turncheck.runtimes.llama_cpp.features import own_flags, slots
from turncheck.runtimes.llama_cpp.models.script import CHAT_TEMPLATE
from turncheck.runtimes.llama_cpp.templates.files import MAX_TEMPLATE_BYTES
from turncheck.runtimes.templates import Setup

# The program or its image, and then a flag.
COMMAND = re.compile(r"""(?:llama-server[\w.-]*|llama\.cpp:[\w.-]+)["']?\s+--?[a-z]""")
_AUTOMATIC_SLOTS = 4  # with no `--parallel`; they then share one cache
_LARGEST_CONTEXT, _BYTES_IN_A_TOKEN = 1 << 20, 4
_OF_THE_MODEL = ("-m", "--model", "-hf", "-hfr", "--hf-repo", "-a", "--alias")
# These bear on nothing that a scenario shows, or turncheck sets its own.
_OF_THE_MACHINE = """--host --port -ngl --gpu-layers --n-gpu-layers -t --threads -tb --threads-batch --api-key --no-mmap
    --mlock -v -lv --verbose --log-verbosity --slot-save-path --slots --no-webui --no-warmup""".split()
_FAMILIES = {
    "hybrid": r"qwen-?3[._]?[5-9](?!b)|qwen3.*next|granite.*-h-|nemotron|jamba|falcon-?h1|lfm2|kimi-linear|^hybrid",
    "sliding": r"gemma|gpt-?oss|^sliding",
    "recurrent": r"mamba|rwkv|^recurrent",
    "attention": r"llama-?\d|tinyllama|[md]\w+stral|qwen-?[23]|glm|smollm|phi-?[34]|deepseek-?(?:r1|v[23])|^attention",
}


def family_of(model: str) -> str | None:
    """A guess by its name, since a server does not tell its architecture."""
    name = PureWindowsPath(model).name.lower()  # it splits at either slash
    return next((family for family, words in _FAMILIES.items() if re.search(words, name)), None)


def of_server(props: Mapping[str, Any]) -> Setup:
    count, template = props.get("total_slots"), props.get("chat_template_tool_use") or props.get("chat_template")
    is_other = isinstance(template, str) and template.strip() != CHAT_TEMPLATE.read_text(encoding="utf-8").strip()
    setup = Setup(family=family_of(str(props.get("model_path"))))
    if isinstance(count, int):
        setup.slots = max(1, min(count, slots.MAX_SLOTS))
    setup.template = template if is_other and 0 < len(str(template)) <= MAX_TEMPLATE_BYTES else None
    setup.left_out = ["the server's cache flags, which it does not tell, so that a replay has the defaults"]
    return setup


def of_command_line(line: str, *, with_text: bool) -> Setup | None:
    """None unless it starts a server. Only what a scenario may pass on is kept, and so no path and no key."""
    try:
        flags = list(own_flags.flags_in(line))
    except ValueError:
        return None
    if any(each.name in ("--version", "--help", "-h", "--list-devices") for each in flags):
        return None
    kept = [each for each in flags if each.is_passed_on and (with_text or not each.holds_text)]
    models = [family_of(each.values[0]) for each in flags if each.name in _OF_THE_MODEL and each.values]
    others = [each.name for each in flags if each not in kept and each.name not in (*_OF_THE_MODEL, *_OF_THE_MACHINE)]
    return Setup(
        flags=[word for each in kept for word in each.without_paths],
        family=next(filter(None, models), None),
        left_out=[f"the server's {', '.join(dict.fromkeys(others))}"] if others else [],
    )


def keys(setup: Setup, longest: int, least_slots: int) -> dict[str, Any]:
    """`longest` is that request's size in bytes, which are a generated model's tokens."""
    context = min(_LARGEST_CONTEXT, 1 << max(13, longest.bit_length()))
    if setup.slots:
        count = max(setup.slots, least_slots)
        is_shared = count == _AUTOMATIC_SLOTS  # other chats then need room beside the longest
        server = {"context": min(_LARGEST_CONTEXT, context << is_shared), "slots": count, "unified": is_shared}
        server["ram_cache"] = True
    else:
        server = _of_flags(setup.flags, context, longest, least_slots)
    found = {"model": setup.family, "server": {key: value for key, value in server.items() if value}}
    return {key: value for key, value in (found | {"chat_template": setup.template} | setup.own).items() if value}


def _of_flags(flags: list[str], context: int, longest: int, least_slots: int) -> dict[str, Any]:
    """What a report leaves unsaid is upstream's default."""
    line = CommandLine(flags)
    count, size = int(line.value("-np", "--parallel") or 0), int(line.value("-c", "--ctx-size") or 0)
    if not count and least_slots > _AUTOMATIC_SLOTS:
        count, flags = least_slots, [*flags, "--parallel", str(least_slots)]
    context = min(_LARGEST_CONTEXT, context * (count or 1))
    if longest // _BYTES_IN_A_TOKEN < size // (count or 1) <= longest:  # it fitted the reporter's, and would not here
        flags = [*flags, "--ctx-size", str(context)]
    return {"context": context, "defaults": True, "flags": shlex.join(flags)}
