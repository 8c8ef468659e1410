"""The command line. Each command parses, calls and prints, and imports its module only when it runs."""

import contextlib
import errno
import gc
import inspect
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand, TyperGroup

from turncheck import __version__
from turncheck.cli import (
    build,
    capture,
    clean,
    diagnose,
    doctor,
    listing,
    output,
    reproduce,
    runs,
    size,
    templates,
)
from turncheck.cli.options import Section
from turncheck.errors import BrokenEnvironment, Mistakes, TurncheckError
from turncheck.system import progress

_MAY_WAIT_FOR_INPUT = ("record", "import", "serve", "diagnose")  # their silence is no long work


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError) as error:
            # typer would exit with 1 for these, which means a finding.
            raise BrokenEnvironment(f"a connection or a file ended early: {error}") from None


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """An argument stands as its metavar is written, to which typer would add more brackets and dots."""
        return ["[OPTIONS]", *(each.metavar or "" for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """By section, which typer does only in the boxes that it draws with rich."""
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *Section)}
        for each in self.get_params(ctx):
            if not (record := each.get_help_record(ctx)):
                continue
            if each.param_type_name == "argument":
                sections["Arguments"].append((each.metavar or record[0], record[1]))
            else:
                usual = Section.OUTPUT if each.name == "help" else Section.EVERYDAY
                sections[getattr(each, "rich_help_panel", None) or usual].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def schema(of: Annotated[Literal["scenario", "project"], typer.Argument()] = "scenario") -> None:
    """Print the JSON Schema of scenario files, or of a project's turncheck.yaml, for editors.

    \b
    Examples:
      turncheck schema > scenario.schema.json
      turncheck schema project > turncheck.schema.json
    """
    from turncheck.engine.project import ProjectFile
    from turncheck.scenario.schema import Scenario

    kind = Scenario if of == "scenario" else ProjectFile
    output.print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **kind.model_json_schema()})


app = typer.Typer(
    cls=_Commands,
    name="turncheck",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    runs.verify,
    runs.run,
    runs.fuzz,
    reproduce.reproduce,
    diagnose.diagnose,
    templates.templates,
    capture.record,
    capture.import_,
    capture.serve,
    runs.bisect,
    build.build,
    runs.report,
    size.size,
    listing.list_,
    schema,
    doctor.doctor,
    clean.clean,
):
    # Left to itself, typer cuts the summary off at the line's end.
    summary = inspect.cleandoc(command.__doc__ or "").partition("\n")[0]
    app.command(command.__name__.rstrip("_"), cls=_Command, short_help=summary)(command)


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
    gc.set_threshold(100_000)  # histories and logs are millions of small objects, with few cycles
    sys.stdout, sys.stderr = output.outliving_its_reader(sys.stdout), output.outliving_its_reader(sys.stderr)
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
