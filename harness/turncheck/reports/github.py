"""Annotations and the job summary, for GitHub Actions."""

import os
from collections.abc import Iterator
from pathlib import Path

from turncheck.reports import text, waivers
from turncheck.store import privacy
from turncheck.store.outcome import CaseOutcome, Outcome
from turncheck.system.printable import printable

PER_LEVEL = 10  # GitHub shows no more for one step


def append_summary(outcome: Outcome) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("ab") as file:
            file.write((outcome.folder / "summary.md").read_bytes())


def annotations(outcome: Outcome) -> Iterator[str]:
    by_level: dict[str, list[str]] = {"error": [], "warning": [], "notice": []}
    outcome = privacy.for_posting(outcome)
    for case in outcome.cases:
        level = "error" if case.exit_code else "warning" if case.verdict == "inconclusive" else "notice"
        by_level[level].append(_command(level, f"turncheck: {text.status(case)}", [case.name, text.closing(case)]))
        if warnings := list(waivers.warnings(outcome, case)):
            by_level["warning"].append(_command("warning", "turncheck: waivers and known failures", warnings))
        for group in text.groups(case):
            level = "error" if group.counts_against and case.exit_code else "warning"
            if group.counts_against or group.key in ("differences", "lost", "accepted"):
                for alike in group.by_kind:
                    title, lines = f"{group.title}: {text.heading(alike[0])}", [alike[0].message, *alike[0].log]
                    lines += [text.extent(alike), *text.shared_script(case, alike[0])]
                    by_level[level].append(_command(level, title, lines))
        by_level["warning"] += _unreached(case)
    for commands in by_level.values():
        yield from commands[:PER_LEVEL]


def _unreached(case: CaseOutcome) -> Iterator[str]:
    for file in text.changed_files(case):
        for first, last in text.unreached_spans(file):
            place = {"file": file.file, "line": str(first), "endLine": str(last)}
            yield _command(
                "warning", "turncheck: not run", ["No conversation reached this part of the change."], **place
            )


def _command(level: str, title: str, lines: list[str], **place: str) -> str:
    def data(value: str) -> str:
        return printable(value).replace("%", "%25")

    values = {
        name: data(value).replace(":", "%3A").replace(",", "%2C") for name, value in {**place, "title": title}.items()
    }
    properties = ",".join(f"{name}={value}" for name, value in values.items())
    return f"::{level} {properties}::" + "%0A".join(data(line) for line in lines if line)
