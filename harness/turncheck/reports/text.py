"""What every format says, as plain text, so that they all say the same."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from turncheck.builds.coverage.record import FileCoverage
from turncheck.checks.findings import Result
from turncheck.checks.registry import ALL_CHECKS
from turncheck.history import Turn
from turncheck.reports import known_bugs, waivers
from turncheck.runtimes import registry
from turncheck.settings import DEFAULT_ALLOWANCE
from turncheck.store.outcome import CaseOutcome, Outcome, ScenarioOutcome
from turncheck.store.record import SideName, SideRecord
from turncheck.system.printable import counted

NOT_JUDGED = "correctness was not judged"
SHOWN_FILES = 8


@dataclass(frozen=True)
class Group:
    key: str
    title: str
    side: SideName  # where its results were seen
    results: list[Result]
    counts_against: bool = False

    @property
    def by_kind(self) -> list[list[Result]]:
        """Results of one check, code and known bug. The gravest come first, and of those the ones that are new."""
        kinds: dict[object, list[Result]] = {}
        for each in sorted(self.results, key=lambda each: (-ALL_CHECKS[each.check].gravity, bool(each.known_bug))):
            kinds.setdefault((each.check, each.code, each.known_bug), []).append(each)
        return list(kinds.values())


def groups(case: CaseOutcome) -> list[Group]:
    """Results worth showing one by one, the most important first."""
    sides = case.comparison
    known = Group("known_failures", "Known failures", "after" if sides else "target", case.known_failures)
    if sides is None:
        return [Group("findings", "Findings", "target", case.findings, True), known]
    still_failing = [each for each in sides.still_failing if each not in known.results]
    return [
        Group("regressed", "Regressed", "after", sides.regressed, True),
        Group("differences", "Different, and nothing shows which side is right", "after", sides.differences),
        Group("lost", "Known before, unknown after", "after", sides.lost),
        Group("accepted", "Waived", "after", sides.accepted),
        Group("fixed", "Fixed (as it failed before)", "before", sides.fixed),
        Group("still_failing", "Failing on both sides", "after", still_failing),
        known,
        Group("newly_reached", "Failing after, and not judged before", "after", sides.newly_reached),
    ]


def heading(result: Result) -> str:
    return f"{result.check}  {result.scenario}, turn {result.turn}"


def kind(result: Result) -> str:
    return f"{result.check}/{result.code}" if result.code else result.check


def spread(alike: list[Result]) -> str:
    return f"{counted(len(alike), 'turn')} in {counted(len({each.scenario for each in alike}), 'scenario')}"


def first_place(alike: list[Result]) -> str:
    """Of results of one kind, whose first stands for them all."""
    place = f"{alike[0].scenario}, turn {alike[0].turn}"
    return place if len(alike) == 1 else f"{spread(alike)}; first: {place}"


def extent(alike: list[Result]) -> str:
    if len(alike) == 1:
        return f"kind: {kind(alike[0])}"
    return f"kind: {kind(alike[0])}, on {spread(alike)}; the report has them all"


def known(result: Result) -> list[str]:
    return known_bugs.of_finding(result.known_bug) if result.known_bug else []


def advice(result: Result) -> str | None:
    """Unless the known bug's workaround says the same."""
    workaround = result.known_bug and result.known_bug.workaround
    return None if workaround and workaround in (result.advice or "") else result.advice


def grounds(result: Result) -> list[str]:
    first_step = [f"try first: {result.advice}"] if advice(result) else []
    return [result.message, *known(result), *first_step, *(f"log: {line}" for line in result.log)]


def commands(case: CaseOutcome, result: Result, side: SideName) -> list[str]:
    script = case.script_command(result)
    return [f"reproduce: {case.reproduce(result, side)}", *([f"as a script: {script}"] if script else [])]


def shared_script(case: CaseOutcome, result: Result) -> list[str]:
    """For a text that is read on another machine, where the run's folder has another path."""
    script = case.script_command(result, "RUN_FOLDER")
    return [f"as a script: {script}"] if script else []


def evidence(case: CaseOutcome, result: Result, side: SideName) -> list[str]:
    return [*grounds(result), *commands(case, result, side)]


def status(case: CaseOutcome) -> str:
    if case.record.not_run:
        return "not run"
    if sides := case.comparison:
        return (
            f"{sides.verdict}, with {counted(len(sides.accepted), 'result')} waived"
            if sides.accepted
            else sides.verdict
        )
    found = "inconclusive" if case.doubts else "no new findings" if case.known_failures else "no findings"
    if case.findings:
        found = counted(len(case.findings), "finding")
    return f"{found}; {NOT_JUDGED}" if case.why_correctness_is_unknown else found


