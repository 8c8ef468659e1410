"""The user's own flags for llama-server: how they reach it, and those that turncheck cannot run it with."""

import fnmatch
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from turncheck.errors import BadInput
from turncheck.runtimes.llama_cpp.command_line import CommandLine, grouped

_INFO = 3  # the verbosity at which requests are logged, in builds whose help says so
_OF_A_FOLDER = re.compile(r"--(.*[-_])?(path|dir)")
_SCALED = re.compile(r"(.*):(-?[\d.]+)")  # as --lora-scaled takes a file

_CONNECTION = {
    "--host --port": "turncheck chooses the address itself",
    "--api-key --api-key-file --api-prefix --ssl-*": (
        "turncheck reaches a server that it starts by plain HTTP on loopback; start it yourself, and give its URL"
    ),
}
_ALWAYS = {
    **_CONNECTION,
    "-m --model": "turncheck sets this itself; use --model",
    "-hf -hfr -hff -hfd -hfrd -hfv -hfrv -hffv --hf-repo* --hf-file* --spec-draft-hf -mu --model-url -mmu --mmproj-url "
    "-dr --docker-repo --fim-* --embd-*-default --gpt-*-default --vision-*-default": (
        "it downloads a model; download that first, and give the file with --model"
    ),
    "--connect": "it opens a tunnel to other machines",
    "--log-disable --log-jsonl": "the checks read the server's log as plain text",
    "--log-file": "turncheck keeps each server's log in the run folder",
    "-h --help --usage --version --license -cl --cache-list --completion-bash --list-devices": (
        "with it the server prints something and ends"
    ),
}
_WITH_A_GENERATED_MODEL = {
    "--chat-template": (
        "a generated model learns a template from its file; give one with turncheck's own --chat-template, "
        "--before-template or --after-template"
    ),
}


def check(words: Sequence[str], *, is_generated: bool) -> None:
    """Before anything is built."""
    for refusal in _refusals(words, _ALWAYS | (_WITH_A_GENERATED_MODEL if is_generated else {})):
        raise BadInput(f"the server's flag {refusal}")


def verbosity(words: Sequence[str]) -> str:
    return CommandLine(words).value("-lv", "--verbosity", "--log-verbosity") or ""


def check_verbosity(words: Sequence[str], help_text: str) -> None:
    """Older builds count levels otherwise, and log requests at each."""
    level = verbosity(words)
    if f"{_INFO}: info" in help_text and level.removeprefix("-").isdecimal() and int(level) < _INFO:
        raise BadInput(f"the server's flag -lv {level}: the checks read the server's log, which needs {_INFO} or more")


def template_file(args: Sequence[str]) -> Path | None:
    """`args` are as the user gave them."""
    named = CommandLine([word for each in args for word in shlex.split(each)]).value("--chat-template-file")
    return Path(named) if named and Path(named).is_file() else None


def with_shared_paths(words: Sequence[str], share: Callable[[Path], str]) -> list[str]:
    """The server runs in another folder, or in a container, where the user's paths would mean nothing."""

    def shared(value: str) -> str:
        if os.path.isfile(value):  # noqa: PTH113  Path.is_file raises for a long text
            return share(Path(value))
        if "," in value:
            return ",".join(map(shared, value.split(",")))
        scaled = _SCALED.fullmatch(value)
        return f"{shared(scaled[1])}:{scaled[2]}" if scaled else value

    return [
        share(Path(word)) if _OF_A_FOLDER.fullmatch(flag) and os.path.isdir(word) else shared(word)  # noqa: PTH112
        for flag, word in zip(["", *words], words, strict=False)
    ]


def variables_left_out() -> list[str]:
    """They would change every scenario's server unseen, and never reach a container."""
    return sorted(name for name in os.environ if name.startswith(("LLAMA_ARG_", "LLAMA_CHAT_TEMPLATE_KWARGS")))


def why_unreachable(added: Sequence[str]) -> str | None:
    """For the flags that a script puts after turncheck's own."""
    return next(_refusals(added, _CONNECTION), None)


def _refusals(words: Sequence[str], reasons: Mapping[str, str]) -> Iterator[str]:
    for flag, *_ in grouped(words):
        name = flag.partition("=")[0]
        for patterns, reason in reasons.items():
            if any(fnmatch.fnmatchcase(name, each) for each in patterns.split()):
                yield f"{name}: {reason}"
