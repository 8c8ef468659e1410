"""A run on standard output: the verdict first, then sections that each have a fixed cap. Text is never markup."""

import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turncheck.checks.findings import Result
from turncheck.checks.registry import ALL_CHECKS
from turncheck.history import History
from turncheck.reports import causes, known_bugs, text, waivers
from turncheck.reports.text import Group
from turncheck.store.known_bugs import met_in_search, survey
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system import progress
from turncheck.system.printable import counted, printable, shortened

STYLES = {0: "bold green", 1: "bold red", 3: "bold yellow", None: "dim"}  # by exit code

MAX_VERDICTS = 20
MAX_DETAILED_CASES = 2
MAX_EXAMPLES = 3  # of the findings that decide the verdict; other groups get one
MAX_ITEMS = 4  # in a list
MAX_QUOTED = 12  # lines of a failed build's log
MAX_TABLE_ROWS = 14
MAX_LENGTH = 400  # characters of a line; commands and paths are never shortened
TURNS_PER_ROW = 8
_LABEL_WIDTH = 12

Line = tuple[str, str]  # text and style


class _Row(NamedTuple):
    text: str = ""
    style: str = ""
    styled: int | None = None  # how many characters have the style; by default all
    indent: int | None = None  # of its continuation on a terminal; None leaves it whole, so that it can be copied


class _Look(NamedTuple):
    word: str  # before a result that is shown by itself
    label: str  # before a count
    style: str
    noun: str = "finding"
    has_examples: bool = True


_LOOKS = {  # by a group's key
    "findings": _Look("FAIL", "Findings", "bold red"),
    "regressed": _Look("FAIL", "Regressed", "bold red"),
    "unfixed": _Look("NOT FIXED", "Not fixed", "bold red"),
    "differences": _Look("DIFFERS", "Differs", "bold yellow", "unexplained difference"),
    "lost": _Look("UNKNOWN", "Now unknown", "bold yellow", "result"),
    "accepted": _Look("WAIVED", "Waived", "bold yellow", "result"),
    "fixed": _Look("FIXED", "Fixed", "bold green"),
    "newly_reached": _Look("FAIL", "Newly seen", "bold yellow", has_examples=False),
    "still_failing": _Look("FAIL", "Both fail", "bold", has_examples=False),
    "known_failures": _Look("FAIL", "Known", "bold", "failure", has_examples=False),
}


def show(outcome: Outcome, *, verbose: bool = False) -> None:
    """Only a terminal gets long lines broken, so that a search of a saved output finds whole sentences."""
    console = _console()
    for row in _everything(outcome) if verbose else _overview(outcome):
        shown = printable(row.text)
        if row.indent is not None and sys.stdout.isatty():
            shown = textwrap.fill(shown, console.width, subsequent_indent=" " * row.indent, break_on_hyphens=False)
        styled = Text(shown)
        styled.stylize(row.style, 0, row.styled)
        console.print(styled)


def print_lines(lines: Iterable[Line]) -> None:
    console = _console()
    for line, style in lines:
        console.print(Text(printable(line), style))


def _console() -> Console:
    progress.make_way()
    return Console(soft_wrap=True, highlight=False)


def _heading(title: str, details: str, style: str) -> _Row:
    return _Row(f"{title}   {details}".rstrip(), style, len(title), indent=2)


def _labelled(label: str, content: str, style: str = "bold") -> _Row:
    return _Row(f"{label:<{_LABEL_WIDTH}}{shortened(content, MAX_LENGTH)}", style, len(label), _LABEL_WIDTH)


def _path(label: str, content: str) -> _Row:
    return _Row(f"{label:<{_LABEL_WIDTH}}{content}", "bold", len(label))


def _indented(content: str) -> _Row:
    return _Row(f"  {shortened(content, MAX_LENGTH)}", indent=4)


