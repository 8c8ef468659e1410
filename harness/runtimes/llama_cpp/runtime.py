"""Builds, starts and attaches to llama-server."""

import contextlib
import glob
import os
import re
import signal
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from harness import features
from harness.build.recipe import Recipe, shipped_recipe
from harness.display import progress
from harness.errors import BadInput, BrokenEnvironment, CannotLoad, DidNotStart
from harness.features import own_flags
from harness.features.long_sessions import LongSessions
from harness.features.other_apis import OtherApis
from harness.features.slot_files import SlotFiles
from harness.history import ColdRun, Conditions, History
from harness.host import containers, machine, program
from harness.models import families, generated
from harness.reading import documents
from harness.runtimes.base import Runtime, Server
from harness.runtimes.launch import Launch, on_a_free_port, wait_until_ready
from harness.runtimes.llama_cpp import command_line, config_files
from harness.runtimes.llama_cpp.casting import Cast, Casting
from harness.runtimes.llama_cpp.command_line import Build, CommandLine
from harness.runtimes.llama_cpp.pasted import Assembler
from harness.runtimes.llama_cpp.server import LlamaServer
from harness.runtimes.target import Target
from harness.scenario.schema import FAMILIES, Ability, Family, Scenario, ServerSettings, Step
from harness.settings import DEFAULT_GENERATE, DEFAULT_TIMEOUT, QUICK_TIMEOUT, Settings
from harness.storage import digests
from harness.templates import learning
from harness.wire.client import KEY_VARIABLE, Client

_SMALL_CONTEXT = 16384
_LOADED_BY_ALL = ("hybrid", "recurrent", "attention")
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGFPE, signal.SIGBUS)
_OWN_FLAGS = {"--port": "", "--host": "", "-m": "; use --model", "--model": "; use --model", "--api-key": ""}
_PLAIN = Scenario(version=1, server=ServerSettings(context=_SMALL_CONTEXT), steps=[Step(user="")])
_Files = tuple[Path, Path | None]  # a model and a template


class _Started(NamedTuple):
    client: Client
    running: program.Program
    command: list[str]  # less what differs with each start
    slot_folder: Path | None


