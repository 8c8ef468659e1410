import json
import os
import shlex
import shutil
from xml.etree import ElementTree

import junitparser
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from support import FAULTS, FIXTURES, PINNED, addresses, turncheck_cli, turncheck_json

import turncheck

HOSTILE = "<script>document.title='x'</script> [red]@all ``` | ##[error] $(id) \x1b[2J\n::error::x\n# h <img src=x>"


@pytest.fixture
def copy(harmful_run, tmp_path):
    return shutil.copytree(harmful_run[2], tmp_path / "copy")


@pytest.fixture
def hostile(copy, tmp_path):
    """The real run, with every name and log line in it replaced, and judged again."""
    record = json.loads((copy / "run.json").read_text())
    case = record["cases"][0]
    case["name"] = case["sides"]["after"]["patches"][0]["name"] = case["description"] = HOSTILE
    case["expected"], case["planned"], case["must_fix"] = None, [], {}
    for scenario in case["scenarios"]:
        scenario["name"] += HOSTILE
    record["command"].append(HOSTILE)
    (copy / "run.json").write_text(json.dumps(record))
    for path in copy.rglob("history.json"):
        path.write_text(path.read_text().replace("restored context", json.dumps(HOSTILE)[1:-1]))
    env = os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "job.md")}
    return turncheck_cli("report", copy, "--out", tmp_path / "out", "--github", env=env), tmp_path / "out"


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


def test_the_run_folder_holds_the_exact_inputs(harmful_run):
    folder = harmful_run[2]
    (case,) = json.loads((folder / "run.json").read_text())["cases"]
    before, after = case["sides"]["before"], case["sides"]["after"]
    assert (before["source"], len(after["patches"]), len(case["inputs"]["model_sha256"])) == (PINNED, 2, 64)
    assert before["source_sha256"] != after["source_sha256"]
    sides = [json.loads(next(folder.glob(f"*/*-short-chat/{side}/history.json")).read_text()) for side in case["sides"]]
    assert [turn["request"] for turn in sides[0]["turns"]] == [turn["request"] for turn in sides[1]["turns"]]
    assert len(list(folder.rglob("server.log"))) == 2 * len(case["scenarios"])


def test_the_summary(harmful_run):
    summary = (harmful_run[2] / "summary.md").read_text()
    assert summary.startswith("## `hybrid-checkpoint-as-reported`: regressed")
    assert "| `short-chat` | 2 | 89 | 40 | 40 |" in summary
    assert "turncheck verify hybrid-checkpoint-as-reported --scenario=short-chat" in summary
    assert len(summary) < 8000


@pytest.mark.slow
def test_junit_fails_only_what_counts_and_skips_what_is_unknown(tmp_path):
    flags = ["--scenario=short-chat", "--scenario=tool-call", "--out", tmp_path]
    turncheck_cli("verify", "--source", PINNED, "--patch", FAULTS / "alive.patch", *flags)
    (suite,) = junitparser.JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    kinds = {(each.classname, each.name): [type(result).__name__ for result in each.result] for each in suite}
    assert kinds["alive", "verdict"] == kinds["alive.tool-call", "alive"] == ["Failure"]
    assert kinds["alive.tool-call", "state"] == kinds["alive.short-chat", "prefill"] == ["Skipped"]
    assert (suite.tests, suite.failures) == (len(kinds), list(kinds.values()).count(["Failure"]))


@pytest.mark.parametrize("run", ["flm/run-v1", "releases/f48d934/verify", "releases/352ee25/run"])
def test_junit_has_only_what_jenkins_schema_allows(run, tmp_path):
    """By junit-10.xsd of jenkinsci/xunit-plugin: each element's required and optional attributes, and its children."""
    outcomes = {"failure", "error", "skipped"}
    schema = {
        "testsuites": (set(), {"name", "time", "tests", "failures", "errors"}, {"testsuite"}),
        "testsuite": ({"name", "tests", "failures", "errors"}, {"time", "skipped"}, {"testcase", "system-out"}),
        "testcase": ({"name"}, {"classname", "time"}, outcomes),
        "system-out": (set(), set(), set()),
    } | dict.fromkeys(outcomes, (set(), {"type", "message"}, set()))
    turncheck.report(FIXTURES / run, out=tmp_path)
    for element in ElementTree.parse(tmp_path / "junit.xml").iter():
        required, optional, children = schema[element.tag]
        assert required <= element.attrib.keys() <= required | optional
        assert {each.tag for each in element} <= children


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 360)])
def test_the_page_in_chromium(browser, harmful_run, scheme, width):
    page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 700})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((harmful_run[2] / "report.html").as_uri())
    assert len(requested) == 1
    assert page.inner_text("body").startswith("regressed")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 64) == (scheme == "dark")

    first = page.locator(".scenario").first
    assert first.locator("h3").inner_text() == "edit-at-checkpoint"
    assert "failed to truncate tokens" in first.locator(".finding").first.inner_text()
    before, after = page.locator(".scenario", has_text="short-chat").locator("tbody tr").nth(1).locator(".track").all()
    share = after.locator(".reused").bounding_box()["width"] / after.bounding_box()["width"]
    assert share == pytest.approx(49 / 125, abs=0.01)
    assert [each.locator(".again").count() for each in (before, after)] == [1, 0]
    assert all(after.locator(mark).first.is_visible() for mark in (".restored", ".divergence", ".checkpoint"))


