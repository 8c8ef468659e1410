"""A run on one screen, with the answer first. What finds no room is counted, and the last lines say where it is."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from turncheck.reports import brief_findings, brief_limits, text
from turncheck.reports.screen import HEIGHT, Line, Part, Screen, Worth, always, with_label
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system.printable import counted, shortened

STYLES = {0: "bold green", 1: "bold red", 3: "bold yellow", None: "dim"}
_ROWS_FOR_VERDICTS = 20
_ROWS_FOR_EXAMPLES = 6  # kept free, so that counts of many cases do not crowd out every finding
_LONGEST_NAMES = 120  # characters, of the cases that are not run


def lines(outcome: Outcome, screen: Screen) -> Iterator[Line]:
    # Those that need attention come first.
    ran = sorted((each for each in outcome.cases if not each.record.not_run), key=lambda case: not case.exit_code)
    top = always(*_verdicts(outcome, ran, screen), *not_run(outcome, screen))
    bottom = _where_the_rest_is(outcome, screen)
    bodies: list[Part] = []
    left_out: list[CaseOutcome] = []
    for index, case in enumerate(ran):
        title = [screen.clipped(Line(case.name, "bold underline"), 1)] if len(ran) > 1 else []
        body = [
            always(Line(), *title),
            *brief_findings.parts(case, screen),
            *brief_limits.parts(outcome, case, screen),
        ]
        least = screen.least_height([top, *bodies, *body, _totals(ran[index + 1 :], screen), bottom])
        if least > HEIGHT - (_ROWS_FOR_EXAMPLES if bodies else 0):
            left_out = ran[index:]
            break
        bodies += body
    return screen.fill([top, *bodies, _totals(left_out, screen), bottom])


def verdict_line(outcome: Outcome, case: CaseOutcome, screen: Screen) -> Line:
    is_named = outcome.record.kind == "verify" or len(outcome.cases) > 1
    answer = f"{shortened(case.name, 60)}: {text.status(case)}" if is_named else text.status(case)
    grounds = "; ".join([*text.expectation(case), *text.scope(case)])
    return screen.heading(answer, grounds, 7, STYLES[case.exit_code])


def _verdicts(outcome: Outcome, cases: Sequence[CaseOutcome], screen: Screen) -> list[Line]:
    shown: list[Line] = []
    for index, case in enumerate(cases):
        line = verdict_line(outcome, case, screen)
        if screen.height([*shown, line]) > _ROWS_FOR_VERDICTS:
            rest = cases[index:]
            kinds = Counter(each.verdict or ("with findings" if each.findings else text.status(each)) for each in rest)
            said = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
            bad = sum(bool(each.exit_code) for each in rest)
            said += f"; {bad:,} of them fail the run" if bad else ""
            return [*shown, Line(f"and {counted(len(rest), 'more case')}: {said}", STYLES[rest[0].exit_code])]
        shown.append(line)
    return shown


def not_run(outcome: Outcome, screen: Screen) -> Iterator[Line]:
    if not (waiting := [each.record for each in outcome.cases if each.record.not_run]):
        return
    names, runtime = [each.name for each in waiting], shortened(waiting[0].runtime, 20)
    are_few = len(" ".join(names)) <= _LONGEST_NAMES
    yield Line(f"{', '.join(names) if are_few else counted(len(names), 'case')}: not run", "bold")
    title = "FLM" if runtime == "flm" else runtime
    yield Line(f"  Supply {title}'s source and your recipe to build it (or --before and --after):")
    chosen = names if are_few else ["--all", "--runtime", runtime]
    command = shlex.join(["turncheck", "verify", *chosen, "--source", "DIR", "--recipe", "FILE"])
    yield Line(f"  {command}", is_unbroken=True)


def _totals(cases: Sequence[CaseOutcome], screen: Screen) -> Part:
    if not cases:
        return always()
    counts: Counter[str] = Counter()
    for case in cases:
        counts.update({group.title.lower(): len(group.results) for group in text.groups(case)})
        counts["doubts"] += len(case.doubts)
        counts["unknown results"] += len(case.unknown)
        counts["scenarios not played"] += sum(bool(each.skipped) for each in case.record.scenarios)
        counts["changed lines not run"] += len(case.coverage.unreached) if case.coverage else 0
    counts["areas not covered"] = len({gap for case in cases for gap in case.record.not_covered})
    said = "; ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    details = f"the details of {counted(len(cases), 'case')}"
    return always(Line(), screen.labelled("Not shown", f"{details} ({said})" if said else details, 6))


def _where_the_rest_is(outcome: Outcome, screen: Screen) -> Part:
    made = screen.clipped(Line(f"{text.provenance(outcome)}.", "dim"), 2)
    report = with_label("Report", str(outcome.folder / "report.html"), is_unbroken=True)
    command = shlex.join(["turncheck", "report", str(outcome.folder), "--verbose"])
    return [
        (Worth.ALWAYS, [Line(), made, with_label("The rest", "is in the report, and in --verbose"), report]),
        (Worth.CONTEXT, [Line(), made, with_label("The rest", command, is_unbroken=True), report]),
    ]
