"""The kinds of server. This package is the only place that knows one from another."""

from harness.errors import BadInput
from harness.reading.documents import suggestion
from harness.runtimes.base import Runtime
from harness.runtimes.flm.runtime import Flm
from harness.runtimes.llama_cpp.runtime import LlamaCpp
from harness.runtimes.openai import OpenAi
from harness.settings import Settings

RUNTIMES: dict[str, type[Runtime]] = {each.name: each for each in (LlamaCpp, Flm, OpenAi)}
DEFAULT = LlamaCpp.name


def create(name: str | None, settings: Settings) -> Runtime:
    name = name or DEFAULT
    if name not in RUNTIMES:
        hint = suggestion(name, list(RUNTIMES)) or f"; choose from {', '.join(RUNTIMES)}"
        raise BadInput(f"--runtime {name}: unknown{hint}")
    return RUNTIMES[name](settings)
