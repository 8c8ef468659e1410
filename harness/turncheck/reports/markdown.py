"""`summary.md`: facts only, for a report that its author writes. Others' text stands only in code."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from turncheck.checks.findings import Result
from turncheck.reports import known_bugs, scenario_text, text
from turncheck.runtimes import registry
from turncheck.store import privacy
from turncheck.store.known_bugs import survey
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.store.record import SideName
from turncheck.system import paths
from turncheck.system.printable import counted, printable, shortened, without_folders

MAX_ROWS = 20
MAX_PER_GROUP = 8  # kinds
MAX_SCENARIOS = 3
MAX_CAVEATS = 8  # of each sort
TINY_MODELS = (
    "The models are tiny generated ones, not trained ones. "
    "They show how the server treats its cache, and say nothing of a real model's answers or speed."
)
WITHHELD = "Private conversations and logs are not quoted. `turncheck report RUN_FOLDER --quote` quotes them."

_START_OF_LOG = 1 << 16  # bytes

Shareable = Callable[[str], str]


def render(outcome: Outcome) -> str:
    outcome = privacy.for_posting(outcome)
    shareable = partial(without_folders, known=_known_paths(outcome))
    lines = [line for case in outcome.cases for line in _case(outcome, case, shareable)]
    if privacy.withholds(outcome):
        lines += [WITHHELD, ""]
    if command := text.command(outcome):
        lines += ["Reproduce:", *block([shareable(command)])]
    return "\n".join([*lines, code(text.provenance(outcome)), ""])


def _known_paths(outcome: Outcome) -> set[str]:
    known = {str(outcome.folder), str(paths.cache_root()), str(Path.home())}
    known |= {part for word in outcome.record.command for part in (word, word.partition("=")[2])}
    for case in outcome.cases:
        known |= set(case.record.inputs.values())
        for side in case.record.sides.values():
            known |= {each for each in (side.target, side.source, side.log, side.cold, side.chat_template) if each}
    return known


def _ticks(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def code(content: str) -> str:
    content = printable(shortened(content, 1000))
    ticks = _ticks(content, 1)
    return f"{ticks} {content} {ticks}" if "`" in content or not content else f"{ticks}{content}{ticks}"


def block(lines: Iterable[str], language: str = "text", longest: int = 1000) -> list[str]:
    content = "\n".join(printable(shortened(line, longest)) for line in lines)
    fence = _ticks(content, 3)
    return ["", f"{fence}{language}", content, fence, ""]


def _case(outcome: Outcome, case: CaseOutcome, shareable: Shareable) -> Iterator[str]:
    yield from (f"## {code(case.name)}: {text.status(case)}", "")
    if closing := text.closing(case):
        yield from (code(shareable(closing)), "")
    for name, side in case.record.sides.items():
        yield f"- {name}: {code(shareable(text.describe(side)[0]))}"
        yield from (f"  - {what}: {code(value)}" for what, value in _identity(case, name))
    if model := text.model(case):
        yield f"- model: {code(shareable(model))}"
    yield ""
    if case.scenarios and case.record.inputs.get("model", "").startswith("generated"):
        yield from (TINY_MODELS, "")
    if presences := survey(case):
        yield from (
            f"{known_bugs.tally(presences)}.",
            "",
            "| Bug | Has it | What it is, and what to do |",
            "| --- | --- | --- |",
        )
        yield from (f"| `{name}` | {answer} | {about} |" for name, answer, about in known_bugs.table(presences))
        yield ""
    yield from _table(case)
    for group in text.groups(case):
        if group.results:
            kinds = group.by_kind
            more = ", one of each kind shown" if len(kinds) < len(group.results) else ""
            if len(kinds) > MAX_PER_GROUP:
                more = f", of {len(kinds)} kinds; one of each of the first {MAX_PER_GROUP} is shown"
            yield f"**{group.title}: {len(group.results)}**{more}"
            yield from block(
                shareable(line) for alike in kinds[:MAX_PER_GROUP] for line in _example(case, alike, group.side)
            )
    for failure in case.failures[:MAX_PER_GROUP]:
        yield from block(map(shareable, [failure.message, *failure.quoted]))
    if len(case.failures) > MAX_PER_GROUP:
        yield from (f"{counted(len(case.failures) - MAX_PER_GROUP, 'more failure')}, in report.html.", "")
    if caveats := [*text.hunks(case), *text.caveats(outcome, case, MAX_CAVEATS)]:
        yield from block(map(shareable, caveats))
    yield from _scenarios(outcome, case, shareable)


def _scenarios(outcome: Outcome, case: CaseOutcome, shareable: Shareable) -> Iterator[str]:
    """Those that a reader has not got. The ones with a result to show come first."""
    marked = {each.scenario for group in text.groups(case) for each in group.results}
    own = [each for each in case.scenarios if each.record.found or privacy.is_private(each.record)]
    for each in sorted(own, key=lambda each: each.record.name not in marked)[:MAX_SCENARIOS]:
        is_private, name = privacy.is_private(each.record) and not outcome.record.quote, code(each.file.name)
        if lines := each.written and scenario_text.lines(each.written, is_private=is_private):
            yield f"The scenario {name}{', with fillers in place of any text' if is_private else ''}:"
            yield from block(map(shareable, lines), "yaml", scenario_text.MOST_CHARACTERS)
        else:
            yield from (f"The scenario {name} is private or long. Attach it from the run's folder.", "")


def _example(case: CaseOutcome, alike: list[Result], side: SideName) -> list[str]:
    # A finding's own `turncheck run` names this machine's builds, so the run's command stands in for it.
    server = text.server_of(case.scenario(alike[0].scenario), side)
    lines = [*text.grounds(alike[0]), text.extent(alike), *server, *text.shared_script(case, alike[0])]
    return [text.heading(alike[0]), *(f"  {line}" for line in lines)]


def _table(case: CaseOutcome) -> Iterator[str]:
    marked = {(each.scenario, each.turn) for group in text.groups(case) for each in group.results}
    rows, total = [], 0
    for scenario in case.scenarios:
        for turns in zip(*(history.turns for history in scenario.histories.values()), strict=False):
            total += 1
            cells = [text.prefilled(turn) for turn in turns]
            has_finding = (scenario.record.name, turns[0].number) in marked
            if has_finding or len(set(cells)) > 1:
                name = code(scenario.record.name.replace("\\", "/")).replace("|", "\\|")
                rows.append((has_finding, [name, str(turns[0].number), *cells, text.needed(*turns)]))
    if rows:
        sides = ["Before", "After"] if case.comparison else ["Prefilled"]
        yield f"| Scenario | Turn | {' | '.join(sides)} | Needed |"
        yield "| --- |" + " ---: |" * (len(sides) + 2)
        yield from (f"| {' | '.join(cells)} |" for _, cells in sorted(rows, key=lambda row: not row[0])[:MAX_ROWS])
        yield ""
    if total:
        what = "differ or have a finding" if case.comparison else "have a finding"
        shown = f"; {MAX_ROWS} are shown" if len(rows) > MAX_ROWS else ""
        lines = [f"Tokens prefilled. {len(rows)} of {counted(total, 'turn')} {what}{shown}.", _totals(case)]
        yield from (" ".join(filter(None, lines)), "")


def _identity(case: CaseOutcome, name: SideName) -> list[tuple[str, str]]:
    """What names a build for a reader who has not got this machine, as pairs of a label and a value."""
    side, facts = case.record.sides[name], []
    if side.commit:
        is_folder = (side.source or "").startswith("/")
        what = "a working tree on commit" if is_folder else "patches on commit" if side.patches else "commit"
        facts.append((what, side.commit))
    if version := _logged_version(case, name) or _stated_version(case, name):
        facts.append(("its version", version))
    facts += [(f"SHA-256 of patch {number}", each.sha256) for number, each in enumerate(side.patches, 1)]
    if side.source_sha256:
        facts.append(("turncheck's digest of the source tree", side.source_sha256))
    if side.sha256:
        facts.append(("the image's id" if side.target.startswith("image:") else "SHA-256 of the program", side.sha256))
    return facts


def _logged_version(case: CaseOutcome, name: SideName) -> str | None:
    parsers = [each.log_parser for each in registry.RUNTIMES.values() if each.log_parser]
    for scenario in case.scenarios[:1]:
        if (log := scenario.file.parent / name / "server.log").is_file():
            with log.open(errors="replace") as file:
                start = file.read(_START_OF_LOG)
            return next(filter(None, (each.build_in(start) for each in parsers)), None)
    return None


def _stated_version(case: CaseOutcome, name: SideName) -> str | None:
    return next(filter(None, (each.histories[name].fingerprint for each in case.scenarios)), None)


def _totals(case: CaseOutcome) -> str | None:
    """Both sides' tokens, over the turns that have a count on both."""
    pairs = [(was, now) for was, now in case.prefilled_on_both_sides if was is not None and now is not None]
    if not pairs:
        return None
    was, now = map(sum, zip(*pairs, strict=True))
    return f"Over the {counted(len(pairs), 'turn')} counted on both sides: {was:,} before, and {now:,} after."