def _listing(label: str, total: str, items: Sequence[str], style: str = "bold") -> Iterator[_Row]:
    more = [f"and {len(items) - MAX_ITEMS:,} more"] if len(items) > MAX_ITEMS else []
    if items:
        yield _labelled(label, f"{total}: {'; '.join([*items[:MAX_ITEMS], *more])}", style)


def _one_a_line(label: str, items: Sequence[str], most: int = MAX_ITEMS, style: str = "bold") -> Iterator[_Row]:
    yield from (_labelled(label, each, style) for each in items[:most])
    if len(items) > most:
        yield _labelled(label, f"and {len(items) - most:,} more", style)


def _overview(outcome: Outcome) -> Iterator[_Row]:
    # Those that need attention come first.
    ran = sorted((each for each in outcome.cases if not each.record.not_run), key=lambda case: not case.exit_code)
    yield from (_verdict(outcome, case) for case in ran[:MAX_VERDICTS])
    if rest := ran[MAX_VERDICTS:]:
        statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(map(text.status, rest)).items())
        yield _Row(f"and {counted(len(rest), 'more case')}: {statuses}", STYLES[rest[0].exit_code], indent=2)
    yield from _not_run(outcome)
    for case in ran[:MAX_DETAILED_CASES]:
        yield _Row()
        if len(ran) > 1:
            yield _Row(shortened(case.name, MAX_LENGTH), "bold underline")
        yield from _findings(case)
        yield from _limits(outcome, case)
    if len(outcome.cases) == 1:
        yield from _inputs_and_table(outcome.cases[0])
    yield _Row()
    if rest := ran[MAX_DETAILED_CASES:]:
        yield _labelled("Not shown", f"the details of {counted(len(rest), 'case')}")
    yield _Row(f"{text.provenance(outcome)}.", "dim")
    yield _path("The rest", shlex.join(["turncheck", "report", str(outcome.folder), "--verbose"]))
    yield _path("Report", str(outcome.folder / "report.html"))


def _verdict(outcome: Outcome, case: CaseOutcome) -> _Row:
    is_named = outcome.record.kind == "verify" or len(outcome.cases) > 1
    answer = f"{shortened(case.name, 60)}: {text.status(case)}" if is_named else text.status(case)
    grounds = [shortened(each, MAX_LENGTH) for each in (*text.expectation(case), *text.scope(case))]
    return _heading(answer, "; ".join(grounds), STYLES[3 if case.verdict == "inconclusive" else case.exit_code])


def _not_run(outcome: Outcome) -> Iterator[_Row]:
    waiting = sorted((each.record for each in outcome.cases if each.record.not_run), key=lambda each: each.runtime)
    for runtime, group in groupby(waiting, lambda each: each.runtime):
        cases = list(group)
        names = [each.name for each in cases]
        are_few = len(names) <= MAX_ITEMS
        chosen = names if are_few else ["--all", "--runtime", runtime]
        yield _Row(f"{', '.join(names) if are_few else counted(len(names), 'case')}: not run", "bold")
        yield from (_indented(f"{each.name}: {each.recorded}.") for each in cases[:MAX_ITEMS] if each.recorded)
        yield _indented(f"Supply the source of {runtime} and your recipe to build it (or --before and --after):")
        yield _Row(f"  {shlex.join(['turncheck', 'verify', *chosen, '--source', 'DIR', '--recipe', 'FILE'])}")


def _findings(case: CaseOutcome) -> Iterator[_Row]:
    decisive, *others = _groups(case)
    if surveyed := list(_survey(case)):
        yield from surveyed
        decisive = replace(decisive, results=[each for each in decisive.results if not each.known_bug])
    yield from _group(case, decisive, MAX_EXAMPLES)
    yield from _failure(case)
    told = {each.message for each in case.failures}
    yield from _one_a_line("Doubt", [each for each in case.doubts if each not in told], style="bold yellow")
    for group in others:
        # After a crash every later turn is unknown, which is no news beside the crash.
        is_a_consequence = group.key == "lost" and case.verdict == "regressed"
        yield from _group(case, group, int(_LOOKS[group.key].has_examples and not is_a_consequence))


