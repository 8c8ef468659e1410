"""Builds, starts and attaches to llama-server."""

import contextlib
import glob
import itertools
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from harness import digests, documents, progress
from harness.build.recipe import Recipe, shipped_recipe
from harness.errors import BadInput, BrokenEnvironment, Unplayable
from harness.history import ColdRun, Conditions
from harness.host import containers, machine, program
from harness.models import families, generated
from harness.runtimes.base import Runtime, Server
from harness.runtimes.launch import Launch, on_a_free_port, wait_until_ready
from harness.runtimes.llama_cpp import config_files
from harness.runtimes.llama_cpp.pasted import Assembler
from harness.runtimes.llama_cpp.server import LlamaServer
from harness.runtimes.target import Target
from harness.scenario.schema import FAMILIES, Family, Feature, Scenario, ServerSettings
from harness.settings import DEFAULT_GENERATE, Settings
from harness.wire.client import KEY_VARIABLE, Client

DEFAULT_BATCH = 512
# With the default cache types and attention, healthy warm and cold runs differ as much as faulty ones.
_REPEATABLE = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
_ONE_CORE = ["--threads", "1", "--device", "none"]
_OWN_FLAGS = {"--port": "", "--host": "", "-m": "; use --model", "--model": "; use --model", "--api-key": ""}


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
    features = frozenset(get_args(Feature))

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._models: dict[str, Path] = {}
        self._help: dict[Target, str] = {}
        self._pieces: dict[tuple[Target, Family | None], dict[int, str]] = {}
        self._cold_runs: dict[tuple[Target, tuple[str, ...]], dict[tuple[str, str], ColdRun]] = {}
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
            self._models = dict.fromkeys(FAMILIES, own)
            inputs = {"model": settings.model, "model_sha256": digests.of_file(own)}
        else:
            raise BadInput(f"--model {settings.model}: no such file")
        if settings.chat_template:
            documents.read_text(settings.chat_template)
            inputs["chat_template_sha256"] = digests.of_file(settings.chat_template)
        return inputs

    def families(self, attached: bool) -> tuple[Family, ...]:
        return () if attached or self.settings.model else FAMILIES

    def not_covered(self, played: Sequence[Scenario]) -> list[str]:
        if self._attached:
            return ["other models and settings than the attached server's", "images"]
        used = {each.model or "hybrid" for each in played}
        models = (
            ["other models"] if self.settings.model else [f"{each} models" for each in FAMILIES if each not in used]
        )
        models += [f"the server's own defaults, since it read {each}" for each in sorted(self._config_files)]
        tried = {
            "several slots": any(each.server.slots > 1 for each in played),
            "the RAM prompt cache": any(each.server.ram_cache for each in played),
            "slot files": any(step.slot for each in played for step in each.steps),
            "concurrent requests": any(step.concurrent for each in played for step in each.steps),
        }
        return [*models, *(name for name, was in tried.items() if not was), "GPUs", "speculative decoding", "images"]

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

        @contextlib.contextmanager
        def cold_server(name: str, flags: Sequence[str]) -> Iterator[Client]:
            with self._start(target, scenario, folder / f"{name}.log", flags) as (client, _, _):
                yield client

        is_generated, wanted = self.settings.model is None, scenario.server
        with contextlib.ExitStack() as stack:
            try:
                client, running, command = stack.enter_context(self._start(target, scenario, log, []))
            except BrokenEnvironment as error:
                # Older builds ignore a setting that lets this model have only two layers, and abort.
                if is_generated and scenario.model == "sliding" and "SIGABRT" in str(error):
                    raise Unplayable("this build aborts when it loads the generated sliding-window model") from None
                raise
            configured = config_files.read_by_server(log)
            for each in set(configured) - self._config_files:
                self._config_files.add(each)
                progress.say(f"Warning: the server takes settings from {each}, which can change the verdict.")
            conditions = Conditions(
                context=_context(client.ask("/props")),
                scripted=is_generated and not self.settings.chat_template,
                exact=is_generated and not self.server_args and not configured,
                needs_checkpoints=scenario.model != "attention" if is_generated else None,
                one_cache=wanted.slots == 1 and not wanted.ram_cache and not self.server_args and not configured,
                ram_cache=_has_ram_cache(command) and not configured,
                batch=wanted.batch or DEFAULT_BATCH,
                window=families.WINDOW if is_generated and scenario.model == "sliding" else None,
                command=command,
            )
            server = LlamaServer(client, conditions, running, log)
            server.cold_server = cold_server
            server.known_pieces = self._pieces.setdefault((target, scenario.model), {})
            server.known_cold_runs = self._cold_runs.setdefault((target, tuple(command)), {})
            with server.following(log):
                yield server

    @contextlib.contextmanager
    def _start(
        self, target: Target, scenario: Scenario, log: Path, last_flags: Sequence[str]
    ) -> Iterator[tuple[Client, program.Program, list[str]]]:
        launch = Launch(target, self.executable)
        env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        env |= config_files.WITHOUT_THE_USERS
        command = [*launch.entry_point(), *self._flags(launch, scenario, env), *last_flags]
        # The name proves that whatever answers on the port is this process.
        alias = f"turncheck-{uuid.uuid4().hex[:8]}"
        with contextlib.ExitStack() as stack:
            own = ["--host", launch.address, "--alias", alias]
            if any(step.slot for step in scenario.steps):
                own += ["--slot-save-path", launch.writable(stack)[1]]

            def start_on(port: int) -> tuple[Client, program.Program]:
                access, client = (
                    containers.Access(port=port, env=config_files.WITHOUT_THE_USERS),
                    Client(f"http://127.0.0.1:{port}", self.settings.timeout),
                )
                patience = max(self.settings.timeout, 120)
                with contextlib.ExitStack() as attempt:
                    running = attempt.enter_context(
                        launch.start([*command, *own, "--port", str(port)], log, env, access)
                    )
                    wait_until_ready(running, lambda: _is_serving(client, alias), log, patience)
                    stack.push(attempt.pop_all())
                return client, running

            yield (*on_a_free_port(start_on), command)

    def _flags(self, launch: Launch, scenario: Scenario, env: dict[str, str]) -> list[str]:
        settings, wanted = self.settings, scenario.server
        if launch.target not in self._help:
            self._help[launch.target] = launch.output_of(["--help"], env)
        offered, model = self._help[launch.target], self._models[scenario.model or "hybrid"]
        flags = ["--model", launch.shared(model, *_other_parts(model)), "--jinja", "--no-warmup", *_REPEATABLE]
        flags += [] if settings.model else _ONE_CORE
        # Level 4 shows checkpoint lines on newer builds; on older ones it is debug, which floods the log.
        flags += ["--log-verbosity", "4"] if "4: trace" in offered else []
        flags += _cache_flags(wanted, settings.context or wanted.context, offered)
        if settings.chat_template:
            flags += ["--chat-template-file", launch.shared(settings.chat_template)]
        return flags + [launch.shared(Path(word)) if os.path.isfile(word) else word for word in self.server_args]  # noqa: PTH113


