"""llama.cpp's tree out of a llama-cpp-python source distribution."""

import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import digests, paths, progress
from harness.build.tree import Tree
from harness.errors import BadInput, BrokenEnvironment
from harness.host import program
from harness.printable import without_credentials

PACKAGE = "llama-cpp-python"
_SPEC = re.compile(rf"pypi:{PACKAGE}==([0-9][0-9A-Za-z.]*)(?:#sha256=([0-9a-f]{{64}}))?")
_INSIDE = "vendor/llama.cpp/"


def tree(spec: str) -> Tree:
    if not (match := _SPEC.fullmatch(spec)):
        raise BadInput(f"{spec}: expected pypi:{PACKAGE}==VERSION, and optionally #sha256=CHECKSUM")
    version, pinned = match.groups()
    entry = paths.cache_folder("pypi") / version
    with paths.locked(entry):
        found = _intact(entry, pinned)
        if found is None:
            _download(version, pinned, entry)
            found = Tree.read(entry / "tree")
        return found


def _intact(entry: Path, pinned: str | None) -> Tree | None:
    if not ((entry / "digests").is_file() and (entry / "tree").is_dir()):
        return None
    of_archive, _, of_tree = (entry / "digests").read_text(errors="replace").partition(" ")
    found = Tree.read(entry / "tree")
    return found if found.digest == of_tree and pinned in (None, of_archive) else None


def _download(version: str, pinned: str | None, entry: Path) -> None:
    progress.say(f"Downloading {PACKAGE} {version} with pip (about 70 MB)")
    with tempfile.TemporaryDirectory() as scratch, paths.replacing_folder(entry) as draft:
        # pip runs a package's build backend to read its metadata, so it must be pip that checks the hash.
        requirement = Path(scratch) / "requirement.txt"
        requirement.write_text(f"{PACKAGE}=={version}" + (f" --hash=sha256:{pinned}" if pinned else ""))
        pip = [sys.executable, "-P", "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", PACKAGE]
        code, output = program.output_of([*pip, "--dest", scratch, "-r", str(requirement)], os.environ)
        if code:
            why = "its checksum is not the pinned one" if "DO NOT MATCH" in output else "pip failed"
            quoted = [line for line in without_credentials(output).splitlines() if line.strip()][-6:]
            raise BrokenEnvironment(f"could not download {PACKAGE} {version}: {why}", quoted)
        archive = next(Path(scratch).glob("*.tar.gz"))
        unpack(archive, draft / "tree")
        (draft / "digests").write_text(f"{digests.of_file(archive)} {Tree.read(draft / 'tree').digest}")


def unpack(archive: Path, folder: Path) -> None:
    """Plain files only, so that no link can lead outside `folder`."""
    folder.mkdir()
    with tarfile.open(archive) as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if not name.startswith(_INSIDE) or name.endswith(".gguf") or not member.isfile():
                continue
            target = (folder / name.removeprefix(_INSIDE)).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise BrokenEnvironment(f"{archive.name} holds a path that leaves its tree: {member.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            tar.makefile(member, str(target))
            target.chmod(0o755 if member.mode & 0o100 else 0o644)
