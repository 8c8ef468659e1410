"""Generates conversations: what agents and their users do. Every choice is left to a `Pick`.

That is a seeded one, or Hypothesis's. A seed does not go through Hypothesis, whose draws change with its version and
with the modules that are loaded.
"""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic import Field

from turncheck.runtimes.feature import Choice, Feature, Pick
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Ability, Family, Scenario
from turncheck.system.strict import Strict

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Json = dict[str, Any]

MOST_THEMES, MOST_STEPS, MOST_FEATURES = 2, 12, 4
_ODD_TEXTS = ["", "Grüße aus Köln", "список проектов", "検索結果 🙂", '{"ok": true, "rows": [1, 2]}', "a\n\nb\n"]
_TOOLS = ["lookup", "search", "read"]
_SMALL_CONTEXT = 2048
# A theme makes some moves likely. A fault often needs the same move several times.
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

    def without_timing(self) -> "Space":
        """Timing decides what disconnects, concurrent requests and sleep leave in a cache."""
        features = [each for each in self.features if not each.depends_on_timing]
        return replace(self.without("disconnects", "concurrency"), features=features)


class Outline(Strict):
    """A seed for each part of a conversation, so that one part can be drawn anew while the others stay."""

    themes: list[int] = Field(min_length=1, max_length=MOST_THEMES)
    steps: list[int] = Field(min_length=2, max_length=MOST_STEPS)
    features: list[int] = Field(max_length=MOST_FEATURES)
    model: int
    client: int
    server: int
    among: list[str] | None = None  # the features that its seeds choose from, so that a new one leaves it as it is


def _outline(pick: Pick, new_seed: Callable[[], int]) -> Outline:
    return Outline(
        themes=[new_seed()],
        steps=[new_seed() for _ in range(pick(4, 5, 6, 7, 8))],
        features=[new_seed() for _ in range(pick(0, 1, 1, 2))],
        model=new_seed(),
        client=new_seed(),
        server=new_seed(),
    )


def _conversation(parts: Outline, space: Space, picker: Callable[[int], Pick]) -> Scenario:
    """Raises `ValidationError` where two themes, or more than two features, do not go together."""
    offered = [name for name in ("edits", *_THEMES) if name not in _NEEDS or _NEEDS[name] in space.abilities]
    themes = [picker(seed)(*offered) for seed in parts.themes]
    server = _server_settings(picker(parts.server), themes) if "settings" in space.abilities else {}
    # A slot file holds no checkpoints, which matters most to the models that cannot rewind without one.
    likelier = [each for each in space.families if "slot files" in themes and each in ("hybrid", "recurrent")]
    scenario: Json = {
        "version": 1,
        "model": picker(parts.model)(*space.families, *likelier) if space.families else None,
        "server": server | {"context": _SMALL_CONTEXT if "overflow" in themes else 16384},
        **_client_settings(picker(parts.client), themes, space),
    }
    writer = _Writer(space, scenario["tools"])
    writer.add(picker(parts.steps[0]), "user")
    for pick in map(picker, parts.steps[1:]):
        writer.add(pick, pick(*(move for theme in themes for move in _THEMES[theme])))
    scenario["steps"] = writer.steps
    features = [each for each in space.features if parts.among is None or each.name in parts.among]
    chosen = {pick(*features): pick for pick in map(picker, parts.features if features else ())}
    for feature in (each for each in space.features if each in chosen):  # a later one may overrule an earlier one
        feature.vary(scenario, chosen[feature])
    return Scenario.model_validate(scenario)


def _client_settings(pick: Pick, themes: Sequence[str], space: Space) -> Json:
    uses_tools = "tool loop" in themes or "client changes" in themes
    return {
        "tools": _TOOLS[: pick(1, 2) if uses_tools else pick(0, 0, 1)],
        "api": pick(*["chat"] * 10, "messages", "responses") if "apis" in space.abilities else "chat",
        "system": pick(None, None, {"filler": 150, "seed": 1}),
        "thinking": pick(False, True),
        "preserve_thinking": pick(False, True),
        "send_reasoning": pick(True, True, False),
    }


def _server_settings(pick: Pick, themes: Sequence[str]) -> Json:
    settings = {
        "batch": pick(None, None, 64, 128),
        "checkpoints": pick(None, None, None, 2, 3),
        "spacing": pick(None, None, 256),
    }
    if "interleaved" in themes:
        slots = pick(1, 2, 2, 3)
        settings |= {
            "slots": slots,
            "unified": slots > 1 and pick(False, True),
            "ram_cache": slots == 1 or pick(False, True),
        }
    return settings


def _between(pick: Pick, least: int, most: int) -> int:
    choices: list[int] = list(range(least, most + 1))
    return pick(*choices)


def _filler(pick: Pick, *, long: bool = False) -> Json:
    # Around the checkpoint floor, between checkpoints, around a batch, and past one.
    spans = [(560, 1100)] if long else [(1, 60), (60, 200), (60, 200), (470, 530), (560, 1100)]
    return {"filler": _between(pick, *pick(*spans))}


def _edit(pick: Pick) -> Json:
    at = pick("checkpoint", "checkpoint", "checkpoint", "checkpoint", "batch", "window", "start", "end")
    if at in ("start", "end"):
        return {"at": at, "offset": _between(pick, 0, 40) * (1 if at == "start" else -1)}
    return {"at": at, "offset": pick(0, 0, 1, 1, -1, 2, 30), "older": pick(0, 0, 0, 1, 2)}


