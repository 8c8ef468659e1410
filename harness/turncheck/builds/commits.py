"""The upstream commit that a source stands on, for a report that others will read."""

import re
from pathlib import Path

from turncheck.builds import git, pypi
from turncheck.system import process

_VENDORED = {"0.3.21": "f53577432", "0.3.38": "f5e6915c2"}  # llama.cpp's, in the releases that shipped cases pin


def of_source(name: str) -> str | None:
    """`name` is a `Source`'s. A directory may hold changes on top of its commit."""
    if name.startswith("git+"):
        return name.rpartition("@")[2]
    if name.startswith("pypi:"):
        return _VENDORED.get(name.removeprefix(f"pypi:{pypi.PACKAGE}==").partition("#")[0])
    if not (Path(name) / ".git").exists():  # a repository further up is another project's
        return None
    code, output = process.output_of(["git", "-C", name, "rev-parse", "--verify", "HEAD"], git.environment())
    found = re.search("^[0-9a-f]{40,64}$", output, re.MULTILINE)
    return found[0] if found and not code else None
