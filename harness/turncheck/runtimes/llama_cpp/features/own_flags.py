"""A scenario's own server flags, up to a reporter's whole command line.

A scenario may come from a stranger. Only flags that are listed here reach the server, each with a value of its own
form, so that none can name a file, a host or a port.
"""

import itertools
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field, field_validator

from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written, reused
from turncheck.runtimes.llama_cpp.features import adapters, slots

_NUMBER = r"-?\d{1,12}(\.\d{1,12})?(e-?\d{1,2})?"
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_,;-]{0,200}"
_SWITCHES = """
    --swa-full -kvu --kv-unified -no-kvu --no-kv-unified --cache-idle-slots --no-cache-idle-slots --context-shift
    --no-context-shift --cache-prompt --no-cache-prompt -cb --cont-batching -nocb --no-cont-batching --ignore-eos
    --reasoning-preserve --no-reasoning-preserve --prefill-assistant --no-prefill-assistant --skip-chat-parsing
    -sp --special -bs --backend-sampling --spec-default --metrics --jinja --lora-init-without-apply
    --no-spec-draft-backend-sampling
""".split()
_WITH_A_NUMBER = """
    -n --predict --n-predict --keep -ctxcp --ctx-checkpoints --swa-checkpoints -cms --checkpoint-min-step -cpent
    --checkpoint-every-n-tokens -cram --cache-ram --cache-reuse -sps --slot-prompt-similarity --sleep-idle-seconds
    --kv-unified-per-slot --reasoning-budget -s --seed --temp --temperature --top-k --top-p --min-p --typical
    --repeat-last-n --repeat-penalty --presence-penalty --frequency-penalty --dry-multiplier --dry-base --rope-scale
    --rope-freq-base --rope-freq-scale --yarn-orig-ctx --draft --draft-n --draft-max --draft-min --draft-n-min
    --draft-p-min --spec-draft-n-max --spec-draft-n-min --spec-draft-p-min --spec-synth-len --spec-ngram-size-n
    --spec-ngram-size-m --spec-ngram-min-hits --spec-ngram-simple-size-n --spec-ngram-simple-size-m
    --spec-ngram-simple-min-hits --spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match
    --spec-ngram-map-k-size-n --spec-ngram-map-k-size-m --spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m
    --spec-ngram-map-k-min-hits --spec-ngram-map-k4v-min-hits --spec-draft-n-ubatch --mtmd-batch-max-tokens
    --top-n-sigma --xtc-probability --xtc-threshold --dry-allowed-length --dry-penalty-last-n --dynatemp-range
""".split()
_WITH_A_WORD = """
    -fa --flash-attn -ctk --cache-type-k -ctv --cache-type-v -ctkd --cache-type-k-draft -ctvd --cache-type-v-draft
    --spec-type --spec-draft-sampling --rope-scaling --samplers -rea --reasoning --reasoning-format --reasoning-effort
    --reasoning-budget-message
""".split()
_VALUES = {
    **dict.fromkeys(_WITH_A_NUMBER, _NUMBER),
    **dict.fromkeys(_WITH_A_WORD, _WORD),
    "--chat-template-kwargs": r"(?s)\{.*\}",
    "--grammar": r"root ::=[^\0]*",
    "--logit-bias": r"\d{1,7}[+-]\d{1,4}",
}
# These decide how much memory the server takes when it starts.
_LARGEST = {
    **dict.fromkeys(["-c", "--ctx-size"], 1 << 20),
    **dict.fromkeys(["-np", "--parallel"], slots.MAX_SLOTS),
    **dict.fromkeys(["-b", "--batch-size"], 1 << 16),
    **dict.fromkeys(["-ub", "--ubatch-size"], 1 << 13),
}
# A generated file takes the place of the reporter's.
_STAND_INS = {
    **dict.fromkeys(["-mm", "--mmproj"], "projector"),
    **dict.fromkeys(["-md", "--model-draft", "--spec-draft-model"], "draft"),
    "--lora": "adapter",
}
_MOST_CHARACTERS = 20_000
# As sh, `env`, `export`, docker, systemd, cmd and PowerShell set a variable.
_ASSIGNMENT = re.compile(r"(?:-e=?|--env=|Environment=|\$[Ee]nv:)?([A-Z_][A-Z0-9_]*)=(.*)", re.DOTALL)
_NAME_BEFORE_A_SPACE = re.compile(r"(?:\$[Ee]nv:|(?=LLAMA_|GGML_))([A-Z0-9_]+):?")
_OF_A_FLAG = re.compile(r"LLAMA_ARG_(\w+)|LLAMA_(CHAT_TEMPLATE_KWARGS)")
# Other variables are spelt as their flags are.
_FLAGS_OF_VARIABLES = {
    "BATCH": "--batch-size",
    "UBATCH": "--ubatch-size",
    "N_PARALLEL": "--parallel",
    "CHECKPOINT_MIN_SPACING_NT": "--checkpoint-min-step",
    "CHECKPOINT_EVERY_NT": "--checkpoint-every-n-tokens",
    "ROPE_SCALING_TYPE": "--rope-scaling",
    "ENDPOINT_METRICS": "--metrics",
    "THINK": "--reasoning-format",
    "THINK_BUDGET": "--reasoning-budget",
    "SPEC_DRAFT_CACHE_TYPE_K": "--cache-type-k-draft",
    "SPEC_DRAFT_CACHE_TYPE_V": "--cache-type-v-draft",
}
_ON, _OFF = ("1", "on", "true", "enabled"), ("0", "off", "false", "disabled")
_BEFORE_NO_PROGRAM = ("--name", "-v", "--volume", "--mount", "--entrypoint", "-w", "--workdir", "cd")