class LlamaCpp(Runtime):
    name = "llama.cpp"
    executable = "llama-server"
    repository = "https://github.com/ggml-org/llama.cpp"
    scenario_folder = "."
    generates = DEFAULT_GENERATE
    assembler = Assembler
    library_prefixes = ("libllama", "libggml", "libmtmd")
    report_folder = "reports"
    cache_code = (
        *(f"*/server/server-{name}*" for name in ("context", "slot", "task", "common", "chat")),
        *(f"src/llama-{name}*" for name in ("kv-", "memory", "context", "batch", "io.")),
        "examples/server/server.cpp",  # the whole server, in older trees and in forks
        "common/speculative*",
    )
    has_tokenizer = True
    abilities = frozenset(get_args(Ability))
    features = features.FEATURES

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._models: dict[str, Path] = {}
        self._help: dict[Target, str] = {}
        self._pieces: dict[tuple[Target, Path], dict[int, str]] = {}
        self._cold_runs: dict[tuple[Target, tuple[str, ...]], dict[tuple[str, str], ColdRun]] = {}
        self._casting = Casting(settings)
        self._attached = False
        self._config_files: set[str] = set()

    def recipe(self) -> Recipe:
        return shipped_recipe("llama-cpp", "../build/bin/llama-server", self.executable, self.settings)

    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        settings = self.settings
        self._attached = any(attached)
        if all(attached):
            if settings.chat_template or self.server_args:
                raise BadInput("--chat-template and --server-arg cannot change a server that already runs")
            return {"model": "the attached server's"}
        if self._attached and not settings.model:
            raise BadInput("one side is a URL, so give the other side the same model with --model FILE")
        for flag in _OWN_FLAGS.keys() & set(self.server_args):
            raise BadInput(f"--server-arg {flag}: turncheck sets this itself{_OWN_FLAGS[flag]}")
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
            documents.read_text(settings.chat_template)
            inputs["chat_template_sha256"] = digests.of_file(settings.chat_template)
        return inputs

    def families(self, attached: bool) -> tuple[Family, ...]:
        return () if attached or self.settings.model else tuple(families.FAMILIES)

    def not_covered(self, played: Sequence[Scenario]) -> list[str]:
        if self._attached:
            return ["other models and settings than the attached server's"]
        used = {each.model or "hybrid" for each in played}
        unused = [each for each in families.FAMILIES if each not in used]
        gaps = ["other models"] if self.settings.model else [f"{each} models" for each in unused if each in FAMILIES]
        if rare := [each for each in unused if each not in FAMILIES and not self.settings.model]:
            gaps.append(f"rarer kinds of cache ({', '.join(rare)})")
        gaps += [f"the server's own defaults, since it read {each}" for each in sorted(self._config_files)]
        if left_out := [flag for each in played for flag in own_flags.Server.of(each.server).left_out]:
            gaps.append(f"the scenarios' {', '.join(dict.fromkeys(left_out))}, which turncheck does not pass on")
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
            server = LlamaServer(client, Conditions(context=_context(props), fresh=False), None, log)
            server.model_name = self.settings.model
            with server.following(target.log):
                yield server
            return

        with self._serve_own(target, scenario, log) as server:
            yield server

    def follow(self, target: Target, first: History) -> None:
        if first.conditions.language:
            self._casting.follow(target, first.conditions.language)

    def starter(self, target: Target, template: Path, log: Path) -> learning.Start:
        """For questions about a template, on a model of the caller's."""

        @contextlib.contextmanager
        def start(model: Path, flags: Sequence[str]) -> Iterator[Client]:
            with self._start(target, _PLAIN, (model, template), log, flags) as started:
                yield started.client

        return start

    @contextlib.contextmanager
    def _serve_own(self, target: Target, scenario: Scenario, log: Path) -> Iterator[LlamaServer]:
        cast = self._casting.cast(
            target, scenario, lambda file: self.starter(target, file, log.with_name("template.log"))
        )
        family = scenario.model or "hybrid"
        loaded = (cast.voice and cast.voice.model(family)) or self._model(family), cast.template

        @contextlib.contextmanager
        def cold_server(name: str, flags: Sequence[str]) -> Iterator[Client]:
            with self._start(target, scenario, loaded, log.with_name(f"{name}.log"), flags) as started:
                yield started.client

        asked = {type(each) for each in features.asked_by(scenario)}
        with contextlib.ExitStack() as stack:
            try:
                client, running, command, slot_folder = stack.enter_context(
                    self._start(target, scenario, loaded, log, None)
                )
            except DidNotStart as error:
                # Older builds lack the newer architectures, and ignore a setting that the sliding model needs.
                if error.while_loading and (scenario.model or "hybrid") not in _LOADED_BY_ALL:
                    raise CannotLoad(str(scenario.model), error) from None
                raise
            conditions = self._conditions(scenario, cast, command, client.ask("/props"), log)
            real = CommandLine([*command, *running.arguments()])
            conditions.lossy, conditions.shifts = real.is_lossy, real.shifts
            conditions.plain_sampling = conditions.plain_sampling and real.samples_plainly
            server = LlamaServer(client, conditions, running, log)
            server.has_features, server.voice = True, cast.voice
            server.slot_folder = slot_folder
            server.shows_prompts = OtherApis in asked and server.conditions.generated
            server.measures_memory = LongSessions in asked
            server.cold_server = cold_server
            server.twin_server = lambda: self._serve_own(target, scenario, log.with_name("twin.log"))
            server.known_pieces = self._pieces.setdefault((target, loaded[0]), {})
            server.known_cold_runs = self._cold_runs.setdefault((target, tuple(command)), {})
            with server.following(log):
                yield server

    def _conditions(
        self, scenario: Scenario, cast: Cast, command: list[str], props: dict[str, Any], log: Path
    ) -> Conditions:
        configured = config_files.read_by_server(log)
        for each in set(configured) - self._config_files:
            self._config_files.add(each)
            progress.say(f"Warning: the server takes settings from {each}, which can change the verdict.")
        line, own = CommandLine(command), own_flags.Server.of(scenario.server)
        family = None if self.settings.model else families.FAMILIES[scenario.model or "hybrid"]
        is_as_written = not self.server_args and not configured
        keeps_all = family is not None and family.window is not None and "--swa-full" in command
        return Conditions(
            context=_context(props),
            generated=family is not None,
            scripted=cast.voice is not None and not own.flags,
            language=cast.voice and cast.voice.language,
            exact=family is not None and is_as_written and not own.flags,
            needs_checkpoints=family and (None if keeps_all else family.needs_checkpoints),
            one_cache=line.has_one_cache and is_as_written,
            ram_cache=line.has_ram_cache and not configured,
            exact_shifts=family is not None and family.shifts_exactly and line.shifts,
            plain_sampling=_samples_plainly(props),
            upstreams_defaults=own.has_upstreams_defaults,
            batch=line.batch,
            window=family.window if family else None,
            command=command,
        )

    @contextlib.contextmanager
    def _start(
        self, target: Target, scenario: Scenario, loaded: _Files, log: Path, cold_flags: Sequence[str] | None
    ) -> Iterator[_Started]:
        """With `cold_flags`, a server for cold runs."""
        launch, asked = Launch(target, self.executable), {type(each) for each in features.asked_by(scenario)}
        own_env = config_files.WITHOUT_THE_USERS | ({"LLAMA_SERVER_SLOTS_DEBUG": "1"} if OtherApis in asked else {})
        env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")} | own_env
        flags = self._flags(launch, scenario, loaded, env)
        flags = flags if cold_flags is None else [*command_line.without_speculation(flags), *cold_flags]
        command = [*launch.entry_point(), *flags]
        # The name proves that whatever answers on the port is this process.
        alias = f"turncheck-{uuid.uuid4().hex[:8]}"
        with contextlib.ExitStack() as stack:
            own = ["--host", launch.address, "--alias", alias]
            slot_folder = None
            if SlotFiles in asked:
                slot_folder, as_it_sees_it = launch.writable(stack)
                own += ["--slot-save-path", as_it_sees_it]

            def start_on(port: int) -> tuple[Client, program.Program]:
                access = containers.Access(port=port, env=own_env)
                client = Client(f"http://127.0.0.1:{port}", self._timeout(scenario))
                patience = max(client.timeout, 120)
                with contextlib.ExitStack() as attempt:
                    running = attempt.enter_context(
                        launch.start([*command, *own, "--port", str(port)], log, env, access)
                    )
                    wait_until_ready(running, lambda: _is_serving(client, alias), log, patience)
                    stack.push(attempt.pop_all())
                return client, running

            try:
                client, running = on_a_free_port(start_on)
            except DidNotStart as error:
                # Flags are read in order, so that --version at the end succeeds only if all others were taken.
                gave_up = error.code == 1 and launch.exit_code_of([*command, "--version"], env) == 0
                error.while_loading = not self.settings.model and (gave_up or -error.code in _CRASHES)
                raise
            yield _Started(client, running, command, slot_folder)

    def _timeout(self, scenario: Scenario) -> float:
        """A generated model's turn takes seconds at most, and a fault that hangs would cost ten minutes each time."""
        settings = self.settings
        is_small = not settings.model and (settings.context or scenario.server.context) <= _SMALL_CONTEXT
        is_plain = not (self.server_args or self.other_sides_args)  # more threads than free cores are very slow
        return QUICK_TIMEOUT if is_small and is_plain and settings.timeout == DEFAULT_TIMEOUT else settings.timeout

    def _flags(self, launch: Launch, scenario: Scenario, loaded: _Files, env: dict[str, str]) -> list[str]:
        settings = self.settings
        if launch.target not in self._help:
            self._help[launch.target] = launch.output_of(["--help"], env)
        offered, (plain, template) = self._help[launch.target], loaded
        model = plain
        if not settings.model:
            # Both sides need the same model, also where only one of them shifts its cache.
            named = command_line.cache_flags(scenario, None, Build(offered, plain, str))
            model = command_line.model_for(scenario, plain, [*named, *self.server_args, *self.other_sides_args])
        build = Build(offered, None if settings.model else model, launch.shared)
        flags = ["--model", launch.shared(model, *_other_parts(model)), "--jinja", "--no-warmup"]
        flags += [] if settings.model else ["--threads", "1", *([] if build.is_ik else ["--device", "none"])]
        # Level 4 shows checkpoint lines on newer builds; on older ones it is debug, which floods the log.
        flags += ["--log-verbosity", "4"] if "4: trace" in offered else []
        flags += command_line.cache_flags(scenario, settings.context, build)
        if template:
            flags += ["--chat-template-file", launch.shared(template)]
        return flags + [launch.shared(Path(word)) if os.path.isfile(word) else word for word in self.server_args]  # noqa: PTH113

    def _model(self, family: Family) -> Path:
        if family not in self._models:
            self._models[family] = generated.path(family)
        return self._models[family]


def _is_serving(client: Client, alias: str) -> bool:
    props = client.ask("/props", timeout=5)
    if client.was_denied:
        raise BrokenEnvironment("the server answers HTTP 401; let turncheck start it without an API key")
    return props.get("model_alias") == alias


def _samples_plainly(props: dict[str, Any]) -> bool:
    defaults = props.get("default_generation_settings", {}).get("params", {})
    penalties = ("presence_penalty", "frequency_penalty", "dry_multiplier", "xtc_probability", "mirostat")
    return defaults.get("repeat_penalty") == 1 and not any(defaults.get(name) for name in penalties)


def _other_parts(model: Path) -> list[Path]:
    split = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", model.name)
    return sorted(model.parent.glob(f"{glob.escape(split[1])}-*{split[2]}")) if split else []


def _context(props: dict[str, Any]) -> int | None:
    context = props.get("default_generation_settings", {}).get("n_ctx")
    return context if isinstance(context, int) and context > 0 else None