def _is_serving(client: Client, alias: str) -> bool:
    props = client.ask("/props", timeout=5)
    if client.was_denied:
        raise BrokenEnvironment("the server answers HTTP 401; let turncheck start it without an API key")
    return props.get("model_alias") == alias


def _cache_flags(wanted: ServerSettings, context: int, offered: str) -> list[str]:
    """By default one slot and no RAM cache, so that the log accounts for all of the cache."""

    def flag(*names: str) -> str:
        if found := next((name for name in names if name in offered), None):
            return found
        raise Unplayable(f"this build has no {names[0]}")

    flags = ["--ctx-size", str(context if wanted.unified else context * wanted.slots), "--parallel", str(wanted.slots)]
    flags += ["--cache-ram", "256" if wanted.ram_cache else "0"]
    if wanted.unified:
        flags += [flag("--kv-unified")]
    if wanted.batch:
        flags += ["--batch-size", str(wanted.batch), "--ubatch-size", str(wanted.batch)]
    if wanted.checkpoints is not None:
        flags += [flag("--ctx-checkpoints"), str(wanted.checkpoints)]
    if wanted.spacing:
        flags += [flag("--checkpoint-min-step", "--checkpoint-every-n-tokens"), str(wanted.spacing)]
    return flags


def _has_ram_cache(command: Sequence[str]) -> bool:
    """The last flag wins."""
    sizes = [size for flag, size in itertools.pairwise(command) if flag in ("--cache-ram", "-cram")]
    return sizes[-1] != "0"


def _other_parts(model: Path) -> list[Path]:
    split = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", model.name)
    return sorted(model.parent.glob(f"{glob.escape(split[1])}-*{split[2]}")) if split else []


def _context(props: dict[str, Any]) -> int | None:
    context = props.get("default_generation_settings", {}).get("n_ctx")
    return context if isinstance(context, int) and context > 0 else None
