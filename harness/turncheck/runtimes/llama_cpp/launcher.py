"""Starts llama-server for a scenario, waits until it serves, and tells what the checks may assume of it."""

import contextlib
import glob
import os
import re
import signal
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from turncheck.errors import BrokenEnvironment, DidNotStart
from turncheck.history import Conditions
from turncheck.history.records import ChatTemplate
from turncheck.http.client import Client
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.feature import Feature
from turncheck.runtimes.launch import Launch, on_a_free_port, wait_until_ready
from turncheck.runtimes.llama_cpp import command_line, features, log_patterns, server_args
from turncheck.runtimes.llama_cpp.command_line import Build, CommandLine
from turncheck.runtimes.llama_cpp.features import boundaries, own_flags
from turncheck.runtimes.llama_cpp.features.other_apis import OtherApis
from turncheck.runtimes.llama_cpp.features.slot_files import SlotFiles
from turncheck.runtimes.llama_cpp.model_selection import Selection
from turncheck.runtimes.llama_cpp.models import families
from turncheck.runtimes.target import Target
from turncheck.scenario.schema import Scenario
from turncheck.settings import ALIAS, DEFAULT_TIMEOUT, QUICK_TIMEOUT
from turncheck.system import containers, process

SMALL_CONTEXT = 16384
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGFPE, signal.SIGBUS)
# Rendering a template makes a great many small allocations. This lets each thread keep more of them for reuse.
_QUICK_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4000"}
# For a flag that downloads and that `server_args` does not know yet. The variable's name differs between builds.
_OFFLINE = {"LLAMA_OFFLINE": "1", "LLAMA_ARG_OFFLINE": "1"}
_LOADING = 503
_SUSPICIOUS_AFTER = 5.0  # seconds, in which a server whose port was taken has ended


class Loaded(NamedTuple):
    model: Path
    template: Path | None


class Started(NamedTuple):
    client: Client
    running: process.Program
    props: dict[str, Any]
    command: list[str]  # less what differs with each start
    slot_folder: Path | None


class Launcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._help: dict[Target, str] = {}

    @contextlib.contextmanager
    def start(
        self,
        target: Target,
        scenario: Scenario,
        loaded: Loaded,
        log: Path,
        more_flags: Sequence[str] = (),
        *,
        is_cold: bool = False,
    ) -> Iterator[Started]:
        """A server for cold runs does not speculate."""
        launch = Launch(target, self._runtime.executable, None if self._runtime.settings.model else self._runtime.kept)
        asked = {type(each) for each in features.asked_by(scenario)}
        own_env = self._own_env(asked)
        inherited = launch.inherited(*self._runtime.variables)
        env = {name: value for name, value in inherited.items() if not name.startswith("LLAMA_")} | own_env
        if target not in self._help:
            self._help[target] = launch.output_of(["--help"], env)
        server_args.check_verbosity(self._runtime.server_args, self._help[target])
        flags = self._flags(launch, scenario, loaded)
        if is_cold:
            flags = self._for_cold_runs(flags, scenario, Build(self._help[target], None, str))
        command = [*launch.entry_point(), *flags, *more_flags]
        with contextlib.ExitStack() as stack:
            slot_folder, slot_flags = None, []
            if SlotFiles in asked and not is_cold:
                slot_folder, as_it_sees_it = launch.writable(stack)
                slot_flags = ["--slot-save-path", as_it_sees_it]

            def start_on(port: int) -> tuple[Client, process.Program, dict[str, Any]]:
                access = containers.Access(port=port, env=own_env)
                serving = _serving(launch, [*command, *slot_flags], log, env, access, self._timeout(scenario))
                return stack.enter_context(serving)

            try:
                client, running, props = on_a_free_port(start_on)
            except DidNotStart as error:
                # Flags are read in order, so that --version at the end succeeds only if all others were taken.
                gave_up = error.code == 1 and launch.exit_code_of([*command, "--version"], env) == 0
                error.while_loading = not self._runtime.settings.model and (gave_up or -error.code in _CRASHES)
                raise
            yield Started(client, running, props, command, slot_folder)

    def _own_env(self, asked: set[type[Feature]]) -> dict[str, str]:
        env = _WITHOUT_USERS_CONFIG | _OFFLINE
        if OtherApis in asked:
            env["LLAMA_SERVER_SLOTS_DEBUG"] = "1"
        measures_memory = any(each.measures_memory for each in asked)
        if not (self._runtime.settings.model or measures_memory or "GLIBC_TUNABLES" in os.environ):
            env |= _QUICK_MALLOC
        return env

    def _timeout(self, scenario: Scenario) -> float:
        """A generated model's turn takes seconds at most, and a fault that hangs would cost ten minutes each time."""
        settings, runtime = self._runtime.settings, self._runtime
        is_small = not settings.model and (settings.context or scenario.server.context) <= SMALL_CONTEXT
        is_plain = not (runtime.server_args or runtime.other_sides_args)  # more threads than free cores are very slow
        return QUICK_TIMEOUT if is_small and is_plain and settings.timeout == DEFAULT_TIMEOUT else settings.timeout

    def _flags(self, launch: Launch, scenario: Scenario, loaded: Loaded) -> list[str]:
        settings, users = self._runtime.settings, self._runtime.server_args
        offered, model = self._help[launch.target], loaded.model
        if not settings.model:
            # Both sides need the same model, also where only one of them shifts its cache.
            named = command_line.cache_flags(scenario, None, Build(offered, model, str))
            model = command_line.model_for(scenario, model, [*named, *users, *self._runtime.other_sides_args])
        build = Build(offered, None if settings.model else model, launch.shared)
        flags = ["--model", launch.shared(model, *_other_parts(model)), "--jinja", "--no-warmup"]
        flags += [] if settings.model else ["--threads", "1", *([] if build.is_ik else ["--device", "none"])]
        # Level 4 shows checkpoint lines on newer builds; on older ones it is debug, which floods the log.
        flags += ["--log-verbosity", "4"] if "4: trace" in offered else []
        flags += command_line.cache_flags(scenario, settings.context, build)
        if (window := _window(scenario)) != (family := families.FAMILIES[scenario.family]).window and build.model:
            flags += ["--override-kv", f"{family.architecture}.attention.sliding_window=int:{window}"]
        if loaded.template:
            flags += ["--chat-template-file", launch.shared(loaded.template)]
        return flags + server_args.with_shared_paths(users, launch.shared)

    def _for_cold_runs(self, flags: list[str], scenario: Scenario, build: Build) -> list[str]:
        """Half of a start goes to trying out the chat template and sizing for a GPU, which cold runs do not use.

        They send tokens, except for images. Flags that turncheck did not choose are left as they are.
        """
        flags = command_line.without_speculation(flags)
        has_others = (
            self._runtime.settings.model or self._runtime.server_args or own_flags.ServerKeys.of(scenario.server).flags
        )
        if has_others or build.is_ik:
            return flags
        if build.offers("--no-jinja") and "--mmproj" not in flags:
            if "--chat-template-file" in flags:
                at = flags.index("--chat-template-file")
                del flags[at : at + 2]
            flags = [*(word for word in flags if word != "--jinja"), "--no-jinja", "--chat-template", "chatml"]
        return [*flags, "--fit", "off"] if build.offers("--fit") else flags


@contextlib.contextmanager
def _serving(
    launch: Launch, command: list[str], log: Path, env: dict[str, str], access: containers.Access, timeout: float
) -> Iterator[tuple[Client, process.Program, dict[str, Any]]]:
    # The name proves that whatever answers on the port is this process.
    alias = f"{ALIAS}{uuid.uuid4().hex[:8]}"
    named = [*command, "--host", launch.address, "--alias", alias]
    with launch.start_server(lambda port: [*named, "--port", str(port)], log, env, access) as (running, port):
        client = Client(f"http://127.0.0.1:{port}", timeout)
        props: dict[str, Any] = {}
        began = time.monotonic()

        def is_ready() -> bool:
            nonlocal props
            props = client.ask("/props", timeout=5)
            # Of several aliases, /props shows only the first.
            if props and (props.get("model_alias") == alias or alias in str(client.ask("/v1/models", timeout=5))):
                return True
            if client.was_denied:
                raise BrokenEnvironment("the server answers HTTP 401; let turncheck start it without an API key")
            if time.monotonic() - began > _SUSPICIOUS_AFTER:
                _require_reachable(client, running, port)
            return False

        wait_until_ready(running, is_ready, log, max(timeout, 120))
        yield client, running, props


