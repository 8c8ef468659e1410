from typing import Annotated

from typer import Argument

from turncheck.cli import options, output
from turncheck.settings import Settings


@options.with_settings(options.BUILDING)
def build(
    settings: Settings,
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A directory, git+URL@REF, pr:N or pypi:llama-cpp-python==V.")
    ],
    patches: options.Patches = None,
    export: options.Export = None,
    json: options.Json = False,
) -> None:
    """Build a server, and print its path or image:NAME last.

    \b
    Examples:
      turncheck build pypi:llama-cpp-python==0.3.21
      turncheck build ~/llama.cpp --patch fix.patch --engine native --export out
      turncheck build ~/my-fork --build-command "make server" --build-result bin/server
    """
    from turncheck.commands import build as command

    built = command.build(source, patches or (), settings)
    exported = str(built.export(export.resolve())) if export else None
    if json:
        facts = {"target": built.target, "path": str(built.executable), "sha256": built.sha256, "engine": built.engine}
        output.print_json(facts | {"exported": exported})
    else:
        output.print_lines(f"SHA-256 {built.sha256}", *([f"exported to {exported}"] if exported else []), built.target)