def closing(case: CaseOutcome) -> str:
    """What follows the status, in one line."""
    if reason := case.record.not_run:
        return f"{reason}; {case.record.recorded}" if case.record.recorded else reason
    return "; ".join([*expectation(case), *reasons(case), *scope(case)])


def expectation(case: CaseOutcome) -> list[str]:
    if not (expected := case.record.expected):
        return []
    if case.is_partial:
        return [f"on part of the case; the whole is expected to be {expected}"]
    return ["as expected" if case.verdict == expected else f"but expected {expected}"]


def reasons(case: CaseOutcome) -> list[str]:
    """All but regressions that bears on the verdict."""
    parts = []
    if case.comparison:
        parts += [f"{name} must be fixed, and still fails" for name in case.comparison.unfixed]
        if differences := case.comparison.differences:
            parts.append(counted(len(differences), "unexplained difference"))
        if case.comparison.lost:
            parts.append(f"{counted(len(case.comparison.lost), 'result')} known before, unknown after")
        parts += [f"if intended, {each}" for each in waivers.offered(case)]
    return [*parts, *case.doubts]


def scope(case: CaseOutcome) -> list[str]:
    """How much a result stands on."""
    parts = [*_extent_of_run(case), *unread_log(case)]
    if (why := case.why_correctness_is_unknown) is None:
        return parts
    # A verdict is one word. The status of a single target has said it already.
    return [*parts, f"{NOT_JUDGED}, since {why}"] if case.comparison else [why, *parts]


def unread_log(case: CaseOutcome) -> list[str]:
    if not (unread := [each for each in case.unknown if each.is_unread]):
        return []
    checks, turns = dict.fromkeys(each.check for each in unread), {(each.scenario, each.turn) for each in unread}
    return [f"{', '.join(checks)} could not read the log on {counted(len(turns), 'turn')}"]


def _extent_of_run(case: CaseOutcome) -> list[str]:
    record = case.record
    if "requests" in record.exercised:  # a search keeps few of its histories
        conversations = counted(record.exercised.get("conversations", 0), "conversation")
        return [f"{counted(record.exercised['requests'], 'request')} in {conversations}"]
    if not case.scenarios:
        return []
    histories = [each.histories["after" if case.comparison else "target"] for each in case.scenarios]
    models = {path for each in histories for flag, path in pairwise(each.conditions.command) if flag == "--model"}
    turns = counted(sum(len(each.turns) for each in histories), "turn")
    parts = [f"{turns} on {len(models)} models" if len(models) > 1 else turns]
    if not case.comparison:
        return parts
    before, after = record.sides["before"], record.sides["after"]
    if case.is_one_build:
        has_settings = (before.server_args, before.chat_template) != (after.server_args, after.chat_template)
        parts.append("both sides are the same build" + (", with different settings" if has_settings else ""))
    if names := [each.rpartition("/")[2] for each in record.unpatched]:
        parts.append(f"the patch leaves the same code in {counted(len(names), 'file')}: {', '.join(names)}")
    return [*parts, *_lines_that_ran(case)]


def _lines_that_ran(case: CaseOutcome) -> list[str]:
    """For the verdict line."""
    coverage = case.coverage
    if coverage is None:
        reason = case.why_lines_are_uncounted
        return [f"changed lines were not counted, since {reason}"] if reason else []
    if not coverage.changed:
        return ["the change has no line of code that could run"]
    if not coverage.compiled:
        return [f"{counted(coverage.changed, 'changed line')}, not compiled here"]
    parts = [f"{coverage.ran:,} of {counted(coverage.changed, 'changed line')} ran"]
    if coverage.not_compiled:
        parts.append(f"{coverage.not_compiled:,} not compiled here")
    if case.uncounted_servers:
        parts.append(f"{counted(case.uncounted_servers, 'server')} crashed or hung, and wrote no line counts")
    return parts


def _change(case: CaseOutcome) -> list[str]:
    record, lines = case.record, []
    if changed := record.changed_files:
        more = f", and {len(changed) - SHOWN_FILES:,} more" if len(changed) > SHOWN_FILES else ""
        lines.append(f"Changed files: {', '.join(changed[:SHOWN_FILES])}{more}")
    if record.conversations_tried:
        tried = counted(record.conversations_tried, "more conversation")
        lines.append(f"The search for unreached lines tried {tried}, and ran {len(record.searched)} on both sides")
    return lines


