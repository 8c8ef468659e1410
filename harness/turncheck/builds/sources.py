"""Turns what a user calls a source into a tree."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from turncheck.builds import git, pypi
from turncheck.builds.git import Remote
from turncheck.builds.tree import Tree
from turncheck.errors import BadInput

# The `@` of `ssh://git@host` and `git@host:path` belongs to the URL.
_GIT = re.compile(r"git\+((?:\w+://[^/]*|[^/@:]+@[^/@:]+:)?[^@]+)(?:@(.+))?")


@dataclass(frozen=True)
class Upstream:
    """Where a runtime's source is published."""

    repository: str = ""  # has its pull requests
    package: pypi.Package | None = None
    # A pattern of its real tokenizers. They are model files, and so no part of a tree or of a build's key.
    vocabularies: str | None = None

    @property
    def source_syntax(self) -> str:
        if self.package is None:
            return "a directory, git+URL@REF or pr:NUMBER"
        return f"a directory, git+URL@REF, pr:NUMBER or pypi:{self.package.name}==VERSION"


@dataclass(frozen=True)
class Source:
    name: str  # pinned to a commit where there is one, so that it names the same tree later
    tree: Tree
    commit: str | None = None  # that it stands on; a directory may hold changes on top
    vocabularies: tuple[Path, ...] = ()
    untrusted_against: "Source | None" = None  # for a pull request's head: the base, which may be trusted


NOTHING = Source("nothing", Tree({}))


def is_source(spec: str) -> bool:
    return spec.startswith(("git+", "pr:", "pypi:")) or Path(spec).expanduser().is_dir()


def read(spec: str, upstream: Upstream) -> Source:
    if spec.startswith("pypi:") and (package := upstream.package):
        version, checksum = package.version_and_checksum(spec)
        tree, vocabularies = pypi.export(package, version, checksum, upstream.vocabularies)
        return Source(spec, tree, package.commits.get(version), tuple(sorted(vocabularies.iterdir())))
    if spec.startswith("pr:"):
        return pull_request(number_of(spec), upstream)[1]
    if match := _GIT.fullmatch(spec):
        remote = Remote(match[1])
        return of_commit(remote, remote.commit(match[2] or "HEAD"), upstream)
    folder = Path(spec).expanduser()
    if not spec or not folder.is_dir():
        raise BadInput(f"{spec}: not a source; expected {upstream.source_syntax}")
    found = sorted(folder.glob(upstream.vocabularies)) if upstream.vocabularies else []
    plain_files = tuple(each for each in found if not each.is_symlink())
    return Source(str(folder.resolve()), Tree.read(folder), git.head_of(folder), plain_files)


def number_of(spec: str) -> int:
    if not re.fullmatch("pr:[0-9]{1,9}", spec):
        raise BadInput(f"{spec}: expected pr:NUMBER")
    return int(spec[3:])


def pull_request(number: int, upstream: Upstream, commits: str | None = None) -> tuple[Source, Source]:
    """Its merge base and its head: as they are now, or as `commits`, BASE...HEAD, had them."""
    remote, target, last = _ends(number, upstream, commits)
    if not (found := remote.merge_base(target, last)):
        raise BadInput(f"pull request {number} and its base have no commit in common")
    base, head = (_exported(remote, commit, upstream) for commit in (found.split()[-1], last))
    return base, replace(head, untrusted_against=base)


def target_branch(number: int, upstream: Upstream, commits: str | None = None) -> Source:
    """Unlike the merge base, this is not for the pull request's author to choose."""
    remote, target, _ = _ends(number, upstream, commits)
    return _exported(remote, target, upstream)


def _ends(number: int, upstream: Upstream, commits: str | None) -> tuple[Remote, str, str]:
    remote = Remote(upstream.repository.removeprefix("git+"))
    if commits is None:
        return remote, *remote.pull_request(number)
    base, _, head = commits.partition("...")
    if not (base and head):
        raise BadInput(f"--pr-commits {commits}: expected BASE...HEAD")
    return remote, remote.fetch(base), remote.fetch(head)


def of_commit(remote: Remote, commit: str, upstream: Upstream) -> Source:
    """It is untrusted, however it was named, unless the repository's owners have taken it."""
    source = _exported(remote, commit, upstream)
    if remote.has_taken(commit):
        return source
    return replace(source, untrusted_against=_exported(remote, remote.commit("HEAD"), upstream))


def _exported(remote: Remote, commit: str, upstream: Upstream) -> Source:
    tree, vocabularies = remote.export(commit, upstream.vocabularies)
    return Source(f"git+{remote.shown}@{commit}", tree, commit, tuple(sorted(vocabularies.iterdir())))
