"""A coverage-guided search, with real line counts from a small program in front of the real server."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import front
import pytest
from support import turncheck_cli, write

import turncheck
from turncheck.builds.coverage.cache_lines import _names_of_lines
from turncheck.commands import clean
from turncheck.engine import selection
from turncheck.fuzzer.corpus import Corpus
from turncheck.fuzzer.guidance import Guide
from turncheck.runtimes import registry
from turncheck.runtimes.llama_cpp.features import asked_by
from turncheck.scenario import generator
from turncheck.scenario.schema import FAMILIES

SPACE = selection.space(registry.create(None, turncheck.Settings()), False, FAMILIES, with_features=True)
HOOKS = """
volatile int sink;
void on_request(int number, char ** words) {
    if (number > 2) {
        sink = 1;
    }
    if (number > 1000) {
        sink = 2;
    }
}
"""
SHORT = {"requests": 1, "budget": 900, "seeds": [4], "families": ["attention"], "state": False, "workers": 1}


def test_a_source_keeps_its_corpus_between_runs(recent, own_cache, tmp_path, capsys):
    source = front.source(tmp_path / "source", recent, HOOKS)
    first = turncheck.fuzz(source, **SHORT).cases[0].record.exercised
    assert (first["conversations added to the corpus"], first["lines of the cache code"] > 10) == (1, True)
    (kept,) = Corpus(None, "llama.cpp").entries()
    text = (tmp_path / "source/examples/server/server.cpp").read_text()
    lines = zip(text.split("\n"), _names_of_lines("examples/server/server.cpp", text), strict=True)
    assert {line.strip() for line, name in lines if name in kept.lines} & {"sink = 1;", "sink = 2;"} == {"sink = 1;"}

    write(tmp_path, {"source/examples/server/server.cpp": f"// Every line has moved.\n{text}"})
    second = turncheck.fuzz(source, **SHORT).cases[0].record.exercised
    assert "Starting from 1 conversation in " in capsys.readouterr().err
    assert (second["conversations added to the corpus"], second["lines of the cache code"] > 10) == (0, True)


def guide(folder, space=SPACE, seed=1):
    return Guide(None, Corpus(folder, "llama.cpp"), lambda outline: generator.written(outline, space), [seed], space)


def features_of(candidate):
    return frozenset(each.name for each in asked_by(candidate.scenario))


def searched(folder, count=40, seed=1):
    """Each feature stands for a line."""
    searcher, tried = guide(folder, seed=seed), []
    for candidate in itertools.islice(searcher.candidates(generator.outlines(seed)), count):
        searcher.update(candidate, features_of(candidate))
        tried.append(candidate)
    return tried


@pytest.mark.quick
def test_only_what_reaches_new_lines_is_kept_and_built_on(tmp_path):
    tried, entries = searched(tmp_path, 60), Corpus(tmp_path, "").entries()
    assert 3 < len(entries) < 20
    assert sorted(line for each in entries for line in each.lines) == sorted(set().union(*map(features_of, tried)))
    mutants = [each.outline for each in tried if each.origin == "mutant"]
    kept_steps = {seed for each in entries for seed in each.outline.steps}
    assert [each.origin for each in tried[:4]] == ["fresh"] * 4
    assert len(mutants) > 10  # once fresh ones find little
    assert all(kept_steps & set(each.steps) for each in mutants)
    assert len({each.scenario.model_dump_json() for each in tried}) == len(tried)


@pytest.mark.quick
def test_a_later_run_replays_the_corpus(tmp_path):
    searched(tmp_path)
    kept = [each.outline for each in Corpus(tmp_path, "").entries()]
    later = [each.outline for each in searched(tmp_path, 100, seed=2)]
    assert all(each in later for each in kept)


@pytest.mark.quick
def test_a_corpus_stays_within_the_settings_of_the_run(tmp_path):
    searched(tmp_path)
    narrow = guide(tmp_path, generator.Space(frozenset(), ["mla"]))
    drawn = list(itertools.islice(narrow.candidates(generator.outlines(1)), 30))
    assert {(each.scenario.model, features_of(each)) for each in drawn} == {("mla", frozenset())}
    narrow.update(drawn[0], frozenset(Corpus(tmp_path, "").entries()[0].lines))  # other conversations reached these
    assert narrow.exercised()["conversations added to the corpus"] == 1


@pytest.mark.quick
def test_damaged_and_foreign_files_are_left_alone(tmp_path, capsys):
    searched(tmp_path)
    whole = Corpus(tmp_path, "").entries()
    text = whole[0].model_dump_json()
    endless = json.loads(text) | {"outline": whole[0].outline.model_dump() | {"steps": [1] * 100_000}}
    bad = [b"", b"\xff\xfe", text[:50], text.replace('"version":1', '"version":2'), "[" * 100_000, json.dumps(endless)]
    write(tmp_path, {f"conversation-{number:016}.json": each for number, each in enumerate(bad)} | {"mine.json": "1"})
    (tmp_path / f"conversation-{'f' * 16}.json").mkdir()
    before = {each: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
    assert Corpus(tmp_path, "").entries() == whole
    assert "Leaving out 7 files" in capsys.readouterr().err
    searched(tmp_path, seed=2)
    assert {each: each.read_bytes() for each in before} == before


@pytest.mark.quick
def test_runs_can_share_a_folder(tmp_path, capsys):
    with ThreadPoolExecutor(4) as pool:
        tried = list(pool.map(lambda seed: searched(tmp_path, seed=seed), [1, 1, 2, 3]))
    kept = {line for each in Corpus(tmp_path, "").entries() for line in each.lines}
    assert kept == {name for run in tried for each in run for name in features_of(each)}
    assert capsys.readouterr().err == ""


@pytest.mark.quick
def test_clean_removes_the_caches_corpus_and_no_other(own_cache):
    searched(None, 3)
    searched(own_cache / "corpus/mine", 3)
    assert clean.cache_size() > 0
    # This process holds the cache, so the entries are listed and removed as `clean` would.
    for entry in clean.cache.entries(own_cache):
        clean.cache.remove(entry)
    assert [each.name for each in (own_cache / "corpus").iterdir()] == ["mine"]


@pytest.mark.quick
def test_a_corpus_that_cannot_be_used_is_refused(tmp_path):
    file = write(tmp_path, {"file": ""}) / "file"
    for words, why in [
        (["/bin/true", "--corpus", tmp_path], "needs a source"),
        ([tmp_path, "--corpus", tmp_path, "--no-learn"], "needs a source"),
        ([tmp_path, "--corpus", file], "expected a folder"),
    ]:
        done = turncheck_cli("fuzz", *words)
        assert (done.returncode, why in done.stderr) == (2, True), done.stderr
