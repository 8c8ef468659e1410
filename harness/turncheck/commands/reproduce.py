"""`reproduce`: writes a folder that shows a finding, or plays a scenario, without turncheck."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.checks.findings import Result
from turncheck.checks.registry import CHECKS, PAIR_CHECKS
from turncheck.commands import run as run_job
from turncheck.engine import template_selection
from turncheck.engine.plan import with_api
from turncheck.errors import BadInput, BrokenEnvironment, Unplayable
from turncheck.reproducer import facts, imagining, launching, planning, rehearsing, writing
from turncheck.runtimes.llama_cpp.runtime import LlamaCpp
from turncheck.runtimes.target import is_url
from turncheck.scenario import files
from turncheck.scenario.files import NamedScenario
from turncheck.settings import Settings
from turncheck.store.folder import RECORD, RunFolder
from turncheck.store.judgement import judge_folder
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.store.record import SideName
from turncheck.system import loaders, redaction

_MASKED = re.compile(rf"{re.escape(redaction.MASK)}\d+{re.escape(redaction.MASK)}")


@dataclass(frozen=True)
class Reproducer:
    folder: Path
    scenario: str
    findings: list[Result]  # that it shows; with none, it makes every check
    others: list[Result]  # of the same run, that it does not show
    files: list[str]  # inside the folder

    @property
    def script(self) -> Path:
        return self.folder / writing.SCRIPT


@dataclass(frozen=True)
class _Candidate:
    case: CaseOutcome
    side: SideName
    finding: Result
    rank: int  # regressions come first, and what a change has fixed comes last
    is_of_the_change: bool = False

    @property
    def place(self) -> tuple[str, int, str, int]:
        return self.case.record.folder, self.rank, self.finding.scenario, self.finding.turn

    @property
    def is_a_side_effect(self) -> bool:
        """A search saved its scenario for another cause."""
        found = self.played.record.found
        return found is not None and found != self.finding.code

    @property
    def played(self) -> ScenarioOutcome:
        return next(each for each in self.case.scenarios if each.record.name == self.finding.scenario)


def reproduce(
    what: str,
    out: Path,
    settings: Settings,
    scenario: str | None = None,
    check: str | None = None,
    target: str | None = None,
    case: str | None = None,
) -> Reproducer:
    """`what` is a scenario or a run folder. With a `target`, a scenario is first played there."""
    out, path = out.expanduser().absolute(), Path(what).expanduser()
    writing.require_room(out)
    if check not in (None, *CHECKS, *PAIR_CHECKS):
        raise BadInput(f"--check {check}: no such check{loaders.suggestion(check or '', [*CHECKS, *PAIR_CHECKS])}")
    if (run := path.parent if path.name == RECORD else path).joinpath(RECORD).is_file():
        if target or settings != Settings():
            raise BadInput("a run folder has its own server and settings; these flags go with a scenario")
        return _of_run(_only(case, judge_folder(RunFolder(run), is_live=False)), out, scenario, check)
    if scenario or case:
        flag = "--scenario" if scenario else "--case"
        raise BadInput(f"{flag} chooses among a run's findings, and {what} is no run folder: it has no {RECORD}")
    named = _one_scenario(what)
    if target:
        return _of_target(named, target, out, settings, check)
    if check or replace(settings, allowance=Settings.allowance, api=None) != Settings():
        raise BadInput("these flags need a server to play the scenario on; give one with --target")
    return _of_scenario(replace(named, scenario=with_api(named.scenario, settings)), out, settings.allowance)


def _only(case: str | None, outcome: Outcome) -> Outcome:
    """Two cases may have one name, so that the name of a case's folder in the run counts too."""
    chosen = [each for each in outcome.cases if case in (None, each.name, each.record.folder)]
    if not chosen:
        raise BadInput(f"--case {case}: this run has {', '.join(each.name for each in outcome.cases)}")
    return replace(outcome, cases=chosen)


def _one_scenario(what: str) -> NamedScenario:
    found = files.find([what])
    if len(found) > 1:
        raise BadInput(f"{what} holds {len(found)} scenarios and no {RECORD}; name one scenario, or a run folder")
    _require_llama_cpp(found[0].scenario.runtime or LlamaCpp.name)
    return found[0]


def _require_llama_cpp(runtime: str) -> None:
    if runtime != LlamaCpp.name:
        raise BadInput(f"a reproducer starts llama-server on a generated model, and this is for the runtime {runtime}")


def _of_scenario(named: NamedScenario, out: Path, allowance: int) -> Reproducer:
    scenario = named.scenario
    if template_selection.needs_source(scenario):
        raise BadInput(f"{named.name} takes its template or vocabulary from a source; give one with --target")
    try:
        launched = launching.of_scenario(scenario)
        history = imagining.imagined(named.name, scenario, launched.words)
    except Unplayable as reason:
        raise BadInput(f"{named.name}: {reason}") from None
    planned = planning.of_every_check(history, launched.flags, allowance)
    if aimed := imagining.aimed_edits(scenario, history):
        planned = planning.with_aimed_edits(planned, scenario, aimed)
    written = writing.write(out, planned, writing.Setting(launched, scenario.description), [])
    return Reproducer(out, named.name, [], [], written)


