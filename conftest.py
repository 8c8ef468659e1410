"""pytest collects scenarios/ through turncheck's plugin. This gives them a server that should pass them all."""

import pytest

import turncheck
from harness.jobs import cases


@pytest.fixture(scope="session")
def turncheck_target(pytestconfig, turncheck_settings):
    if given := pytestconfig.getoption("turncheck_target"):
        return given
    case = cases.find("hybrid-checkpoint")
    return turncheck.build(case.file.source, case.patches, engine=turncheck_settings.engine).target
