"""Builds with the compiler's sanitizers, and tells which of them a program has."""

from collections.abc import Sequence
from dataclasses import replace

from turncheck.builds.recipe import Recipe
from turncheck.system import containers, environment, process

# A program that has the sanitizer names the function, or loads the library.
_SIGNS = {
    "address": ("__asan_init", "libasan.so"),
    "thread": ("__tsan_init", "libtsan.so"),
    "undefined": ("__ubsan_handle_", "libubsan.so"),
}
_SEARCH = 'file=$(command -v "$0") && { cat "$file"; ldd "$file"; } 2> /dev/null | LC_ALL=C grep -aoF "$1" | sort -u'


def added_to(recipe: Recipe, names: Sequence[str]) -> Recipe:
    """CMake, Meson, autoconf and make's own rules all read these variables."""
    if not names:
        return recipe
    # -g1 is just enough for the file and line of each frame.
    flags = f"-fsanitize={','.join(sorted(names))} -fno-omit-frame-pointer -g1"
    exports = " ".join(f'{name}="${{{name}:-}} {flags}"' for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS"))
    return replace(recipe, command=f"export {exports}\n{recipe.command}")


def of_program(executable: str, image: str | None = None) -> list[str]:
    command = ["sh", "-c", _SEARCH, executable, "\n".join(sign for signs in _SIGNS.values() for sign in signs)]
    _, output = containers.output_of(image, command) if image else process.output_of(command, environment.for_server())
    return [name for name, signs in _SIGNS.items() if set(signs) & set(output.split())]
