"""The generated requests, and the rules that tell a worse answer to one from a different answer."""

import pytest
from support import RECENT

import turncheck
from turncheck.builds import sources
from turncheck.checks import reference
from turncheck.checks.verdict import compare
from turncheck.history.records import ChatTemplate
from turncheck.runtimes.llama_cpp.templates import files
from turncheck.runtimes.llama_cpp.upstream import UPSTREAM
from turncheck.scenario import expressions, schemas

QWEN = "Qwen3.5-4B"


def found(case):
    return case.verdict, {f"{each.check}/{each.code}" for each in case.comparison.regressed}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "scenario", "finding"),
    [
        ("effort-ignored", "options-chat", "routes/field-ignored"),
        ("format-ignored", "options-chat", "routes/constraint-broken"),
        ("no-developer", "options-responses", "routes/no-longer-answered"),
        ("format-ignored", "formats", "constraints/constraint-broken"),
    ],
)
def test_a_request_that_is_served_worse_is_a_regression(recent, faulty, fault, scenario, finding):
    (case,) = turncheck.verify(before=recent, after=faulty(fault), scenarios=[scenario]).cases
    assert finding in found(case)[1]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stop-ignored", "always-parallel"])
def test_a_reply_that_comes_back_whole_against_its_request_is_a_regression(recent, faulty, fault):
    template = files.in_tree(sources.read(RECENT, UPSTREAM).tree)[QWEN]
    scenarios = [f"replies-{QWEN}+shapes"]
    (case,) = turncheck.verify(before=recent, after=faulty(fault), scenarios=scenarios, chat_template=template).cases
    assert found(case) == ("regressed", {"constraints/constraint-broken"})


@pytest.mark.slow
def test_a_prompt_that_leaves_jinjas_is_a_regression_and_one_that_joins_it_is_a_difference(recent, faulty):
    (case,) = turncheck.verify(before=recent, after=faulty("spaced-question"), scenarios=["expressions-truths"]).cases
    assert found(case) == ("regressed", {"prompt/unlike-jinja", "routes/unlike-jinja"})
    histories = case.scenarios[0].histories
    assert compare([(histories["after"], histories["before"])], 128, {}).verdict == "inconclusive"


@pytest.fixture(scope="module")
def twice(recent):
    (case,) = turncheck.verify(before=recent, after=recent, scenarios=["options-messages", "expressions-words"]).cases
    return case


def test_generated_requests_repeat(twice):
    assert [*twice.comparison.regressed, *twice.differences, *twice.comparison.lost] == []
    assert [each.check for each in twice.comparison.passed].count("routes") == 4  # of one side and of both


def test_the_server_renders_most_expressions_as_jinja_does(twice):
    history = twice.scenarios[1].histories["before"]
    (turn,) = history.turns
    alike = [
        answer.content.get("prompt") in reference.renderings(history.conditions.template, asked.body)
        for asked, answer in zip(turn.request.follow_ups, turn.route_answers, strict=True)
        if answer.status == 200
    ]
    assert sum(alike) > len(alike) / 2 > 50


@pytest.mark.parametrize(
    ("status", "verdict"), [((200, 400), "regressed"), ((400, 500), "regressed"), ((400, 200), "inconclusive")]
)
def test_what_another_status_means(twice, status, verdict):
    sides = [each.model_copy(deep=True) for each in twice.scenarios[0].histories.values()]
    for history, each in zip(sides, status, strict=True):
        history.turns[-1].route_answers[0].status = each
    assert compare([tuple(sides)], 128, {}).verdict == verdict


@pytest.mark.parametrize(("is_generated", "status"), [(True, "differences"), (False, "unknown")])
def test_another_reply_of_a_model_that_need_not_repeat_is_no_pass(twice, is_generated, status):
    sides = [each.model_copy(deep=True) for each in twice.scenarios[0].histories.values()]
    for history, text in zip(sides, ("one", "other"), strict=True):
        history.conditions.generated = is_generated
        history.turns[-1].route_answers[0].content["content"] = [{"type": "text", "text": text}]
    assert "routes" in [each.check for each in getattr(compare([tuple(sides)], 128, {}), status)]


@pytest.mark.quick
def test_the_samples_are_on_the_side_of_their_schema_that_they_claim():
    from jsonschema import Draft202012Validator as Validator

    for sample in schemas.SAMPLES:
        validator = Validator(schemas.holding({"v": sample.schema}), format_checker=Validator.FORMAT_CHECKER)
        judged = [validator.is_valid({"v": each}) for each in (*sample.valid, *sample.invalid)]
        assert judged == [True] * len(sample.valid) + [False] * len(sample.invalid), sample


@pytest.mark.quick
def test_a_template_cannot_reach_out_of_the_reference():
    body = {"messages": [], "chat_template_kwargs": {"case": 0, "samples": [-2]}}
    assert reference.renderings(ChatTemplate(text=expressions.template("")), body) == ["[2]", "[2]"]
    assert reference.renderings(ChatTemplate(text="{{ ''.__class__.__mro__ }}"), body) == []