def unreached_places(case: CaseOutcome) -> list[str]:
    """One for each file, such as `server.cpp:12, 40-44`."""
    places = []
    for each in (each for each in changed_files(case) if each.unreached):
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in unreached_spans(each)]
        places.append(f"{each.file}:{', '.join(spans)}")
    return places


def changed_files(case: CaseOutcome) -> list[FileCoverage]:
    """The cache code first."""
    return sorted(case.coverage.files, key=lambda each: not each.is_cache_code) if case.coverage else []


def unreached_spans(file: FileCoverage) -> Iterator[tuple[int, int]]:
    lines = set(file.unreached)
    firsts = sorted(line for line in lines if line - 1 not in lines)
    lasts = sorted(line for line in lines if line + 1 not in lines)
    return zip(firsts, lasts, strict=True)


def describe(side: SideRecord) -> list[str]:
    lines = [side.target]
    if side.source:
        name = " + ".join([side.source.partition("#sha256=")[0], *(each.name for each in side.patches)])
        how = "in a container" if side.engine == "container" else "natively"
        lines = [f"{name}, built {how}", *dict.fromkeys([side.target, side.path or side.target])]
    if own := [*side.server_args, *([f"the template {side.chat_template}"] if side.chat_template else [])]:
        lines[0] += f", with {', '.join(own)}"
    if side.sha256:
        lines.append(f"SHA-256 {side.sha256}")
    return [*lines, f"exported to {side.exported}"] if side.exported else lines


def model(case: CaseOutcome) -> str | None:
    record = case.record
    seeds = f"; seed {', '.join(map(str, record.seeds))}" if record.seeds else ""
    return f"{record.inputs['model']}{seeds}" if "model" in record.inputs else None


def server_of(scenario: ScenarioOutcome, side: SideName) -> list[str]:
    """The flags and the model that turncheck started it with."""
    conditions = scenario.histories[side].conditions
    written = scenario.written if conditions.generated and conditions.command else None
    flags = shlex.join(conditions.command[1:])
    return [
        *([f"model: generated, of the family {written.family}"] if written else []),
        *([f"flags: {flags}"] if flags else []),
    ]


def prefilled(turn: Turn) -> str:
    response = turn.response
    if response is None:
        return "-"
    if turn.prefilled is not None:
        return f"{turn.prefilled:,}"
    if turn.ends_the_server:
        return "died" if turn.exit_status else "hung"
    return (
        "left"
        if response.ended == "abandoned"
        else "?"
        if turn.answered
        else "refused"
        if response.too_long
        else "error"
    )


def least_needed(turn: Turn, *others: Turn) -> int | None:
    """A first turn needs all that it prefills. What the other side had cached of the same prompt was not needed."""
    alike = [each for each in (turn, *others) if each.length == turn.length]
    counts = [each.prefilled if each.number == 1 else each.needed for each in alike]
    return min((each for each in counts if each is not None), default=None)


def needed(*turns: Turn) -> str:
    """Of the same turn on each side."""
    counts = (least_needed(turn, *turns) for turn in reversed(turns))
    return next((f"{count:,}" for count in counts if count is not None), "-")


def hunks(case: CaseOutcome) -> list[str]:
    lines = []
    for hunk in case.hunks:
        effects = {
            "alone fixes": hunk.fixes,
            "alone breaks": hunk.breaks,
            "with others fixes": hunk.needed_to_fix,
            "with others breaks": hunk.needed_to_break,
        }
        effects_seen = [f"{verb} {_some(results)}" for verb, results in effects.items() if results]
        effects_seen += [f"is not known {doubt}" for doubt in hunk.doubts]
        lines += [f"Hunk {hunk.label} {each}" for each in effects_seen or ["changes nothing that was judged"]]
    return lines


def _some(results: list[Result]) -> str:
    names = list(dict.fromkeys(f"{each.check} in {each.scenario}" for each in results))
    return ", ".join(names[:4]) + (f", and {len(names) - 4} more" if len(names) > 4 else "")


