"""The manual agrees with the product: its links, commands, flags, codes, keys and examples."""

import re
import shlex
from urllib.parse import unquote, urlsplit

import bug_tables
import pytest
import typer.main
from markdown_it import MarkdownIt
from support import ROOT, git, turncheck_cli, turncheck_json, write

import turncheck
from turncheck import cli
from turncheck.bugs import records
from turncheck.checks.codes import Code
from turncheck.checks.registry import CHECKS, PAIR_CHECKS
from turncheck.diagnosis.capture.differences import Change
from turncheck.engine import cases
from turncheck.errors import BadInput
from turncheck.fuzzer.known import require_codes
from turncheck.history.causes import MEANINGS
from turncheck.runtimes.feature_registry import FAMILIES
from turncheck.scenario import files

pytestmark = pytest.mark.quick

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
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


def spans(page):
    """Its inline code."""
    return [child.content for token in parsed(page) for child in token.children or [] if child.type == "code_inline"]


def names(page):
    return {word for span in spans(page) for word in re.findall(r"[\w-]+", span)}


def rows(page, heading):
    """The cells of the tables under that heading, without their headers."""
    section = re.split(r"\n#+ ", page.read_text(encoding="utf-8").partition(f"# {heading}\n")[2])[0]
    bodies = re.findall(r"^\| -.*\n((?:\|.*\n?)+)", section, re.MULTILINE)
    assert bodies, f"{page.name} has no table under {heading}"
    return [[cell.strip() for cell in line.split("|")[1:-1]] for body in bodies for line in body.splitlines()]


def in_code(cell):
    return re.findall(r"`([^`]+)`", cell)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_exists(page):
    assert mistaken_commands(page) == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_every_flag_in_the_text_is_turnchecks_or_one_that_it_knows_of_another_program():
    own = {name for each in (PROGRAM, *PROGRAM.commands.values()) for p in each.params for name in p.opts}
    own |= {name for each in PROGRAM.commands.values() for p in each.params for name in p.secondary_opts}
    package = ROOT / "harness" / "turncheck"
    known = "".join(each.read_text(encoding="utf-8") for each in (package / "runtimes").rglob("*.py"))
    others = {
        "--help",
        "--turncheck-NAME",
        "--user",
        "--hf-token",
        "--binary",
        "--draft-max",
        "--draft-model",
        "--prompt-cache-size",
        *re.findall(r"--[\w-]+", known),
    }
    shown = {name for page in PAGES for name in names(page) if name.startswith("--")}
    assert shown - own - others == set()


def test_every_page_that_another_file_names_exists():
    found = git(ROOT, "grep", "-hoIE", r"(^|[ `(])docs/[a-z-]+\.md(#[a-z-]+)?", "--", ".", ":!tests/fixtures")
    links = {each.strip(" `(").partition("#")[::2] for each in found.splitlines()}
    assert ("docs/checks.md", "") in links
    assert [page for page, _ in links if not (ROOT / page).exists()] == []
    assert [anchor for page, anchor in links if anchor and anchor not in anchors(ROOT / page)] == []


def test_the_reference_lists_every_command():
    listed = {each.split()[0] for row in rows(DOCS / "reference.md", "Commands") for each in in_code(row[0])}
    assert listed == set(PROGRAM.commands)


def test_the_tables_of_checks_have_every_check_and_code():
    one, pair = (rows(DOCS / "checks.md", each) for each in ("Checks of one side", "Checks of the pair"))
    assert {in_code(row[0])[0] for row in one} == set(CHECKS)
    assert {in_code(row[0])[0] for row in pair} == set(PAIR_CHECKS)
    assert {code for row in one + pair for code in in_code(row[2])} == set(Code)


def test_the_table_of_causes_says_whose_each_is():
    listed = {cause: row[1] for row in rows(DOCS / "diagnosing.md", "Causes") for cause in in_code(row[0])}
    assert listed == {cause: meaning.whose for cause, meaning in MEANINGS.items()}