def _survey(case: CaseOutcome) -> Iterator[_Row]:
    if not (presences := survey(case)):
        return
    rows = [("Bug", "Has it", "What it is, and what to do"), *known_bugs.table(presences)]
    width = max(len(name) for name, _, _ in rows) + 2
    yield _Row(f"{known_bugs.tally(presences)}.", "bold")
    for name, answer, about in rows:
        style = {"yes": "bold red", "unknown": "yellow", "no": "dim"}.get(answer, "bold")
        yield _Row(f"{name:<{width}}{answer:<9}{about}", style, width + 9, width + 9)
    yield _Row()


def _groups(case: CaseOutcome) -> list[Group]:
    """What had to be fixed, and is not, stands apart from the other failures."""
    decisive, *others = text.groups(case)
    unfixed: list[Result] = []
    for index, group in enumerate(others):
        if group.key in ("still_failing", "newly_reached"):
            unfixed += filter(case.is_unfixed, group.results)
            others[index] = replace(group, results=[each for each in group.results if not case.is_unfixed(each)])
    return [decisive, Group("unfixed", "Not fixed", "after", unfixed), *others]


def _group(case: CaseOutcome, group: Group, most: int) -> Iterator[_Row]:
    """An example of each of its first kinds, and a count of the others."""
    look, kinds = _LOOKS[group.key], group.by_kind
    if group.key == "fixed":
        asked = case.record.proofs

        def rank(result: Result) -> int:
            return asked.index(result.scenario) if case.had_to_be_fixed(result) else len(asked)

        kinds = sorted((sorted(alike, key=rank) for alike in kinds), key=lambda alike: rank(alike[0]))
        yield from (_labelled(look.label, _fix(case, alike), look.style) for alike in kinds[:most])
    else:
        # Findings that one command shows again share it, and the script of the gravest.
        for _, together in groupby(kinds[:most], lambda alike: case.reproduce(alike[0], group.side)):
            shown = list(together)
            yield from (row for alike in shown for row in _example(look, alike))
            yield from (_Row(f"  {each}") for each in text.commands(case, shown[0][0], group.side))
    rest = kinds[most:]
    total = counted(sum(map(len, rest)), f"more {look.noun}" if most else look.noun)
    counts = Counter(_kind_or_bug(each) for alike in rest for each in alike)
    names = [name + (f" ({count:,})" if count > 1 < len(counts) else "") for name, count in counts.items()]
    yield from _listing(look.label, total, names, look.style)
    if group.key == "differences":
        yield from _one_a_line("If intended", list(waivers.offered(case)))


def _kind_or_bug(result: Result) -> str:
    if not (known := result.known_bug):
        return text.kind(result)
    return f"{text.kind(result)}, {'which is' if known.certainty == 'confirmed' else 'like'} {known.id}"


def _example(look: _Look, alike: list[Result]) -> Iterator[_Row]:
    first = alike[0]
    yield _heading(f"{look.word} {text.kind(first)}", shortened(text.first_place(alike), MAX_LENGTH), look.style)
    # A stack starts at the fault, and other logs end there.
    log = first.log if len(first.log) <= MAX_ITEMS + 1 else (*first.log[: MAX_ITEMS - 1], "...", *first.log[-2:])
    yield from map(_indented, text.grounds(replace(first, log=log)))


def _fix(case: CaseOutcome, alike: list[Result]) -> str:
    first = alike[0]
    place = f"{first.scenario}, turn {first.turn}"
    kind = text.kind(first) + (f", {text.spread(alike)}" if len(alike) > 1 else "")
    before, after = (side.turns[first.turn - 1].prefilled for side in case.scenario(first.scenario).histories.values())
    if ALL_CHECKS[first.check].judges_work and before and after and after < before:
        return f"{place}: prefills {counted(after, 'token')}, down from {before:,} ({kind})"
    return f"{place} ({kind}); it was: {first.message}"


