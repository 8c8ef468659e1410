"""The scenarios of each family of generated model, and the source files that call for them."""

from turncheck.runtimes.feature import ModelFamily
from turncheck.runtimes.llama_cpp.models import families

_COMMON = ("hybrid-sliding", "mla")
_UNDER_EVERY_KIND = ("src/llama-graph*", "src/llama-model.cpp", "src/llama-kv-cache.*", "src/llama-kv-cells.*")


def _described(name: str, family: families.Family) -> ModelFamily:
    scenarios = ["kind-of-cache", "kind-of-cache-unified", *(["window-edge"] if family.window else [])]
    deep = tuple(f"{each}@{name}" for each in scenarios)
    return ModelFamily(
        quick=deep[:1] if name in _COMMON else (),
        deep=deep,
        cache_files=tuple(family.files),
        other_files=(f"src/models/{family.architecture}*", *_UNDER_EVERY_KIND),
    )


FAMILIES = {name: _described(name, family) for name, family in families.FAMILIES.items()}
