"""The server's flags and files, in a form that holds on any machine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from turncheck.errors import BadInput
from turncheck.history import History
from turncheck.runtimes.llama_cpp import command_line
from turncheck.runtimes.llama_cpp.features import long_replies, real_vocabularies
from turncheck.runtimes.llama_cpp.models import generated
from turncheck.runtimes.llama_cpp.scripted_model import InLanguage
from turncheck.scenario.schema import Scenario
from turncheck.store.record import CaseRecord
from turncheck.system import digests, paths, redaction

_TEMPLATE = "--chat-template-file"
_ALWAYS = ["--jinja", "--no-warmup", "--threads", "1", "--device", "none"]


@dataclass
class Launching:
    flags: list[list[str]] = field(default_factory=list)  # each with its values
    files: dict[str, Path] = field(default_factory=dict)  # by their place in the reproducer
    notes: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return [word for group in self.flags for word in group]

    def take(self, file: Path, name: str | None = None) -> str:
        place = f"models/{name or file.name}"
        self.files[place] = file
        return place


class _NewestBuild(command_line.Build):
    """It has every flag under its newest name. The script finds the names that an older one has."""

    def offers(self, text: str) -> bool:
        return True

    @property
    def is_ik(self) -> bool:
        return False


def of_scenario(scenario: Scenario, plain: Path | None = None, more_words: Sequence[str] = ()) -> Launching:
    launching, plain = Launching(), plain or generated.path(scenario.model or "hybrid")
    named = command_line.cache_flags(scenario, None, _NewestBuild("", plain, str))
    model = command_line.model_for(scenario, plain, [*named, *more_words])
    flags = command_line.cache_flags(scenario, None, _NewestBuild("", model, launching.take))
    launching.flags = command_line.grouped(["--model", launching.take(model), *_ALWAYS, *flags])
    return launching


def of_run(scenario: Scenario, history: History, case: CaseRecord) -> Launching:
    """The flags that the run's server had. A run folder may be a stranger's, so it cannot name just any file."""
    launching, groups = Launching(), command_line.grouped(history.conditions.command)[1:]
    for name, *values in groups:
        if name == "--log-verbosity":  # the script chooses it for each build
            continue
        if any(redaction.MASK in word for word in (name, *values)):
            launching.notes.append(f"The server also had {name.partition('=')[0]}, which is left out as a secret.")
        elif name == _TEMPLATE:
            launching.flags.append([name, launching.take(_template(values, history, case), "template.jinja")])
        elif values and values[0].endswith(".gguf"):
            files = [_generated(each, scenario, history, case, launching.notes) for each in values[0].split(",")]
            launching.flags.append([name, ",".join(map(launching.take, files))])
        elif any(re.match(r"(?:[\w-]+=)?[/~]", word) for word in (name, *values)):
            raise BadInput(f"the server had {name} with a path, which no other machine has; run again without it")
        else:
            launching.flags.append([name, *values])
    return launching


def _generated(recorded: str, scenario: Scenario, history: History, case: CaseRecord, notes: list[str]) -> Path:
    """The very file, while the cache has it. Otherwise, it is generated again."""
    kept = paths.cache_folder("models").joinpath(*PurePath(recorded).parts[-2:])
    if kept.is_file() and kept.resolve().parent.parent == paths.cache_folder("models").resolve():
        return kept
    if scenario.part(real_vocabularies.Scenario).vocabulary:
        raise BadInput("the model with this run's vocabulary is not in the cache; give the scenario and a --target")
    family, language = scenario.model or "hybrid", history.conditions.language
    plain = generated.path(family)
    digest = case.inputs.get("model_sha256" if family == "hybrid" else f"{family}_sha256")
    note = "The run had a model from another release of turncheck, so figures may differ from those seen."
    if digest not in (None, digests.of_file(plain)) and note not in notes:
        notes.append(note)
    if language and not language.is_built_in and not scenario.part(long_replies.Scenario).long_replies:
        plain = InLanguage(language, is_same_template=True).model(family)
    both_sides = [word for side in case.sides.values() for each in side.server_args for word in each.split()]
    made = of_scenario(scenario, plain, [*history.conditions.command, *both_sides]).files
    if (file := made.get(f"models/{PurePath(recorded).name}")) is None:
        raise BadInput(f"the server had {PurePath(recorded).name}, which turncheck did not generate and cannot include")
    return file


def _template(values: Sequence[str], history: History, case: CaseRecord) -> Path:
    language = history.conditions.language
    wanted = {case.inputs.get("chat_template_sha256"), language and language.template_sha256}
    own = [side.chat_template for side in case.sides.values() if side.chat_template]
    shared = [each for flag in case.flags if (each := flag.removeprefix("--chat-template=")) and each[0] != "-"]
    for file in map(Path, [*values, *own, *shared]):
        # The changed side's template has no digest in the record.
        is_of_a_side = "after" in case.sides and file.suffix == ".jinja"
        is_named = file.name == PurePath(values[0]).name and file.is_file()
        if is_named and (is_of_a_side or digests.of_file(file) in wanted):
            return file
    raise BadInput(f"the run's chat template, {values[0]}, is gone or changed; give the scenario and a --target")
