"""What the commands do, as functions. The `turncheck` package publishes them."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turncheck.apis.bodies import ConversationApi
from turncheck.builds.builder import Build
from turncheck.commands import bisect as _bisect
from turncheck.commands import build as _build
from turncheck.commands import capture as _capture
from turncheck.commands import diagnose as _diagnose
from turncheck.commands import fuzz as _fuzz
from turncheck.commands import report as _report
from turncheck.commands import reproduce as _reproduce
from turncheck.commands import run as _run
from turncheck.commands import size as _size
from turncheck.commands import templates as _templates
from turncheck.commands import verify as _verify
from turncheck.commands.size import Sizing
from turncheck.diagnosis.record import Diagnosis
from turncheck.engine import selection as _selection
from turncheck.runtimes import registry as _runtimes
from turncheck.runtimes.templates import Survey
from turncheck.scenario import files as _files
from turncheck.scenario import generator as _generator
from turncheck.scenario import replies as _replies
from turncheck.scenario.schema import Scenario
from turncheck.settings import DEFAULT_ALLOWANCE, DEFAULT_BUDGET, FailOn, Settings
from turncheck.store.outcome import Outcome

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_Path = str | PathLike[str]


def verify(
    *cases: _Path,
    all_cases: bool = False,
    source: _Path | None = None,
    patches: Sequence[_Path] = (),
    before: _Path | None = None,
    after: _Path | None = None,
    before_log: _Path | None = None,
    after_log: _Path | None = None,
    before_cold: str | None = None,
    after_cold: str | None = None,
    before_args: Sequence[str] = (),
    after_args: Sequence[str] = (),
    before_template: _Path | None = None,
    after_template: _Path | None = None,
    pr: int | None = None,
    pr_commits: str | None = None,
    pr_event: _Path | None = None,
    untrusted: bool = False,
    scenarios: Sequence[_Path] = (),
    fixes: Sequence[_Path] = (),
    export: _Path | None = None,
    each_hunk: bool = False,
    **settings: Any,
) -> Outcome:
    """Judges a change. Other keywords are fields of `Settings`."""
    change = _verify.Change(
        cases=_texts(cases),
        all_cases=all_cases,
        source=_text(source),
        patches=_paths(patches),
        before=_text(before),
        after=_text(after),
        before_log=_path(before_log),
        after_log=_path(after_log),
        before_cold=before_cold,
        after_cold=after_cold,
        before_args=_texts(before_args),
        after_args=_texts(after_args),
        before_template=_path(before_template),
        after_template=_path(after_template),
        pr=pr,
        pr_commits=pr_commits,
        pr_event=_path(pr_event),
        untrusted=untrusted,
        scenarios=_texts(scenarios),
        fixes=_texts(fixes),
        export=_path(export),
        each_hunk=each_hunk,
    )
    return _verify.verify(change, _settings(settings))


def run(
    target: _Path, *scenarios: _Path | Scenario, log: _Path | None = None, cold: str | None = None, **settings: Any
) -> Outcome:
    """Judges one server, by default on the runtime's shipped scenarios."""
    names = [fspath(each) for each in scenarios if not isinstance(each, Scenario)]
    named = _run.scenarios_named(names, _settings(settings))
    drawn = [each for each in scenarios if isinstance(each, Scenario)]
    named += [_files.NamedScenario(f"drawn-{number}", each) for number, each in enumerate(drawn, 1)]
    return _run.run(fspath(target), named, _settings(settings), _path(log), cold=cold)


def conversations(
    *, features: bool = True, timing: bool = False, attached: bool = False, **settings: Any
) -> "SearchStrategy[Scenario]":
    """A Hypothesis strategy for the conversations of `fuzz`. `run` takes what it draws, given the same settings.

    `features` adds the server's features, and `timing` the moves that may end otherwise each time: disconnects,
    concurrent requests and sleep. `attached` leaves out what a server at a URL cannot run.
    """
    chosen = _settings(settings)
    runtime = _runtimes.create(chosen.runtime, chosen)
    families = _selection.families(runtime, attached, all_by_default=True)
    space = _selection.space(runtime, attached, families, with_features=features)
    return _generator.conversations(space if timing else space.without_timing())


def replies(template: str) -> "SearchStrategy[Scenario]":
    """A Hypothesis strategy for dictated replies, well-formed and sloppy, under that template of a source."""
    return _generator.strategy(lambda pick: _replies.scenario(template, pick))


