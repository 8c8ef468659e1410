"""The shared libraries of a native program.

CMake writes the build folder into a program as the place of its libraries. The next build replaces them there, so both
sides of a change would run the changed ones.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

from turncheck.errors import BrokenEnvironment
from turncheck.system import process

FOLDER = "turncheck-libraries"  # beside a build's result
_LAUNCHER = """#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}$here" exec "$here"/../{executable} "$@"
"""
_LOADED = re.compile(r"^\t(?:(.+?) => )?(/.+) \(0x[0-9a-f]+\)$", re.M)


def keep(executable: Path, root: Path, build_folder: Path) -> None:
    """Copies the libraries that `executable` takes from `build_folder` into `root`, with a script that starts it."""
    if not (borrowed := _inside(build_folder, loaded_by(executable))):
        return
    (folder := root / FOLDER).mkdir()
    for name, path in borrowed.items():
        shutil.copyfile(path, folder / name)
    if left := _inside(build_folder, loaded_by(executable, folder)):
        raise BrokenEnvironment(
            f"{executable.name} loads {min(left)} from its build folder, which the next build changes; link it "
            "statically, or with an RPATH from $ORIGIN (-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON), or use --engine container"
        )
    launcher = folder / executable.name
    launcher.write_text(_LAUNCHER.format(executable=shlex.quote(str(executable.relative_to(root)))), encoding="utf-8")
    launcher.chmod(0o755)


def starter(executable: Path, root: Path) -> Path:
    """What to run, so that `executable` gets its own libraries."""
    launcher = root / FOLDER / executable.name
    return launcher if launcher.is_file() else executable


def loaded_by(executable: Path, also_in: Path | None = None) -> dict[str, Path]:
    """By the names that the program asks for. Empty for a script, and on macOS, which has no ldd."""
    if not (ldd := shutil.which("ldd")):
        return {}
    search = [os.environ.get("LD_LIBRARY_PATH"), str(also_in or "")]
    env = {"PATH": os.defpath, "LD_LIBRARY_PATH": ":".join(filter(None, search))}
    listed = _LOADED.findall(process.output_of([ldd, str(executable.resolve())], env)[1])
    return {Path(name or path).name: Path(path).resolve() for name, path in listed}


def _inside(folder: Path, loaded: dict[str, Path]) -> dict[str, Path]:
    return {name: path for name, path in loaded.items() if path.is_relative_to(folder.resolve())}
