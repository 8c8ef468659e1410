"""A second llama-server as the cold one."""

import contextlib

import pytest
from support import serving

import turncheck

SETTINGS = "version: 1\nmodel: {}\nsteps: [{{user: Hi}}]\n"


@pytest.fixture
def serve(unpatched, tmp_path):
    def start(name, family, *flags):
        return stack.enter_context(serving(unpatched, tmp_path / name, SETTINGS.format(family), server_args=flags)).url

    with contextlib.ExitStack() as stack:
        for name in ("warm", "cold"):
            (tmp_path / name).mkdir()
        yield start


@pytest.mark.parametrize("runtime", ["llama.cpp", "openai"])
def test_a_healthy_pair_agrees(serve, runtime):
    warm, cold = serve("warm", "attention"), serve("cold", "attention", "--no-cache-prompt")
    (case,) = turncheck.run(warm, "short-chat", runtime=runtime, cold=cold).cases
    assert [each.status for each in case.results if each.check == "state"] == ["pass"] * 3


@pytest.mark.parametrize(
    ("cold", "reason"),
    [(["attention"], "reused cached tokens"), (["sliding", "--no-cache-prompt"], "give both the same model")],
)
def test_a_server_that_is_no_cold_twin_is_refused(serve, cold, reason):
    outcome = turncheck.run(serve("warm", "attention"), "short-chat", cold=serve("cold", *cold))
    assert (outcome.exit_code, outcome.findings, reason in outcome.cases[0].doubts[0]) == (3, [], True)


WARM, COLD = "http://127.0.0.1:1", "http://127.0.0.1:2"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: turncheck.run("sh", cold=COLD), "only with a URL"),
        (lambda: turncheck.run(WARM, cold=WARM), "a second one"),
        (lambda: turncheck.run(WARM, cold="ftp://127.0.0.1"), "expected http"),
        (lambda: turncheck.fuzz(WARM, cold=COLD, state=False), "--no-state"),
        (lambda: turncheck.verify(before=WARM, after=WARM, after_cold=COLD), "go together"),
        (lambda: turncheck.verify(before_cold=COLD, after_cold=COLD), "go together"),
    ],
)
def test_a_cold_server_that_cannot_be_used(call, reason):
    with pytest.raises(turncheck.BadInput, match=reason):
        call()
