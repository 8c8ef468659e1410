"""pytest collects scenarios/ through turncheck's plugin. This gives them a server that should pass them all."""

import os

import pytest

import turncheck
from turncheck.engine import cases

# A native server starts sooner than a container, and a script can wrap it. Tests of containers ask for them.
os.environ.setdefault("TURNCHECK_ENGINE", "native")


@pytest.fixture(scope="session")
def turncheck_target(pytestconfig, turncheck_settings):
    if given := pytestconfig.getoption("turncheck_target"):
        return given
    case = cases.find("hybrid-checkpoint")
    return turncheck.build(case.file.source, case.patches, engine=turncheck_settings.engine).target
