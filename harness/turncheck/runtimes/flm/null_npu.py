"""Lets an unmodified `flm` run with no NPU, no network, and none of the user's models or settings."""

from pathlib import Path

from turncheck.builds import builder
from turncheck.builds.recipe import shipped_recipe
from turncheck.builds.tree import Tree
from turncheck.errors import BrokenEnvironment
from turncheck.runtimes.flm import hardware
from turncheck.settings import Settings
from turncheck.system import containers

LIBRARY = "libxrt_coreutil.so.2"
NO_ANSWERS = "the null NPU computes nothing, so the model's words mean nothing"
_HEADERS = [Path("/usr/include/xrt/xrt_bo.h"), Path("/opt/xilinx/xrt/include/xrt/xrt_bo.h")]


def require_avx512() -> None:
    if not hardware.has_avx512():
        raise BrokenEnvironment(
            "FLM's engine needs Linux on a CPU with AVX-512, even on the null NPU, and this machine is not one; "
            "attach to an FLM on another machine by its URL"
        )


def build(settings: Settings, log: Path) -> builder.Build:
    if not containers.wanted(settings.engine) and not any(each.exists() for each in _HEADERS):
        raise BrokenEnvironment("building the null NPU needs a container engine, or XRT's headers (libxrt-dev)")
    recipe = shipped_recipe("null-npu", "../build/null-npu", "loopback-only", settings)
    assert recipe.shipped_folder
    return builder.build(Tree.read(recipe.shipped_folder), recipe, settings, "the null NPU", log)


def preloading(folder: str) -> list[str]:
    """The start of a command line whose program gets the library in `folder` in place of XRT's."""
    # A bare name would lose to the program's RPATH, and LD_PRELOAD cannot hold a path with a space.
    # The search path serves a launcher that closes the descriptor or sets LD_PRELOAD itself.
    script = (
        'export LD_LIBRARY_PATH="$0${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" LD_PRELOAD=/proc/self/fd/9; '
        f'exec "$@" 9< "$0/{LIBRARY}"'
    )
    return ["sh", "-c", script, folder]
