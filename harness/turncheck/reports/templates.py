"""The table of `turncheck templates`: for the terminal, and as JSON, Markdown and HTML."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from turncheck.reports import html, json_document, markdown, terminal
from turncheck.runtimes.templates import Rewrite, Survey, TemplateRow, When
from turncheck.system import paths, redaction
from turncheck.system.printable import counted, printable, shortened

COLUMNS = (
    "Template",
    "Plain chat",
    "Tool loop",
    "User after loop",
    "Thinking off",
    "Option that keeps it",
    "Calls",
    "Replayed",
)
MOST_IN_DETAIL = 5  # templates that rewrite; beyond that, the terminal shows only what went wrong
_WHEN: dict[When, str] = {
    "plain-chat": "in a plain chat",
    "tool-loop": "in a tool loop",
    "user-after-tool-loop": "at a user message after a tool loop",
    "thinking-off": "with thinking off",
}
_CALLS = {"parsed": "parsed", "not-parsed": "NOT PARSED", "no-tools": "no tools", "unknown": "unknown"}
_PLACES = {"earlier-turns": "rewrites earlier turns", "last-reply": "rewrites the last reply"}


def write_files(survey: Survey) -> None:
    page = html.environment().get_template("templates.html.jinja")
    rows = [(each, cells(each), list(details(each))) for each in survey.templates]
    texts = {
        "result.json": json_document.dumps(document(survey)),
        "summary.md": "\n".join(_markdown(survey)),
        "report.html": page.render(survey=survey, columns=COLUMNS, rows=rows, key=key(survey), total=total(survey)),
    }
    for name, text in texts.items():
        paths.write_atomically(survey.folder / name, text)


def document(survey: Survey) -> dict[str, Any]:
    return {
        "version": 1,
        "folder": str(survey.folder),
        "exit_code": survey.exit_code,
        "target": survey.target,
        "byte_tokens": survey.byte_tokens,
        "templates": [asdict(each) | {"tool_calls": each.tool_calls} for each in survey.templates],
    }


def lines(survey: Survey) -> Iterator[terminal.Line]:
    table = [list(COLUMNS), *([printable(cell) for cell in cells(each)] for each in survey.templates)]
    widths = [max(len(row[column]) for row in table) for column in range(len(COLUMNS))]
    for row, style in zip(table, ["bold", *map(_style, survey.templates)], strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip(), style
    yield "", ""
    yield from ((line, "dim") for line in key(survey))
    in_detail = sum(bool(each.rewrites) for each in survey.templates) <= MOST_IN_DETAIL
    for each in survey.templates:
        if found := list(details(each) if in_detail else _troubles(each)):
            yield from (("", ""), (each.name, "bold"))
            yield from ((f"  {line}", "") for line in found)
    yield "", ""
    yield f"Report, with the text at each divergence: {survey.folder / 'report.html'}", "dim"
    yield total(survey), "bold"


def cells(row: TemplateRow) -> list[str]:
    if row.refused:
        return [row.name, "refused", "", "", "", "", "", ""]
    option = "none found" if row.rewrites else ""
    if row.option:
        option = " ".join(f"{name}={json.dumps(value)}" for name, value in row.option.items())
        option += " (if sent back)" * row.option_needs_reasoning + " (with thinking)" * row.option_needs_thinking
    replayed = {True: "as written", False: "differs", None: ""}[row.calls.replayed_as_written]
    return [row.name, *(_cell(row, when) for when in _WHEN), option, _CALLS[row.calls.status], replayed]


def key(survey: Survey) -> list[str]:
    unit = "a token is a byte here" if survey.byte_tokens else "by the server's tokenizer; a hybrid was not measured"
    return [
        f"A/H is the tokens that an attention model and a hybrid one process again ({unit}).",
        "A cell of two parts is for a client that sends reasoning back, and then for one that does not.",
    ]


def total(survey: Survey) -> str:
    rows = survey.templates
    with_tools = [each for each in rows if not each.refused and each.calls.status != "no-tools"]
    rewriting, parsed = sum(bool(each.rewrites) for each in rows), sum(bool(each.tool_calls) for each in rows)
    parts = [f"history is rewritten by {rewriting} of {counted(len(rows), 'template')}"]
    if any(each.tool_calls is not None for each in rows):
        parts.append(f"calls are parsed for {parsed} of {len(with_tools)} with tools")
    if unknown := sum(each.rewrites_history is None and not each.refused for each in rows):
        parts.append(f"{unknown} unknown")
    if refused := sum(bool(each.refused) for each in rows):
        parts.append(f"{refused} refused")
    return "; ".join(parts)


def details(row: TemplateRow) -> Iterator[str]:
    for rewrite in row.rewrites:
        yield from _rewrite(rewrite)
        if rewrite.lines and not _is_kept_by_the_option(row, rewrite):
            yield "  No option helps. The template writes that here:"
            yield from (f"  line {each.number}: {each.text}" for each in rewrite.lines)
    if row.option:
        needs = ", if the client sends reasoning back" if row.option_needs_reasoning else ""
        needs += ", if thinking is on" if row.option_needs_thinking else ""
        yield f"The prefix is kept with {row.option_flag}{needs}."
    if row.calls.replayed is not None:
        yield "A call that is sent back does not render as the model wrote it."
        yield f"  written:  {shortened(row.calls.written or '')!r}"
        yield f"  replayed: {shortened(row.calls.replayed)!r}"
    yield from _troubles(row)


def _is_kept_by_the_option(row: TemplateRow, rewrite: Rewrite) -> bool:
    if row.option_needs_reasoning:
        return rewrite.reasoning_sent
    return bool(row.option) and not (row.option_needs_thinking and rewrite.when == "thinking-off")


def _troubles(row: TemplateRow) -> Iterator[str]:
    if row.refused:
        yield f"Refused: {row.refused}"
        yield from (f"  | {line}" for line in row.quoted[:4])
        return
    if row.tells_time:
        yield "It can put the time of day in the prompt, which then diverges whenever that changes."
    for when, reason in dict.fromkeys((each.when, each.reason) for each in row.tried if each.reason):
        yield f"Unknown {_WHEN[when]}: {reason}"
    reason = shortened(row.calls.reason or "", 200)
    if row.calls.status == "unknown":
        yield f"Calls are unknown: {reason}"
    if row.calls.status == "not-parsed":
        yield f"Calls are not parsed: {reason}"
        yield f"  written: {shortened(row.calls.written or '')!r}"


def _rewrite(rewrite: Rewrite) -> Iterator[str]:
    client = f", with reasoning {'' if rewrite.reasoning_sent else 'not '}sent back" * (rewrite.when != "thinking-off")
    hybrid = "" if rewrite.tokens_lost_hybrid is None else f", and a hybrid one {rewrite.tokens_lost_hybrid:,}"
    yield (
        f"It {_PLACES[rewrite.place]} {_WHEN[rewrite.when]}{client}. "
        f"An attention model processes {counted(rewrite.tokens_lost, 'token')} again{hybrid}."
    )
    yield from (f"  both:  {rewrite.shared!r}", f"  was:   {rewrite.was!r}", f"  now:   {rewrite.now!r}")


def _cell(row: TemplateRow, when: When) -> str:
    costs = {
        each.reasoning_sent: f"{each.tokens_lost}/{'?' if each.tokens_lost_hybrid is None else each.tokens_lost_hybrid}"
        for each in row.rewrites
        if each.when == when
    }
    tried = [each for each in row.tried if each.when == when]
    parts = [costs.get(each.reasoning_sent, "keeps" if each.keeps_prefix else "unknown") for each in tried]
    return ", ".join(dict.fromkeys(parts)) or "-"


def _style(row: TemplateRow) -> str:
    if row.refused or row.tool_calls is False:
        return "red"
    return "" if row.rewrites_history is False else "yellow"


def _markdown(survey: Survey) -> Iterator[str]:
    yield from (f"## Templates on {markdown.code(survey.target)}", "", f"{total(survey)}.", "")
    yield from (f"| {' | '.join(COLUMNS)} |", "|" + " --- |" * len(COLUMNS))
    for each in survey.templates:
        shown = cells(each)
        for column in (0, len(_WHEN) + 1) if each.option else (0,):  # the only ones that hold others' text
            shown[column] = markdown.code(shown[column].replace("\\", "/")).replace("|", "\\|")
        yield f"| {' | '.join(shown)} |"
    yield from ("", *key(survey), "")
    for each in survey.templates:
        if found := list(details(each)):
            yield from (f"### {markdown.code(each.name)}", *markdown.block(found))
    if survey.command:
        yield from ("Reproduce:", *markdown.block([shlex.join(redaction.masked_command(survey.command))]))
