"""`junit.xml`: one test for each check of each scenario. It fails exactly where the exit code says so."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turncheck.checks.findings import Result
from turncheck.reports import text
from turncheck.store import privacy
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system.printable import printable

# Jenkins' schema, junit-10.xsd, has `skipped` on a suite, and not on the root.
_COUNTS_OF_ROOT = {"tests": "testcase", "failures": "failure", "errors": "error"}
_COUNTS_OF_SUITE = _COUNTS_OF_ROOT | {"skipped": "skipped"}


def render(outcome: Outcome) -> str:
    outcome = privacy.for_posting(outcome)  # CI systems publish it
    root = Element("testsuites", name="turncheck")
    for case in outcome.cases:
        suite = SubElement(root, "testsuite", name=printable(case.name), time="0")
        suite.extend([_overall(case), *_checks(case)])
        if why := case.why_correctness_is_unknown:
            suite.append(_test(case.name, "correctness", "skipped", f"{text.NOT_JUDGED}, since {why}"))
        lines = [_headline(case), text.provenance(outcome), *text.caveats(outcome, case)]
        SubElement(suite, "system-out").text = _text(lines)
        _count(suite, _COUNTS_OF_SUITE)
    _count(root, _COUNTS_OF_ROOT)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _count(element: Element, tags: dict[str, str]) -> None:
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _headline(case: CaseOutcome) -> str:
    return ": ".join(filter(None, [text.status(case), text.closing(case)]))


def _text(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))


def _test(group: str, name: str, tag: str | None, message: str = "", lines: list[str] | None = None) -> Element:
    test = Element("testcase", classname=printable(group), name=printable(name), time="0")
    if tag:
        SubElement(test, tag, message=printable(message)).text = _text(lines or [])
    return test


def _overall(case: CaseOutcome) -> Element:
    tag = {0: None, 1: "failure", 3: "error", None: "skipped"}[case.exit_code]
    tag = tag or ("skipped" if case.verdict == "inconclusive" else None)
    broken = [line for failure in case.failures for line in (failure.message, *failure.quoted)]
    return _test(case.name, "verdict", "error" if broken else tag, _headline(case), broken)


def _checks(case: CaseOutcome) -> Iterator[Element]:
    """A failure that does not count against the change is skipped with its reason; it is never a pass."""
    sides = case.comparison
    passed = [*sides.passed, *sides.fixed] if sides else [each for each in case.results if each.status == "pass"]
    tests: dict[tuple[str, str], list[tuple[str | None, str, list[str]]]] = {}

    def add(result: Result, tag: str | None, message: str, lines: list[str]) -> None:
        tests.setdefault((result.scenario, result.check), []).append((tag, message, lines))

    for group in text.groups(case):
        for result in group.results if group.key != "fixed" else []:
            tag = "failure" if case.exit_code == 1 and (group.counts_against or case.is_unfixed(result)) else "skipped"
            lines = [text.heading(result), *text.evidence(case, result, group.side)]
            add(result, tag, f"{group.title}: turn {result.turn}: {result.message}", lines)
    for result in case.unknown:
        add(result, "skipped", f"unknown: turn {result.turn}: {result.message}", [])
    for result in passed:
        add(result, None, "", [])
    for (scenario, check), entries in sorted(tests.items()):
        worst, message, _ = min(entries, key=lambda entry: ("failure", "skipped", None).index(entry[0]))
        yield _test(f"{case.name}.{scenario}", check, worst, message, [line for *_, lines in entries for line in lines])
    for each in case.record.scenarios:
        if each.skipped:
            yield _test(f"{case.name}.{each.name}", "scenario", "skipped", each.skipped)
