"""Builds, starts and attaches to llama-server."""

import contextlib
import glob
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import digests, documents
from harness.build.recipe import Recipe, shipped_recipe
from harness.errors import BadInput, BrokenEnvironment
from harness.history import Conditions
from harness.host import containers, machine, program
from harness.models import hybrid
from harness.runtimes.base import Runtime, Server
from harness.runtimes.launch import Launch, wait_until_ready
from harness.runtimes.llama_cpp.server import LlamaServer
from harness.runtimes.target import Target
from harness.scenario.schema import Scenario
from harness.settings import DEFAULT_GENERATE, Settings
from harness.wire.client import Client

# One slot and no RAM cache, so that the log accounts for all of the cache.
_ONE_CACHE = ["--parallel", "1", "--cache-ram", "0", "--jinja", "--no-warmup"]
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

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._model = Path(settings.model or "").expanduser()
        self._verbosity: dict[Target, list[str]] = {}
        self._attached = False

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
            self._model = hybrid.path()
        elif not self._model.is_file():
            raise BadInput(f"--model {settings.model}: no such file")
        inputs = {"model": settings.model or "generated hybrid", "model_sha256": digests.of_file(self._model)}
        if settings.chat_template:
            documents.read_text(settings.chat_template)
            inputs["chat_template_sha256"] = digests.of_file(settings.chat_template)
        return inputs

    def not_covered(self) -> list[str]:
        if self._attached:
            return ["server settings other than the attached server's", "images", "concurrent requests"]
        models = "other models" if self.settings.model else "models other than hybrid ones"
        return [models, "GPUs", "several slots", "the RAM prompt cache", "speculative decoding", "images"]

    def workers(self) -> int:
        return 1 if self.settings.model or self._attached else min(machine.cores(), 8)

    @contextlib.contextmanager
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> Iterator[Server]:
        log = folder / "server.log"
        if target.kind == "url":
            client = Client(target.value, self.settings.timeout)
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

        generated = self.settings.model is None
        with self._start(target, scenario, log, []) as (client, running, command):
            conditions = Conditions(
                context=_context(client.ask("/props")),
                scripted=generated and not self.settings.chat_template,
                exact=generated and not self.server_args,
                needs_checkpoints=generated or None,
                command=command,
            )
            server = LlamaServer(client, conditions, running, log)
            server.cold_server = cold_server
            with server.following(log):
                yield server

    @contextlib.contextmanager
    def _start(
        self, target: Target, scenario: Scenario, log: Path, last_flags: Sequence[str]
    ) -> Iterator[tuple[Client, program.Program, list[str]]]:
        launch = Launch(target, self.executable)
        env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        command = [*launch.entry_point(), *self._flags(launch, scenario, env), *last_flags]
        # The name proves that whatever answers on the port is this process.
        port, alias = machine.free_port(), f"turncheck-{uuid.uuid4().hex[:8]}"
        client = Client(f"http://127.0.0.1:{port}", self.settings.timeout)
        listening = ["--host", launch.address, "--port", str(port), "--alias", alias]
        with launch.start([*command, *listening], log, env, containers.Access(port=port)) as running:
            patience = max(self.settings.timeout, 120)
            wait_until_ready(
                running, lambda: client.ask("/props", timeout=5).get("model_alias") == alias, log, patience
            )
            yield client, running, command

    def _flags(self, launch: Launch, scenario: Scenario, env: dict[str, str]) -> list[str]:
        settings, wanted = self.settings, scenario.server
        if launch.target not in self._verbosity:
            # Level 4 shows checkpoint lines on newer builds; on older ones it is debug, which floods the log.
            has_trace = "4: trace" in launch.output_of(["--help"], env)
            self._verbosity[launch.target] = ["--log-verbosity", "4"] if has_trace else []
        flags = ["--model", launch.shared(self._model, *_other_parts(self._model))]
        flags += ["--ctx-size", str(settings.context or wanted.context), *_ONE_CACHE, *_REPEATABLE]
        flags += [*([] if settings.model else _ONE_CORE), *self._verbosity[launch.target]]
        if wanted.batch:
            flags += ["--batch-size", str(wanted.batch), "--ubatch-size", str(wanted.batch)]
        if wanted.checkpoints is not None:
            flags += ["--ctx-checkpoints", str(wanted.checkpoints)]
        if settings.chat_template:
            flags += ["--chat-template-file", launch.shared(settings.chat_template)]
        return flags + [launch.shared(Path(word)) if os.path.isfile(word) else word for word in self.server_args]  # noqa: PTH113


def _other_parts(model: Path) -> list[Path]:
    split = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", model.name)
    return sorted(model.parent.glob(f"{glob.escape(split[1])}-*{split[2]}")) if split else []


def _context(props: dict[str, Any]) -> int | None:
    context = props.get("default_generation_settings", {}).get("n_ctx")
    return context if isinstance(context, int) and context > 0 else None
