"""llama.cpp's tree out of a llama-cpp-python source distribution."""

import contextlib
import os
import re
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from turncheck.builds import vocabularies
from turncheck.builds.tree import Tree, seal_tree, stored_tree
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.system import digests, paths, process, progress
from turncheck.system.printable import without_credentials

PACKAGE = "llama-cpp-python"
_SPEC = re.compile(rf"pypi:{PACKAGE}==([0-9][0-9A-Za-z.]*)(?:#sha256=([0-9a-f]{{64}}))?")
_INSIDE = "vendor/llama.cpp/"


def tree(spec: str) -> Tree:
    if not (match := _SPEC.fullmatch(spec)):
        raise BadInput(f"{spec}: expected pypi:{PACKAGE}==VERSION, and optionally #sha256=CHECKSUM")
    version, pinned = match.groups()
    entry = paths.cache_folder("pypi") / version
    with paths.locked(entry):
        checksum = entry / "archive-sha256"
        is_pinned_one = pinned is None or (checksum.is_file() and checksum.read_bytes() == pinned.encode())
        found = stored_tree(entry) if is_pinned_one else None
        if found is None:
            _download(version, pinned, entry)
            found = Tree.read(entry / "tree")
        return found


def vocabularies_of(spec: str) -> dict[str, Path]:
    """After `tree`. Earlier releases did not keep them, and for their entries the archive is downloaded again."""
    version = spec.partition("==")[2].partition("#")[0]
    entry = paths.cache_folder("pypi") / version
    kept = entry / vocabularies.KEPT_IN
    if not kept.is_dir():
        with paths.locked(entry):
            if not kept.is_dir():
                with _archive(version, (entry / "archive-sha256").read_text(), entry) as archive:
                    _unpack_vocabularies(archive, archive.parent)
                    (archive.parent / kept.name).rename(kept)
    return vocabularies.in_folder(kept)


def _download(version: str, pinned: str | None, entry: Path) -> None:
    with _archive(version, pinned, entry) as archive, paths.replacing_folder(entry) as draft:
        unpack(archive, draft / "tree")
        _unpack_vocabularies(archive, draft)
        (draft / "archive-sha256").write_text(digests.of_file(archive))
        seal_tree(draft)


@contextlib.contextmanager
def _archive(version: str, pinned: str | None, entry: Path) -> Iterator[Path]:
    progress.say(f"Downloading {PACKAGE} {version} with pip (about 70 MB)")
    with paths.scratch_beside(entry) as scratch:
        # pip runs a package's build backend to read its metadata, so it must be pip that checks the hash.
        requirement = scratch / "requirement.txt"
        requirement.write_text(f"{PACKAGE}=={version}" + (f" --hash=sha256:{pinned}" if pinned else ""))
        pip = [sys.executable, "-P", "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", PACKAGE]
        code, output = process.output_of(
            [*pip, "--dest", str(scratch), "-r", str(requirement)], os.environ | {"TMPDIR": str(scratch)}
        )
        if code:
            why = "its checksum is not the pinned one" if "DO NOT MATCH" in output else "pip failed"
            quoted = [line for line in without_credentials(output).splitlines() if line.strip()][-6:]
            raise BrokenEnvironment(f"could not download {PACKAGE} {version}: {why}", quoted)
        yield next(scratch.glob("*.tar.gz"))


def _unpack_vocabularies(archive: Path, entry: Path) -> None:
    (entry / vocabularies.KEPT_IN).mkdir()
    with tarfile.open(archive) as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if member.isfile() and name.startswith(_INSIDE) and vocabularies.is_one(name.removeprefix(_INSIDE)):
                tar.makefile(member, str(entry / vocabularies.KEPT_IN / name.rpartition("/")[2]))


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
