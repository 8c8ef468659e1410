"""Runs git: a remote repository's commits as plain folders in the cache, and a bisection among them."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Literal

from turncheck.builds.tree import VOCABULARIES, Tree, seal_tree, stored_tree
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.system import digests, paths, process, progress, redaction
from turncheck.system.printable import without_credentials

_RESOLVE = ("rev-parse", "--verify", "--quiet", "--end-of-options")
_FETCH_BRANCHES = ("fetch", "--quiet", "--force", "--tags", "--update-head-ok", "origin", "refs/heads/*:refs/heads/*")
_REF = re.compile(r"^refs/\S+$", re.M)
_OF_A_PULL_REQUEST = re.compile(r"refs/(remotes/([^/]+/)?)?(pull|pr|pull-requests|merge-requests|changes)/")
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set inside git's hooks

Mark = Literal["old", "new", "skip"]


def environment() -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    return own | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


class Remote:
    def __init__(self, url: str) -> None:
        redaction.learn([url])
        self.url = str(Path(url).resolve()) if Path(url).exists() else url
        self.shown = without_credentials(self.url)
        self.clone = paths.cache_folder("git") / digests.of_data(self.shown)[:16]

    def commit(self, ref: str) -> str:
        if re.fullmatch("[0-9a-f]{40}", ref) and _export_of(ref).is_dir():
            return ref
        return self.fetch(ref)

    def fetch(self, ref: str) -> str:
        """Brings a commit and its history into the clone."""
        with paths.locked(self.clone):
            if Path(self.url).is_dir():  # it knows its own names best, such as origin/master
                code, named = process.output_of(["git", "-C", self.url, *_RESOLVE, f"{ref}^{{commit}}"], environment())
                ref = ref if code else named.split()[-1]
            name, steps_back = re.split("(?=[~^]|$)", ref, maxsplit=1)
            commit = self._fetch(name)
            if commit is None:  # such as a short hash, which only a clone can resolve
                self._git(*_FETCH_BRANCHES)
            if (commit := self._try(*_RESOLVE, f"{commit or name}{steps_back}^{{commit}}")) is None:
                raise BadInput(f"{self.shown} has no branch, tag or commit named {ref}")
            return commit

    def pull_request(self, number: int) -> tuple[str, str]:
        """The last commit of the branch that it targets, and its head."""
        with paths.locked(self.clone):
            head = self._fetch(f"refs/pull/{number}/head")
            if head is None:
                self._git("ls-remote", "origin", "HEAD")
                raise BadInput(f"{self.shown} has no pull request {number}; --repo names another repository")
            # The trial merge's first parent is the branch that it targets, which need not be the default.
            merge = self._fetch(f"refs/pull/{number}/merge")
            return self._git("rev-parse", f"{merge}^1" if merge else self._fetch("HEAD") or "HEAD"), head

    def has_taken(self, commit: str) -> bool:
        """Whether a branch or tag holds the commit. A host also serves strangers' pull requests, by ref or by hash."""
        holders = ("for-each-ref", "--format=%(refname)", f"--contains={commit}")
        if Path(self.url).is_dir():  # the user's own, where a remote's branch and a detached HEAD count too
            code, output = process.output_of(["git", "-C", self.url, *holders], environment())
            refs = _REF.findall(output)
            return not code and not (refs and all(map(_OF_A_PULL_REQUEST.match, refs)))
        with paths.locked(self.clone):
            self._prepare()
            if not _REF.search(self._try(*holders, "refs/heads", "refs/tags") or ""):
                self._git(*_FETCH_BRANCHES, "--filter=blob:none")
            return bool(_REF.search(self._try(*holders, "refs/heads", "refs/tags") or ""))

    def merge_base(self, one: str, other: str) -> str | None:
        with paths.locked(self.clone):
            return self._try("merge-base", one, other)

    def export(self, commit: str, vocabularies: str | None) -> tuple[Tree, Path]:
        """Its tree, and the folder with its files that match the pattern `vocabularies`."""
        entry = _export_of(commit)
        with paths.locked(self.clone):
            paths.claim(entry)
            if (found := stored_tree(entry)) is None:
                self._prepare()
                if self._try("cat-file", "-e", commit) is None:
                    self._fetch(commit)
                self._git("checkout", "--quiet", "--force", "--detach", commit)
                self._git("submodule", "sync", "--quiet", "--recursive")
                self._git("submodule", "update", "--quiet", "--init", "--recursive", "--force")
                self._git("clean", "-ffdxq")
                with paths.replacing_folder(entry) as draft:
                    Tree.read(self.clone).copy_to(draft / "tree")
                    (draft / VOCABULARIES).mkdir()
                    for file in self.clone.glob(vocabularies) if vocabularies else ():
                        if file.resolve() == file:  # a link could lead to any file of the user's
                            shutil.copyfile(file, draft / VOCABULARIES / file.name)
                    seal_tree(draft)
                found = Tree.read(entry / "tree")
        return found, entry / VOCABULARIES

    def _prepare(self) -> None:
        self.clone.mkdir(exist_ok=True)
        self._git("init", "--quiet")
        for stale in (self.clone / ".git").glob("*.lock"):  # of a run that was killed
            stale.unlink()
        self._git("config", "remote.origin.url", self.shown)
        self._git("config", "core.autocrlf", "false")

    def _fetch(self, ref: str) -> str | None:
        self._prepare()
        progress.say(f"Fetching {ref} from {self.shown}")
        # History without old file contents: enough for a merge base, at a fraction of the size.
        if self._try("fetch", "--quiet", "--filter=blob:none", "--end-of-options", "origin", ref) is None:
            return None
        commit = self._git("rev-parse", "FETCH_HEAD^{commit}")
        # Without a ref, git would download this history again with the next fetch, and in time prune it.
        self._git("update-ref", f"refs/fetched/{commit}", commit)
        return commit

    def _run(self, arguments: tuple[str, ...]) -> tuple[int, str]:
        # Credentials stay out of the clone's settings, because CI systems keep and share the cache.
        with_credentials = ["-c", f"url.{self.url}.insteadOf={self.shown}"] if self.url != self.shown else []
        code, output = process.output_of(["git", *with_credentials, *arguments], environment(), self.clone)
        return code, without_credentials(output).strip()

    def _try(self, *arguments: str) -> str | None:
        code, output = self._run(arguments)
        return None if code else output

    def _git(self, *arguments: str) -> str:
        code, output = self._run(arguments)
        if code:
            raise BrokenEnvironment(
                f"git {arguments[0]} failed for {self.shown}; if its copy is damaged, `turncheck clean` fixes that",
                output.splitlines()[-6:],
            )
        return output


