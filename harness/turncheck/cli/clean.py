from typing import Annotated

from typer import Option

from turncheck.cli import options, output


def clean(
    runs: Annotated[bool, Option("--runs", help="Also remove the run folders in it.")] = False,
    images: Annotated[bool, Option("--images", help="Also remove turncheck's images from the engine.")] = False,
    json: options.Json = False,
) -> None:
    """Clear the cache of all that can be made again.

    \b
    Examples:
      turncheck clean
      turncheck clean --runs --images
    """
    from turncheck.commands import clean as command
    from turncheck.commands.doctor import size_in_words

    freed, removed = command.clean(runs=runs, images=images)
    if json:
        output.print_json({"version": 1, "freed_bytes": freed, "removed_images": removed})
    else:
        kept = "" if runs else " Run folders are kept; --runs removes them."
        also = f", and removed {removed} images" if images else ""
        output.print_lines(f"Freed {size_in_words(freed)}{also}.{kept}")