def _failure(case: CaseOutcome) -> Iterator[_Row]:
    if not (failures := case.failures):
        return
    first, count = failures[0], f" (the first of {len(failures):,} failures)" if len(failures) > 1 else ""
    yield _Row(f"Could not tell{count}: {shortened(first.message, MAX_LENGTH)}", "bold yellow", indent=2)
    yield from (_indented(f"| {line}") for line in first.quoted[:MAX_QUOTED])
    if len(first.quoted) > MAX_QUOTED:
        yield _indented(f"| and {counted(len(first.quoted) - MAX_QUOTED, 'more line')}")


def _limits(outcome: Outcome, case: CaseOutcome) -> Iterator[_Row]:
    record = case.record
    yield from _one_a_line("Hunk", [line.removeprefix("Hunk ") for line in text.hunks(case)], 2 * MAX_ITEMS)
    yield from (_path("Saved", str(each.file)) for each in case.scenarios if each.record.found)
    met = [f"{name} ({count:,})" for name, count in met_in_search(case).items()]
    yield from [_labelled("Known bugs", f"met, and not reported: {', '.join(met)}")] if met else ()
    yield from _unchanged(case)
    unreached = len(case.coverage.unreached) if case.coverage else 0
    yield from _listing("Not run", counted(unreached, "changed line"), text.unreached_places(case))
    skipped = [f"{each.name} ({each.skipped})" for each in record.scenarios if each.skipped]
    yield from _listing("Skipped", counted(len(skipped), "scenario"), skipped)
    unknown = [f"{check} ({count:,})" for check, count in Counter(each.check for each in case.unknown).most_common()]
    yield from _listing("Unknown", counted(len(case.unknown), "result"), unknown)
    gaps = text.not_covered(case)
    yield from _listing("Not covered", counted(len(gaps), "area"), gaps)
    pairs = text.pairs_not_run(case)
    yield from _listing("Not paired", f"{counted(len(pairs), 'pair')} of features", pairs)
    yield from _one_a_line("Judged with", text.settings(outcome, case))
    yield from _one_a_line("Shortcut", text.shortcuts(case))
    yield from _one_a_line("Warning", list(waivers.warnings(outcome, case)), style="bold yellow")
    if record.exercised:
        yield _labelled("Exercised", text.exercised(case))

    yield from (_labelled("Cache", line) for line in causes.headlines(case))
    logged = [each.text for each in case.new_log_lines]
    misses = len(causes.lines_of_run(case)) - len(causes.headlines(case))
    asides = {"notes": len(text.notes(case)), "more causes of cache misses": misses, "new log lines": len(logged)}
    # A reworded log line is the usual reason for a result that became unknown.
    if logged and case.comparison and (case.comparison.lost or text.unread_log(case)):
        yield from _listing("New in log", counted(asides.pop("new log lines"), "line"), logged)
    if counts := [f"{noun}: {count:,}" for noun, count in asides.items() if count]:
        yield _labelled("Also", "; ".join(counts))
    yield from (_path("Exported", side.exported) for side in record.sides.values() if side.exported)


def _unchanged(case: CaseOutcome) -> Iterator[_Row]:
    if not (pairs := [each for each in case.prefilled_on_both_sides if each != (None, None)]):
        return
    same = sum(before == after for before, after in pairs)
    changes = [after - before for before, after in pairs if before is not None and after is not None]
    fewer, more = sum(each < 0 for each in changes), sum(each > 0 for each in changes)
    others = f"; prefill falls on {fewer:,}, and rises on {more:,}" if fewer or more else " prefill as many tokens"
    yield _labelled("Unchanged", f"{same:,} of {counted(len(pairs), 'counted turn')}{others}")


def _inputs_and_table(case: CaseOutcome) -> Iterator[_Row]:
    yield from (_labelled(name.capitalize(), text.describe(side)[0]) for name, side in case.record.sides.items())
    if model := text.model(case):
        yield _labelled("Model", model)
    table = list(_prefill_table(case, only_changed=True))
    if 0 < len(table) <= MAX_TABLE_ROWS and not case.record.exercised:
        yield from (_Row(), *table)


