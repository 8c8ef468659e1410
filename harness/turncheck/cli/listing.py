from enum import StrEnum
from typing import Annotated

from typer import Argument

from turncheck.cli import options, output


class Kind(StrEnum):
    SCENARIOS = "scenarios"
    CASES = "cases"
    BUGS = "bugs"


def list_(
    kind: Annotated[Kind | None, Argument(metavar="[scenarios|cases|bugs]", help="By default, all three.")] = None,
    json: options.Json = False,
) -> None:
    """List the shipped scenarios, cases and known bugs.

    \b
    Examples:
      turncheck list
      turncheck list bugs --json
    """
    from turncheck.commands import listing

    listers = {Kind.SCENARIOS: listing.scenarios, Kind.CASES: listing.cases, Kind.BUGS: listing.bugs}
    listed = {each.value: listers[each]() for each in Kind if kind in (None, each)}
    if json:
        output.print_json({"version": 1, **listed})
        return
    for each, entries in listed.items():
        width = max(len(entry["name"]) for entry in entries)
        output.print_lines(
            f"{each.capitalize()}:", *(f"  {entry['name']:<{width}}  {entry['description']}" for entry in entries)
        )