def test_the_table_of_differences_is_whole():
    listed = {each for row in rows(DOCS / "diagnosing.md", "Record a client") for each in in_code(row[0])}
    assert listed == set(Change)


def test_every_scenario_key_and_family_is_described():
    schema, page = turncheck.Scenario.model_json_schema(), DOCS / "scenarios.md"
    keys = {key for each in (schema, *schema["$defs"].values()) for key in each.get("properties", ())}
    assert keys - names(page) == set()
    assert {family for row in rows(page, "Kinds of cache") for family in in_code(row[0])} == set(FAMILIES)


def test_every_example_of_a_scenario_loads(tmp_path):
    blocks = [token.content for page in PAGES[2:] for token in parsed(page) if token.info == "yaml"]
    examples = [each for each in blocks if "\nsteps:" in each and not each.startswith("# scenarios/")]
    assert examples
    for text in examples:
        (loaded,) = files.find([str(write(tmp_path, {"example.yaml": text}) / "example.yaml")])
        assert loaded.scenario.steps


def test_the_known_bugs_name_shipped_scenarios_and_every_shipped_case():
    shown = {span for name in ("upstream-bugs.md", "measurements.md", "flm.md") for span in spans(DOCS / name)}
    scenarios = sorted(each for each in shown if re.fullmatch(r"llama-[\w-]+", each))
    assert len(files.find(scenarios)) == len(scenarios)
    text = (DOCS / "upstream-bugs.md").read_text(encoding="utf-8") + (DOCS / "flm.md").read_text(encoding="utf-8")
    assert [each.name for each in cases.all_shipped() if each.name not in text] == []
    shown |= {bug.scenario for bug in records.all_shipped().values()}
    assert {each.stem for each in (ROOT / "scenarios" / "reports").iterdir()} - shown == set()


def test_the_tables_of_known_bugs_are_made_from_their_records():
    text = bug_tables.PAGE.read_text(encoding="utf-8")
    assert text == bug_tables.with_tables(text), "run python tests/docs/bug_tables.py"


def test_every_script_and_module_that_is_named_exists():
    tracked = [f"/{each}" for each in git(ROOT, "ls-files").splitlines()]
    named = {name for page in PAGES[2:] for span in spans(page) for name in re.findall(r"[\w/]+\.py\b", span)}
    to_be_written = {"test_NAME.py", "tests/checks/test_reasoning.py"}
    assert [name for name in named - to_be_written if not any(each.endswith(f"/{name}") for each in tracked)] == []


def test_every_name_of_the_api_is_described():
    assert set(turncheck.__all__) - names(DOCS / "ci.md") == {"__version__"}


@pytest.mark.parametrize(
    "command",
    [
        ("diagnose", ROOT / "tests/fixtures/logs/server-sleep.log"),
        ("import", ROOT / "tests/fixtures/requests/changed-image.jsonl"),
        ("size", "--history", "16000"),
    ],
    ids=lambda command: command[0],
)
def test_the_json_has_the_keys_that_the_reference_gives(command, tmp_path, own_cache):
    (cell,) = (row[1] for row in rows(DOCS / "reference.md", "JSON") if command[0] in in_code(row[0]))
    _, printed = turncheck_json(*command, cwd=tmp_path)
    assert set(in_code(cell)) <= {*printed, *(key for each in printed.get("requests", ()) for key in each)}


def test_the_example_of_diagnose_is_its_real_output(own_cache):
    (block,) = (each.content for each in parsed(DOCS / "diagnosing.md") if "$ turncheck diagnose" in each.content)
    command, *output = block.splitlines()
    assert turncheck_cli(*command.split()[2:], cwd=ROOT).stdout.splitlines()[: len(output)] == output


def test_known_refuses_the_changelogs_words_and_takes_its_codes():
    for words, codes in rows(ROOT / "CHANGELOG.md", "Words to codes"):
        require_codes([f"*:{code}" for code in in_code(codes)])
        with pytest.raises(BadInput):
            require_codes([f"*:{words}"])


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
