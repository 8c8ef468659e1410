"""The manual's links lead somewhere, and the commands that it shows exist."""

import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt
from support import ROOT, write

from turncheck import cli

pytestmark = pytest.mark.quick

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAM = typer.main.get_command(cli.app)
SHELL_OPERATORS = {"|", "||", "&", "&&", ";", ">", ">>", "<", "(", ")"}
# `turncheck` where a shell would take it for a program: not in prose, in a path or as another program's argument.
INVOCATION = re.compile(
    r"(?:^\s*(?:\$ )?|[|;&(] *|reproduce: |The rest +)(?:\w+=\S+ +)*(?:\S+/bin/)?turncheck +(?=(.+))"
)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them of the headings."""
    tokens, found = parsed(page), []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            found.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {*found, *(f"{each}-{number}" for each in found for number in range(1, found.count(each)))}


def broken_links(page):
    for child in (child for token in parsed(page) for child in token.children or []):
        link = child.attrs.get("href") or child.attrs.get("src")
        if link is None or (parts := urlsplit(link)).scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and target.suffix == ".md" and parts.fragment not in anchors(target)):
            yield link


def shown_commands(page):
    """The words after each `turncheck` in a code block."""
    for block in (token for token in parsed(page) if token.type in ("fence", "code_block")):
        for line in block.content.replace("\\\n", " ").splitlines():
            for match in INVOCATION.finditer(line):
                lexer = shlex.shlex(match[1], posix=True, punctuation_chars=True)
                lexer.whitespace_split = True
                words = []
                while (word := lexer.get_token()) is not None and word not in SHELL_OPERATORS:
                    words.append(word)
                yield words


def unknown_words(words):
    if words[0] not in PROGRAM.commands and not words[0].startswith("-"):
        return [words[0]]
    command = PROGRAM.commands.get(words[0], PROGRAM)
    options = {name: each for each in command.params for name in (*each.opts, *each.secondary_opts)}
    unknown, rest = [], iter(words)
    for word in rest:
        name, has_value, _ = word.partition("=")
        if name == "--help" or not re.match(r"--?[A-Za-z]", name):
            continue
        if name not in options:
            unknown.append(name)
        elif not options[name].is_flag and not has_value:
            next(rest, None)  # its value may be a flag of the server
    return unknown


def mistaken_commands(page):
    return [word for words in shown_commands(page) for word in unknown_words(words)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_exists(page):
    assert mistaken_commands(page) == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_mistakes_in_a_page_are_found(tmp_path):
    text = """# The `first` step: why?

[right](#the-first-step-why) [gone](gone.md) ![gone](gone.png) [outside](https://example.invalid/#a)

| A table |
| --- |
| [wrong anchor](page.md#second) |

```sh
turncheck verify --after-arg --swa-full --no-state --pach=a | jq -r .cases   # --in-a-comment
$ turncheck verfy
cat log | TURNCHECK_DEBUG=1 .venv/bin/turncheck diagnose - \\
  --patch a
```
"""
    page = write(tmp_path, {"page.md": text}) / "page.md"
    assert list(broken_links(page)) == ["gone.md", "gone.png", "page.md#second"]
    assert mistaken_commands(page) == ["--pach", "verfy", "--patch"]
