"""What a server feature says of itself. Each hook does nothing unless the feature needs it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Protocol, Self, TypeVar

from turncheck.checks.base import Check
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, unknown
from turncheck.history import History, Request, Turn
from turncheck.runtimes.log_patterns import LogPattern
from turncheck.system.strict import Strict, Where

Json = dict[str, Any]
Choice = TypeVar("Choice")


class Keys(Strict):
    """A feature's part of the scenario format. The format inherits from each."""

    @classmethod
    def of(cls, holder: Strict) -> Self:
        assert isinstance(holder, cls)
        return holder


class Written(Protocol):
    """A scenario, as far as every feature knows it."""

    @property
    def server(self) -> Strict: ...

    @property
    def steps(self) -> Sequence[Strict]: ...

    def part(self, keys: type[Choice]) -> Choice:
        """Its keys of the top level."""


class ServerBuild(Protocol):
    """The server that is about to be started."""

    def offers(self, text: str) -> bool:
        """Whether its help has that word."""

    def flag(self, *names: str) -> str:
        """The first of these that it has. Raises `Unsupported` if it has none."""

    def generated(self, what: str) -> str:
        """The path of a generated file that goes with its model, such as an adapter."""


class Pick(Protocol):
    """Draws one of the choices, in the search. The first is the simplest."""

    def __call__(self, *choices: Choice) -> Choice: ...


@dataclass(frozen=True)
class Variant:
    """One way for a feature to work."""

    server: Mapping[str, Any] = field(default_factory=dict)  # the keys that choose it
    families: Sequence[str] = ()  # the only generated models that can have it


class SharedConversation:
    """The conversation in which features meet. Each sets keys of its steps, and adds as few steps as it can."""

    def __init__(self, family: str) -> None:
        self.family = family
        self.first: Json = {"user": {"filler": 90}}
        self.second: Json = {"user": {"filler": 10}, "stream": True}
        self.call: Json = {"user": {"filler": 10}, "chat": "other", "tools": 1, "call": "lookup"}
        self.comeback: Json = {"user": {"filler": 20}}
        self.edit: Json = {"edit": {"at": "end", "message": 5, "offset": -10}, "stream": True}
        self.result: Json = {"tool": "\0é🙂<__media__>", "chat": "other"}
        self.steps = [self.first, self.second, self.call, self.comeback, self.edit, self.result]
        self.server: Json = {"context": 1024}
        self.scenario: Json = {"version": 1, "model": family, "server": self.server, "steps": self.steps}
        self.scenario["preserve_thinking"] = True  # so that a reply comes back as the tokens that the cache holds


class Feature:
    name: ClassVar[str]  # as it reads after "Not covered:"
    proof: ClassVar[str] = ""  # where a server may ignore it without a word: what `ran` looks for

    scenario_keys: ClassVar[type[Keys] | None] = None
    server_keys: ClassVar[type[Keys] | None] = None
    step_keys: ClassVar[type[Keys] | None] = None
    needs_own_server: ClassVar[bool] = True  # one that turncheck starts
    needs_source: ClassVar[bool] = False  # its scenarios load a file of the source under test
    depends_on_timing: ClassVar[bool] = False  # so that generated conversations for two sides leave it out
    suits_other_templates: ClassVar[bool] = True  # its scenarios still hold when one side has a template of its own
    measures_memory: ClassVar[bool] = False  # so that its server must give freed memory back at once
    is_slow: ClassVar[bool] = False  # so that only its own files call for its deep scenarios

    # One that has the name of a general check, such as `memory`, becomes a part of that.
    checks: ClassVar[tuple[Check, ...]] = ()
    log_patterns: ClassVar[tuple[LogPattern, ...]] = ()  # its own lines of the log, which join its runtime's table

    quick: ClassVar[tuple[str, ...]] = ()  # scenarios that `verify` always runs
    deep: ClassVar[tuple[str, ...]] = ()  # and those that run if they reach the change
    files: ClassVar[tuple[str, ...]] = ()  # patterns; after a change in these, its scenarios go first

    # Each meets every other feature. The rarer kinds of cache get only the first.
    variants: ClassVar[tuple[Variant, ...]] = ()
    tunings: ClassVar[tuple[str, ...]] = ()  # rarer flags; each is added to a conversation that reaches a change

    def is_asked(self, scenario: Written) -> bool:
        """By default, whether one of its keys is set."""
        holders = [(self.server_keys, scenario.server), *((self.step_keys, step) for step in scenario.steps)]
        if self.scenario_keys:
            holders.append((self.scenario_keys, scenario.part(self.scenario_keys)))
        return any(
            getattr(holder, name) != key.default
            for keys, holder in holders
            if keys
            for name, key in keys.model_fields.items()
        )

    def scenarios_of_source(self, files: Collection[str], changed: Sequence[str]) -> tuple[list[str], list[str]]:
        """Deep and quick scenarios that depend on the source. `files` are the paths that both sides have."""
        return [], []

    def deeper(self, nearest: Sequence[str], changed: Sequence[str]) -> list[str]:
        """More scenarios like these, which are measured to come nearest to a change in its files."""
        return []

    def mistakes(self, scenario: Written) -> Iterator[tuple[Where, str]]:
        yield from ()

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return []

    def user_text(self, text: str, step: Strict) -> str:
        """What the conversation keeps as a step's user message."""
        return text

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        """Adds its part to a step's request."""

    def vary(self, scenario: Json, pick: Pick) -> None:
        """Its moves in the search: makes a drawn conversation use it."""
        raise NotImplementedError

    @property
    def has_moves(self) -> bool:
        return type(self).vary is not Feature.vary

    def combine(self, shared: SharedConversation, pick: Pick) -> None:
        """Puts it to work beside other features. The keys of its variant are set already."""
        if self.has_moves and not self.variants:
            self.vary(shared.scenario, pick)

    def refusal(self, family: str, beside: "Feature | None") -> str | None:
        """Why the server does without it on that kind of cache, or beside that feature."""
        return None

    def ran(self, history: History) -> bool:
        """Whether its path in the server is seen to have run."""
        raise NotImplementedError


@dataclass(frozen=True)
class ModelFamily:
    """A kind of cache, for which a runtime generates a model."""

    quick: tuple[str, ...]  # scenarios, as for a feature
    deep: tuple[str, ...]
    cache_files: tuple[str, ...]  # patterns of the files that hold this kind of cache
    sweeps: tuple[str, ...]  # scenarios that exhaust its boundaries
    swept_files: tuple[str, ...]  # and the patterns of the files that call for them


class FeaturesRan(Check):
    name = "expected"

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = [each for each in features if each.proof]

    def judge(self, evidence: Evidence) -> Judgement | None:
        """By a scenario's last turn, each feature that it asks for has run."""
        history = evidence.history
        asked = [each for each in self._features if each.name in history.features]
        if not asked or evidence.turn is not history.turns[-1]:
            return None
        if idle := [each for each in asked if not each.ran(history)]:
            return unknown(f"nothing shows that this covers {idle[0].name}: that takes {idle[0].proof}")
        return PASS


def matching(paths: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [path for path in paths if any(fnmatchcase(path, pattern) for pattern in patterns)]


def answered(history: History) -> list[Turn]:
    return [turn for turn in history.turns if turn.answered]


def logged(history: History, kind: str) -> bool:
    return any(event.kind == kind for turn in history.turns for event in turn.events or [])


def reused(history: History) -> bool:
    return any(turn.counts.cached for turn in history.turns)