def _prefill_table(case: CaseOutcome, *, only_changed: bool) -> Iterator[_Row]:
    """A single target has nothing to differ from, and shows all of its scenarios."""

    def cells_of(history: History) -> list[str]:
        return [text.prefilled(turn) for turn in history.turns]

    shown, title = case.scenarios, "Tokens prefilled"
    if case.comparison and only_changed:
        shown = [each for each in shown if cells_of(each.histories["before"]) != cells_of(each.histories["after"])]
    if not shown:
        return
    width = max(len(title), *(len(each.record.name) for each in shown))

    def row(name: str, label: str, cells: list[str], style: str) -> _Row:
        return _Row(f"{name:<{width}}  {label:<9}" + "".join(f"{cell:>8}" for cell in cells), style)

    longest = max(len(history.turns) for each in shown for history in each.histories.values())
    yield row(title, "turn", [str(number + 1) for number in range(min(longest, TURNS_PER_ROW))], "bold")
    for scenario in shown:
        turns = [history.turns for history in scenario.histories.values()]
        rows: dict[str, list[str]] = {
            "prefilled" if side == "target" else side: cells_of(history) for side, history in scenario.histories.items()
        }
        if "before" in rows and rows["before"] == rows["after"]:
            rows = {"both": rows["before"]}
        rows["needed"] = [text.needed(*same) for same in zip(*turns, strict=False)]
        for start in range(0, len(turns[0]), TURNS_PER_ROW):
            name = f"  from turn {start + 1}" if start else scenario.record.name
            for label, cells in rows.items():
                yield row(name, label, cells[start : start + TURNS_PER_ROW], "dim" if label == "needed" else "")
                name = ""


def _everything(outcome: Outcome) -> Iterator[_Row]:
    """With no cap. The verdicts come first, and last again, since the first will have scrolled away."""
    ran = [case for case in outcome.cases if not case.record.not_run]
    verdicts = [*(_verdict(outcome, case) for case in ran), *_not_run(outcome)]
    yield from verdicts
    for case in ran:
        yield from _whole_case(outcome, case)
    yield from (_Row(), _Row(f"{text.provenance(outcome)}. Report: {outcome.folder / 'report.html'}", "dim"))
    yield from verdicts if ran else ()


def _whole_case(outcome: Outcome, case: CaseOutcome) -> Iterator[_Row]:
    yield _Row()
    yield _Row(f"== {case.name}" + (f": {case.record.description}" if case.record.description else ""), "bold")
    yield from (_Row(line, "yellow") for line in text.reasons(case))
    for name, side in case.record.sides.items():
        for index, line in enumerate(text.describe(side)):
            yield _Row(f"{'' if index else name:<7} {line}", "dim" if index else "")
    if model := text.model(case):
        yield _Row(f"model   {model}")
    if case.scenarios:
        yield from (_Row(), *_prefill_table(case, only_changed=False))
    yield from _survey(case)
    for group in text.groups(case):
        look = _LOOKS[group.key]
        if group.results:
            yield from (_Row(), _Row(f"{group.title}: {len(group.results)}", "bold"))
        for result in (each for alike in group.by_kind for each in alike):
            yield _heading(f"{look.word} {text.kind(result)}", text.first_place([result]), look.style)
            yield from (_Row(f"  {line}") for line in text.evidence(case, result, group.side))
    for failure in case.failures:
        yield from (_Row(), _Row(f"Could not tell: {failure.message}", "yellow"))
        yield from (_Row(f"  | {line}") for line in failure.quoted)
    yield _Row()
    yield from (_Row(line, "bold") for line in text.hunks(case))
    yield from map(_Row, causes.lines_of_run(case))
    yield from (_Row(line, "dim") for line in text.caveats(outcome, case))
