"""What one case stands on and what it leaves out, for one screen. Every gap keeps at least its count."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.display.printable import counted
from harness.report import coverage, missed_turns, prefill_table, wording
from harness.report.screen import LABEL_WIDTH, Line, Part, Screen, Worth, always, if_room
from harness.runs.outcome import CaseOutcome, Outcome

_LONGEST_TABLE = 14  # lines
_GROWING = ((Worth.ALWAYS, 1), (Worth.REASON, 3), (Worth.EXTRA, 6))  # rows


def parts(outcome: Outcome, case: CaseOutcome, screen: Screen) -> Iterator[Part]:
    record = case.record

    def listing(label: str, total: str, items: Sequence[str], *sizes: tuple[Worth, int], noun: str = "") -> Part:
        if not items:
            return always()
        sizes = ((Worth.ALWAYS, 1), *sizes)
        return [(worth, [screen.listing(label, total, items, rows, noun=noun)]) for worth, rows in sizes]

    def each_alone(label: str, total: str, items: Sequence[str], worth: Worth) -> Part:
        def form(count: int) -> list[Line]:
            rest = [screen.labelled(label, f"and {len(items) - count:,} more", 1)] if items[count:] else []
            return [*(screen.labelled(label, each, 3) for each in items[:count]), *rest]

        return [*listing(label, total, items), *((worth, form(count)) for count in (1, 3, 10))]

    hunks = [line.removeprefix("Hunk ") for line in wording.hunks(case)]
    yield each_alone("Hunk", f"{counted(len(case.hunks), 'hunk')} judged", hunks, Worth.REASON)
    if saved := [str(each.file) for each in case.scenarios if each.record.found]:
        paths = [Line(f"{'Saved':<{LABEL_WIDTH}}{each}", "bold", len("Saved"), is_unbroken=True) for each in saved]
        count = f"{counted(len(saved), 'scenario')}, in the run's folder"
        yield [(Worth.ALWAYS, [screen.labelled("Saved", count, 1)]), (Worth.CONTEXT, paths)]
    yield if_room(Worth.REASON, _unchanged(case, screen))

    unreached = counted(len(case.coverage.unreached) if case.coverage else 0, "changed line")
    yield listing(
        "Not run", unreached, coverage.unreached_places(case), (Worth.REASON, 2), (Worth.EXTRA, 4), noun="file"
    )
    skipped = [f"{each.name} ({each.skipped})" for each in record.scenarios if each.skipped]
    yield listing("Not played", counted(len(skipped), "scenario"), skipped, (Worth.REASON, 2), (Worth.EXTRA, 4))
    checks = Counter(each.check for each in case.unknown)
    by_check = [f"{check} ({count:,})" for check, count in checks.most_common()]
    yield listing("Unknown", counted(len(case.unknown), "result"), by_check, (Worth.CONTEXT, 2), noun="check")
    gaps = record.not_covered
    yield listing("Not covered", counted(len(gaps), "area"), gaps, (Worth.CONTEXT, 3), (Worth.EXTRA, 10))
    if settings := wording.settings(outcome, case):
        yield [(worth, [screen.labelled("Judged with", "; ".join(settings), rows)]) for worth, rows in _GROWING]
    if exercised := wording.exercised(case):
        yield [(worth, [screen.labelled("Exercised", exercised, rows)]) for worth, rows in _GROWING]

    # A reworded log line is the usual reason for a result that became unknown.
    new_lines, is_a_lead = case.all_new_log_lines, bool(case.comparison and case.comparison.lost)
    total = f"{counted(len(new_lines), 'line')} that only the changed build logs"
    yield listing("New in log", total, new_lines, (Worth.REASON if is_a_lead else Worth.EXTRA, 4))
    misses = [line.removeprefix("Cache miss ") for line in missed_turns.lines(case)]
    yield each_alone("Cache miss", counted(len(misses), "cause"), misses, Worth.EXTRA)
    notes = list(wording.notes(case))
    yield listing("Notes", f"{counted(len(notes), 'note')} on how turns were played", notes, (Worth.EXTRA, 3))
    for side in record.sides.values():
        if side.exported:
            yield always(Line(f"{'Exported':<{LABEL_WIDTH}}{side.exported}", "bold", LABEL_WIDTH, is_unbroken=True))
    if len(outcome.cases) == 1:
        yield if_room(Worth.CONTEXT, list(_inputs(case, screen)))
        table = [Line(text, style, is_unbroken=True) for text, style in prefill_table.lines(case, only_changed=True)]
        is_short = len(table) <= _LONGEST_TABLE and not record.exercised
        yield if_room(Worth.EXTRA, [Line(), *table] if table and is_short else [])


def _unchanged(case: CaseOutcome, screen: Screen) -> list[Line]:
    if not (pairs := [each for each in case.prefilled_on_both_sides if each != (None, None)]):
        return []
    same = sum(before == after for before, after in pairs)
    changes = [after - before for before, after in pairs if before is not None and after is not None]
    fewer, more = sum(each < 0 for each in changes), sum(each > 0 for each in changes)
    others = f"; {fewer:,} prefill fewer tokens, and {more:,} more" if fewer or more else " prefill as many tokens"
    return [screen.labelled("Unchanged", f"{same:,} of {counted(len(pairs), 'counted turn')}{others}", 2)]


def _inputs(case: CaseOutcome, screen: Screen) -> Iterator[Line]:
    for name, side in case.record.sides.items():
        yield screen.labelled(name.capitalize(), wording.describe(side)[0], 2)
    if model := wording.model(case):
        yield screen.labelled("Model", model, 1)