class _Writer:
    """Draws one step after another, and keeps each valid in its conversation."""

    def __init__(self, space: Space, tools: list[str]) -> None:
        self.space, self.tools = space, tools
        self.steps: list[Json] = []
        self.chats: dict[str, list[Json]] = {}
        self.chat = ""

    def add(self, pick: Pick, move: str) -> None:
        if move in ("other chat", "together"):
            self.chat = pick(*(name for name in ("", "b", "c") if name != self.chat))
        kept = self.chats.setdefault(self.chat, [])
        step: Json = self._move(pick, move, kept) if kept else {"user": _filler(pick, long=pick(True, True, False))}
        if move == "together" and "concurrency" in self.space.abilities and not self.steps[-1].get("concurrent"):
            step["concurrent"] = True
        if "aside" not in step and self.tools and pick(False, True):
            step["call"] = [pick(*self.tools) for _ in range(pick(1, 2))]
        step |= {"stream": pick(False, True), "chat": self.chat}
        if pick(*[False] * 7, True):
            step["max_tokens"] = 1
        if "aside" not in step and step.get("keep", True):
            self.chats[self.chat] = [*kept[: len(kept) - step.get("rewind", 0)], step]
        self.steps.append(step)

    def _move(self, pick: Pick, move: str, kept: list[Json]) -> Json:
        if move == "edit again" and any("edit" in each for each in kept):
            return {"edit": {"at": "last-edit", "offset": pick(1, 2, 70, 150, 0, -1)}}
        if move in ("edit", "edit again"):
            return {"edit": _edit(pick)}
        if move in ("resend", "regenerate"):
            return {"resend": True, "rewind": _between(pick, 0, len(kept) - 1) if move == "regenerate" else 0}
        if move == "branch":
            return {"user": _filler(pick), "rewind": _between(pick, 1, len(kept))}
        if move in ("compact", "aside"):
            return {move: _filler(pick)}
        if move == "overflow":
            return {"user": "", "pad_to_context": pick(-2, -1, 0, 1, 300), "keep": False}
        if move == "slot" and not any(each.get("slot") for each in self.steps):
            return {"slot": "save", "aside": _filler(pick)}
        if move == "slot":
            return {"slot": "restore"} | self._move(pick, pick("edit near the end", "resend", "user"), kept)
        if move == "edit near the end":
            return {"edit": {"at": "end", "offset": -_between(pick, 0, 40)}}
        return self._continuation(pick, kept, answers_call=move != "user") | self._change(pick, move)

    def _continuation(self, pick: Pick, kept: list[Json], *, answers_call: bool) -> Json:
        step: Json
        if kept[-1].get("call") and answers_call:
            step = {"tool": pick(*_ODD_TEXTS) if pick(False, True) else _filler(pick)}
        else:
            step = {"user": _filler(pick)}
        if "padding" in self.space.abilities and pick(False, False, False, False, True):
            step["pad_to_batch"] = pick(0, 1, 4, 5, -1)
        return step

    def _change(self, pick: Pick, move: str) -> Json:
        if move == "system":
            return {"system": [{"filler": 150, "seed": 1}, f" Request {len(self.steps)}."]}
        if move == "tools":
            return {"tools": list(pick(*itertools.permutations(_TOOLS, _between(pick, 1, len(_TOOLS)))))}
        if move == "disconnect":
            return {"disconnect": "generation" if pick(False, True) else True}
        return {"drop_reasoning": True} if move == "drop reasoning" else {}


class Dice:
    """Uses only `random()`, the one method whose sequence Python promises to keep."""

    def __init__(self, seed: int | str) -> None:
        self._random = random.Random(seed)

    def __call__(self, *choices: Choice) -> Choice:
        return choices[int(self._random.random() * len(choices))]

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def new_seed(self) -> int:
        return int(self._random.random() * 2**32)


def outlines(seed: int, start: int = 0) -> Iterator[Outline]:
    """Endless."""
    for number in itertools.count(start):
        dice = Dice(f"{seed} {number}")
        yield _outline(dice, dice.new_seed)


def written(outline: Outline, space: Space) -> Scenario:
    return _conversation(outline, space, Dice)


def stream(seed: int, space: Space, start: int = 0) -> Iterator[Scenario]:
    return (written(each, space) for each in outlines(seed, start))


def sample(seed: int, count: int, space: Space) -> list[NamedScenario]:
    drawn = itertools.islice(stream(seed, space), count)
    return [
        NamedScenario(f"generated-{seed}-{number}", each, is_generated=True) for number, each in enumerate(drawn, 1)
    ]


def conversations(space: Space) -> "SearchStrategy[Scenario]":
    return strategy(lambda pick: _conversation(_outline(pick, lambda: 0), space, lambda _: pick))


def strategy(write: Callable[[Pick], Scenario]) -> "SearchStrategy[Scenario]":
    import hypothesis  # slow to import
    from hypothesis import strategies as st

    @st.composite
    def scenarios(draw: st.DrawFn) -> Scenario:
        def pick(*choices: Any) -> Any:
            return draw(st.sampled_from(choices))

        scenario = write(pick)
        hypothesis.note(f"As a scenario file:\n{files.dump(scenario)}")
        return scenario

    return scenarios()
