"""The words of a reproducer's page: what is expected, how to send the requests by hand, and which build was seen."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from turncheck.reproducer.planning import Planned
from turncheck.reproducer.standalone import checks, state
from turncheck.reproducer.standalone.plan import Plan, Step
from turncheck.reproducer.standalone.playing import SLOT_FOLDER
from turncheck.store.record import SideRecord
from turncheck.system.printable import printable, without_colours

_FOLDERS = re.compile(r"(?<![\w:/<.])(?:~|\.\.)?(?:/[^\s/'\"`]+(?: [^\s/'\"`]+)?)+/(?=[^\s/])")
_VERSION = re.compile(r"\bbuild(?:_info)?(?::| =)? +(b?\d+[ -]\(?\w+\)?)")
_URL = "http://127.0.0.1:8080"


def without_folders(text: str) -> str:
    """Every absolute path is cut down to its last part."""
    return _FOLDERS.sub("", text)


def public(text: str) -> str:
    return without_folders(printable(text))


def expected(plan: Plan) -> list[str]:
    rules = {"state": state.check, **checks.CHECKS}
    lines = []
    for name, rule in rules.items():
        if steps := [step for step in plan.steps if name in step.checks]:
            numbers = ", ".join(str(step.number) for step in steps)
            turns = "Every turn" if len(steps) == len(plan.steps) > 1 else f"Turn{'s' if steps[1:] else ''} {numbers}"
            lines.append(" ".join([f"{turns}: {rule.__doc__}", *_figures(name, steps, plan)]))
    return lines


def _figures(check: str, steps: list[Step], plan: Plan) -> Iterator[str]:
    if check == "state":
        yield f"Log-probabilities may differ by {state.LOSSY_BOUND if plan.lossy else state.TOLERANCE}."
    for step in steps:
        if check == "prefill" and step.least_cached:
            yield f"Turn {step.number} reuses at least {step.least_cached:,} tokens."
        if check == "cost":
            yield f"The allowance is {plan.allowance} tokens."


def by_hand(planned: Planned) -> list[str]:
    lines = (
        ["mkdir slots  # before the server starts"] if ["--slot-save-path", SLOT_FOLDER] in planned.plan.flags else []
    )
    steps = planned.plan.steps
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        slot = f"{_URL}/slots/{max(0, int(planned.bodies[step.file].get('id_slot', 0)))}?action="
        if step.wait:
            lines.append(f"sleep {step.wait:g}")
        if step.slot_action == "restore-damaged":
            for part in ("* 2 / 3", "/ 5"):
                lines.append(f"head -c $(($(wc -c < slots/slot) {part})) slots/slot > slots/damaged")
                lines.append(_curl(f"{slot}restore", '{"filename": "damaged"}'))
        elif step.slot_action:
            lines.append(_curl(f"{slot}{step.slot_action}", '{"filename": "slot"}'))
        line = _curl(f"{_URL}{step.route}", f"@{step.file}")
        if following and following.concurrent:
            line += " &"
        elif step.concurrent:
            line += "; wait"
        if step.hang_up:
            line += f"  # the script hangs up during {step.hang_up}"
        elif step.edits:
            line += "  # the script first changes a character at a checkpoint that the log names"
        lines.append(line)
    for each in steps[-1].follow_ups:
        url = f"{_URL}{each['route']}"
        lines.append(_curl(url, json.dumps(each["body"])) if "body" in each else shlex.join(["curl", url]))
    if any("state" in step.checks for step in steps):
        lines.append('# Compare "logprobs" with those that a new server gives for the same body.')
    return lines


def _curl(url: str, data: str) -> str:
    return shlex.join(["curl", url, "-H", "Content-Type: application/json", "-d", data])


def build(side: SideRecord, log: Path) -> list[str]:
    lines = [f"source: {side.source}" if side.source else f"server: {side.target}"]
    lines += [f"patch: {each.name} (SHA-256 {each.sha256})" for each in side.patches]
    if log.is_file():
        with log.open(errors="replace") as file:
            lines += [f"version: {each}" for each in _VERSION.findall(without_colours(file.read(1 << 16)))[:1]]
    lines += [f"flags of this side alone: {' '.join(side.server_args)}"] if side.server_args else []
    lines += [f"SHA-256: {side.sha256}"] if side.sha256 else []
    for path in filter(None, (side.source, side.target)):  # which may have spaces
        lines = [line.replace(path, Path(path).name) if path.startswith("/") else line for line in lines]
    return lines
