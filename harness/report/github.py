"""Annotations and the job summary, for GitHub Actions."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.printable import printable
from harness.report import wording
from harness.runs.outcome import Outcome

PER_LEVEL = 10  # GitHub shows no more for one step


def append_summary(outcome: Outcome) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("ab") as file:
            file.write((outcome.folder / "summary.md").read_bytes())


def annotations(outcome: Outcome) -> Iterator[str]:
    by_level: dict[str, list[str]] = {"error": [], "warning": [], "notice": []}
    for case in outcome.cases:
        level = "error" if case.exit_code else "notice"
        by_level[level].append(
            _command(level, f"turncheck: {wording.status(case)}", [case.name, wording.closing(case)])
        )
        for group in wording.groups(case):
            level = "error" if group.counts_against and case.exit_code else "warning"
            for result in group.results if group.counts_against or group.key in ("lost", "accepted") else []:
                title = f"{group.title}: {wording.heading(result)}"
                by_level[level].append(_command(level, title, [result.message, *result.log]))
    for commands in by_level.values():
        yield from commands[:PER_LEVEL]


def _command(level: str, title: str, lines: list[str]) -> str:
    def data(text: str) -> str:
        return printable(text).replace("%", "%25")

    title = data(title).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} title={title}::" + "%0A".join(data(line) for line in lines if line)
