import json
import subprocess
import sys
from typing import get_args

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, turncheck_cli

from turncheck.engine import replay
from turncheck.errors import BadInput
from turncheck.runtimes.llama_cpp.features import FEATURES
from turncheck.scenario import files, generator
from turncheck.scenario.generator import Space
from turncheck.scenario.schema import FAMILIES, Ability, Scenario, Step, expand, filler

EVERYTHING = Space(frozenset(get_args(Ability)), FAMILIES, [each for each in FEATURES if each.has_moves])
CLEAN = "version: 1\nsteps:\n  - user: Grüße\n  - user: {filler: 20}\n"


@pytest.fixture
def load(tmp_path):
    def loading(content):
        (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.load(tmp_path / "s.yaml").scenario

    return loading


@pytest.mark.quick
@pytest.mark.parametrize("saved", [CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN, CLEAN.rstrip(), f"---\n{CLEAN}\n\n"])
def test_files_as_people_save_them(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.quick
@pytest.mark.parametrize("typed", ["no", "007", "1.10", "2026-01-01", "null", "12:30"])
def test_text_stays_as_typed(load, typed):
    assert load(f"version: 1\nsteps:\n  - user: {typed}\n").steps[0].user == typed


@pytest.mark.quick
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "s.yaml:1: expected keys"),
        ("steps: []", "s.yaml:1: version: is missing"),
        (CLEAN.replace("1", "2", 1), "this turncheck reads `version: 1`"),
        (CLEAN + "  - usr: hi\n", "s.yaml:5: steps[3].usr: unknown key; did you mean `user`?"),
        (CLEAN.replace("20", "many"), "s.yaml:4: steps[2].user.filler: Input should be a valid integer"),
        (CLEAN + "  - tool: result\n", "s.yaml:5: steps[3].tool: a tool result needs a `call`"),
        (CLEAN + "  - {user: hi, call: nope}\n", "s.yaml:5: steps[3].call: `nope` is not among"),
        (CLEAN + "  - {user: hi, rewind: 3}\n", "steps[3].rewind: this conversation has fewer requests"),
        (CLEAN + "  - {user: hi, slot: restore}\n", "steps[3].slot: no earlier step saves"),
        (CLEAN + "  - {user: hi, concurrent: true}\n", "needs a step of another `chat`"),
        (CLEAN + "    user: again\n", "s.yaml:5: steps[2].user: given twice"),
        (CLEAN + "  - user: note: this\n", "put text that has a colon in quotes"),
        (CLEAN + "\t- user: hi\n", "indent with spaces"),
        (CLEAN + "tools: [{name: t, parameters: {maximum: .nan}}]\n", "s.yaml:5: tools[1].parameters"),
        (CLEAN.replace("20", "3.000"), "s.yaml:4: steps[2].user.filler: `3.000` is ambiguous"),
        (CLEAN.replace("20", "3,000"), "write numbers without separators"),
        (CLEAN + "server:\n  context: 8,192\n", "server.context: `8,192` is ambiguous"),
        (CLEAN + "  - user: [INST]\n", "s.yaml:5: steps[3].user: YAML takes the brackets for a list"),
        (CLEAN + "  - user: [INST] Hello [/INST]\n", "starts with [, put all of it in quotes"),
        (CLEAN + "  - user: *bold* text\n", "starts with *, put all of it in quotes"),
        (CLEAN + "  - user: {name}\n", "put text that has braces or a comma in quotes"),
        (CLEAN + "  - {user: Hello, world}\n", "put text that has braces or a comma in quotes"),
        (CLEAN + "  - user: !help me\n", "takes `!help` for a tag"),
        (CLEAN + "  - user: Fix bug #7 now\n", "takes the `#` for a comment"),
        (CLEAN + "  - user: # Title\n", "takes the `#` for a comment"),
        (f"```yaml\n{CLEAN}```", "Markdown fence"),
        (CLEAN.replace("version: ", "version:\xa0"), "no-break spaces"),
        (CLEAN.encode("latin-1"), "save it as UTF-8"),
        ("a: " + "[" * 100 + "]" * 100, "nested deeper than the limit"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: &a [*a]", "nested deeper than the limit"),
        ("a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 20)), "aliases included"),
        (CLEAN + "  - user: {filler: 8000000}\n", "more text than the limit"),
        (b" " * (17 << 20), "larger than the limit"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_mistake_is_named(load, content, message):
    with pytest.raises(BadInput) as raised:
        load(content)
    assert message in str(raised.value)


@pytest.mark.quick
def test_lists_of_text_and_comments_keep_their_meaning(load):
    steps = load(CLEAN + "  - user: ['[', \"INST]\"]\n  - user: [a, {filler: 1}]\n  - user: hi # a comment\n").steps
    assert [expand(step.user, "") for step in steps[2:]] == ["[INST]", "a.", "hi"]


@pytest.mark.quick
def test_all_mistakes_are_named_at_once_with_keys_that_are_valid_there(load):
    with pytest.raises(BadInput) as raised:
        load("contxt: 1\nserver: {contxt: 1, slots: 0}\ntools: [{nam: t}, {description: d}]\nsteps: [user: [INST]]\n")
    assert [line.partition("s.yaml:")[2] for line in str(raised.value).splitlines()] == [
        "1: version: is missing; this turncheck reads `version: 1`",
        "1: contxt: unknown key",
        "2: server.slots: Input should be greater than or equal to 1",
        "2: server.contxt: unknown key; did you mean `context`?",
        "3: tools[1].nam: unknown key; did you mean `name`?",
        "3: tools[2].name: is required",
        "4: steps[1].user: YAML takes the brackets for a list and drops them; put the text in quotes",
    ]


@pytest.mark.quick
def test_system_fillers_are_equal_unless_their_seeds_differ(load):
    systems = ["{filler: 50}", "{filler: 50}", "{filler: 50, seed: 1}", "{filler: 50, seed: 2}"]
    steps = "".join(f"  - {{user: hi, chat: c{index}, system: {each}}}\n" for index, each in enumerate(systems))
    sent = [each.body["messages"][0]["content"] for each in replay.requests_of(load(f"version: 1\nsteps:\n{steps}"))]
    assert (sent[0] == sent[1], len(set(sent))) == (True, 3)


@given(
    generator.conversations(EVERYTHING)
    | st.builds(lambda text: Scenario(version=1, steps=[Step(user=text)]), st.text())
)
def test_a_saved_scenario_loads_unchanged(tmp_path_factory, scenario):
    path = tmp_path_factory.mktemp("trip") / "s.yaml"
    path.write_text(files.dump(scenario), encoding="utf-8")
    assert files.load(path).scenario == scenario


@pytest.mark.quick
@given(st.integers(0, 3000), st.text())
def test_filler_has_its_length(length, seed):
    assert len(filler(length, seed)) == length


@pytest.mark.quick
def test_filler_never_changes():
    assert filler(40, "1") == "output buffer diff check job agent agen."


def test_a_seed_means_the_same_whatever_is_imported():
    code = "from turncheck.scenario import files, generator; "
    code += "print([files.dump(e.scenario) for e in generator.sample(5, 4, generator.Space())])"
    alone = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    here = [files.dump(each.scenario) for each in generator.sample(5, 4, Space())]
    assert alone.strip() == str(here)
    assert len({*here, *(files.dump(each.scenario) for each in generator.sample(6, 4, Space()))}) == 8


@pytest.mark.quick
@pytest.mark.parametrize("name", ["agent-session", "flm-session-32768", "flm-session-65536"])
def test_the_sessions_have_28_messages_and_20_tools(name):
    *_, last = replay.requests_of(files.find([name])[0].scenario)
    assert (len(last.body["messages"]), len(last.body["tools"])) == (28, 20)


def test_the_json_schema_accepts_what_is_shipped_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads(turncheck_cli("schema").stdout))
    shipped = list((ROOT / "scenarios").rglob("*.yaml"))
    assert shipped
    assert [path.name for path in shipped if not validator.is_valid(yaml.safe_load(path.read_text()))] == []
    assert not validator.is_valid({"version": 1, "steps": [{"usr": "hi"}]})


@pytest.mark.quick
def test_steps_that_change_the_history(load):
    scenario = load("""
version: 1
system: first
tools: [a, b]
steps:
  - {user: one, reply: r1, reasoning: why}
  - {user: two, reply: r2}
  - {user: other, chat: side}
  - {user: three, rewind: 1, system: second, tools: [b, a], drop_reasoning: true}
  - compact: summary
""")
    bodies = [each.body for each in replay.requests_of(scenario)]
    assert [[message["content"] for message in body["messages"]] for body in bodies[1:]] == [
        ["first", "one", "r1", "two"],
        ["first", "other"],
        ["second", "one", "r1", "three"],
        ["second", "summary"],
    ]
    assert ["reasoning_content" in bodies[index]["messages"][2] for index in (1, 3)] == [True, False]
    assert [tool["function"]["name"] for tool in bodies[4]["tools"]] == ["b", "a"]
