"""The scenarios of each family of generated model, and the source files that call for them."""

from turncheck.runtimes.feature import ModelFamily
from turncheck.runtimes.llama_cpp.models import families

USUAL = ("hybrid", "recurrent", "sliding", "attention")
_COMMON = ("hybrid-sliding", "mla")
_AROUND_EVERY_CACHE = (
    *(f"*/server/server-{name}*" for name in ("context", "slot", "task", "common")),
    *(f"src/llama-{name}*" for name in ("context", "batch", "io.", "memory.", "graph", "hparams")),
    "examples/server/server.cpp",
    "common/common.*",
)
_OF_ATTENTION = families.FAMILIES["attention"].files


def _sweeps(name: str, family: families.Family) -> tuple[str, ...]:
    """The rarer kinds get only the first, so that a change of a file that several share stays affordable."""
    if family.window:
        scenarios = ["sweep-window-edge", "sweep-window-lengths"]
    else:
        # Whatever calls for the recurrent model's cache calls for the hybrid's too, so the two share the work.
        scenarios = ["sweep-divergence", "sweep-lengths" if name == "recurrent" else "sweep-growth"]
    return tuple(f"{each}@{name}" for each in (scenarios if name in USUAL else scenarios[:1]))


def _swept_files(name: str, family: families.Family) -> tuple[str, ...]:
    own = (*family.files, f"src/models/{family.architecture}*")
    if name in USUAL:
        return (*own, *_AROUND_EVERY_CACHE, *(() if name == "recurrent" else _OF_ATTENTION))
    return tuple(each for each in own if not any(each in families.FAMILIES[usual].files for usual in USUAL))


def _described(name: str, family: families.Family) -> ModelFamily:
    scenarios = ["kind-of-cache", "kind-of-cache-unified", *(["window-edge"] if family.window else [])]
    deep = tuple(f"{each}@{name}" for each in scenarios)
    return ModelFamily(
        quick=deep[:1] if name in _COMMON else (),
        deep=deep,
        cache_files=tuple(family.files),
        sweeps=_sweeps(name, family),
        swept_files=_swept_files(name, family),
    )


FAMILIES = {name: _described(name, family) for name, family in families.FAMILIES.items()}
