"""What earlier releases wrote opens whole. The fixtures are never written again."""

import json
import shutil

import pytest
import yaml
from support import FIXTURES, turncheck_json

import turncheck
from turncheck.builds.recipe import users_recipe
from turncheck.engine import cases, selection
from turncheck.fuzzer.corpus import Corpus, digest_of
from turncheck.runtimes import registry
from turncheck.scenario import files, generator
from turncheck.store.folder import RunFolder

pytestmark = pytest.mark.quick

RELEASES = FIXTURES / "releases"
RUNS = [RELEASES / "352ee25/run", RELEASES / "f48d934/verify", FIXTURES / "llama/run-v1", FIXTURES / "flm/run-v1"]
RENAMED = {"leaders": "top_logprobs"}


def each_of(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: str(path.relative_to(FIXTURES)))


def losses(stored, loaded, place=""):
    if isinstance(stored, dict) and isinstance(loaded, dict):
        for key, value in stored.items():
            if value is not None:
                yield from losses(value, loaded.get(RENAMED.get(key, key)), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(loaded, list) and len(stored) == len(loaded):
        for index, (one, other) in enumerate(zip(stored, loaded, strict=True)):
            yield from losses(one, other, f"{place}[{index}]")
    elif stored != loaded:
        yield place


@each_of(RELEASES.glob("*/scenarios/*.yaml"))
def test_a_scenario_means_what_it_did(path):
    loaded = files.load(path).scenario.model_dump(mode="json", by_alias=True)
    assert list(losses(json.loads(path.with_suffix(".json").read_bytes()), loaded)) == []


@each_of(RELEASES.glob("*/case"))
def test_a_case_keeps_every_value_and_finds_its_scenarios(path):
    case = cases.find(str(path))
    assert list(losses(yaml.safe_load((path / "case.yaml").read_bytes()), case.file.model_dump())) == []
    assert [each.name for each in files.find(list(case.file.must_fix))] == list(case.file.must_fix)


@each_of(RELEASES.glob("*/recipe.yaml"))
def test_a_recipe_keeps_every_value(path, tmp_path):
    (tmp_path / "Toolchain").touch()
    recipe = users_recipe(turncheck.Settings(recipe=shutil.copy(path, tmp_path)), "server")
    assert (recipe.containerfile, recipe.arguments) == (tmp_path / "Toolchain", {"BASE_IMAGE": "debian:trixie"})
    assert (recipe.command, recipe.result, recipe.incremental) == ("make -j$JOBS server", "out", False)


@each_of(RUNS)
def test_a_run_keeps_every_value(path):
    folder = RunFolder(path)
    path, record = folder.path, folder.load()
    loaded = {path / "run.json": record}
    for case in record.cases:
        for scenario in case.scenarios:
            for side in case.sides:
                loaded[folder.side(case, scenario, side) / "history.json"] = folder.history(case, scenario, side)
    assert loaded.keys() == {path / "run.json", *path.rglob("history.json")}
    for file, model in loaded.items():
        assert list(losses(json.loads(file.read_bytes()), model.model_dump(mode="json", by_alias=True))) == [], file


def test_a_renamed_value_of_a_history_is_read_under_its_new_name(tmp_path):
    run = RunFolder(shutil.copytree(RELEASES / "f48d934/verify", tmp_path / "run"))
    case = run.load().cases[0]
    file = run.side(case, case.scenarios[0], "after") / "history.json"
    stored, old = json.loads(file.read_bytes()), {"leaders": [[-1.0, -2.0]]}
    response = old | {"ended": "cut", "other_choices": [old]}
    stored["turns"][0] |= {"response": response, "twin": response, "cold": old | {"alike": old}}
    stored["turns"][0]["request"]["body"] |= old  # a user's own words
    file.write_text(json.dumps(stored))
    turn = run.history(case, case.scenarios[0], "after").turns[0]
    answers = [turn.response, turn.twin, *turn.response.other_choices, turn.cold, turn.cold.alike]
    assert [each.top_logprobs for each in answers] == [old["leaders"]] * 5
    assert (turn.response.ended, turn.twin.ended, turn.request.body["leaders"]) == ("broken", "broken", old["leaders"])


@pytest.mark.parametrize(
    ("run", "key", "groups"),
    [("352ee25/run", "runs", ["findings"]), ("f48d934/verify", "cases", ["regressed", "fixed", "unknown"])],
)
def test_a_run_is_judged_as_its_release_judged_it(run, key, groups, tmp_path):
    def results(document):
        (case,) = document[key]
        places = {group: [(each["check"], each["scenario"], each["turn"]) for each in case[group]] for group in groups}
        return document["exit_code"], case.get("verdict"), case["turns"], places

    _, now = turncheck_json("report", RELEASES / run, "--out", tmp_path)
    assert results(now) == results(json.loads((RELEASES / run / "result.json").read_bytes()))


def test_each_entry_of_a_corpus_stands_for_the_conversation_that_it_did(tmp_path):
    entries = Corpus(shutil.copytree(RELEASES / "f48d934/corpus", tmp_path / "corpus"), "llama.cpp").entries()
    runtime = registry.create(None, turncheck.Settings())
    space = selection.space(runtime, False, selection.families(runtime, False, all_by_default=True), with_features=True)
    assert len(entries) == 6
    assert [digest_of(generator.written(each.outline, space)) for each in entries] == [
        each.conversation for each in entries
    ]


def test_a_secret_that_the_first_release_stored_as_typed_reaches_no_report(tmp_path):
    run = shutil.copytree(RELEASES / "352ee25/run", tmp_path / "run")
    record = json.loads((run / "run.json").read_bytes())
    record["command"] += ["--server-arg", "--api-key made-up-Zq81xw"]
    record["cases"][0]["description"] = "started with made-up-Zq81xw"
    (run / "run.json").write_text(json.dumps(record))
    assert turncheck_json("report", run, "--out", tmp_path / "out")[0] == 1
    assert [each.name for each in (tmp_path / "out").rglob("*.*") if b"Zq81xw" in each.read_bytes()] == []
