"""llama-server as a runtime: its models, what a run on it covers, and the server that each scenario gets."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from turncheck.builds.recipe import Recipe, shipped_recipe
from turncheck.errors import BadInput, BrokenEnvironment, CannotLoad, DidNotStart
from turncheck.history import ColdRun, Conditions, History
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.runtimes import cold_runs, sanitizer_log
from turncheck.runtimes.base import Runtime, Server
from turncheck.runtimes.llama_cpp import features, launcher, log_level, server_args
from turncheck.runtimes.llama_cpp.command_line import CommandLine
from turncheck.runtimes.llama_cpp.features import own_flags
from turncheck.runtimes.llama_cpp.features.long_sessions import LongSessions
from turncheck.runtimes.llama_cpp.features.other_apis import OtherApis
from turncheck.runtimes.llama_cpp.features.slots import Slots
from turncheck.runtimes.llama_cpp.launcher import Loaded
from turncheck.runtimes.llama_cpp.log_parser import LlamaCppLogParser
from turncheck.runtimes.llama_cpp.model_selection import ModelSelector
from turncheck.runtimes.llama_cpp.models import families, generated
from turncheck.runtimes.llama_cpp.reproducer.kit import LlamaKit
from turncheck.runtimes.llama_cpp.server import LlamaServer
from turncheck.runtimes.llama_cpp.templates import reply_syntax
from turncheck.runtimes.llama_cpp.templates.files import as_jinja, name_in_tree
from turncheck.runtimes.llama_cpp.templates.survey import LlamaTemplates
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.runtimes.target import Target
from turncheck.scenario.schema import FAMILIES, Ability, Family, Scenario, ServerSettings, Step
from turncheck.settings import DEFAULT_GENERATE, Settings
from turncheck.system import digests, machine, progress

_LOADED_BY_ALL = ("hybrid", "recurrent", "attention")
_PLAIN = Scenario(version=1, server=ServerSettings(context=launcher.SMALL_CONTEXT), steps=[Step(user="")])


class LlamaCpp(Runtime):
    name = "llama.cpp"
    executable = "llama-server"
    published = UPSTREAM
    scenario_folder = "."
    generates = DEFAULT_GENERATE
    log_parser = LlamaCppLogParser
    reproducer = LlamaKit()
    library_prefixes = ("libllama", "libggml", "libmtmd")
    report_folder = "reports"
    cache_code = (
        *(f"*/server/server-{name}*" for name in ("context", "slot", "task", "common", "chat")),
        *(f"src/llama-{name}*" for name in ("kv-", "memory", "context", "batch", "io.")),
        "examples/server/server.cpp",  # the whole server, in older trees and in forks
        "common/speculative*",
        "common/ngram*",
        # A conversation passes through these as well.
        *("common/chat*", "common/parsers/*", "common/peg-parser*", "common/jinja/*", "common/json-schema*"),
        *("common/sampling*", "common/reasoning*", "src/llama-grammar*", "*/server/server-schema*"),
    )
    variables = ("GGML_*",)
    has_tokenizer = True
    abilities = frozenset(get_args(Ability))
    features = features.FEATURES

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._models: dict[str, Path] = {}
        self._launcher = launcher.Launcher(self)
        self._pieces: dict[tuple[Target, Path], dict[int, str]] = {}
        self._cold_runs: dict[tuple[Target, tuple[str, ...]], dict[tuple[str, str], ColdRun]] = {}
        self._selector = ModelSelector(settings)
        self._log_levels = log_level.LogLevels()
        self._attached = False
        self._config_files: set[str] = set()

    def recipe(self) -> Recipe:
        recipe = shipped_recipe("llama-cpp", "../build/bin/llama-server", self.executable, self.settings)
        return replace(recipe, costs={"*/models/*": 0.2, "common/*": 3, "tools/server/*": 4})

    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        settings = self.settings
        self._attached = any(attached)
        if all(attached):
            if settings.chat_template or self.server_args:
                raise BadInput("--chat-template and --server-arg cannot change a server that already runs")
            return {"model": "the attached server's"}
        if self._attached and not settings.model:
            raise BadInput("one side is a URL, so give the other side the same model with --model FILE")
        server_args.check(self.server_args, is_generated=not settings.model)
        if names := server_args.variables_left_out():
            progress.say(f"Warning: the server does not get {', '.join(names)}; give its flags with --server-arg.")
        if settings.model is None:
            self._models = {family: generated.path(family) for family in FAMILIES}
            inputs = {f"{name}_sha256": digests.of_file(path) for name, path in self._models.items()}
            inputs = {"model": "generated", "model_sha256": inputs.pop("hybrid_sha256"), **inputs}
        elif (own := Path(settings.model).expanduser()).is_file():
            self._models = dict.fromkeys(families.FAMILIES, own)
            inputs = {"model": settings.model, "model_sha256": digests.of_file(own)}
        else:
            raise BadInput(f"--model {settings.model}: no such file")
        if settings.chat_template:
            inputs["chat_template_sha256"] = digests.of_file(as_jinja(settings.chat_template))
        return inputs

    def templates(self) -> LlamaTemplates:
        return LlamaTemplates(self.starter)

    def families(self, attached: bool) -> tuple[Family, ...]:
        return () if attached or self.settings.model else tuple(families.FAMILIES)

    def features_in(self, history: History) -> set[str]:
        """A server with several slots chooses among them for each request, also where one serves them all."""
        command = history.conditions.command
        has_slots = command and CommandLine(command).value("--parallel", "-np") != "1"
        return super().features_in(history) | ({Slots.name} if has_slots else set())

    def not_covered(self, scenarios: Sequence[Scenario]) -> list[str]:
        if self._attached:
            return ["other models and settings than the attached server's"]
        used = {each.model or "hybrid" for each in scenarios}
        unused = [each for each in families.FAMILIES if each not in used]
        gaps = ["other models"] if self.settings.model else [f"{each} models" for each in unused if each in FAMILIES]
        if rare := [each for each in unused if each not in FAMILIES and not self.settings.model]:
            gaps.append(f"rarer kinds of cache ({', '.join(rare)})")
        gaps += [f"the server's own defaults, since it read {each}" for each in sorted(self._config_files)]
        if left_out := [flag for each in scenarios for flag in own_flags.ServerKeys.of(each.server).left_out]:
            gaps.append(f"the scenarios' {', '.join(dict.fromkeys(left_out))}, which turncheck does not pass on")
        if names := server_args.variables_left_out():
            gaps.append(f"your {', '.join(names)}, which turncheck does not pass on")
        return [*gaps, "GPUs"]

    def workers(self) -> int:
        if self.settings.model or self._attached:
            return 1
        # One more than there are cores, since each spends some of its time waiting for a server to start.
        return self.settings.workers or min(machine.cores() + 1, 8)

    @contextlib.contextmanager
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> Iterator[Server]:
        log = folder / "server.log"
        if target.kind == "url":
            client = Client(target.value, self.settings.timeout, key=os.environ.get(KEY_VARIABLE))
            if not (props := client.ask("/props", timeout=30)):
                raise BrokenEnvironment(f"no llama-server answers at {target.value}/props; is --runtime right?")
            server = LlamaServer(client, Conditions(context=launcher.context_in(props), fresh=False), None, log)
            server.model_name = self.settings.model
            if target.cold and target not in self.cold_runs:
                body = {"model": server.model_name} if server.model_name else {}
                body |= cold_runs.logprobs_fields(server.ask, body)
                self.cold_runs[target] = self.second_server(target, server, body)
            server.cold = self.cold_runs.get(target)
            with server.following(target.log):
                yield server
            return

        with self._serve_own(target, scenario, log) as server:
            yield server

    def loads_from_source(self, path: str) -> bool:
        return name_in_tree(path) is not None

    def follow(self, target: Target, first: History) -> None:
        if first.conditions.language:
            self._selector.follow(target, first.conditions.language)

    def starter(self, target: Target, template: Path | None, log: Path) -> reply_syntax.Start:
        """For questions about a template or a build, on a model of the caller's. Their lines are not counted."""
        target = replace(target, counters=None)

        @contextlib.contextmanager
        def start(model: Path, flags: Sequence[str]) -> Iterator[Client]:
            with self._launcher.start(target, _PLAIN, Loaded(model, template), log, flags) as started:
                yield started.client

        return start

    @contextlib.contextmanager
    def _serve_own(self, target: Target, scenario: Scenario, log: Path) -> Iterator[LlamaServer]:
        selection = self._selector.select(
            target, scenario, lambda file: self.starter(target, file, log.with_name("template.log"))
        )
        family = scenario.model or "hybrid"
        loaded = Loaded(
            (selection.scripted and selection.scripted.file(family)) or self._model(family), selection.template
        )

        @contextlib.contextmanager
        def cold_server(name: str, flags: Sequence[str]) -> Iterator[Client]:
            own_log = log.with_name(f"{name}.log")
            with self._launcher.start(target, scenario, loaded, own_log, flags, is_cold=True) as started:
                yield started.client

        asked = {type(each) for each in features.asked_by(scenario)}
        with contextlib.ExitStack() as stack:
            try:
                started = stack.enter_context(self._launcher.start(target, scenario, loaded, log, self._level(target)))
            except DidNotStart as error:
                # Older builds lack the newer architectures, and ignore a setting that the sliding model needs.
                if error.while_loading and (scenario.model or "hybrid") not in _LOADED_BY_ALL:
                    raise CannotLoad(str(scenario.model), error) from None
                raise
            configured = self._note_config_files(log)
            known = launcher.conditions_of(self, scenario, selection, started, is_configured=configured)
            known.sanitizers = sanitizer_log.sanitizers_of(target, started.command, started.running.arguments())
            server = LlamaServer(started.client, known, started.running, log)
            server.has_features, server.scripted = True, selection.scripted
            if selection.scripted:
                selection.scripted.served_by(started.client)
            server.slot_folder = started.slot_folder
            server.shows_prompts = OtherApis in asked and server.conditions.generated
            server.measures_memory = LongSessions in asked
            server.cold_server = cold_server
            server.twin_server = lambda: self._serve_own(target, scenario, log.with_name("twin.log"))
            server.known_pieces = self._pieces.setdefault((target, loaded.model), {})
            if not known.sanitizers:  # a cold run that is not repeated would not repeat its reports
                server.known_cold_runs = self._cold_runs.setdefault((target, tuple(started.command)), {})
            with server.following(log):
                yield server

    def _level(self, target: Target) -> tuple[str, ...]:
        if server_args.verbosity(self.server_args):
            return ()
        uncounted = replace(target, counters=None)  # no check judges what runs there
        return self._log_levels.flags_for(target, generated.path("hybrid"), partial(self.starter, uncounted, None))

    def _note_config_files(self, log: Path) -> bool:
        """Returns whether the server read any."""
        configured = launcher.config_files_in(log)
        for each in set(configured) - self._config_files:
            self._config_files.add(each)
            progress.say(f"Warning: the server takes settings from {each}, which can change the verdict.")
        return bool(configured)

    def _model(self, family: Family) -> Path:
        if family not in self._models:
            self._models[family] = generated.path(family)
        return self._models[family]