def _of_target(named: NamedScenario, target: str, out: Path, settings: Settings, check: str | None) -> Reproducer:
    if is_url(target):
        raise BadInput("--target: a reproducer starts its own server, so give an executable, an image or a source")
    outcome = run_job.run(target, [named], settings)
    [case] = outcome.cases
    if outcome.findings or check:
        return _of_run(outcome, out, None, check)
    if not case.scenarios or case.failures:
        reasons = [each.message for each in case.failures] + [each.skipped for each in case.record.scenarios]
        quoted = [line for each in case.failures for line in each.quoted]
        raise BrokenEnvironment(f"{named.name} was not played: {next(filter(None, reasons), 'no reason')}", quoted)
    played = case.scenarios[0]
    setting = _recorded(case, played, "target")
    planned = planning.of_every_check(played.histories["target"], setting.launching.flags, case.allowance)
    return Reproducer(out, named.name, [], [], writing.write(out, planned, setting, []))


def _of_run(outcome: Outcome, out: Path, scenario: str | None, check: str | None) -> Reproducer:
    candidates = [each for case in outcome.cases for each in _candidates(case)]
    candidates.sort(key=lambda each: (each.rank, each.is_a_side_effect))
    wanted = [
        each for each in candidates if scenario in (None, each.finding.scenario) and check in (None, each.finding.check)
    ]
    if not wanted:
        asked = "".join([f" of the check {check}" if check else "", f" in {scenario}" if scenario else ""])
        have = ", ".join(dict.fromkeys(f"{each.finding.scenario} ({each.finding.check})" for each in candidates))
        hint = f"it has findings in {have}" if have else "give a scenario instead, for a script that makes every check"
        raise BadInput(f"{outcome.folder}: this run has no finding{asked}; {hint}")
    refusals: list[BadInput] = []
    for place in dict.fromkeys(each.place for each in wanted):
        try:
            planned, setting, shown = _of_one_turn([each for each in wanted if each.place == place])
        except BadInput as refusal:
            refusals.append(refusal)
            continue
        others = [each.finding for each in candidates if each.finding not in shown]
        return Reproducer(out, shown[0].scenario, shown, others, writing.write(out, planned, setting, shown))
    raise refusals[0]


def _candidates(case: CaseOutcome) -> Iterator[_Candidate]:
    if not (sides := case.comparison):
        yield from (_Candidate(case, "target", each, 1) for each in case.findings)
        return
    of_the_change = [*sides.regressed, *sides.differences, *sides.accepted]
    for rank, findings in enumerate([sides.regressed, case.findings, sides.differences]):
        for each in findings:
            if rank != 1 or each not in sides.regressed:
                yield _Candidate(case, "after", each, rank, each in of_the_change)
    yield from (_Candidate(case, "before", each, 3) for each in sides.fixed)


def _of_one_turn(candidates: Sequence[_Candidate]) -> tuple[planning.Planned, writing.Setting, list[Result]]:
    first, findings = candidates[0], [each.finding for each in candidates]
    case, played = first.case, first.played
    setting, history = _recorded(case, played, first.side), played.histories[first.side]
    before = played.histories["before"] if first.is_of_the_change else None

    def plan(chosen: Sequence[Result]) -> planning.Planned:
        return planning.of_findings(history, before, chosen, setting.launching.flags, case.allowance)

    shown = [each for each in findings if rehearsing.can_show(plan([each]), history, each)]
    if not shown:
        kind = f"{findings[0].check}/{findings[0].code} in {history.scenario}, turn {findings[0].turn}"
        raise BadInput(f"a standalone script cannot show {kind}; share the run's folder, or its report.html")
    if any(each.check == "state" for each in shown):  # a fix may well leave a log that cannot be followed
        shown = [each for each in shown if each.check != "checkpoint-log"]
    planned = plan(shown)
    if _MASKED.search(str(planned.bodies)):
        raise BadInput(f"secrets were masked in this run's requests; give {played.file} and a --target instead")
    if before:
        was = facts.build(case.record.sides["before"], Path())
        setting.build = [*setting.build, "", "The build before the change:", *was]
    return planned, setting, shown


def _recorded(case: CaseOutcome, played: ScenarioOutcome, side: SideName) -> writing.Setting:
    history = played.histories[side]
    _require_llama_cpp(case.record.runtime)
    if case.record.inputs.get("model") != "generated":
        raise BadInput("a reproducer holds a generated model; run the scenario on an executable, without --model")
    if not history.conditions.command:
        raise BadInput("the server ended as it started, so there are no requests to send; its flags alone show that")
    scenario = files.load(played.file).scenario
    build = facts.build(case.record.sides[side], played.file.parent / side / "server.log")
    return writing.Setting(launching.of_run(scenario, history, case.record), scenario.description, build)