def test_hostile_text_stays_text_in_the_page(browser, hostile):
    page = browser.new_page()
    page.goto((hostile[1] / "report.html").as_uri())
    assert page.locator("script, img").count() == 0
    assert "<script>document.title='x'</script>" in page.inner_text("h1")


def test_hostile_text_stays_text_everywhere_else(hostile, tmp_path):
    done, folder = hostile
    assert done.returncode == 1
    assert "[red]@all" in done.stdout
    assert "\x1b" not in done.stdout
    assert "##[" not in done.stdout + (folder / "result.json").read_text()
    commands = [line for line in done.stdout.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == 3  # the verdict, and each kind of finding
    assert all(line.startswith("::error title=") for line in commands)

    tokens = MarkdownIt().enable("table").parse((tmp_path / "job.md").read_text())
    prose = [
        part for token in tokens for part in token.children or [token] if part.type not in ("code_inline", "fence")
    ]
    assert not [part for part in prose if "script" in part.content or "@all" in part.content or "html" in part.type]
    assert junitparser.JUnitXml.fromfile(str(folder / "junit.xml")).failures == 3

    finding = json.loads((folder / "result.json").read_text())["cases"][0]["regressed"][0]
    assert shlex.split(finding["reproduce"])[-1] == "edit-at-checkpoint" + HOSTILE


def test_three_shards_merged_equal_one_run(harmful_run, tmp_path):
    command = json.loads((harmful_run[2] / "run.json").read_text())["command"][1:]
    shards = [tmp_path / str(number) for number in (1, 2, 3)]
    for number, folder in enumerate(shards, 1):
        assert turncheck_cli(*command, f"--shard={number}/3", "--out", folder).returncode == 0
    code, merged = turncheck_json("report", *reversed(shards), shards[0])
    (whole,), (case,) = harmful_run[1]["cases"], merged["cases"]
    assert (code, merged["live"], case["verdict"], case["turns"]) == (0, False, whole["verdict"], whole["turns"])
    assert all(addresses(case[group]) == addresses(whole[group]) for group in ("fixed", "regressed", "still_failing"))

    code, partial = turncheck_json("report", *shards[1:])
    assert (code, partial["cases"][0]["verdict"]) == (3, "inconclusive")
    assert "shard 1 of 3 is missing" in partial["cases"][0]["doubts"]


def test_a_recording_is_never_shown_as_live(copy):
    again = turncheck.report(copy)
    assert all(
        "Judged again from a recording" in (again.folder / name).read_text() for name in ("summary.md", "report.html")
    )


def test_a_lost_history_is_inconclusive(copy):
    next(copy.glob("*/*-edit-at-checkpoint/after/history.json")).unlink()
    assert turncheck.report(copy).cases[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("run.json", lambda text: text[:99], "not valid JSON"),
        ("run.json", lambda text: text.replace('"version": 1', '"version": 2'), "format version 1"),
        ("run.json", lambda text: text.replace('"01-hybrid', '"../01-hybrid'), "cases.0.folder"),
        ("*/*/after/history.json", lambda text: text.replace('"number":2', '"number":9'), "not numbered in order"),
    ],
)
def test_a_damaged_run_folder(copy, file, damage, message):
    path = next(copy.glob(file))
    path.write_text(damage(path.read_text()))
    with pytest.raises(turncheck.BadInput, match=message):
        turncheck.report(copy)


def test_an_out_folder_loses_nothing(harmful_run, copy, tmp_path):
    earlier = (copy / "summary.md").read_text()
    turncheck.report(harmful_run[2], out=copy)
    assert next(copy.glob("earlier/*/summary.md")).read_text() == earlier
    with pytest.raises(turncheck.BadInput, match="holds other files"):
        turncheck.report(harmful_run[2], out=tmp_path)


@pytest.mark.quick
@pytest.mark.parametrize("run", ["352ee25/run", "f48d934/verify"])
def test_the_json_has_every_key_that_a_release_gave(run, tmp_path):
    def keys(value, place=""):
        if isinstance(value, list):
            return {key for each in value for key in keys(each, place)}
        pairs = value.items() if isinstance(value, dict) else ()
        return {key for name, each in pairs for key in (f"{place}.{name}", *keys(each, f"{place}.{name}"))}

    _, now = turncheck_json("report", FIXTURES / "releases" / run, "--out", tmp_path)
    assert keys(json.loads((FIXTURES / "releases" / run / "result.json").read_bytes())) - keys(now) == set()
