"""A local repository that takes pull requests as GitHub does."""

import json

from support import commit, git, write

SHORT_CHAT = "version: 1\nsteps:\n  - user: What is the capital of Portugal?\n  - user: And of Spain?\n"


class Fork:
    def __init__(self, folder, files):
        self.folder, self.count = write(folder, files), 0
        git(folder, "init", "--initial-branch=master")
        commit(folder)

    def pull_request(self, files=None, *, patch=None, start="master"):
        """A file whose text is None is deleted."""
        git(self.folder, "checkout", "--detach", start)
        if patch:
            git(self.folder, "apply", patch)
        for name in (name for name, text in (files or {}).items() if text is None):
            git(self.folder, "rm", name)
        head = commit(self.folder, {name: text for name, text in (files or {}).items() if text is not None})
        self.count += 1
        git(self.folder, "update-ref", f"refs/pull/{self.count}/head", head)
        git(self.folder, "checkout", "master")
        return self.count

    def head(self, number):
        return git(self.folder, "rev-parse", f"refs/pull/{number}/head")

    def event(self, number, body=None, labels=()):
        ends = {"base": {"sha": git(self.folder, "rev-parse", "master")}, "head": {"sha": self.head(number)}}
        request = {"number": number, "body": body, "labels": [{"name": each} for each in labels], **ends}
        path = self.folder.with_name("event.json")
        path.write_text(json.dumps({"action": "edited", "number": number, "pull_request": request}))
        return path
