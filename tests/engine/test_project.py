"""What a turncheck.yaml may say, and whose file counts. No server runs here."""

import jsonschema
import pytest
import yaml
from forks import SHORT_CHAT, Fork
from support import ROOT, commit, git, turncheck_cli, write

from turncheck.builds.tree import Tree
from turncheck.engine import project
from turncheck.errors import BadInput
from turncheck.settings import Settings

pytestmark = pytest.mark.quick

LONGER = SHORT_CHAT + "  - user: Go on.\n"
BASE = {"turncheck.yaml": "version: 1\nscenarios: chats\n", "chats/a.yaml": SHORT_CHAT}


def found(folder, text, **settings):
    write(folder, {"turncheck.yaml": f"version: 1\n{text}\n"})
    return project.find(str(folder), Settings(**settings))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario: chats", r"turncheck.yaml:2: scenario: unknown key; did you mean `scenarios`"),
        ("flags: {engine: native}", "flags.engine: unknown key"),
        ("flags: {accept: ['*:*']}", "flags.accept: unknown key"),
        ("flags: {fail_on: never}", "'regressed' or 'inconclusive'"),
        ("flags: {sanitize: adress}", "turncheck.yaml:2: flags.sanitize: .*not one of"),
        ("flags: {runtime: llama}", "choose from llama.cpp"),
        ("flags: {server_args: '--lora-scaled /etc/passwd:1'}", "`/etc/passwd` is a path on this machine"),
        ("flags: {chat_template: ../outside.yaml}", "the repository has no `../outside.yaml`"),
        ("scenarios: [link.yaml]", "the repository has no `link.yaml`"),
        ("scenarios: ['..']", "the repository has no `..`"),
        ("recipe: {build_command: make}", "recipe.build_result: is required"),
        ("known_failures: [{kind: 'prefill/*', scenario: a, turns: 2}]", "its code, such as prefill/short-prompt"),
        ("known_failures: [{kind: prefill/short-prompt, scenario: a}]", "turns: is required"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    write(tmp_path, {"outside.yaml": SHORT_CHAT, "fork/README": ""})
    (tmp_path / "fork/link.yaml").symlink_to(tmp_path / "outside.yaml")
    with pytest.raises(BadInput, match=message):
        found(tmp_path / "fork", text)


def test_the_users_flags_win(tmp_path):
    text = """
recipe: {build_command: make, build_result: out, build_args: {A: b}, incremental: true}
flags: {allowance: 5, generate: 3, fail_on: regressed, server_args: -ub 64, families: sliding}"""
    own = found(tmp_path, text)
    mixed = own.applied_to(Settings(allowance=0, fail_on="inconclusive", server_args=["-ub 32"]))
    assert (mixed.allowance, mixed.fail_on, mixed.server_args) == (0, "inconclusive", ["-ub 64", "-ub 32"])
    assert (mixed.generate, mixed.families, mixed.build_args, mixed.incremental) == (3, ["sliding"], ["A=b"], True)
    other = own.applied_to(Settings(build_command="ninja"))
    assert (other.build_result, other.build_args, other.incremental) == (None, (), False)


def test_the_manuals_example_loads_and_fits_the_schema(tmp_path):
    text = (ROOT / "docs/ci.md").read_text().partition("# turncheck.yaml\n")[2].partition("```")[0]
    write(tmp_path, {"turncheck.yaml": text, "tests/chats/a.yaml": SHORT_CHAT, "Toolchain": ""})
    assert project.find(str(tmp_path), Settings()).file.known_failures
    jsonschema.validate(yaml.safe_load(text), yaml.safe_load(turncheck_cli("schema", "project").stdout))


def test_a_pull_request_chooses_its_settings_neither_by_an_edit_nor_by_an_old_start(tmp_path, own_cache):
    def allowing(tokens):
        return {"turncheck.yaml": f"version: 1\nflags: {{allowance: {tokens}}}\n"}

    fork = Fork(tmp_path / "fork", allowing(500))
    commit(fork.folder, allowing(5))
    number = fork.pull_request(allowing(9000), start="master~")
    settings = Settings(repo=str(fork.folder), engine="native")
    for target, commits in [
        (f"pr:{number}", None),
        (f"pr:{number}", f"{git(fork.folder, 'rev-parse', 'master')}...{fork.head(number)}"),
        (f"git+{fork.folder}@{fork.head(number)}", None),
    ]:
        assert project.find(target, settings, commits).file.flags.allowance == 5


def test_a_first_file_is_checked_and_not_used(tmp_path):
    after = Tree.read(write(tmp_path, BASE | {"turncheck.yaml": "version: 1\nscenarios: [chats, chtas]\n"}))
    scenarios, record = project.Project().with_change([Tree({}), after])
    assert (scenarios, "has no `chtas`" in record.mistake) == ([], True)


def test_a_misspelt_file_is_not_passed_over_in_silence(tmp_path, capsys):
    assert project.find(str(write(tmp_path, {"turncheck.yml": ""})), Settings()).origin is None
    assert "Rename it to turncheck.yaml" in capsys.readouterr().err


def with_change(tmp_path, files):
    after = {name: text for name, text in (BASE | files).items() if text is not None}
    trees = [Tree.read(write(tmp_path / name, each)) for name, each in (("before", BASE), ("after", after))]
    scenarios, record = project.Project.read(trees[0], "base").with_change(trees)
    return {each.name: len(each.scenario.steps) for each in scenarios}, record


@pytest.mark.parametrize(
    ("files", "others", "added", "mistake"),
    [
        ({"chats/b.yaml": LONGER}, {"project-b": 3}, ["project-b"], None),
        ({"chats/short-chat.yaml": LONGER}, {"project-short-chat": 3}, ["project-short-chat"], None),
        ({"chats/a.yaml": LONGER}, {"project-a+edited": 3}, [], None),
        ({"chats/a.yaml": "# only a remark\n" + SHORT_CHAT}, {}, [], None),
        ({"chats/a.yaml": None, "chats/README": ""}, {}, [], None),
        ({"turncheck.yaml": None}, {}, [], None),
        ({"turncheck.yaml": "version: 1\nscenarios: other\n", "other/b.yaml": LONGER}, {}, [], None),
        ({"chats/a.yaml": None}, {}, [], "the repository has no `chats`; give a path from its root"),
        ({"turncheck.yaml": "version: 1\naccept: all\n"}, {}, [], "2: accept: unknown key"),
    ],
)
def test_a_change_can_add_scenarios_and_take_none_away(tmp_path, files, others, added, mistake):
    steps, record = with_change(tmp_path, files)
    assert (steps, record.added, record.mistake) == ({"project-a": 2} | others, added, mistake)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"chats/a+aimed-at-after.yaml": LONGER}, "a scenario's name may have"),
        ({"chats/b.yaml": "version: 1\nstep: []\n"}, "did you mean `steps`"),
        ({f"chats/{number}.yaml": LONGER for number in range(21)}, "the limit is 20"),
    ],
)
def test_a_strangers_scenario_is_checked(tmp_path, files, message):
    with pytest.raises(BadInput, match=message):
        with_change(tmp_path, files)
