"""Writes a reproducer's folder."""

import dataclasses
import difflib
import json
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from turncheck import __version__
from turncheck.checks.findings import Result
from turncheck.errors import BadInput
from turncheck.reproducer import facts, plain_test
from turncheck.reproducer.launching import Launching
from turncheck.reproducer.planning import Planned
from turncheck.system import digests, redaction
from turncheck.system.printable import counted

_HERE = Path(__file__).parent
SCRIPT = "reproduce.sh"


@dataclass
class Setting:
    launching: Launching
    description: str
    build: Sequence[str] = ()  # lines about the one that was seen


def require_room(out: Path) -> None:
    """Before anything slow. A folder may hold other files, as long as none is in the way."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"--out {out}: this is a file; name a folder")
    _require_free(out, [SCRIPT, "README.md", "plan.json", "models", "requests", "reproducer"])


def _require_free(out: Path, names: Sequence[str]) -> None:
    if taken := [name for name in names if (out / name).exists() or (out / name).is_symlink()]:
        raise BadInput(f"--out {out}: this folder already has {taken[0]}, which is left as it is; name another folder")


def write(out: Path, planned: Planned, setting: Setting, findings: Sequence[Result]) -> list[str]:
    """Returns the names of the files. An interruption leaves no half of a reproducer."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as scratch:
            draft = Path(scratch)
            _fill(draft, planned, setting, findings)
            names = sorted(each.relative_to(draft).as_posix() for each in draft.rglob("*") if each.is_file())
            entries = sorted(draft.iterdir(), key=lambda each: each.name == SCRIPT)
            _require_free(out, [each.name for each in entries])
            for each in entries:
                each.rename(out / each.name)
    except OSError as error:
        raise BadInput(f"--out {out}: {error.strerror}") from None
    return names


def _fill(folder: Path, planned: Planned, setting: Setting, findings: Sequence[Result]) -> None:
    plan = dataclasses.replace(planned.plan, scenario=facts.public(planned.plan.scenario))
    for name in ("models", "requests", "reproducer"):
        (folder / name).mkdir()
    for name, file in setting.launching.files.items():
        shutil.copyfile(file, folder / name)
    for file in (_HERE / "standalone").glob("*.py"):
        shutil.copyfile(file, folder / "reproducer" / file.name)
    shutil.copyfile(_HERE / SCRIPT, folder / SCRIPT)
    (folder / SCRIPT).chmod(0o755)

    data = dataclasses.asdict(plan)
    data["steps"] = [{key: value for key, value in step.items() if value} for step in data["steps"]]
    for name, document in {"plan.json": data, **planned.bodies}.items():
        (folder / name).write_text(json.dumps(redaction.in_strings(document, _blanked), indent=1) + "\n")

    test_name = f"test_{re.sub(r'[^a-z0-9]+', '_', plan.scenario.lower())[:60].strip('_') or 'reproducer'}"
    plain, tests = plain_test.of(planned, findings), dict[str, str]()
    if plain:
        tests[f"{test_name}.py"] = "test_plain.py.jinja"
    if not (plain and plain.is_whole):
        tests[f"{test_name}{'_in_full' if plain else ''}.py"] = "test_in_full.py.jinja"
    words = [word for group in plan.flags for word in group]
    values = {
        **vars(setting),
        "findings": findings,
        "notes": setting.launching.notes,
        "plan": plan,
        "version": __version__,
        "requests": counted(len(plan.steps), "request"),
        "expected": facts.expected(plan),
        "command": shlex.join(["llama-server", *words]),
        "files": [(name, file.stat().st_size, digests.of_file(file)) for name, file in setting.launching.files.items()],
        "by_hand": facts.by_hand(planned),
        "has_stand_ins": any(step.replies for step in plan.steps),
        "test_name": test_name,
        "test_files": list(tests),
        "plain": plain,
        "compared": [number for number, checks in plain.asserted.items() if "state" in checks] if plain else [],
        "bodies": planned.bodies,
    }
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters |= {"text": _as_text, "block": _as_block}
    for name, template in {"README.md": "README.md.jinja", **tests}.items():
        (folder / name).write_text(pages.get_template(template).render(values), encoding="utf-8")


def _as_text(text: str) -> str:
    """So that Markdown shows it as it is, and mentions nobody."""
    return re.sub(r"([\\`*_\[\]<>&|~#!@]|^[-+=])", r"\\\1", facts.public(" ".join(text.split())))


def _as_block(lines: Sequence[str]) -> str:
    return "\n".join(f"    {facts.public(line)}" for line in lines)


def _blanked(text: str) -> str:
    """Each secret becomes as many letters, since the lengths decide what the server does."""
    text = redaction.blanked(text)
    if (masked := redaction.masked(text)) == text:
        return text
    words, shown = re.split(r"([\s\"'=:@,]+)", text), re.split(r"([\s\"'=:@,]+)", masked)
    return "".join(
        "".join(words[start:end]) if kind == "equal" else "x" * len("".join(words[start:end]).encode())
        for kind, start, end, _, _ in difflib.SequenceMatcher(None, words, shown).get_opcodes()
    )
