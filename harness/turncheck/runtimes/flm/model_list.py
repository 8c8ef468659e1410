"""Writes the user's own copy of FLM's model list, with one model's default context changed."""

import itertools
import json
import os
import shlex
import shutil
from pathlib import Path

from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes.base import WrittenList
from turncheck.runtimes.flm import installation
from turncheck.system import paths


def write(target: Path, tag: str, context: int, original: Path | None) -> WrittenList:
    """An existing copy is edited, so that the user's other changes in it stay."""
    target = target.expanduser().resolve()
    original = original or installation.find_model_list()
    source = target if target.exists() else original
    if source is None:
        raise BadInput("FLM's model_list.json was not found; name it with --model-list FILE")
    listed = installation.read_model_list(source)
    full_tag, entry = installation.entry_of(listed, tag, source)
    entry["default_context_length"] = context
    try:
        backup = _replace(target, json.dumps(listed, indent=4, ensure_ascii=False) + "\n")
    except OSError as error:
        raise BrokenEnvironment(f"{target} could not be written, and is as it was: {error.strerror}") from None
    kernels = installation.find_kernels(original.absolute().parent if original else None)
    variables = {"FLM_CONFIG_PATH": target, "FLM_XCLBIN_PATH": kernels or "FOLDER_THAT_HOLDS_XCLBINS"}
    exports = [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    return WrittenList(target, full_tag, backup, exports)


def _replace(target: Path, text: str) -> Path | None:
    """Returns the backup. Neither file takes its name before both are whole on the disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with paths.scratch_beside(target) as scratch:
        new, old, backup = scratch / "new", scratch / "old", None
        _write_to_disk(new, text.encode())
        if target.exists():
            _write_to_disk(old, target.read_bytes())
            shutil.copystat(target, old)
            shutil.copymode(target, new)
            names = (target.with_name(f"{target.name}.bak{number or ''}") for number in itertools.count())
            backup = old.rename(next(each for each in names if not os.path.lexists(each)))
        new.replace(target)
    return backup


def _write_to_disk(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # some file systems report a full disk only now
