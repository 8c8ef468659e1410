"""The setting that mends a template's rewrites, in the words that every command uses."""

from turncheck.runtimes.llama_cpp.templates import options, rewrites
from turncheck.runtimes.llama_cpp.templates.renderer import Renderer
from turncheck.runtimes.templates import Body, Option


def step_for(renderer: Renderer, earlier: Body, later: Body) -> str:
    """For two requests that the template parts, though the later only appends."""
    return step_with(rewrites.option_for(renderer, earlier, later))


def step_with(option: Option | None) -> str:
    if option is None:
        return "no option of this template keeps earlier turns; use a template that does (`--chat-template-file`)"
    return f"start llama-server with {options.as_flag(option)}"
