"""llama-server takes defaults from a `llama.cpp/config.ini` of the user's and of the system's."""

import os
import re
from pathlib import Path

# Nothing can lie under this. The system's file has a fixed path, and cannot be hidden.
WITHOUT_THE_USERS = {"XDG_CONFIG_HOME": os.devnull}
_READ_AT_MOST = 1 << 16  # they are the first thing that it logs


def read_by_server(log: Path) -> list[str]:
    with log.open(errors="replace") as file:
        return re.findall(r"using config file: ([^\n\x1b]+)", file.read(_READ_AT_MOST))
