"""Hypothesis strategies for what agents and their users do, and seeded samples of them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from harness.features.base import Feature
from harness.scenario.files import NamedScenario
from harness.scenario.schema import Ability, Family, Scenario
from harness.storage import paths

Json = dict[str, Any]

_ODD_TEXTS = ["", "Grüße aus Köln", "список проектов", "検索結果 🙂", '{"ok": true, "rows": [1, 2]}', "a\n\nb\n"]
_TOOLS = ["lookup", "search", "read"]
_SMALL_CONTEXT = 2048
# Each conversation has one theme, which makes some moves likely. A fault often needs the same move several times.
_THEMES: dict[str, list[str]] = {
    "edits": ["edit", "edit", "edit", "edit again", "edit again", "user", "resend"],
    "tool loop": ["tool", "tool", "tool", "user", "user", "edit", "resend"],
    "rewinds": ["user", "user", "user", "tool", "regenerate", "branch", "edit"],
    "client changes": ["user", "tool", "compact", "system", "tools", "drop reasoning", "aside", "edit"],
    "interleaved": ["other chat", "other chat", "other chat", "user", "aside", "edit", "together"],
    "slot files": ["slot", "slot", "slot", "aside", "user", "edit"],
    "overflow": ["overflow", "overflow", "user", "edit", "resend"],
    "disconnects": ["disconnect", "disconnect", "user", "resend", "edit"],
}
_NEEDS: dict[str, Ability] = {"slot files": "slot files", "overflow": "padding", "disconnects": "disconnects"}


@dataclass(frozen=True)
class Space:
    """What a runtime and a job let a conversation use."""

    abilities: frozenset[Ability] = frozenset()
    families: Sequence[Family] = ()
    features: Sequence[Feature] = ()  # of the server, whose moves some conversations get

    def without(self, *abilities: Ability) -> "Space":
        return replace(self, abilities=self.abilities - set(abilities))


def _evenly(*choices: Any) -> st.SearchStrategy[Any]:
    return st.sampled_from(choices)


def _fillers(*, long: bool = False) -> st.SearchStrategy[Json]:
    # Around the checkpoint floor, between checkpoints, around a batch, and past one.
    spans = [(560, 1100)] if long else [(1, 60), (60, 200), (60, 200), (470, 530), (560, 1100)]
    return _evenly(*spans).flatmap(lambda span: st.integers(*span)).map(lambda length: {"filler": length})


@st.composite
def _edits(draw: st.DrawFn) -> Json:
    at = draw(_evenly("checkpoint", "checkpoint", "checkpoint", "checkpoint", "batch", "window", "start", "end"))
    if at in ("start", "end"):
        return {"at": at, "offset": draw(st.integers(0, 40)) * (1 if at == "start" else -1)}
    return {"at": at, "offset": draw(_evenly(0, 0, 1, 1, -1, 2, 30)), "older": draw(_evenly(0, 0, 0, 1, 2))}


class _Writer:
    """Draws one step after another, and keeps each valid in its conversation."""

    def __init__(self, draw: st.DrawFn, space: Space, tools: list[str]) -> None:
        self.draw, self.space, self.tools = draw, space, tools
        self.steps: list[Json] = []
        self.chats: dict[str, list[Json]] = {}
        self.chat = ""

    def add(self, move: str) -> None:
        draw = self.draw
        if move in ("other chat", "together"):
            self.chat = draw(_evenly(*(name for name in ("", "b", "c") if name != self.chat)))
        kept = self.chats.setdefault(self.chat, [])
        step: Json = self._move(move, kept) if kept else {"user": draw(_fillers(long=draw(_evenly(True, True, False))))}
        if move == "together" and "concurrency" in self.space.abilities and not self.steps[-1].get("concurrent"):
            step["concurrent"] = True
        if "aside" not in step and self.tools and draw(st.booleans()):
            step["call"] = draw(st.lists(_evenly(*self.tools), min_size=1, max_size=2))
        step |= {"stream": draw(st.booleans()), "chat": self.chat} | draw(_evenly(*[{}] * 7, {"max_tokens": 1}))
        if "aside" not in step and step.get("keep", True):
            self.chats[self.chat] = [*kept[: len(kept) - step.get("rewind", 0)], step]
        self.steps.append(step)

    def _move(self, move: str, kept: list[Json]) -> Json:
        draw = self.draw
        if move == "edit again" and any("edit" in each for each in kept):
            return {"edit": {"at": "last-edit", "offset": draw(_evenly(1, 2, 70, 150, 0, -1))}}
        if move in ("edit", "edit again"):
            return {"edit": draw(_edits())}
        if move in ("resend", "regenerate"):
            return {"resend": True, "rewind": draw(st.integers(0, len(kept) - 1)) if move == "regenerate" else 0}
        if move == "branch":
            return {"user": draw(_fillers()), "rewind": draw(st.integers(1, len(kept)))}
        if move in ("compact", "aside"):
            return {move: draw(_fillers())}
        if move == "overflow":
            return {"user": "", "pad_to_context": draw(_evenly(-2, -1, 0, 1, 300)), "keep": False}
        if move == "slot" and not any(each.get("slot") for each in self.steps):
            return {"slot": "save", "aside": draw(_fillers())}
        if move == "slot":
            return {"slot": "restore"} | self._move(draw(_evenly("edit near the end", "resend", "user")), kept)
        if move == "edit near the end":
            return {"edit": {"at": "end", "offset": -draw(st.integers(0, 40))}}
        return self._continuation(kept, answers_call=move != "user") | self._change(move)

    def _continuation(self, kept: list[Json], *, answers_call: bool) -> Json:
        draw = self.draw
        step = (
            {"tool": draw(_fillers() | _evenly(*_ODD_TEXTS))}
            if kept[-1].get("call") and answers_call
            else {"user": draw(_fillers())}
        )
        if "padding" in self.space.abilities and draw(_evenly(False, False, False, False, True)):
            step["pad_to_batch"] = draw(_evenly(0, 1, 4, 5, -1))
        return step

    def _change(self, move: str) -> Json:
        if move == "system":
            return {"system": [{"filler": 150, "seed": 1}, f" Request {len(self.steps)}."]}
        if move == "tools":
            return {"tools": self.draw(st.permutations(_TOOLS))[: self.draw(st.integers(1, len(_TOOLS)))]}
        if move == "disconnect":
            return {"disconnect": self.draw(_evenly(True, "generation"))}
        return {"drop_reasoning": True} if move == "drop reasoning" else {}


@st.composite
def _server_settings(draw: st.DrawFn, theme: str) -> Json:
    settings = {
        "batch": draw(_evenly(None, None, 64, 128)),
        "checkpoints": draw(_evenly(None, None, None, 2, 3)),
        "spacing": draw(_evenly(None, None, 256)),
    }
    if theme == "interleaved":
        slots = draw(_evenly(1, 2, 2, 3))
        settings |= {
            "slots": slots,
            "unified": slots > 1 and draw(st.booleans()),
            "ram_cache": slots == 1 or draw(st.booleans()),
        }
    return settings


@st.composite
def conversations(draw: st.DrawFn, space: Space = Space()) -> Scenario:
    theme = draw(
        _evenly(*(name for name in ("edits", *_THEMES) if name not in _NEEDS or _NEEDS[name] in space.abilities))
    )
    tools = _TOOLS[: draw(st.integers(1, 2) if theme in ("tool loop", "client changes") else _evenly(0, 0, 1))]
    writer = _Writer(draw, space, tools)
    writer.add("user")
    for _ in range(draw(_evenly(3, 4, 5, 6, 7))):
        writer.add(draw(_evenly(*_THEMES[theme])))
    server = draw(_server_settings(theme)) if "settings" in space.abilities else {}
    # A slot file holds no checkpoints, which matters most to the models that cannot rewind without one.
    likelier = [each for each in space.families if theme == "slot files" and each in ("hybrid", "recurrent")]
    scenario: Json = {
        "version": 1,
        "model": draw(_evenly(*space.families, *likelier)) if space.families else None,
        "api": draw(_evenly(*["chat"] * 10, "messages", "responses")) if "apis" in space.abilities else "chat",
        "server": server | {"context": _SMALL_CONTEXT if theme == "overflow" else 16384},
        "system": draw(_evenly(None, None, {"filler": 150, "seed": 1})),
        "tools": tools,
        "thinking": draw(st.booleans()),
        "preserve_thinking": draw(st.booleans()),
        "send_reasoning": draw(_evenly(True, True, False)),
        "steps": writer.steps,
    }

    def pick(*choices: Any) -> Any:
        return draw(_evenly(*choices))

    chosen = [pick(*space.features) for _ in range(pick(0, 1, 1, 2))] if space.features else []
    for feature in (each for each in space.features if each in chosen):
        feature.vary(scenario, pick)
    return Scenario.model_validate(scenario)


def stream(seed: int, space: Space, start: int = 0) -> Iterator[Scenario]:
    """Endless. Each comes from a short search of its own, because Hypothesis makes near copies within one."""
    configuration.set_hypothesis_home_dir(paths.cache_folder("hypothesis"))
    strategy = conversations(space)
    for number in itertools.count(start):
        yield _second_example(strategy, f"{seed} {number}")


def _second_example(strategy: st.SearchStrategy[Scenario], seed: str) -> Scenario:
    """The first is always the simplest."""
    drawn: list[Scenario] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(scenario: Scenario) -> None:
        drawn.append(scenario)

    # Hypothesis also draws constants from whatever code is imported, which would change what a seed means.
    with mock.patch.object(providers.HypothesisProvider, "_maybe_draw_constant", return_value=None, create=True):
        collect()
    return drawn[-1]


def sample(seed: int, count: int, space: Space) -> list[NamedScenario]:
    drawn = itertools.islice(stream(seed, space), count)
    return [NamedScenario(f"generated-{seed}-{number}", each) for number, each in enumerate(drawn, 1)]
