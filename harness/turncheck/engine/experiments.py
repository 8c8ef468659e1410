"""Tests whether a finding is the bug that it resembles: the build must have that bug, and its workaround cure it."""

import contextlib
import tempfile
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from turncheck.bugs import matching
from turncheck.bugs.matching import BugTest, Candidates
from turncheck.bugs.records import Bug
from turncheck.checks.base import Transition
from turncheck.checks.registry import ALL_CHECKS, CHECKS, each_turn_of_both, judge
from turncheck.engine import replay
from turncheck.engine.pool import for_each
from turncheck.engine.sides import SideSpec
from turncheck.errors import BrokenEnvironment, Unsupported
from turncheck.history import History, Request
from turncheck.runtimes import registry
from turncheck.runtimes.base import Runtime
from turncheck.runtimes.target import Target
from turncheck.scenario.files import NamedScenario
from turncheck.scenario.schema import Scenario
from turncheck.settings import DEFAULT_ALLOWANCE, Settings
from turncheck.store import known_bugs
from turncheck.store.outcome import CaseOutcome
from turncheck.store.record import ScenarioRecord, SideName, SideRecord
from turncheck.system import progress
from turncheck.system.printable import counted


class Experiments:
    """On one build. One that cannot be made shows nothing."""

    def __init__(self, runtime: Runtime, target: Target) -> None:
        self._runtime, self._target = runtime, target
        settings = runtime.settings
        self._plain = registry.create(runtime.name, Settings(engine=settings.engine, timeout=settings.timeout))
        self._has: dict[str, bool | None] = {}
        self._lock = threading.Lock()
        self.workers = runtime.workers()

    @property
    def are_possible(self) -> bool:
        """They start servers of their own, on generated models."""
        return bool(self._plain.families(self._target.kind == "url"))

    def tests(self, scenario: Scenario | None, candidates: Candidates, live: History | None = None) -> list[BugTest]:
        """Workarounds take the scenario. With no `live` history it runs again, since a saved one is masked."""
        tests: list[BugTest] = []
        suspected = list({bug.id: bug for bugs in candidates.values() for bug in bugs}.values())
        for bug in suspected if self.are_possible else ():
            settled = {place for each in tests for place in each.gone}
            findings = [
                each for each in candidates if bug in candidates[each] and (each.check, each.turn) not in settled
            ]
            if not findings:
                continue
            tests.append(test := BugTest(bug=bug.id, build_has_it=self._build_has(bug)))
            if test.build_has_it and bug.experiment and scenario:
                cold = self._runtime.wants_cold_runs and any(
                    ALL_CHECKS[each.check].shows_corruption for each in candidates
                )
                with contextlib.suppress(BrokenEnvironment, Unsupported):
                    live = live or _replayed(self._runtime, self._target, scenario, None, cold=cold)
                    self._compare(test, live, self._with_workaround(bug, scenario, live, cold=cold), suspected)
        return tests

    def _build_has(self, bug: Bug) -> bool | None:
        with self._lock:
            if bug.scenario and bug.id not in self._has:
                self._has[bug.id] = None
                with contextlib.suppress(BrokenEnvironment, Unsupported):
                    cold = any(ALL_CHECKS[each].shows_corruption for each in bug.checks)
                    history = _replayed(self._plain, self._target, bug.own_scenario().scenario, None, cold=cold)
                    self._has[bug.id] = matching.is_shown(bug, history, judge(history), DEFAULT_ALLOWANCE)
            return self._has.get(bug.id)

    def _with_workaround(self, bug: Bug, scenario: Scenario, first: History, *, cold: bool) -> History:
        assert bug.experiment
        settings, flags = self._runtime.settings, bug.experiment.flags.format(batch=first.conditions.batch)
        runtime = registry.create(first.runtime, replace(settings, server_args=[*settings.server_args, flags]))
        runtime.other_sides_args = self._runtime.other_sides_args
        target = replace(self._target, env=tuple(bug.experiment.env.items()))
        changed = first.model_copy(deep=True)
        for turn in changed.turns:
            turn.request = Request.model_validate(_merged(turn.request.model_dump(), bug.experiment.request))
        runtime.follow(target, first)
        return _replayed(runtime, target, scenario, changed, cold=cold)

    def _compare(self, test: BugTest, before: History, after: History, suspected: Collection[Bug]) -> None:
        """By the rule of `verify`, for which a pass is no fix unless it shows one."""
        for pair in each_turn_of_both([(before, after)], self._runtime.settings.tokens_allowed):
            left = [each for each in pair.after.results.values() if each.status == "fail"]
            for finding, bugs in matching.candidates_of(left, pair.after.evidence).items():
                # A known bug that only the workaround brings about may have taken this one's place.
                if all(each in suspected for each in bugs):
                    test.stayed.append((finding.check, pair.number))
            for name in pair.before.results:
                if (change := CHECKS[name].transition(pair)) and change[0] is Transition.FIXED:
                    test.gone.append((name, pair.number))


def test_findings(
    case: CaseOutcome, sides: Mapping[SideName, tuple[Runtime, SideSpec]], scenarios: Sequence[NamedScenario]
) -> None:
    """Adds the tests to the case's record. In scenarios that nobody named, a verdict waits for no workaround."""
    if not case.scenarios:
        return
    experiments = {
        name: Experiments(runtime, _target(spec, case.record.sides[name])) for name, (runtime, spec) in sides.items()
    }
    named, regressed = {each.name: each for each in scenarios}, case.comparison.regressed if case.comparison else []
    jobs: list[tuple[SideName, ScenarioRecord, Scenario | None, Candidates]] = []
    for side, scenario, found in known_bugs.candidates(case):
        record, candidates = scenario.record, found
        is_own = not (record.shipped or record.generated)
        is_asked_for = record.name in named and (is_own or case.record.narrowed or not case.comparison)
        if not (is_asked_for or any(each in regressed for each in candidates)):
            # Most builds have the open bugs. One that was fixed must not lend its name to another.
            candidates = {each: [bug for bug in bugs if bug.fixed_in] for each, bugs in found.items()}
        if any(candidates.values()) and experiments[side].are_possible:
            jobs.append((side, record, named[record.name].scenario if is_asked_for else None, candidates))

    def carry_out(index: int) -> None:
        side, record, written, candidates = jobs[index]
        record.bug_tests[side] = experiments[side].tests(written, candidates)

    if jobs:
        progress.say(f"Testing for known bugs in {counted(len(jobs), 'scenario')}")
        for_each(carry_out, len(jobs), min(each.workers for each in experiments.values()))
        known_bugs.name_all(case)


def _target(spec: SideSpec, built: SideRecord) -> Target:
    return spec.origin if isinstance(spec.origin, Target) else replace(Target.parse(built.target), source=spec.origin)


def _replayed(runtime: Runtime, target: Target, scenario: Scenario, like: History | None, *, cold: bool) -> History:
    """With the requests of `like`, if there is one."""
    record = partial(replay.repeat, like) if like else partial(replay.run, "test", scenario, runtime.name)
    with tempfile.TemporaryDirectory() as logs:
        if runtime.settings.model:  # generated models are made when they are asked for
            runtime.prepare([False], Path(logs))
        return replay.on_time(partial(runtime.serve, target, scenario, Path(logs)), partial(record, cold=cold))


def _merged(document: Any, patch: Any) -> Any:
    """As a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    whole = document if isinstance(document, dict) else {}
    changes = {key: _merged(whole.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (whole | changes).items() if key not in patch or value is not None}
