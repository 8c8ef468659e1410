"""A source tree that a package on PyPI carries in its source distribution."""

import os
import re
import sys
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from turncheck.builds.tree import VOCABULARIES, Tree, is_source_file, seal_tree, stored_tree
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.system import digests, paths, process, progress
from turncheck.system.printable import without_credentials


@dataclass(frozen=True)
class Package:
    name: str
    folder: str  # where the tree lies in the archive
    commits: Mapping[str, str]  # the tree's, by version, where they are known

    def version_and_checksum(self, spec: str) -> tuple[str, str | None]:
        pattern = rf"pypi:{re.escape(self.name)}==([0-9][0-9A-Za-z.]*)(?:#sha256=([0-9a-f]{{64}}))?"
        if not (match := re.fullmatch(pattern, spec)):
            raise BadInput(f"{spec}: expected pypi:{self.name}==VERSION, and optionally #sha256=CHECKSUM")
        return match[1], match[2]


def export(package: Package, version: str, pinned: str | None, vocabularies: str | None) -> tuple[Tree, Path]:
    """Its tree, and the folder with its files that match the pattern `vocabularies`."""
    entry = paths.cache_folder("pypi") / version
    with paths.locked(entry):
        checksum = entry / "archive-sha256"
        is_pinned_one = pinned is None or (checksum.is_file() and checksum.read_bytes() == pinned.encode())
        found = stored_tree(entry) if is_pinned_one else None
        if found is None:
            with paths.scratch_beside(entry) as scratch, paths.replacing_folder(entry) as draft:
                archive = _download(package.name, version, pinned, scratch)
                unpack(archive, package.folder, vocabularies, draft)
                (draft / checksum.name).write_text(digests.of_file(archive))
                seal_tree(draft)
            found = Tree.read(entry / "tree")
    return found, entry / VOCABULARIES


def _download(name: str, version: str, pinned: str | None, scratch: Path) -> Path:
    progress.say(f"Downloading {name} {version} with pip")
    # pip runs a package's build backend to read its metadata, so it must be pip that checks the hash.
    requirement = scratch / "requirement.txt"
    requirement.write_text(f"{name}=={version}" + (f" --hash=sha256:{pinned}" if pinned else ""))
    pip = [sys.executable, "-P", "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", name]
    code, output = process.output_of(
        [*pip, "--dest", str(scratch), "-r", str(requirement)], os.environ | {"TMPDIR": str(scratch)}
    )
    if code:
        why = "its checksum is not the pinned one" if "DO NOT MATCH" in output else "pip failed"
        quoted = [line for line in without_credentials(output).splitlines() if line.strip()][-6:]
        raise BrokenEnvironment(f"could not download {name} {version}: {why}", quoted)
    return next(scratch.glob("*.tar.gz"))


def unpack(archive: Path, inside: str, vocabularies: str | None, entry: Path) -> None:
    """Plain files only, so that no link can lead outside `entry`."""
    for folder in ("tree", VOCABULARIES):
        (entry / folder).mkdir(parents=True)
    with tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name.partition("/")[2])
            if not (member.isfile() and name.is_relative_to(inside)):
                continue
            if ".." in name.parts:
                raise BrokenEnvironment(f"{archive.name} holds a path that leaves its tree: {member.name}")
            if vocabularies and name.match(f"{inside}/{vocabularies}"):
                tar.makefile(member, str(entry / VOCABULARIES / name.name))
            elif is_source_file(name.name):
                target = entry / "tree" / name.relative_to(inside)
                target.parent.mkdir(parents=True, exist_ok=True)
                tar.makefile(member, str(target))
                target.chmod(0o755 if member.mode & 0o100 else 0o644)
