"""What is known of a llama-server that has started, and so how much the checks may conclude."""

from typing import Any

from turncheck.history import Conditions
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.llama_cpp.command_line import CommandLine
from turncheck.runtimes.llama_cpp.features import own_flags
from turncheck.runtimes.llama_cpp.launcher import Started
from turncheck.runtimes.llama_cpp.model_selection import Cast
from turncheck.runtimes.llama_cpp.models import families
from turncheck.scenario.schema import Scenario


def of_own_server(
    runtime: Runtime, scenario: Scenario, cast: Cast, started: Started, *, is_configured: bool
) -> Conditions:
    """`is_configured`: it took settings from a file."""
    line, own = CommandLine(started.command), own_flags.ServerKeys.of(scenario.server)
    real = CommandLine([*started.command, *started.running.arguments()])  # a script that starts it may add flags
    family = None if runtime.settings.model else families.FAMILIES[scenario.model or "hybrid"]
    is_as_written = not runtime.server_args and not is_configured
    keeps_all = family is not None and family.window is not None and "--swa-full" in started.command
    return Conditions(
        context=context_in(started.props),
        generated=family is not None,
        scripted=cast.voice is not None and not own.flags,
        language=cast.voice and cast.voice.language,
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
        window=family.window if family else None,
        command=started.command,
    )


def context_in(props: dict[str, Any]) -> int | None:
    context = props.get("default_generation_settings", {}).get("n_ctx")
    return context if isinstance(context, int) and context > 0 else None


def _samples_plainly(props: dict[str, Any]) -> bool:
    defaults = props.get("default_generation_settings", {}).get("params", {})
    penalties = ("presence_penalty", "frequency_penalty", "dry_multiplier", "xtc_probability", "mirostat")
    return defaults.get("repeat_penalty") == 1 and not any(defaults.get(name) for name in penalties)
