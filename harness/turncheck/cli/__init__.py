"""The command line. Each command parses, calls and prints, and imports its job only when it runs."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from turncheck import __version__
from turncheck.cli import (
    bisect,
    build,
    capture,
    clean,
    diagnose,
    doctor,
    fuzz,
    output,
    report,
    reproduce,
    run,
    schema,
    size,
    templates,
    verify,
)
from turncheck.cli.streams import outliving_its_reader
from turncheck.errors import BrokenEnvironment, Mistakes, TurncheckError
from turncheck.system import progress

_MAY_WAIT_FOR_INPUT = ("record", "import", "diagnose")  # their silence is no long work


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError) as error:
            # typer would exit with 1 for these, which means a finding.
            raise BrokenEnvironment(f"a connection or a file ended early: {error}") from None


app = typer.Typer(
    cls=_Commands,
    name="turncheck",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    verify.verify,
    run.run,
    fuzz.fuzz,
    reproduce.reproduce,
    diagnose.diagnose,
    templates.templates,
    capture.record,
    capture.import_,
    bisect.bisect,
    build.build,
    report.report,
    size.size,
    schema.schema,
    doctor.doctor,
    clean.clean,
):
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"turncheck {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Does this change keep a local LLM server's multi-turn tool conversations correct and cheap?

    Exit codes: 0 good, 1 a finding or a bad verdict, 2 bad input, 3 could not tell.

    \b
    Examples:
      turncheck verify
      turncheck verify --source ~/llama.cpp --patch fix.patch
      turncheck run ./llama-server short-chat
    """
    if ctx.invoked_subcommand not in _MAY_WAIT_FOR_INPUT:
        ctx.with_resource(progress.watching())


def main() -> None:
    sys.stdout, sys.stderr = outliving_its_reader(sys.stdout), outliving_its_reader(sys.stderr)
    for sign in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(sign) == signal.SIG_DFL:
            signal.signal(sign, signal.default_int_handler)
    try:
        app(prog_name="turncheck")
    except Mistakes as error:
        _fail(error.lines, error.quoted, error.exit_code)
    except TurncheckError as error:
        _fail([str(error)], error.quoted, error.exit_code)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = ""
        if error.errno == errno.ENOSPC:
            remedy = "; free some, or move the cache with TURNCHECK_CACHE and the run with --out"
        _fail([f"{where}{error.strerror or error}{remedy}"], [], TurncheckError.exit_code)
    except Exception as error:
        if os.environ.get("TURNCHECK_DEBUG"):
            raise
        # Python's own exit code, 1, would read as a verdict against the patch.
        _fail([f"a bug in turncheck: {error!r}; TURNCHECK_DEBUG=1 shows where"], [], TurncheckError.exit_code)


def _fail(messages: Sequence[str], quoted: list[str], code: int) -> None:
    with contextlib.suppress(OSError):  # the output may be what failed
        for line in (*(f"error: {each}" for each in messages), *(f"  | {line}" for line in quoted)):
            progress.say(line)
        if output.wants_json:
            output.print_json({"error": "\n".join(messages), "quoted": quoted, "exit_code": code})
    sys.exit(code)
