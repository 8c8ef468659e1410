"""Writes the tables of docs/upstream-bugs.md from the records in bugs/: python tests/docs/bug_tables.py"""

import re
from pathlib import Path

from turncheck.bugs import records
from turncheck.runtimes.registry import DEFAULT

PAGE = Path(__file__).resolve().parents[2] / "docs/upstream-bugs.md"


def section_of(bug):
    if bug.runtime != DEFAULT:
        return "Other servers"
    return "Fixed bugs" if bug.fixed_in else "Limits of the design" if bug.intended else "Open bugs"


def cells_of(bug):
    number = bug.upstream and bug.upstream.rpartition("/")[2]
    seen = " to ".join(dict.fromkeys([*bug.seen_on[:1], *bug.seen_on[-1:]]))
    return {
        "Bug": f"[{bug.id}](../bugs/{bug.id}.yaml)",
        "Symptom": bug.headline.replace(", by design", ""),
        "Needs": bug.needs,
        "Seen on": seen,
        "Fixed in": bug.fixed_in,
        "Report": number and f"{'Nearest: ' if bug.is_nearest else ''}[{number}]({bug.upstream})",
        "Patch": bug.case and f"[`{bug.case}`](../patches/{bug.case})",
    }


def table(heading):
    bugs = sorted(records.all_shipped().values(), key=lambda bug: list(records.HARMS).index(bug.harm))
    rows = [cells_of(bug) for bug in bugs if section_of(bug) == heading]
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row[title] or "" for title in titles] for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def with_tables(text):
    """Each takes the place of the first one under its heading."""
    for heading in {section_of(bug) for bug in records.all_shipped().values()}:
        before, after = re.split(r"(?m)(?:^\|.*\n)+", text[(at := text.index(f"## {heading}\n")) :], maxsplit=1)
        text = text[:at] + before + table(heading) + after
    return text


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
