"""git's own bisect, in a scratch repository that only borrows a clone's commits."""

import re
from pathlib import Path
from typing import Literal

from turncheck.builds import git
from turncheck.errors import BrokenEnvironment
from turncheck.system import process

Mark = Literal["old", "new", "skip"]


class Bisection:
    def __init__(self, remote: git.Remote, folder: Path) -> None:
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
        code, said = self._git("bisect", *arguments, may_exit=2)
        if code or re.search(r"^[0-9a-f]{40,} is the first '?new'? commit", said, re.M):
            self.found = self._git("rev-list", "refs/bisect/new", "--not", "--glob=refs/bisect/old-*")[1].split()
            self.found = self.found if code else self.found[:1]
            return None
        return self._git("rev-parse", "BISECT_HEAD")[1].strip()

    def _git(self, *arguments: str, may_exit: int = 0) -> tuple[int, str]:
        code, output = process.output_of(["git", "--git-dir", str(self._folder), *arguments], git.environment())
        # At its end bisect shows the commit's changes, for which a clone without old contents has too little.
        if code not in (0, may_exit) and " is the first " not in output:
            raise BrokenEnvironment(f"git {arguments[0]} failed", output.splitlines()[-6:])
        return code if code == may_exit else 0, output
