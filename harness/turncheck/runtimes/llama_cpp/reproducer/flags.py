"""The server's flags and files, in a form that holds on any machine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from turncheck.errors import BadInput
from turncheck.history import History
from turncheck.runtimes.llama_cpp import command_line
from turncheck.runtimes.llama_cpp.features import long_replies, real_vocabularies
from turncheck.runtimes.llama_cpp.models import generated, parrot
from turncheck.runtimes.llama_cpp.scripted_model import TemplateModel
from turncheck.runtimes.reproducer import Json, Origin
from turncheck.system import digests, paths, redaction

_TEMPLATE = "--chat-template-file"
_VERBOSE = ["--log-verbosity", "4"]  # which shows checkpoints on newer builds, and floods the log of older ones
_DRAFTING = ["--spec-type", "draft-simple"]  # older builds use a draft model without being told to
_OLDER_NAMES = {"--spec-draft-n-max": "--draft-max", "--checkpoint-min-step": "--checkpoint-every-n-tokens"}


@dataclass
class Setup:
    flags: list[list[str]] = field(default_factory=list)  # each with its values
    files: dict[str, Path] = field(default_factory=dict)  # by their place in the reproducer
    notes: list[str] = field(default_factory=list)
    older_builds: list[Json] = field(default_factory=list)  # a flag, what their --help lacks, and what they get instead

    def take(self, file: Path, name: str | None = None) -> str:
        place = f"models/{name or file.name}"
        self.files[place] = file
        return place


class _AnyBuild(command_line.Build):
    def offers(self, text: str) -> bool:
        return True


def of_run(history: History, origin: Origin) -> Setup:
    """The flags that the run's server had. A run folder may be a stranger's, so it cannot name just any file."""
    setup = Setup()
    for name, *values in command_line.grouped(history.conditions.command)[1:]:
        if name == _VERBOSE[0]:
            continue
        if any(redaction.MASK in word for word in (name, *values)):
            setup.notes.append(f"The server also had {name.partition('=')[0]}, which is left out as a secret.")
        elif name == _TEMPLATE:
            setup.flags.append([name, setup.take(_template(values, history, origin), "template.jinja")])
        elif values and values[0].endswith(".gguf"):
            files = [_generated(each, history, origin, setup.notes) for each in values[0].split(",")]
            setup.flags.append([name, ",".join(map(setup.take, files))])
        elif any(re.match(r"(?:[\w-]+=)?[/~]", word) for word in (name, *values)):
            raise BadInput(f"the server had {name} with a path, which no other machine has; run again without it")
        else:
            setup.flags.append([name, *values])
    _spell_for_every_build(setup)
    return setup


def _spell_for_every_build(setup: Setup) -> None:
    """The flags get their newest names, since a newer build's --help may still list a name that it refuses."""
    given = {name: values for name, *values in setup.flags}
    older = dict(_OLDER_NAMES)
    for kind in given.get("--spec-type", []):
        older |= {f"--spec-{kind}-size-{size}": f"--spec-ngram-size-{size}" for size in "nm"}
    newer = {old: new for new, old in older.items()}
    setup.flags = [[newer.get(name, name), *values] for name, *values in setup.flags]
    setup.flags += [_DRAFTING] if "--model-draft" in given and "--spec-type" not in given else []
    setup.flags.append(_VERBOSE)
    for flag in setup.flags:
        if flag[0] in older:
            setup.older_builds.append({"flag": flag, "help_lacks": flag[0], "instead": [older[flag[0]], *flag[1:]]})
        elif flag in (_DRAFTING, _VERBOSE):
            lacked = "4: trace" if flag == _VERBOSE else flag[1]
            setup.older_builds.append({"flag": flag, "help_lacks": lacked, "instead": []})


def _generated(recorded: str, history: History, origin: Origin, notes: list[str]) -> Path:
    """The very file, while the cache has it. Otherwise, it is generated again."""
    scenario, name = origin.scenario, PurePath(recorded).name
    kept = paths.cache_folder("models").joinpath(*PurePath(recorded).parts[-2:])
    if kept.is_file() and kept.resolve().parent.parent == paths.cache_folder("models").resolve():
        return kept
    if scenario.part(real_vocabularies.ScenarioKeys).vocabulary:
        raise BadInput("the model with this run's vocabulary is not in the cache; give the scenario and a --target")
    family, language = scenario.model or "hybrid", history.conditions.language
    plain = generated.path(family)
    digest = origin.inputs.get("model_sha256" if family == "hybrid" else f"{family}_sha256")
    note = "The run had a model from another release of turncheck, so figures may differ from those seen."
    if digest not in (None, digests.of_file(plain)) and note not in notes:
        notes.append(note)
    if language and language.vocabulary:
        plain = parrot.path(language.vocabulary)
    elif language and not language.is_built_in and not scenario.part(long_replies.ScenarioKeys).long_replies:
        plain = TemplateModel(language, is_same_template=True).file(family)
    made = Setup()
    model = command_line.model_for(scenario, plain, [*history.conditions.command, *origin.server_args])
    made.take(model)
    command_line.cache_flags(scenario, None, _AnyBuild("", model, made.take))  # for its adapters and the like
    if (file := made.files.get(f"models/{name}")) is None:
        raise BadInput(f"the server had {name}, which turncheck did not generate and cannot include")
    return file


def _template(values: Sequence[str], history: History, origin: Origin) -> Path:
    language = history.conditions.language
    wanted = {origin.inputs.get("chat_template_sha256"), language and language.template_sha256}
    for file in map(Path, [*values, *origin.templates]):
        is_named = file.name == PurePath(values[0]).name and file.is_file()
        if is_named and ((origin.has_two_sides and file.suffix == ".jinja") or digests.of_file(file) in wanted):
            return file
    raise BadInput(f"the run's chat template, {values[0]}, is gone or changed; give the scenario and a --target")
