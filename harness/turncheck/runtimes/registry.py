"""The kinds of server. This package is the only place that knows one from another."""

from turncheck.errors import BadInput
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.flm.runtime import Flm
from turncheck.runtimes.llama_cpp.runtime import LlamaCpp
from turncheck.runtimes.openai import OpenAi
from turncheck.settings import Settings
from turncheck.system.loaders import suggestion

RUNTIMES: dict[str, type[Runtime]] = {each.name: each for each in (LlamaCpp, Flm, OpenAi)}
DEFAULT = LlamaCpp.name
DEFAULT_FOR_MODEL_LISTS = Flm.name


def create(name: str | None, settings: Settings) -> Runtime:
    name = name or DEFAULT
    if name not in RUNTIMES:
        hint = suggestion(name, list(RUNTIMES)) or f"; choose from {', '.join(RUNTIMES)}"
        raise BadInput(f"--runtime {name}: unknown{hint}")
    return RUNTIMES[name](settings)
