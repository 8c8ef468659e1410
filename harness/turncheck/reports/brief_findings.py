"""What decided one case, for one screen: its findings by cause, each with a count and one example."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from turncheck.checks.findings import Result
from turncheck.history import Turn
from turncheck.reports import text as wording
from turncheck.reports.screen import Line, Part, Screen, Worth, always, if_room
from turncheck.reports.text import Group
from turncheck.store.outcome import CaseOutcome
from turncheck.system.printable import counted


class _Look(NamedTuple):
    word: str  # before each example; a group without one is only summed up
    label: str
    style: str
    noun: str = "finding"
    meaning: str = ""


_LOOKS = {  # by a group's key
    "findings": _Look("FAIL", "Findings", "bold red"),
    "regressed": _Look("FAIL", "Regressed", "bold red"),
    "unfixed": _Look("NOT FIXED", "Not fixed", "bold red"),
    "differences": _Look("DIFFERS", "Differs", "bold yellow", "unexplained difference"),
    "lost": _Look("UNKNOWN", "Now unknown", "bold yellow", "result", " known before"),
    "accepted": _Look("WAIVED", "Waived", "bold yellow", "result"),
    "fixed": _Look("", "Fixed", "bold green"),
    "newly_reached": _Look("", "Newly seen", "bold yellow", meaning=" not judged before"),
    "still_failing": _Look("", "Both fail", "bold"),
}
_GRAVITY = {
    "alive": -3,
    "sanitizer": -3,
    "state": -2,
    "errors": -1,
    "cost": 1,
    "prefill": 1,
}  # crashes and wrong answers before waste
_EXAMPLES = (Worth.ANSWER, Worth.REASON, Worth.CONTEXT, Worth.EXTRA, Worth.EXTRA)  # the worth of each further one
_MOST_QUOTED = 12


def parts(case: CaseOutcome, screen: Screen) -> Iterator[Part]:
    decisive, *others = _groups(case)
    yield from _group(case, decisive, screen)
    yield from _reasons(case, screen)
    for group in others:
        yield from _group(case, group, screen)


def _group(case: CaseOutcome, group: Group, screen: Screen) -> Iterator[Part]:
    if not group.results:
        return
    group = replace(group, results=sorted(group.results, key=lambda each: _GRAVITY.get(each.check, 0)))
    # After a crash every later turn is unknown, which is no news beside the crash.
    is_a_consequence = group.key == "lost" and case.verdict == "regressed"
    has_examples = bool(_LOOKS[group.key].word) and not is_a_consequence
    if group.key == "fixed":
        yield _fixed(case, group, screen)
    elif has_examples:
        yield _examples(case, group, screen)
    else:
        sizes = {Worth.ALWAYS: 1, Worth.CONTEXT: 2, Worth.EXTRA: 4}
        yield [(worth, [_summary(group, group.by_kind, rows, screen)]) for worth, rows in sizes.items()]
    if group.key == "differences":
        flags = " ".join(dict.fromkeys(f"--accept {each.check}:SCENARIO" for each in group.results))
        yield always(screen.labelled("If intended", flags, 2))
    if has_examples:
        yield if_room(Worth.CONTEXT, [Line()])


def _groups(case: CaseOutcome) -> list[Group]:
    """What had to be fixed, and is not, stands apart from the other failures."""
    groups = wording.groups(case)
    left = ("still_failing", "newly_reached")
    unfixed = [each for group in groups if group.key in left for each in group.results if case.is_unfixed(each)]
    if not unfixed:
        return groups
    others = [
        replace(group, results=[each for each in group.results if not (group.key in left and case.is_unfixed(each))])
        for group in groups
    ]
    return [others[0], Group("unfixed", "Not fixed", "after", unfixed), *others[1:]]


def _reasons(case: CaseOutcome, screen: Screen) -> Iterator[Part]:
    """Those that no finding shows."""
    style = "bold yellow"
    if failures := case.failures:
        first = failures[0]
        count = f" (the first of {len(failures):,} failures)" if len(failures) > 1 else ""

        def failure(rows: int, most: int, rows_each: int) -> list[Line]:
            quoted = [screen.clipped(Line(f"  | {line}", indent=4), rows_each) for line in first.quoted[:most]]
            if len(first.quoted) > most > 0:
                quoted.append(Line(f"  | and {counted(len(first.quoted) - most, 'more line')}"))
            return [screen.clipped(Line(f"Could not tell{count}: {first.message}", style), rows), *quoted]

        sizes = [(Worth.ANSWER, 6, 4, 1), (Worth.ANSWER, 6, _MOST_QUOTED, 1), (Worth.REASON, 6, _MOST_QUOTED, 3)]
        yield [(Worth.ALWAYS, failure(2, 0, 0)), *((worth, failure(*size)) for worth, *size in sizes)]
    told = {each.message for each in failures}
    if doubts := [each for each in case.doubts if each not in told]:

        def form(count: int) -> list[Line]:
            rest = doubts[count:]
            total = counted(len(rest), "more doubt" if count else "doubt")
            each_alone = [screen.labelled("Doubt", each, 4, style) for each in doubts[:count]]
            return [*each_alone, screen.listing("Doubt", total, rest, 1, style)] if rest else each_alone

        yield [(Worth.ALWAYS, form(0)), (Worth.ANSWER, form(1)), (Worth.REASON, form(3))]


def _summary(group: Group, kinds: Sequence[list[Result]], rows: int, screen: Screen) -> Line:
    look, count = _LOOKS[group.key], sum(map(len, kinds))
    total = counted(count, look.noun if count == len(group.results) else f"more {look.noun}") + look.meaning
    if len(kinds) == 1 and rows > 1:
        first = kinds[0][0]
        place = f"{'first: ' if count > 1 else ''}{first.scenario}, turn {first.turn}"
        return screen.labelled(look.label, f"{total}: {wording.kind(first)}; {place}", rows, look.style)
    names = [wording.kind(alike[0]) + (f" ({len(alike):,})" if 1 < len(alike) < count else "") for alike in kinds]
    return screen.listing(look.label, total, names, rows, look.style, "kind")


def _examples(case: CaseOutcome, group: Group, screen: Screen) -> Part:
    kinds = group.by_kind

    def form(count: int, rows: int, *, most_commands: int = 2, is_full: bool = False) -> list[Line]:
        lines = []
        # Findings that one command plays again share it, and the script of the gravest.
        for _, together in groupby(kinds[:count], lambda alike: case.reproduce(alike[0], group.side)):
            shown = list(together)
            lines += [line for alike in shown for line in _example(group, alike, screen, is_full)]
            commands = wording.commands(case, shown[0][0], group.side)
            lines += [Line(f"  {each}", is_unbroken=True) for each in commands[max(0, len(commands) - most_commands) :]]
        return [*lines, _summary(group, kinds[count:], rows, screen)] if kinds[count:] else lines

    most = min(len(kinds), len(_EXAMPLES))
    return [
        (Worth.ALWAYS, form(0, 1)),
        *((Worth.ANSWER, form(1, 1, most_commands=count)) for count in (0, 1)),
        *((_EXAMPLES[count - 1], form(count, 2 if count < 3 else 4)) for count in range(1, most + 1)),
        (Worth.EXTRA, form(most, 4, is_full=True)),
    ]


def _example(group: Group, alike: list[Result], screen: Screen, is_full: bool) -> list[Line]:
    look, first = _LOOKS[group.key], alike[0]
    title = f"{look.word} {wording.kind(first)}"
    said = [(first.message, 6 if is_full else 3)]
    said += [(f"try first: {first.advice}", 3)] if first.advice else []
    count = 3 if is_full else 1
    quoted = first.log[: count + 2] if first.check == "sanitizer" else first.log[-count:]  # a stack starts at the fault
    said += [(f"log: {line}", 2) for line in quoted]
    return [
        screen.heading(title, wording.first_place(alike), 3, look.style),
        *(screen.clipped(Line(f"  {text}", indent=4), rows) for text, rows in said),
    ]


def _fixed(case: CaseOutcome, group: Group, screen: Screen) -> Part:
    asked = list(case.record.must_fix)

    def rank(result: Result) -> int:
        """The example is the first thing that the user asked to have fixed."""
        return asked.index(result.scenario) if case.had_to_be_fixed(result) else len(asked)

    group = replace(group, results=sorted(group.results, key=rank))
    kinds = group.by_kind

    def form(count: int) -> list[Line]:
        lines = [screen.labelled("Fixed", _mended(case, alike), 3, "bold green") for alike in kinds[:count]]
        return [*lines, _summary(group, kinds[count:], 1, screen)] if kinds[count:] else lines

    first = Worth.ANSWER if case.verdict == "fixed" else Worth.REASON
    return [(Worth.ALWAYS, form(0)), (first, form(1)), (Worth.CONTEXT, form(3)), (Worth.EXTRA, form(6))]


def _mended(case: CaseOutcome, alike: list[Result]) -> str:
    first = alike[0]
    place = f"{first.scenario}, turn {first.turn}"
    kind = wording.kind(first) + (f", {wording.spread(alike)}" if len(alike) > 1 else "")
    before, after = _turns(case, first)
    if first.check == "prefill" and before.prefilled and after.prefilled and after.prefilled < before.prefilled:
        return f"{place}: prefills {counted(after.prefilled, 'token')}, down from {before.prefilled:,} ({kind})"
    return f"{place} ({kind}); it was: {first.message}"


def _turns(case: CaseOutcome, result: Result) -> tuple[Turn, Turn]:
    histories = case.scenario(result.scenario).histories
    return histories["before"].turns[result.turn - 1], histories["after"].turns[result.turn - 1]