def head_of(folder: Path) -> str | None:
    if not (folder / ".git").exists():  # a repository further up is another project's
        return None
    code, output = process.output_of(["git", "-C", str(folder), "rev-parse", "--verify", "HEAD"], environment())
    found = re.search("^[0-9a-f]{40,64}$", output, re.MULTILINE)
    return found[0] if found and not code else None


def _export_of(commit: str) -> Path:
    return paths.cache_folder("sources") / commit


class Bisection:
    """git's own bisect, in a scratch repository that only borrows a clone's commits."""

    def __init__(self, remote: Remote, folder: Path) -> None:
        self._folder = folder
        self._git("init", "--bare", "--quiet")
        (folder / "objects/info/alternates").write_text(f"{remote.clone / '.git/objects'}\n", encoding="utf-8")
        self.found: list[str] = []  # at the end: the first new commit, or those that it may be

    def is_ancestor(self, one: str, other: str) -> bool:
        return self._git("merge-base", "--is-ancestor", one, other, may_exit=1)[0] == 0

    def count(self, old: str, new: str) -> int:
        return int(self._git("rev-list", "--count", f"{old}..{new}")[1])

    def subject(self, commit: str) -> str:
        return self._git("log", "-1", "--no-show-signature", "--format=%s", commit)[1].strip()

    def start(self, old: str, new: str) -> str | None:
        """This and `mark` return the commit to judge next."""
        self._git("update-ref", "--no-deref", "HEAD", new)
        return self._step("start", "--no-checkout", "--term-old=old", "--term-new=new", new, old)

    def mark(self, commit: str, mark: Mark) -> str | None:
        return self._step(mark, commit)

    def _step(self, *arguments: str) -> str | None:
        code, output = self._git("bisect", *arguments, may_exit=2)
        if code or re.search(r"^[0-9a-f]{40,} is the first '?new'? commit", output, re.M):
            self.found = self._git("rev-list", "refs/bisect/new", "--not", "--glob=refs/bisect/old-*")[1].split()
            self.found = self.found if code else self.found[:1]
            return None
        return self._git("rev-parse", "BISECT_HEAD")[1].strip()

    def _git(self, *arguments: str, may_exit: int = 0) -> tuple[int, str]:
        code, output = process.output_of(["git", "--git-dir", str(self._folder), *arguments], environment())
        # At its end bisect shows the commit's changes, for which a clone without old contents has too little.
        if code not in (0, may_exit) and " is the first " not in output:
            raise BrokenEnvironment(f"git {arguments[0]} failed", output.splitlines()[-6:])
        return code if code == may_exit else 0, output


def run_alone(arguments: list[str], text: bytes, folder: Path) -> subprocess.CompletedProcess[bytes]:
    """For commands that need no repository.

    Neither the user's settings nor a repository around `folder` may loosen or redirect the command.
    """
    alone = {
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "0",
        "GIT_CONFIG_PARAMETERS": "",
        "GIT_DIFF_OPTS": "",
        "GIT_ATTR_NOSYSTEM": "1",
    }
    command = ["git", "-c", f"core.attributesFile={os.devnull}", *arguments]
    try:
        return subprocess.run(command, input=text, cwd=folder, env=environment() | alone, capture_output=True)
    except FileNotFoundError:
        raise BrokenEnvironment("git applies the patches, and is not installed") from None
