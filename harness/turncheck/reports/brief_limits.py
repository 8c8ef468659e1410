"""What one case stands on and what it leaves out, for one screen. Every gap keeps at least its count."""

from collections import Counter
from collections.abc import Iterator, Sequence

from turncheck.reports import coverage, missed_turns, prefill_table
from turncheck.reports import text as wording
from turncheck.reports.screen import Line, Part, Screen, Worth, always, if_room, with_label
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system.printable import counted

_LONGEST_TABLE = 14  # lines
_GROWING = ((Worth.ALWAYS, 1), (Worth.REASON, 3), (Worth.EXTRA, 6))  # rows


def parts(outcome: Outcome, case: CaseOutcome, screen: Screen) -> Iterator[Part]:
    record = case.record

    def listing(label: str, total: str, items: Sequence[str], *sizes: tuple[Worth, int], noun: str = "") -> Part:
        if not items:
            return always()
        sizes = ((Worth.ALWAYS, 1), *sizes)
        return [(worth, [screen.listing(label, total, items, rows, noun=noun)]) for worth, rows in sizes]

    yield _hunks(case, screen)
    if saved := [str(each.file) for each in case.scenarios if each.record.found]:
        paths = [with_label("Saved", each, is_unbroken=True) for each in saved]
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
    yield listing("Not covered", counted(len(gaps), "area"), gaps, (Worth.CONTEXT, 3), (Worth.EXTRA, 14))
    if settings := wording.settings(outcome, case):
        yield [(worth, [screen.labelled("Judged with", "; ".join(settings), rows)]) for worth, rows in _GROWING]
    if exercised := wording.exercised(case):
        yield [(worth, [screen.labelled("Exercised", exercised, rows)]) for worth, rows in _GROWING]

    yield _asides(case, screen)
    for side in record.sides.values():
        if side.exported:
            yield always(with_label("Exported", side.exported, is_unbroken=True))
    if len(outcome.cases) == 1:
        yield if_room(Worth.CONTEXT, list(_inputs(case, screen)))
        table = [Line(text, style, is_unbroken=True) for text, style in prefill_table.lines(case, only_changed=True)]
        is_short = len(table) <= _LONGEST_TABLE and not record.exercised
        yield if_room(Worth.EXTRA, [Line(), *table] if table and is_short else [])


def _hunks(case: CaseOutcome, screen: Screen) -> Part:
    if not (effects := [line.removeprefix("Hunk ") for line in wording.hunks(case)]):
        return always()

    def form(count: int) -> list[Line]:
        rest = [screen.labelled("Hunk", f"and {counted(len(effects) - count, 'more result')}", 1)]
        return [*(screen.labelled("Hunk", each, 3) for each in effects[:count]), *(rest if effects[count:] else [])]

    least = screen.labelled("Hunks", f"{len(case.hunks):,} judged alone", 1)
    return [(Worth.ALWAYS, [least]), *((Worth.REASON, form(count)) for count in (2, 4, 8, 16))]


def _asides(case: CaseOutcome, screen: Screen) -> Part:
    """What bears on no verdict shares one line, until there is room."""
    logged, notes, misses = case.all_new_log_lines, list(wording.notes(case)), list(missed_turns.lines(case))
    sorts = [
        ("New in log", counted(len(logged), "new log line"), logged),
        ("Notes", f"{counted(len(notes), 'note')} on how turns were played", notes),
        ("Misses", f"{counted(len(misses), 'cause')} of cache misses", misses),
    ]
    if not (sorts := [(label, total, items) for label, total, items in sorts if items]):
        return always()

    def form(rows: int) -> list[Line]:
        return [screen.listing(label, total, items, rows) for label, total, items in sorts]

    # A reworded log line is the usual reason for a result that became unknown.
    is_a_lead = logged and case.comparison and case.comparison.lost
    worth = Worth.REASON if is_a_lead else Worth.EXTRA
    together = screen.labelled("Also", "; ".join(total for _, total, _ in sorts), 2)
    return [(Worth.ALWAYS, [together]), (worth, form(2)), (worth, form(4))]


def _unchanged(case: CaseOutcome, screen: Screen) -> list[Line]:
    if not (pairs := [each for each in case.prefilled_on_both_sides if each != (None, None)]):
        return []
    same = sum(before == after for before, after in pairs)
    changes = [after - before for before, after in pairs if before is not None and after is not None]
    fewer, more = sum(each < 0 for each in changes), sum(each > 0 for each in changes)
    others = f"; prefill falls on {fewer:,}, and rises on {more:,}" if fewer or more else " prefill as many tokens"
    return [screen.labelled("Unchanged", f"{same:,} of {counted(len(pairs), 'counted turn')}{others}", 2)]


def _inputs(case: CaseOutcome, screen: Screen) -> Iterator[Line]:
    for name, side in case.record.sides.items():
        yield screen.labelled(name.capitalize(), wording.describe(side)[0], 2)
    if model := wording.model(case):
        yield screen.labelled("Model", model, 1)
