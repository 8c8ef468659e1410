"""A user's FLM: its model list, models, kernels and driver libraries."""

import itertools
import json
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.runtimes.base import WrittenList
from turncheck.system import loaders, paths

_SHARE_FOLDERS = [Path(prefix) / "share/flm" for prefix in ("/opt/fastflowlm", "/usr", "/usr/local")]
_DRIVER = ["opt/xilinx/xrt", "usr/lib/x86_64-linux-gnu/libxrt*.so*", "usr/lib/libxrt*.so*"]


def _from_environment(name: str) -> Path | None:
    return Path(os.environ[name]).expanduser().absolute() if os.environ.get(name) else None


def _folders(executable: Path | None) -> list[Path]:
    """A portable FLM keeps its files beside its executable."""
    programs = [Path(each) for each in (executable, shutil.which("flm")) if each]
    return [*(each.resolve().parent for each in programs), *_SHARE_FOLDERS]


def find_model_list(executable: Path | None = None) -> Path | None:
    candidates = [_from_environment("FLM_CONFIG_PATH"), *(each / "model_list.json" for each in _folders(executable))]
    return next((each for each in candidates if each and each.is_file()), None)


def find_kernels(beside: Path | None = None, executable: Path | None = None) -> Path | None:
    """The folder that holds `xclbins`."""
    chosen = _from_environment("FLM_XCLBIN_PATH")
    candidates = [chosen.parent if chosen and chosen.name == "xclbins" else chosen, beside, *_folders(executable)]
    return next((each for each in candidates if each and (each / "xclbins").is_dir()), None)


def read_model_list(path: Path) -> dict[str, Any]:
    data = loaders.read_json(path)
    families = data.get("models") if isinstance(data, dict) else None
    if not isinstance(families, dict) or not all(
        isinstance(sizes, dict) and all(isinstance(each, dict) for each in sizes.values())
        for sizes in families.values()
    ):
        raise BadInput(f"{path}: not FLM's model list; expected `models`, then a family, then a size")
    return dict(data)


def entry_of(model_list: dict[str, Any], tag: str, path: Path) -> tuple[str, dict[str, Any]]:
    """The full tag and its entry. FLM takes a short tag for the first size in alphabetical order."""
    entries = {
        f"{family}:{size}": each for family, sizes in model_list["models"].items() for size, each in sizes.items()
    }
    full = tag if ":" in tag else min((each for each in entries if each.startswith(f"{tag}:")), default=tag)
    if full not in entries:
        raise BadInput(f"{path} has no model {tag}{loaders.suggestion(tag, list(entries))}")
    return full, entries[full]


@dataclass(frozen=True)
class Installation:
    model_list: Path
    home: Path
    kernels: Path

    @classmethod
    def find(cls, executable: Path | None = None) -> "Installation":
        model_list, kernels = find_model_list(executable), find_kernels(executable=executable)
        if model_list is None or kernels is None:
            raise BrokenEnvironment(
                "FLM's model list or kernels were not found; set FLM_CONFIG_PATH and FLM_XCLBIN_PATH"
            )
        return cls(model_list, _from_environment("FLM_MODEL_PATH") or Path.home() / ".config/flm", kernels)

    def require(self, tag: str) -> str:
        """Returns the full tag. FLM would download a missing model, tens of gigabytes, without asking."""
        listed = read_model_list(self.model_list)
        full, entry = entry_of(listed, tag, self.model_list)
        folder = self.home / str(listed.get("model_path", "models")) / str(entry.get("name"))
        if missing := [name for name in entry.get("files", ["config.json"]) if not (folder / name).is_file()]:
            raise BrokenEnvironment(
                f"the model {full} is not installed ({folder} lacks {missing[0]}); run `flm pull {full}`"
            )
        return full

    @property
    def env(self) -> dict[str, str]:
        return {
            "FLM_CONFIG_PATH": str(self.model_list),
            "FLM_MODEL_PATH": str(self.home),
            "FLM_XCLBIN_PATH": str(self.kernels),
            "FLM_DISABLE_UPDATE_CHECK": "1",
        }

    @property
    def files(self) -> list[Path]:
        return [self.home, self.model_list, self.kernels / "xclbins"]


def driver_libraries() -> list[Path]:
    """They must match the kernel's driver, so a container gets the host's."""
    return sorted(path for pattern in _DRIVER for path in Path("/").glob(pattern) if path.exists())


def write_model_list(target: Path, tag: str, context: int, original: Path | None) -> WrittenList:
    """An existing copy is edited, so that the user's other changes in it stay."""
    target = target.expanduser().resolve()
    original = original or find_model_list()
    source = target if target.exists() else original
    if source is None:
        raise BadInput("FLM's model_list.json was not found; name it with --model-list FILE")
    listed = read_model_list(source)
    full_tag, entry = entry_of(listed, tag, source)
    entry["default_context_length"] = context
    try:
        backup = _replace(target, json.dumps(listed, indent=4, ensure_ascii=False) + "\n")
    except OSError as error:
        raise BrokenEnvironment(f"{target} could not be written, and is as it was: {error.strerror}") from None
    kernels = find_kernels(original.absolute().parent if original else None)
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
