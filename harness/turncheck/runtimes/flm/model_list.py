"""Writes the user's own copy of FLM's model list, with one model's default context changed."""

import itertools
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from turncheck.errors import BadInput
from turncheck.runtimes.flm import installation
from turncheck.system import paths


@dataclass(frozen=True)
class Written:
    path: Path
    tag: str
    backup: Path | None
    kernels: Path | None

    @property
    def exports(self) -> list[str]:
        kernels = shlex.quote(str(self.kernels)) if self.kernels else "FOLDER_THAT_HOLDS_XCLBINS"
        return [f"export FLM_CONFIG_PATH={shlex.quote(str(self.path))}", f"export FLM_XCLBIN_PATH={kernels}"]


def write(target: Path, tag: str, context: int, original: Path | None) -> Written:
    """An existing copy is edited, so that the user's other changes in it stay."""
    target = target.expanduser().resolve()
    original = original or installation.find_model_list()
    source = target if target.exists() else original
    if source is None:
        raise BadInput("FLM's model_list.json was not found; name it with --model-list FILE")
    listed = installation.read_model_list(source)
    full_tag, entry = installation.entry_of(listed, tag, source)
    entry["default_context_length"] = context
    target.parent.mkdir(parents=True, exist_ok=True)
    backup = None
    if target.exists():
        names = (target.with_name(f"{target.name}.bak{number or ''}") for number in itertools.count())
        backup = Path(shutil.copy2(target, next(each for each in names if not each.exists())))
    paths.write_atomically(target, json.dumps(listed, indent=4, ensure_ascii=False) + "\n")
    if backup:
        shutil.copymode(backup, target)
    return Written(
        target, full_tag, backup, installation.find_kernels(original.absolute().parent if original else None)
    )
