import typer

from turncheck.cli import options, output


def doctor(json: options.Json = False) -> None:
    """Say what this machine can do, and how to fix what it cannot.

    \b
    Examples:
      turncheck doctor
    """
    from turncheck.commands import doctor as command
    from turncheck.commands.clean import cache_size

    found = list(command.requirements())
    ready = command.can_verify(found)
    if json:
        listed = {each.name: vars(each) | {"remedy": None if each.ok else each.remedy} for each in found}
        output.print_json({"version": 1, "can_verify": ready, "cache_bytes": cache_size(), "abilities": listed})
    else:
        for each in found:
            output.print_lines(f"{'yes' if each.ok else 'no':<4}{each.name:<9}{each.found}")
            if not each.ok or each.name == "cache":
                output.print_lines(f"{'':<13}{each.remedy}")
        output.print_lines(f"This machine {'can' if ready else 'cannot yet'} build and verify a server.")
    raise typer.Exit(0 if ready else 3)
