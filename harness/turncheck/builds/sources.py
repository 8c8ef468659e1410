"""Turns what a user calls a source into a tree."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from turncheck.builds import git, pypi, vocabularies
from turncheck.builds.git import Remote
from turncheck.builds.tree import Tree
from turncheck.errors import BadInput
from turncheck.system import paths, process

FORMS = "a directory, git+URL@REF, pr:NUMBER or pypi:llama-cpp-python==VERSION"
# The `@` of `ssh://git@host` and `git@host:path` belongs to the URL.
_GIT = re.compile(r"git\+((?:\w+://[^/]*|[^/@:]+@[^/@:]+:)?[^@]+)(?:@(.+))?")


@dataclass(frozen=True)
class Source:
    name: str  # pinned to a commit where there is one, so that it names the same tree later
    tree: Tree
    untrusted_against: "Source | None" = None  # for a pull request's head: the base, which may be trusted
    vocabularies: Callable[[], dict[str, Path]] = field(default=dict, compare=False)  # by name


NOTHING = Source("nothing", Tree({}))


def is_source(spec: str) -> bool:
    return spec.startswith(("git+", "pr:", "pypi:")) or Path(spec).expanduser().is_dir()


def read(spec: str, repo: str) -> Source:
    if spec.startswith("pypi:"):
        return Source(spec, pypi.tree(spec), vocabularies=lambda: pypi.vocabularies_of(spec))
    if spec.startswith("pr:"):
        if not re.fullmatch("pr:[0-9]{1,9}", spec):
            raise BadInput(f"{spec}: expected pr:NUMBER")
        return pull_request(int(spec[3:]), repo)[1]
    if match := _GIT.fullmatch(spec):
        remote = Remote(match[1])
        return of_commit(remote, remote.commit(match[2] or "HEAD"))
    folder = Path(spec).expanduser()
    if not spec or not folder.is_dir():
        raise BadInput(f"{spec}: not a source; expected {FORMS}")
    return Source(
        str(folder.resolve()), Tree.read(folder), vocabularies=lambda: vocabularies.in_folder(folder / "models")
    )


def pull_request(number: int, repo: str, commits: str | None = None) -> tuple[Source, Source]:
    """Its merge base and its head: as they are now, or as `commits`, BASE...HEAD, had them."""
    remote = Remote(repo.removeprefix("git+"))
    ends = remote.pull_request(number) if commits is None else _merge_base_and_head(remote, commits)
    base, head = (at(remote, commit) for commit in ends)
    return base, replace(head, untrusted_against=base)


def _merge_base_and_head(remote: Remote, commits: str) -> tuple[str, str]:
    base, _, head = commits.partition("...")
    if not (base and head):
        raise BadInput(f"--pr-commits {commits}: expected BASE...HEAD")
    base, head = remote.fetch(base), remote.fetch(head)
    with paths.locked(remote.clone):
        code, found = process.output_of(["git", "merge-base", base, head], git.environment(), remote.clone)
    if code:
        raise BadInput(f"--pr-commits {commits}: the two have no commit in common")
    return found.split()[-1], head


def of_commit(remote: Remote, commit: str) -> Source:
    """It is untrusted, however it was named, unless the repository's owners have taken it."""
    source = at(remote, commit)
    return source if remote.has_taken(commit) else replace(source, untrusted_against=at(remote, remote.commit("HEAD")))


def at(remote: Remote, commit: str) -> Source:
    return Source(
        f"git+{remote.shown}@{commit}", remote.export(commit), vocabularies=lambda: git.vocabularies_of(commit)
    )
