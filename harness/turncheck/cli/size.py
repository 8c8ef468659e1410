from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from turncheck.cli import options, output
from turncheck.errors import BadInput
from turncheck.settings import DEFAULT_MODEL_MAXIMUM, Settings
from turncheck.system import progress

if TYPE_CHECKING:
    from turncheck.commands.size import Answer


def _tokens(text: str) -> Any:
    return Option(min=0, max=1 << 32, metavar="N", help=text)


@options.with_settings(options.SERVING, options.BUILDING)
def size(
    settings: Settings,
    system: Annotated[int | None, _tokens("Tokens of the system prompt.")] = None,
    tools: Annotated[int | None, _tokens("Tokens of the tool definitions.")] = None,
    history: Annotated[int | None, _tokens("Tokens of the conversation.")] = None,
    max_tokens: Annotated[int | None, _tokens("Tokens of output. [default: 4096]")] = None,
    model_max: Annotated[
        int, Option(min=1, max=1 << 32, metavar="N", help="The model's largest context.")
    ] = DEFAULT_MODEL_MAXIMUM,
    scenario: Annotated[str | None, Option(metavar="NAME_OR_FILE", help="Measure this scenario.")] = None,
    request: Annotated[Path | None, Option(metavar="FILE", help="Measure this chat request's JSON body.")] = None,
    tokenizer: Annotated[
        Path | None, Option(metavar="FILE", help="The model's tokenizer.json. [default: count bytes]")
    ] = None,
    target: Annotated[
        str | None, Option("--target", metavar="TARGET", help="Find the least context by trying it.")
    ] = None,
    write: Annotated[
        Path | None, Option(metavar="FILE", help="Write your copy of FLM's model list, for --model.")
    ] = None,
    model_list: Annotated[
        Path | None, Option(metavar="FILE", help="The list to copy. [default: the installed one]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Recommend a context size for FLM, and show the least that a conversation needs.

    \b
    Examples:
      turncheck size --system 2000 --tools 6000 --history 16000 --max-tokens 4096
      turncheck size --request body.json --tokenizer tokenizer.json
      turncheck size --scenario flm-full-tag --target flm --runtime flm
      turncheck size --history 24000 --model qwen3.6-moe:35b-a3b --write ~/.config/flm/model_list.json
    """
    from turncheck.commands import size as command

    if write and not settings.model:
        raise BadInput("--write changes one model only; name it with --model TAG")
    question = command.Question(
        system=system,
        tools=tools,
        history=history,
        max_tokens=max_tokens,
        model_maximum=model_max,
        scenario=scenario,
        request=request,
        tokenizer=tokenizer,
        target=target,
    )
    answer = command.size(question, settings)
    written = command.write_model_list(write, answer.sizing.recommended, model_list, settings) if write else None
    for warning in answer.sizing.warnings:
        progress.say(f"warning: {warning}")
    if json:
        saved = written and {
            "path": str(written.path),
            "backup": written.backup and str(written.backup),
            "exports": written.exports,
        }
        output.print_json(_document(answer) | {"written": saved})
    else:
        output.print_lines(*_lines(answer))
        if written:
            kept = f"; the earlier one is {written.backup}" if written.backup else ""
            output.print_lines("", f"Wrote {written.path} for {written.tag}{kept}. To use it:", *written.exports)
    raise typer.Exit(1 if answer.tried and answer.least_tried is None else 0)


def _document(answer: "Answer") -> dict[str, Any]:
    sizing = answer.sizing
    return {
        "worst_case_prompt": sizing.worst_case_prompt,
        "recommended": sizing.recommended,
        "least_context": sizing.worst_case_prompt,
        "least_context_tried": answer.least_tried,
        "parts": {name: getattr(sizing, name) for name in ("system", "tools", "history", "max_tokens")},
        "counted_in": answer.counted_in,
        "flag": f"--ctx-len {sizing.recommended}",
        "warnings": sizing.warnings,
    }


def _lines(answer: "Answer") -> list[str]:
    sizing = answer.sizing
    worst = sizing.worst_case_prompt
    lines = [
        f"Worst-case prompt: {sizing.system:,} system + {sizing.tools:,} tools + {sizing.history:,} history"
        f" + {sizing.max_tokens:,} output = {worst:,}"
    ]
    if answer.counted_in != "given":
        unit = "in bytes, which no byte-level tokenizer exceeds (--tokenizer counts tokens)"
        lines.append(
            f"Measured {unit if answer.counted_in == 'bytes' else 'in tokens'}, without the chat template's own text."
        )
    lines += ["", "  worst case up to    context"]
    lines += [
        f"  {most:>16,}  {context:>9,}{'  <-' if context == sizing.recommended else ''}"
        for most, context in sizing.table
    ]
    lines += [
        "",
        f"Recommended: {sizing.recommended:,} (2 x {worst:,} = {2 * worst:,}, rounded by the table)",
        f"Least needed by a healthy server: {worst:,}",
    ]
    if answer.least_tried:
        lines.append(f"Least in which the target answered every turn, with no room for output: {answer.least_tried:,}")
    elif answer.tried:
        lines.append(f"The target fails a turn even at {max(answer.tried):,}; `turncheck run` says why")
    return [*lines, f"Flag: --ctx-len {sizing.recommended}"]
