"""What `reproduce.sh` runs."""

from __future__ import annotations

import contextlib
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

from . import server, trial
from .plan import CannotTell, Plan
from .results import BUG, UNKNOWN

GONE, THERE, USAGE, CANNOT_TELL, INTERRUPTED = 0, 1, 2, 3, 130


def main(folder: Path, arguments: list[str]) -> int:
    if not arguments or arguments[0].startswith("-"):
        say("usage: reproduce.sh PATH/TO/llama-server [MORE FLAGS FOR IT]")
        say("Exits with 1 while the bug is there, 0 once it is gone, and 3 if it cannot tell.")
        return USAGE
    given = Path(arguments[0])
    if not (program := shutil.which(given.absolute() if given.is_file() else arguments[0])):
        say(f"{given}: not an executable file. Give the path of a llama-server.")
        return USAGE
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    work = Path(tempfile.mkdtemp(prefix="reproduce-"))
    try:
        code, verdict = _run(folder, work, str(Path(program).absolute()), arguments[1:])
    except CannotTell as error:
        for line in error.args[1:]:
            say(f"  log: {line}")
        code, verdict = CANNOT_TELL, f"CANNOT TELL: {error.args[0]}"
    except KeyboardInterrupt:
        code, verdict = INTERRUPTED, "Interrupted."
    if code in (GONE, INTERRUPTED):
        shutil.rmtree(work)
    else:
        say(f"The server's logs, and the bodies as they were sent, are in {work}")
    say(verdict)
    return code


def _run(folder: Path, work: Path, program: str, more_flags: list[str]) -> tuple[int, str]:
    plan, help_text = Plan.load(folder), server.help_of(program)
    plan.exact = plan.exact and not more_flags

    def command(flags: server.Flags) -> list[str]:
        words = server.words_for(flags, help_text)
        return [program, *words, *more_flags]

    def start(flags: server.Flags, log: Path) -> contextlib.AbstractContextManager[server.Server]:
        return server.started(command(flags), log, plan.timeout)

    say(f"Playing {plan.scenario} on {shlex.join(command(plan.flags))}")
    judged = trial.carry_out(plan, folder, work, start, say)
    if found := trial.failures(judged, BUG):
        return THERE, f"THE BUG IS THERE: {found[0]}"
    if doubts := trial.failures(judged, UNKNOWN):
        return CANNOT_TELL, f"CANNOT TELL: {doubts[0]}"
    if plan.not_judged:
        say(f"Not judged: {'; '.join(plan.not_judged)}.")
    return GONE, "THE BUG IS NOT THERE: this build does what README.md expects."


def say(line: str) -> None:
    """A server's words must not steer the terminal."""
    print("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line[:2000]), flush=True)
