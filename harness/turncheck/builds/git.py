"""Commits of a remote repository, as plain folders in the cache."""

import os
import re
from pathlib import Path

from turncheck.builds import vocabularies
from turncheck.builds.tree import Tree, seal_tree, stored_tree
from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.system import digests, paths, process, progress, redaction
from turncheck.system.printable import without_credentials

_RESOLVE = ("rev-parse", "--verify", "--quiet", "--end-of-options")
_FETCH_BRANCHES = ("fetch", "--quiet", "--force", "--tags", "--update-head-ok", "origin", "refs/heads/*:refs/heads/*")
_REF = re.compile(r"^refs/\S+$", re.M)
_OF_A_PULL_REQUEST = re.compile(r"refs/(remotes/([^/]+/)?)?(pull|pr|pull-requests|merge-requests|changes)/")
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set inside git's hooks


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
        """Its merge base and its head."""
        with paths.locked(self.clone):
            head = self._fetch(f"refs/pull/{number}/head")
            if head is None:
                self._git("ls-remote", "origin", "HEAD")
                raise BadInput(f"{self.shown} has no pull request {number}; --repo names another repository")
            # The trial merge's first parent is the branch that it targets, which need not be the default.
            merge = self._fetch(f"refs/pull/{number}/merge")
            base = self._git("merge-base", head, f"{merge}^1" if merge else self._fetch("HEAD") or "HEAD")
        return base, head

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

    def export(self, commit: str) -> Tree:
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
                    vocabularies.copy(self.clone, draft)
                    seal_tree(draft)
                found = Tree.read(entry / "tree")
        return found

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
                f"git {arguments[0]} failed for {self.shown}; if its copy is damaged, `turncheck clean` mends that",
                output.splitlines()[-6:],
            )
        return output


def vocabularies_of(commit: str) -> dict[str, Path]:
    return vocabularies.in_folder(_export_of(commit) / vocabularies.KEPT_IN)


def _export_of(commit: str) -> Path:
    return paths.cache_folder("sources") / commit
