"""Writes llama-server's command line for a scenario, and reads from one what the server will do."""

import fnmatch
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from turncheck.errors import Unsupported
from turncheck.runtimes.llama_cpp import features
from turncheck.runtimes.llama_cpp.features import long_replies, own_flags, slots
from turncheck.runtimes.llama_cpp.models import accessories
from turncheck.runtimes.llama_cpp.models.accessories import GRID_PROJECTOR
from turncheck.runtimes.llama_cpp.models.families import FAMILIES
from turncheck.scenario.schema import Scenario

DEFAULT_BATCH = 512
# With the default cache types and attention, healthy warm and cold runs differ as much as faulty ones.
_REPEATABLE = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
# So that the log accounts for all of the cache.
_ONE_CACHE = ["--parallel", "1", "--cache-ram", "0"]
_OF_SPECULATION = re.compile(r"--spec-.*|--draft.*|-md|--model-draft")
_SHAPE_THE_REPLY = ("--logit-bias", "--grammar", "--json-schema", "--reasoning-budget", "--ignore-eos")
_FLAG = re.compile(r"--?[A-Za-z].*")
_REMOVED = re.compile(r"^(-.*?)\s+the argument has been removed(.*(?:\n +.*)*)", re.MULTILINE)
_FLAG_IN_HELP = re.compile(r"(?<![\w-])--?[a-z][\w*-]*")


@dataclass(frozen=True)
class Build:
    """What a feature may ask of the server that is about to start."""

    help: str
    model: Path | None  # None: the user's own, for which nothing can be generated
    share: Callable[[Path], str]

    def offers(self, text: str) -> bool:
        return text in _words_of(self.help)

    @property
    def is_ik(self) -> bool:
        """The fork ik_llama.cpp, which takes no 32-bit cache and crashes on `--device none`."""
        return self.offers("--run-time-repack")

    def flag(self, *names: str) -> str:
        if found := next(filter(self.offers, names), None):
            return found
        raise Unsupported(f"this build has no {names[0]}")

    def current(self, flag: str) -> list[str]:
        """A removed flag stays in the help, which names those that took its place."""
        removed = _removed_in(self.help)
        if flag not in removed:
            return [flag]
        offered = sorted(_words_of(self.help) - removed.keys())
        if successors := [name for pattern in removed[flag] for name in fnmatch.filter(offered, pattern)]:
            return successors
        raise Unsupported(f"this build no longer has {flag}")

    def generated(self, what: str) -> str:
        if self.model is None:
            raise Unsupported(f"turncheck can generate no {what} for your own model")
        if what == "projector":
            return self.share(accessories.plain_projector())
        if what == GRID_PROJECTOR:
            return self.share(accessories.grid_projector())
        if what == "self":
            return self.share(self.model)
        if what == "draft":
            return self.share(accessories.changed(self.model, [accessories.sloppy]))
        kind, _, number = what.rpartition("-")
        return self.share(accessories.adapter(self.model, int(number), is_activated=kind == "activated-adapter"))


@functools.lru_cache(maxsize=16)
def _words_of(help_text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", help_text))


@functools.lru_cache(maxsize=16)
def _removed_in(help_text: str) -> dict[str, list[str]]:
    return {
        name: _FLAG_IN_HELP.findall(advice)
        for names, advice in _REMOVED.findall(help_text)
        for name in _FLAG_IN_HELP.findall(names)
    }


def cache_flags(scenario: Scenario, context: int | None, build: Build) -> list[str]:
    """The last flag wins, so that the features' own come after turncheck's defaults."""
    wanted, layout = scenario.server, slots.ServerKeys.of(scenario.server)
    flags = [] if own_flags.ServerKeys.of(wanted).has_upstreams_defaults else [*_REPEATABLE, *_ONE_CACHE]
    if flags and build.is_ik:
        flags += ["--cache-type-k", "f16", "--cache-type-v", "f16"]
    flags += ["--ctx-size", str((context or wanted.context) * (1 if layout.unified else layout.slots))]
    if wanted.batch:
        flags += ["--batch-size", str(wanted.batch), "--ubatch-size", str(wanted.batch)]
    flags += [word for each in features.asked_by(scenario) for word in each.server_flags(scenario, build)]
    last: dict[str, list[str]] = {}  # newer builds warn of a flag that is given twice
    for flag, *values in grouped(flags):
        for name in build.current(flag):
            last.pop(name, None)  # so that it also comes after the flag's other spellings
            last[name] = values
    return [word for name, values in last.items() for word in (name, *values)]


def grouped(words: Sequence[str]) -> list[list[str]]:
    """Each flag with its values. The server reads a long flag's underscores as hyphens."""
    groups: list[list[str]] = []
    for word in words:
        if _FLAG.fullmatch(word) or not groups:
            groups.append([word.replace("_", "-") if word.startswith("--") else word])
        else:
            groups[-1].append(word)
    return groups


def without_speculation(words: Sequence[str]) -> list[str]:
    return [word for group in grouped(words) if not _OF_SPECULATION.fullmatch(group[0]) for word in group]


def model_for(scenario: Scenario, plain: Path, words: Sequence[str]) -> Path:
    """The version of a generated model that suits a scenario, given all flags that either side has."""
    changes = [accessories.talkative] if scenario.part(long_replies.ScenarioKeys).long_replies else []
    family = FAMILIES[scenario.model or "hybrid"]
    if CommandLine(words).shifts and (not family.needs_checkpoints or family.window or "--swa-full" in words):
        changes.append(accessories.shiftable)
    model = accessories.changed(plain, changes)
    if not any("draft-mtp" in word.split(",") for word in words):
        return model
    if family is not FAMILIES["hybrid"]:
        raise Unsupported("only the hybrid model has a draft head")
    return accessories.with_draft_head(model)


@dataclass(frozen=True)
class CommandLine:
    words: Sequence[str]

    def value(self, *names: str) -> str | None:
        given = [group[1] for group in grouped(self.words) if group[0] in names and group[1:]]
        return given[-1] if given else None

    @property
    def has_ram_cache(self) -> bool:
        return self.value("--cache-ram", "-cram") != "0"

    @property
    def has_one_cache(self) -> bool:
        return self.value("--parallel", "-np") == "1" and not self.has_ram_cache

    @property
    def is_lossy(self) -> bool:
        types = self.value("--cache-type-k", "-ctk"), self.value("--cache-type-v", "-ctv")
        return types != ("f32", "f32") or self.value("--flash-attn", "-fa") != "off"

    @property
    def shifts(self) -> bool:
        return any(
            flag == "--context-shift" or (flag == "--cache-reuse" and values[:1] != ["0"])
            for flag, *values in grouped(self.words)
        )

    @property
    def samples_plainly(self) -> bool:
        return not any(
            flag.startswith(_SHAPE_THE_REPLY) or flag in ("-l", "-j", "-jf") for flag, *_ in grouped(self.words)
        )

    @property
    def batch(self) -> int:
        sizes = [self.value("--ubatch-size", "-ub") or str(DEFAULT_BATCH), self.value("--batch-size", "-b") or ""]
        return min((int(each) for each in sizes if each.isdecimal() and int(each)), default=DEFAULT_BATCH)
