"""Collects scenario files as tests, and offers a running server as a fixture.

pytest loads this in every project of an environment, so it imports the rest of turncheck only when asked.
"""

import importlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turncheck.runtimes.base import Server
    from turncheck.scenario.files import NamedScenario
    from turncheck.settings import Settings

_OPTIONS = {
    "target": "an executable, image:NAME, URL or source",
    "runtime": "llama.cpp, flm or openai",
    "engine": "auto, container or native",
    "recipe": "a build recipe file",
    "model": "a GGUF file or an FLM tag",
    "log": "the log of the server at the target's URL",
    "server_args": "more flags for the server",
    "allowance": "cached tokens that a turn may re-process",
    "seeds": "seeds of generated conversations, with spaces between them",
}


class UnknownResult(UserWarning):
    """A check had no evidence. The test's pass does not cover it."""


def _support() -> ModuleType:
    return importlib.import_module("turncheck.pytest_support")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("turncheck")
    for name, text in _OPTIONS.items():
        group.addoption(f"--turncheck-{name.replace('_', '-')}", help=text)
        parser.addini(f"turncheck_{name}", text)
    parser.addini("turncheck_scenarios", "folders of scenario files (default: scenarios)", type="paths")
    parser.addini(
        "turncheck_known_failures", "findings that must show, as CHECK:SCENARIO or CHECK/CODE:SCENARIO", type="args"
    )


def _option(config: pytest.Config, name: str) -> str | None:
    """A path in the settings file is relative to the project's root."""
    if given := config.getoption(f"turncheck_{name}"):
        return str(given)
    saved = str(config.getini(f"turncheck_{name}"))
    is_path = saved and name in ("target", "recipe", "model", "log") and (config.rootpath / saved).exists()
    return str(config.rootpath / saved) if is_path else saved or None


def _numbers(config: pytest.Config, name: str) -> list[int]:
    words = (_option(config, name) or "").replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise pytest.UsageError(f"turncheck_{name}: expected whole numbers")
    return [int(word) for word in words]


def _folders(config: pytest.Config) -> list[Path]:
    if chosen := config.getini("turncheck_scenarios"):
        return list(chosen)
    if not _option(config, "target"):
        return []
    # pytest picks its root before it knows our flags, so `--turncheck-target PATH` can move the root to that path.
    return [config.rootpath / "scenarios", config.invocation_params.dir / "scenarios"]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_scenario = any(file_path.is_relative_to(each) for each in _folders(parent.config))
    if is_scenario and file_path.suffix.lower() in (".yaml", ".yml"):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        named = _support().load(self.path)
        yield pytest.Function.from_parent(self, name=named.name, callobj=_test_of(named))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (seeds := _numbers(config, "seeds")):
        return
    generated = _support().generated(_option(config, "runtime"), _option(config, "target"), seeds)
    parent = next((each.parent for each in items if isinstance(each.parent, ScenarioFile)), None)
    group = _Generated.from_parent(
        parent.parent if parent and parent.parent else session, name="generated", nodeid="generated"
    )
    for named in generated:
        items.append(pytest.Function.from_parent(group, name=named.name, callobj=_test_of(named)))


class _Generated(pytest.Collector):
    def collect(self) -> list[pytest.Item]:
        return []


def _test_of(named: "NamedScenario") -> Callable[..., None]:
    def test(request: pytest.FixtureRequest, turncheck_settings: "Settings", tmp_path: Path) -> None:
        log = _option(request.config, "log")
        for line in _support().judge(named, request, turncheck_settings, Path(log) if log else None, tmp_path / "run"):
            warnings.warn(UnknownResult(line), stacklevel=1)

    return test


@pytest.fixture(scope="session")
def turncheck_settings(pytestconfig: pytest.Config) -> "Settings":
    """The settings of every server. Override it in a conftest.py to choose them in code."""
    recipe, server_args = _option(pytestconfig, "recipe"), _option(pytestconfig, "server_args")
    given: dict[str, Any] = {name: _option(pytestconfig, name) for name in ("runtime", "engine", "model")}
    given |= {"recipe": recipe and Path(recipe), "server_args": server_args and [server_args]}
    given["allowance"] = next(iter(_numbers(pytestconfig, "allowance")), None)
    settings: Settings = _support().settings_of(given)
    return settings


@pytest.fixture(scope="session")
def turncheck_target(pytestconfig: pytest.Config) -> str:
    """What is tested. Override it in a conftest.py to build the target yourself."""
    target = _option(pytestconfig, "target")
    if not target:
        pytest.skip("no server to test; give --turncheck-target")
    return target


@pytest.fixture
def turncheck_server(turncheck_target: str, turncheck_settings: "Settings", tmp_path: Path) -> Iterator["Server"]:
    """A running server with an empty cache. It has `url`, and `client.http`, an httpx client that reaches it."""
    with _support().serving(str(turncheck_target), turncheck_settings, tmp_path) as server:
        yield server