def fuzz(
    target: _Path,
    *,
    budget: float = DEFAULT_BUDGET,
    requests: int | None = None,
    known: Sequence[str] = (),
    first: bool = False,
    learn: bool = True,
    corpus: _Path | None = None,
    log: _Path | None = None,
    cold: str | None = None,
    **settings: Any,
) -> Outcome:
    """Searches for findings, and saves a shrunk scenario for each cause."""
    limits = _fuzz.Limits(
        budget=budget, requests=requests, known=_texts(known), first=first, learn=learn, corpus=_path(corpus)
    )
    return _fuzz.fuzz(fspath(target), _settings(settings), limits, _path(log), cold=cold)


def diagnose(log: _Path, *, server: str | None = None, **settings: Any) -> Diagnosis:
    """Judges a log. It takes the settings `runtime`, `allowance` and `out`."""
    return _diagnose.diagnose(fspath(log), _settings(settings), server)


def templates(target: _Path, *files: _Path, **settings: Any) -> Survey:
    """Tells what each chat template does to a conversation. With no files, those of the target's source."""
    return _templates.templates(fspath(target), _paths(files), _settings(settings))


def import_requests(
    *files: _Path,
    out: _Path | None = None,
    redact: bool = False,
    api: ConversationApi | None = None,
    server: str | None = None,
) -> _capture.Capture:
    """Turns request bodies into a scenario."""
    paths = _paths(files)
    return _capture.import_requests(
        paths, _path(out), redact=redact, allowance=DEFAULT_ALLOWANCE, api=api, server=server
    )


def bisect(*scenarios: _Path, source: _Path, good: str, bad: str, **settings: Any) -> _bisect.Bisected:
    """Finds the first commit at which the scenarios fail, or, where `good` is the newer end, are fixed."""
    return _bisect.bisect(fspath(source), good, bad, _texts(scenarios), _settings(settings))


def build(source: _Path, patches: Sequence[_Path] = (), **settings: Any) -> Build:
    """Builds a server, or finds it in the cache. Its `target` can be given to `run` and `verify`."""
    return _build.build(fspath(source), _paths(patches), _settings(settings))


def report(
    *runs: _Path,
    out: _Path | None = None,
    allowance: int | None = None,
    accept: Sequence[str] = (),
    quote: bool = False,
    fail_on: FailOn | None = None,
) -> Outcome:
    """Judges saved runs again, as one."""
    return _report.report(_paths(runs), _path(out), allowance, _texts(accept), quote, fail_on)


def reproduce(
    what: _Path,
    out: _Path,
    *,
    scenario: str | None = None,
    check: str | None = None,
    case: str | None = None,
    target: _Path | None = None,
    **settings: Any,
) -> _reproduce.Reproducer:
    """Writes a script that shows a bug without turncheck. `what` is a scenario or a run folder."""
    return _reproduce.reproduce(
        fspath(what), Path(out).expanduser(), _settings(settings), scenario, check, _text(target), case
    )


def size(
    *, request: _Path | None = None, scenario: _Path | None = None, tokenizer: _Path | None = None, **numbers: Any
) -> Sizing:
    """Other keywords are `system`, `tools`, `history`, `max_tokens` and `model_maximum`."""
    question = _size.Question(
        request=_path(request), scenario=_text(scenario), tokenizer=_path(tokenizer), target=None, **numbers
    )
    return _size.size(question, Settings()).sizing


def _text(value: _Path | None) -> str | None:
    return None if value is None else fspath(value)


def _path(value: _Path | None) -> Path | None:
    return None if value is None else Path(value).expanduser()


def _texts(values: Sequence[_Path] | _Path) -> list[str]:
    return [fspath(values)] if isinstance(values, str | PathLike) else [fspath(each) for each in values]


def _paths(values: Sequence[_Path] | _Path) -> list[Path]:
    return [Path(each).expanduser() for each in _texts(values)]


def _with_commas(names: str | Sequence[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names) or None


def _settings(given: dict[str, Any]) -> Settings:
    converters = {"model": _text, "other_model": _text, "repo": _text, "sanitize": _with_commas}
    lists = dict.fromkeys(("server_args", "build_args", "accept", "families"), _texts)
    convert: dict[str, Any] = converters | lists
    return Settings(**{name: convert[name](value) if name in convert else value for name, value in given.items()})