def _require_reachable(client: Client, running: process.Program, port: int) -> None:
    """A script or a configuration file can change a server so that no wait would end."""
    arguments = running.arguments()
    added = arguments[arguments.index(str(port)) + 1 :] if str(port) in arguments else []
    if reason := server_args.why_unreachable(added):
        raise BrokenEnvironment(f"the script that starts the server adds {reason}")
    if client.last_status not in (None, _LOADING):
        raise BrokenEnvironment(
            f"the server answers HTTP {client.last_status}, but not at the routes or by the name that it was given; "
            "a script or a configuration file may set --api-prefix or --alias"
        )


def _window(scenario: Scenario) -> int | None:
    """Of its generated model."""
    usual = families.FAMILIES[scenario.family].window
    return usual and (boundaries.ServerKeys.of(scenario.server).window or usual)


def _other_parts(model: Path) -> list[Path]:
    split = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", model.name)
    return sorted(model.parent.glob(f"{glob.escape(split[1])}-*{split[2]}")) if split else []


# The server takes defaults from a `llama.cpp/config.ini` of the user's and of the system's.
# Nothing can lie under this. The system's file has a fixed path, and cannot be hidden.
_WITHOUT_USERS_CONFIG = {"XDG_CONFIG_HOME": os.devnull}
_READ_AT_MOST = 1 << 16  # they are the first thing that it logs


def config_files_in(log: Path) -> list[str]:
    with log.open(errors="replace") as file:
        return log_patterns.CONFIG_FILE.findall(file.read(_READ_AT_MOST))


def conditions_of(
    runtime: Runtime, scenario: Scenario, selection: Selection, started: Started, *, is_configured: bool
) -> Conditions:
    """`is_configured`: it took settings from a file."""
    line, own = CommandLine(started.command), own_flags.ServerKeys.of(scenario.server)
    real = CommandLine([*started.command, *started.running.arguments()])  # a script that starts it may add flags
    family = None if runtime.settings.model else families.FAMILIES[scenario.model or "hybrid"]
    is_as_written = not runtime.server_args and not is_configured
    keeps_all = family is not None and family.window is not None and "--swa-full" in started.command
    is_of_the_source = scenario.needs_source and not (runtime.settings.chat_template or runtime.server_args)
    return Conditions(
        context=context_in(started.props),
        generated=family is not None,
        scripted=selection.scripted is not None and not own.flags,
        language=selection.scripted and selection.scripted.language,
        exact=family is not None and is_as_written and not own.flags,
        needs_checkpoints=family and (None if keeps_all else family.needs_checkpoints),
        one_cache=line.has_one_cache and is_as_written,
        ram_cache=line.has_ram_cache and not is_configured,
        lossy=real.is_lossy,
        shifts=real.shifts,
        exact_shifts=family is not None and family.shifts_exactly and line.shifts,
        ties_on_images=family is not None and family.ties_on_images,
        plain_sampling=_samples_plainly(started.props) and real.samples_plainly,
        upstreams_defaults=own.has_upstreams_defaults,
        batch=line.batch,
        window=_window(scenario) if family else None,
        command=started.command,
        template=_template_in(started.props) if is_of_the_source else None,
    )


def _template_in(props: dict[str, Any]) -> ChatTemplate:
    text, bos, eos = (str(props.get(key, "")) for key in ("chat_template", "bos_token", "eos_token"))
    return ChatTemplate(text=text, bos=bos, eos=eos)


def context_in(props: dict[str, Any]) -> int | None:
    context = props.get("default_generation_settings", {}).get("n_ctx")
    return context if isinstance(context, int) and context > 0 else None


def _samples_plainly(props: dict[str, Any]) -> bool:
    defaults = props.get("default_generation_settings", {}).get("params", {})
    penalties = ("presence_penalty", "frequency_penalty", "dry_multiplier", "xtc_probability", "mirostat")
    return defaults.get("repeat_penalty") == 1 and not any(defaults.get(name) for name in penalties)
