"""Imports our `harness` package, also in a project that has a package of that name itself.

There ours is loaded under a private name, and its own `from harness import ...` lines are led to that name.
"""

import builtins
import importlib
import importlib.util
import sys
import threading
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

_NAME = "harness"
_PRIVATE_NAME = "_turncheck_harness"
_INIT = Path(__file__).resolve().parent.parent / _NAME / "__init__.py"

_lock = threading.Lock()
_chosen_name: str | None = None


def module(name: str, *, leave_name_free: bool = False) -> ModuleType:
    """A module of our package, or with an empty name the package. The first call settles what it is called."""
    global _chosen_name
    with _lock:
        if _chosen_name is None:
            may_take_name = _NAME in sys.modules or not leave_name_free
            _chosen_name = _NAME if may_take_name and _name_leads_to_ours() else _PRIVATE_NAME
            if _chosen_name == _PRIVATE_NAME:
                sys.meta_path.insert(0, _PrivateFinder())
    return importlib.import_module(f"{_chosen_name}.{name}" if name else _chosen_name)


def run_command() -> None:
    module("cli").main()


def _name_leads_to_ours() -> bool:
    if _NAME in sys.modules:
        origin = getattr(sys.modules[_NAME], "__file__", None)
    else:
        spec = importlib.util.find_spec(_NAME)
        origin = spec.origin if spec else None
    return origin is not None and Path(origin).resolve() == _INIT


class _PrivateFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != _PRIVATE_NAME:
            return None
        origin: str | None = str(_INIT)
        if name != _PRIVATE_NAME:
            found = PathFinder.find_spec(name, path)
            origin = found.origin if found else None
        if origin is None:
            return None
        return importlib.util.spec_from_file_location(name, origin, loader=_PrivateLoader(name, origin))


class _PrivateLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_privately}
        super().exec_module(module)


def _import_privately(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if level == 0 and name.partition(".")[0] == _NAME:
        name = _PRIVATE_NAME + name.removeprefix(_NAME)
    return builtins.__import__(name, globals, locals, fromlist, level)
