"""Starts `flm serve` on an NPU or on the null NPU, or attaches to one that runs."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from turncheck.builds.sources import Upstream
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.history import Conditions
from turncheck.http.client import Client
from turncheck.runtimes import cold_runs, sanitizer_log
from turncheck.runtimes.base import Runtime, Server, WrittenList
from turncheck.runtimes.flm import installation, npu
from turncheck.runtimes.flm.installation import Installation, driver_libraries
from turncheck.runtimes.flm.log_parser import FlmLogParser
from turncheck.runtimes.flm.server import DIALECT, FlmServer, pause_after
from turncheck.runtimes.launch import Launch, wait_until_ready
from turncheck.runtimes.target import Target
from turncheck.runtimes.url_reproducer.kit import UrlKit
from turncheck.scenario.schema import Scenario
from turncheck.settings import Settings
from turncheck.system import containers, digests, machine

LEAST_CONTEXT = 512  # FLM raises anything smaller to this


class Flm(Runtime):
    name = "flm"
    executable = "flm"
    published = Upstream("https://github.com/ROCm/FastFlowLM")
    requirements = staticmethod(npu.requirements)
    scenario_folder = "flm"
    log_parser = FlmLogParser
    reproducer = UrlKit(DIALECT.too_long, pause_after)
    generates = 1

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._tag, self._other_tag = settings.model or "", settings.other_model
        self._installation: Installation | None = None
        self._null_npu: Path | None = None
        self._probed: set[Target] = set()  # for log-probabilities

    def prepare(self, attached: Sequence[bool], log_folder: Path) -> dict[str, str]:
        settings = self.settings
        if settings.chat_template:
            raise BadInput("--chat-template: FLM reads its template from the model's folder")
        if any(attached):
            if settings.null_npu or self.server_args:
                raise BadInput("--null-npu and --server-arg cannot change a server that already runs")
            if ":" not in self._tag:
                raise BadInput("attaching to FLM needs --model with the full tag of a model that it has installed")
            if all(attached):
                return {"model": self._tag, "npu": "the attached server's"}
        if settings.null_npu or (settings.null_npu is None and not npu.npu_devices() and not any(attached)):
            return self._prepare_null_npu(log_folder)
        if not settings.model:
            raise BadInput("on an NPU, name one of your installed models with --model TAG; or use --null-npu")
        self._installation = Installation.find(next(iter(self.executables), None))
        self._tag = self._installation.require(settings.model)
        self._other_tag = settings.other_model and self._installation.require(settings.other_model)
        return {"model": self._tag, "npu": "real"}

    def _prepare_null_npu(self, log_folder: Path) -> dict[str, str]:
        from turncheck.runtimes.flm import model_folder  # imports `tokenizers`, which only this needs

        if self.settings.other_model:
            raise BadInput("with no NPU the second model is generated too; leave out --other-model")
        if not (model := model_folder.find(self.settings.model or None)):
            offered = ", ".join(each.tag for each in model_folder.MODELS)
            raise BadInput(f"with no NPU the model is a generated one; leave out --model, or give one of: {offered}")
        npu.require_avx512()
        self._null_npu = npu.build_null_npu(self.settings, log_folder / "null-npu.log").result
        home = model_folder.path(model)
        self._installation = Installation(home / "model_list.json", home, home)
        self._tag, self._other_tag = model.tag, model.other_tag
        return {
            "model": f"generated {self._tag}, all weights zero",
            "npu": "null",
            "null_npu_sha256": digests.of_file(self._null_npu / npu.NULL_LIBRARY),
        }

    def write_model_list(self, target: Path, tag: str, context: int, original: Path | None) -> WrittenList:
        return installation.write_model_list(target, tag, context, original)

    def not_covered(self, scenarios: Sequence[Scenario]) -> list[str]:
        always = ["other models", "images", "concurrent requests"]
        if self._null_npu:
            return ["the null NPU was used, so neither answers, speed nor a real NPU's faults", *always]
        is_rated = self.cold_runs and self.cold_runs.keys() == self._probed
        return always if is_rated else ["whether a cached turn answers as a cold one does", *always]

    def workers(self) -> int:
        return min(machine.cores(), 2) if self._null_npu else 1

    @contextlib.contextmanager
    def serve(self, target: Target, scenario: Scenario, folder: Path) -> Iterator[Server]:
        # On a server of its own, so that the scenario's starts empty. The null NPU's probabilities mean nothing.
        if self.settings.state and not self._null_npu and target not in self._probed:
            with self._serve(target, scenario, folder) as server:
                body = server.rated_body()
                if target.cold:
                    self.cold_runs[target] = self.second_server(target, server, body)
                elif "logprobs" in body:
                    self.cold_runs[target] = cold_runs.ColdRuns(server.ask_without_cache, body)
            self._probed.add(target)
        with self._serve(target, scenario, folder) as server:
            server.cold = self.cold_runs.get(target)
            if server.cold and not target.cold:
                server.cold.ask = server.ask_without_cache
            yield server

    @contextlib.contextmanager
    def _serve(self, target: Target, scenario: Scenario, folder: Path) -> Iterator[FlmServer]:
        log = folder / "server.log"
        with contextlib.ExitStack() as stack:
            if target.kind == "url":
                client = Client(target.value, self.settings.timeout)
                if not client.ask("/api/version", timeout=30):
                    raise BrokenEnvironment(f"no FLM answers at {target.value}/api/version")
                server = FlmServer(client, Conditions(context=self.settings.context, fresh=False), None, log)
            else:
                server = self._start(stack, target, scenario, log)
            server.tag, server.other_tag = self._tag, self._other_tag
            stack.enter_context(server.following(target.log if target.kind == "url" else log))
            yield server

    def _start(self, stack: contextlib.ExitStack, target: Target, scenario: Scenario, log: Path) -> FlmServer:
        assert self._installation, "`prepare` comes first"
        launch, port = Launch(target, self.executable), machine.free_port()
        context = max(self.settings.context or scenario.server.context, LEAST_CONTEXT)
        command = [*launch.entry_point(), "serve", "--ctx-len", str(context)]
        if scenario.server.batch:
            command += ["--prefill-chunk-len", str(scenario.server.batch)]
        command += self.server_args
        host_env, relay = launch.inherited("FLM_*"), None
        if self._null_npu:
            private = launch.scratch(stack)
            relay, library = private / "socket", launch.shared(self._null_npu)
            confined = [f"{library}/loopback-only", str(relay), str(port), *npu.preloading(library)]
            whole = [*confined, *command, "--host", "127.0.0.1", "--port", str(port)]
            host_env = {name: host_env[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in host_env}
            access = containers.Access(
                read_only={str(self._installation.home): self._installation.home},
                writable={str(private): private},
                env=self._installation.env | {"HOME": str(private)},
            )
        else:
            whole = [*command, "--host", launch.address, "--port", str(port)]
            access = npu_access(self._installation_of(target), port)
        running = stack.enter_context(launch.start(whole, log, host_env, access))
        client = Client(f"http://127.0.0.1:{port}", self.settings.timeout, relay)
        wait_until_ready(
            running, lambda: bool(client.ask("/api/version", timeout=5)), log, max(self.settings.timeout, 120)
        )
        no_answers = npu.NO_ANSWERS if self._null_npu else None
        conditions = Conditions(context=context, no_answers=no_answers, command=command)
        conditions.sanitizers = sanitizer_log.sanitizers_of(target, command, running.arguments())
        return FlmServer(client, conditions, running, log)

    def _installation_of(self, target: Target) -> Installation:
        """Each portable FLM has kernels of its own, which the other side must not be given."""
        assert self._installation
        if target.kind != "executable" or not (Path(target.value).resolve().parent / "xclbins").is_dir():
            return self._installation
        own = Installation.find(Path(target.value))
        for tag in filter(None, (self._tag, self._other_tag)):
            own.require(tag)
        return own


def npu_access(installation: Installation, port: int) -> containers.Access:
    return containers.Access(
        read_only={str(each): each.resolve() for each in (*installation.files, *driver_libraries())},
        env=installation.env,
        port=port,
        devices=npu.npu_devices(),
    )
