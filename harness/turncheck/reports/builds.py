"""What names a build for a reader who has not got this machine."""

import re

from turncheck.store.outcome import CaseOutcome
from turncheck.store.record import SideName
from turncheck.system.printable import counted

_VERSION = re.compile(r"\bbuild(?:_info: b|:? )([1-9]\d*)(?:-| \()([0-9a-f]{7,40})\b")
_START_OF_LOG = 1 << 16  # bytes


def identity(case: CaseOutcome, name: SideName) -> list[tuple[str, str]]:
    """Pairs of what a value is, and the value."""
    side, facts = case.record.sides[name], []
    if side.commit:
        is_folder = (side.source or "").startswith("/")
        what = "a working tree on commit" if is_folder else "patches on commit" if side.patches else "commit"
        facts.append((what, side.commit))
    if version := _logged_version(case, name):
        facts.append(("its log names the build", version))
    facts += [(f"SHA-256 of patch {number}", each.sha256) for number, each in enumerate(side.patches, 1)]
    if side.source_sha256:
        facts.append(("turncheck's digest of the source tree", side.source_sha256))
    if side.sha256:
        facts.append(("the image's id" if side.target.startswith("image:") else "SHA-256 of the program", side.sha256))
    return facts


def _logged_version(case: CaseOutcome, name: SideName) -> str | None:
    for scenario in case.scenarios[:1]:
        if (log := scenario.file.parent / name / "server.log").is_file():
            with log.open(errors="replace") as file:
                if found := _VERSION.search(file.read(_START_OF_LOG)):
                    return f"{found[1]} ({found[2]})"
    return None


def totals(case: CaseOutcome) -> str | None:
    """Both sides' tokens, over the turns that have a count on both."""
    pairs = [(was, now) for was, now in case.prefilled_on_both_sides if was is not None and now is not None]
    if not pairs:
        return None
    was, now = map(sum, zip(*pairs, strict=True))
    return f"Over the {counted(len(pairs), 'turn')} counted on both sides: {was:,} before, and {now:,} after."
