"""Writes a reproducer's folder: the plan, the code that runs it, and a page with the facts."""

import difflib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from turncheck import __version__
from turncheck.bugs import records
from turncheck.bugs.records import Bug
from turncheck.checks.findings import Result
from turncheck.checks.registry import ALL_CHECKS
from turncheck.errors import BadInput
from turncheck.reproducer import plan
from turncheck.runtimes.reproducer import Contents, Kit, Step, Test, public, render
from turncheck.store.record import SideRecord
from turncheck.system import redaction
from turncheck.system.printable import counted, shortened

_HERE = Path(__file__).parent
SCRIPT = "reproduce.sh"
MOST_LINES = 400  # of all the code in the folder, so that a maintainer can read it before running it
# In indented JSON, a list or a mapping that holds no other. No string has a line break, so none can look like one.
_FLAT = re.compile(r"[\[{]\n(?:.*[^\[{\n]\n)+? *[\]}]")


@dataclass
class Draft:
    name: str  # of the scenario
    description: str
    kit: Kit
    steps: Sequence[Step]
    contents: Contents
    findings: Sequence[Result]
    side: SideRecord
    before: SideRecord | None  # where the finding is a change's doing
    is_private: bool  # so that the page, which gets pasted into reports, quotes no text of the conversation

    @property
    def bug(self) -> Bug | None:
        named = [each.known_bug for each in self.findings if each.known_bug]
        known = min(named, key=lambda each: each.certainty != "confirmed", default=None)
        return records.all_shipped()[known.id] if known else None


def test_name(scenario: str) -> str:
    return f"test_{re.sub(r'[^a-z0-9]+', '_', public(scenario).lower())[:60].strip('_') or 'reproducer'}"


def require_room(out: Path) -> None:
    """Before anything slow. A folder may hold other files, as long as none is in the way."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"--out {out}: this is a file; name a folder")
    _require_free(out, [SCRIPT, "README.md", "plan.json", "models", "requests", "reproducer"])


def _require_free(out: Path, names: Sequence[str]) -> None:
    if taken := [name for name in names if (out / name).exists() or (out / name).is_symlink()]:
        raise BadInput(f"--out {out}: this folder already has {taken[0]}, which is left as it is; name another folder")


def write(out: Path, draft: Draft) -> list[str]:
    """Returns the names of the files. An interruption leaves no half of a reproducer."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as scratch:
            made = Path(scratch)
            _fill(made, draft)
            names = sorted(each.relative_to(made).as_posix() for each in made.rglob("*") if each.is_file())
            entries = sorted(made.iterdir(), key=lambda each: each.name == SCRIPT)
            _require_free(out, [each.name for each in entries])
            for each in entries:
                each.rename(out / each.name)
    except OSError as error:
        raise BadInput(f"--out {out}: {error.strerror}") from None
    return names


def _fill(folder: Path, draft: Draft) -> None:
    contents = draft.contents
    for name in ("models", "requests", "reproducer") if draft.kit.executable else ("requests", "reproducer"):
        (folder / name).mkdir()
    code = {
        SCRIPT: _HERE / SCRIPT,
        "reproducer/script.py": _HERE / "script.py",
        "reproducer/driver.py": draft.kit.driver,
    }
    code |= {name: file for name, file in contents.files.items() if file.suffix == ".py"}
    for name, file in (contents.files | code).items():
        shutil.copyfile(file, folder / name)
    (folder / SCRIPT).chmod(0o755)
    room = MOST_LINES - sum(file.read_bytes().count(b"\n") for file in code.values())
    test = Test("", "")
    if contents.tests:
        if not (fitting := [each for each in contents.tests if each.code.count("\n") <= room]):
            raise BadInput(f"this takes a script of over {MOST_LINES} lines; choose one of its findings with --check")
        test = fitting[0]
        (folder / f"{test_name(draft.name)}.py").write_text(test.code, encoding="utf-8")

    planned = contents.plan | plan.document(draft.steps, contents.steps)
    for name, document in {"plan.json": planned, **contents.bodies}.items():
        text = json.dumps(redaction.in_strings(document, _blanked), indent=1)
        (folder / name).write_text(_FLAT.sub(_on_one_line, text) + "\n")
    for patch in bug.patches if (bug := draft.bug) else ():
        shutil.copyfile(patch, folder / patch.name)
    (folder / "README.md").write_text(_page(draft, test), encoding="utf-8")


def _on_one_line(found: re.Match[str]) -> str:
    return json.dumps(json.loads(found[0]))


def _page(draft: Draft, test: Test) -> str:
    bug = draft.bug
    is_confirmed = any(each.known_bug and each.known_bug.certainty == "confirmed" for each in draft.findings)
    version = draft.contents.version
    build = [*_build(draft.side), *([f"version: {version}"] if version else [])]
    return render(
        _HERE,
        "README.md.jinja",
        symptom=bug.headline.replace("`", "") if bug and is_confirmed else _symptom(draft),
        bug=bug,
        is_confirmed=is_confirmed,
        remedies=bug and bug.remedies(", ".join(f"`{each.name}`" for each in bug.patches) + ", in this folder"),
        test_page=test.page,
        description="" if draft.is_private else draft.description,
        executable=draft.kit.executable,
        urls=draft.contents.plan.get("urls"),
        requests=counted(len(draft.steps), "request"),
        expected=list(_expected(draft)),
        findings=[(each, [each.summary] if draft.is_private else [each.message, *each.log]) for each in draft.findings],
        notes=draft.contents.notes,
        build=[*build, "", "The build before the change:", *_build(draft.before)] if draft.before else build,
        runtime_page=draft.contents.page,
        version=__version__,
    )


def _symptom(draft: Draft) -> str:
    first = max(draft.findings, key=lambda each: ALL_CHECKS[each.check].gravity, default=None)
    return f"Turn {first.turn} of {draft.name}: {first.summary}" if first else f"No bug was seen in {draft.name}"


def _expected(draft: Draft) -> Iterator[str]:
    turns: dict[str, list[str]] = {}
    for step in draft.steps:
        for claim in (plan.as_json(each) for each in step.claims if each.check):
            value = claim.get("like") or shortened(json.dumps(claim["value"]), 120)
            rule = f"{claim['label']}: {claim['relation']} {value}"
            has_text = claim["label"] == claim["subject"] and not isinstance(claim.get("value"), int | float)
            rule = "as plan.json says" if draft.is_private and has_text else rule
            turns.setdefault(f"{claim['check']}: {rule}", []).append(str(step.turn.number))
    for rule, numbers in turns.items():
        yield f"Turn{'s' if len(set(numbers)) > 1 else ''} {', '.join(dict.fromkeys(numbers))}, {rule}"


def _build(side: SideRecord) -> list[str]:
    lines = [f"source: {side.source}" if side.source else f"server: {side.target}"]
    lines += [f"patch: {each.name} (SHA-256 {each.sha256})" for each in side.patches]
    lines += [f"flags of this side alone: {' '.join(side.server_args)}"] if side.server_args else []
    lines += [f"SHA-256: {side.sha256}"] if side.sha256 else []
    for path in filter(None, (side.source, side.target)):  # which may have spaces
        lines = [line.replace(path, Path(path).name) if path.startswith("/") else line for line in lines]
    return lines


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