def caveats(outcome: Outcome, case: CaseOutcome, most: int | None = None) -> list[str]:
    """All that keeps a clean result from meaning more than it does. `most` limits the lines of each sort."""
    record = case.record
    unknown = Counter((each.check, each.message) for each in case.unknown).most_common()
    sorts = {
        "Warning": [f"Warning: {each}" for each in waivers.warnings(outcome, case)],
        "Not run": [f"Not run: {place}" for place in unreached_places(case)],
        "Unknown": [f"Unknown: {check} on {counted(count, 'turn')}: {why}" for (check, why), count in unknown],
        "Pair not run": [f"Pair not run: {each}" for each in pairs_not_run(case)],
        "Skipped": [f"Skipped: {each.name}: {each.skipped}" for each in record.scenarios if each.skipped],
        "Notes": [f"Note, in {counted(count, 'scenario')}: {note}" for note, count in notes(case).items()],
        "Only the changed build logs": [f"Only the changed build logs: {each.text}" for each in case.new_log_lines],
        "Saved": [f"Saved, as `{each.record.found}`: {each.file}" for each in case.scenarios if each.record.found],
    }
    lines = _change(case)
    for title, listed in sorts.items():
        lines += listed[:most]
        if most is not None and len(listed) > most:
            lines.append(f"{title}: {len(listed) - most:,} more, in report.html")
    lines += settings(outcome, case)
    lines += [f"Shortcut: {each}" for each in shortcuts(case)]
    if record.exercised:
        lines.append(f"Exercised: {exercised(case)}")
    if pairs := record.pairs:
        lines.append(f"Pairs of features: {pairs.wanted - len(pairs.not_run):,} of {pairs.wanted:,} ran together")
        lines += [
            f"Refused by the server, since {why}: {'; '.join(map(' with '.join, refused))}"
            for why, refused in pairs.refused.items()
            if most is None
        ]
    if record.not_covered:
        lines.append(f"Not covered: {'; '.join(not_covered(case))}")
    return lines


def not_covered(case: CaseOutcome) -> list[str]:
    """Where most of the server's features did not run, it names those that did."""
    gaps, runtime = case.record.not_covered, registry.RUNTIMES.get(case.record.runtime)
    features = [each.name for each in runtime.features] if runtime else []
    ran = [each for each in features if each not in gaps]
    if 2 * len(ran) >= len(features):
        return gaps
    but = f" other than {', '.join(ran)}" if ran else ""
    return [f"the server's features{but}", *(each for each in gaps if each not in features)]


def notes(case: CaseOutcome) -> dict[str, int]:
    """Each with the number of scenarios that it is in."""
    return dict(sorted(Counter(each.text for each in case.notes).items()))


def settings(outcome: Outcome, case: CaseOutcome) -> list[str]:
    """Those that make a verdict easier to get."""
    lines, record = [], case.record
    if outcome.is_live and record.shard_count > 1:
        lines.append(f"This is shard {record.shards[0]} of {record.shard_count}; `turncheck report` merges them")
    if case.allowance != DEFAULT_ALLOWANCE:
        lines.append(f"Allowance: {case.allowance:,} tokens, where the default is {DEFAULT_ALLOWANCE}")
    if case.verdict == "inconclusive" and not case.exit_code:
        lines.append("With --fail-on regressed, this verdict is only a warning")
    return [*lines, *waivers.given(outcome, case)]


def shortcuts(case: CaseOutcome) -> list[str]:
    """What --thorough would have run."""
    taken = {
        "that never came to the change went uncompared": case.not_reaching,
        "whose sides gave the very same responses had no cold runs": case.without_cold_runs,
        "reused the unchanged side of an earlier run, which the changed side equalled": case.reused,
    }
    return [f"{counted(len(names), 'scenario')} {what}" for what, names in taken.items() if names]


def pairs_not_run(case: CaseOutcome) -> list[str]:
    return [" with ".join(each) for each in case.record.pairs.not_run] if case.record.pairs else []


def exercised(case: CaseOutcome) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in case.record.exercised.items())


def provenance(outcome: Outcome) -> str:
    how = "Live run" if outcome.is_live else "Judged again from a recording"
    reused = ", with the unchanged side partly reused" if any(each.reused for each in outcome.cases) else ""
    return f"{how} of {outcome.record.created}{reused}, made with turncheck {outcome.record.turncheck}"


def command(outcome: Outcome) -> str | None:
    """The run's own command, with the seed that it drew."""
    words = list(outcome.record.command)
    if not words:
        return None
    seeds = {tuple(case.record.seeds) for case in outcome.cases if case.record.seeds}
    given = {
        word.partition("=")[2] or after
        for word, after in zip(words, [*words[1:], ""], strict=True)
        if word.startswith("--seed")
    }
    if len(seeds) == 1:
        words += [word for seed in seeds.pop() if str(seed) not in given for word in ("--seed", str(seed))]
    return shlex.join(words)