@dataclass(frozen=True)
class Flag:
    name: str
    values: list[str]

    @property
    def is_passed_on(self) -> bool:
        if self.name in _SWITCHES or self.name in _STAND_INS:
            return True
        value = self.values[0] if self.values else ""
        if self.name in _LARGEST:
            return re.fullmatch(r"[1-9][0-9]{0,8}", value) is not None and int(value) <= _LARGEST[self.name]
        return self.name in _VALUES and re.fullmatch(_VALUES[self.name], value, re.ASCII) is not None

    @property
    def holds_text(self) -> bool:
        return self.name == "--chat-template-kwargs" and re.search(r':\s*"', self.values[0]) is not None

    @property
    def without_paths(self) -> list[str]:
        """Of one that is passed on."""
        if self.name in _STAND_INS:
            return [self.name, ",".join("FILE" for _ in "".join(self.values[:1]).split(","))]
        return [self.name] if self.name in _SWITCHES else [self.name, self.values[0]]

    def words(self, build: ServerBuild) -> list[str]:
        if _STAND_INS.get(self.name) == "adapter":
            count = min("".join(self.values[:1]).count(",") + 1, adapters.MAX_ADAPTERS)
            return [self.name, ",".join(build.generated(f"adapter-{number}") for number in range(count))]
        if self.name in _STAND_INS:
            return [self.name, build.generated(_STAND_INS[self.name])]
        return self.without_paths


class ServerKeys(Keys):
    flags: str = Field("", max_length=_MOST_CHARACTERS, description="llama-server's flags, or a whole command line.")
    defaults: bool = Field(False, description="Upstream's defaults for slots, RAM cache, attention and cache types.")

    @field_validator("flags", mode="before")
    @classmethod
    def _as_one_line(cls, value: object) -> object:
        is_words = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if isinstance(value, list) and is_words:
            return " ".join(each if each.startswith("-") else shlex.quote(each) for each in value)
        return value

    @field_validator("flags")
    @classmethod
    def _can_be_split(cls, line: str) -> str:
        _words(line)
        return line

    @property
    def has_upstreams_defaults(self) -> bool:
        """A whole command line means what it meant to its author."""
        return self.defaults or any(not word.startswith("-") for word in _words(self.flags)[:1])

    @property
    def left_out(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in flags_in(self.flags) if not each.is_passed_on))


