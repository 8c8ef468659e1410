"""Cuts a patch down to some of its hunks."""

import re
from collections.abc import Collection

from harness.build import diffs
from harness.build.diffs import Hunk, Patch


def only(patch: Patch, wanted: Collection[Hunk]) -> Patch:
    """A change that has no hunk, such as a plain rename, stays in."""
    lines = patch.text.split(b"\n")
    kept: list[bytes] = []
    heading: list[bytes] = []
    end, shift = 0, 0
    for hunk in patch.hunks:
        if hunk.number == 1:
            between = lines[end : hunk.lines.start]
            starts = [index for index, line in enumerate(between) if line.startswith(b"diff ")]
            start = starts[-1] if starts else max(0, len(between) - 2)
            kept += between[:start]
            heading, shift = between[start:], 0
        if hunk in wanted:
            # git starts its search at the new line number, which counted the hunks that are now left out.
            header = re.sub(rb" \+\d+", b" +%d" % max(0, hunk.new_start - shift), lines[hunk.lines.start], count=1)
            kept += [*heading, header, *lines[hunk.lines.start + 1 : hunk.lines.stop]]
            heading = []
        else:
            shift += hunk.growth
        end = hunk.lines.stop
    return diffs.parse(patch.path, b"\n".join([*kept, *lines[end:]]))
