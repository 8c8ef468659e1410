"""Runs those commands of git that need no repository."""

import os
import subprocess
from pathlib import Path

from turncheck.builds import git
from turncheck.errors import BrokenEnvironment


def run(arguments: list[str], text: bytes, folder: Path) -> subprocess.CompletedProcess[bytes]:
    """Neither the user's settings nor a repository around `folder` may loosen or redirect the command."""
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
        return subprocess.run(command, input=text, cwd=folder, env=git.environment() | alone, capture_output=True)
    except FileNotFoundError:
        raise BrokenEnvironment("git applies the patches, and is not installed") from None