class OwnFlags(Feature):
    name = "upstream's default settings"
    server_keys = ServerKeys
    quick = ("upstream-defaults",)
    deep = ("upstream-defaults@sliding", "upstream-defaults@attention")
    files = ("common/arg*", "common/common*", "*/server/server.cpp", "src/llama-kv-*")

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        kept = [each for each in flags_in(ServerKeys.of(scenario.server).flags) if each.is_passed_on]
        for each in kept:
            build.flag(each.name)
            if re.fullmatch(r"-ct[kv]d?|--cache-type-.*", each.name):
                build.flag(each.values[0])  # forks have types of their own
        return [word for each in kept for word in each.words(build)]

    def vary(self, scenario: Json, pick: Pick) -> None:
        scenario["server"]["defaults"] = True

    def ran(self, history: History) -> bool:
        return history.conditions.upstreams_defaults and reused(history)


def _words(line: str) -> list[str]:
    """As sh, cmd or PowerShell continue a line; YAML may have folded the break into a space."""
    joined = re.sub(r"(?<=\s)[\\^`](?=\s|$)", "", line.replace("\xa0", " "))
    lexer = shlex.shlex(joined, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if re.search(r"[A-Za-z]:\\|\.exe\b", joined):
        lexer.escape = ""  # Windows' paths
    try:
        return list(lexer)
    except ValueError:
        raise ValueError("a quote is not closed") from None


def flags_in(line: str) -> Iterator[Flag]:
    """Variables come first, since the server lets a flag override one."""
    words = _words(line)
    yield from (_flag_of_variable(name, value) for name, value in _variables(words))
    words = [word for word in words[_start_of_server(words) :] if not _ASSIGNMENT.fullmatch(word)]
    starts = [index for index, word in enumerate(words) if re.match(r"--?[A-Za-z]", word)]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        name, _, attached = words[start].partition("=")
        values = [attached] if attached else words[start + 1 : end]
        if name in ("-fa", "--flash-attn") and not values:
            values = ["on"]  # it was a switch once
        yield Flag(name.replace("_", "-"), values)


def _start_of_server(words: list[str]) -> int:
    """In `docker run -c 2 IMAGE ...` or `taskset -c 0 llama-server ...`, the first flags are another program's."""
    if not words or words[0].startswith("-"):
        return 0
    programs = (
        index
        for index, (before, word) in enumerate(itertools.pairwise(["", *words]))
        if re.search(r"llama-server[^/\\]*$|llama\.cpp:", word) and before not in _BEFORE_NO_PROGRAM
    )
    return next(programs, 0)


def _variables(words: list[str]) -> Iterator[tuple[str, str]]:
    for index, word in enumerate(words):
        following = [each for each in words[index + 1 : index + 3] if each != "="] or [""]
        if assigned := _ASSIGNMENT.fullmatch(word):
            name, value = assigned.groups()
        elif named := _NAME_BEFORE_A_SPACE.fullmatch(word):  # `$env:X = 1`, Compose's `X: 1`, or docker's `-e X`
            has_value = word.endswith(":") or words[index + 1 : index + 2] == ["="]
            name, value = named[1], following[0] if has_value else ""
        elif word.startswith("--env-file"):
            name, value = "--env-file", ""
        else:
            continue
        yield name, re.split("[;&]", value)[0] if not value.startswith("{") else value.rstrip(";&")


def _flag_of_variable(variable: str, value: str) -> Flag:
    """One that cannot be passed on keeps the variable's name, for the report."""
    if stem := _OF_A_FLAG.fullmatch(variable):
        key = stem[1] or stem[2]
        name = _FLAGS_OF_VARIABLES.get(key) or f"--{key.lower().replace('_', '-')}"
        if name in _SWITCHES and not name.startswith("--no-") and value not in _ON:
            name = f"--no-{name[2:]}" if value in _OFF else variable
        if (flag := Flag(name, [value])).is_passed_on:
            return flag
    return Flag(variable, [])
