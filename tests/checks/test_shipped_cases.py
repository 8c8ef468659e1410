"""The cases that mend the newest source. They share one build here; `turncheck verify --all` judges each alone."""

import pytest
from support import RECENT

import turncheck
from turncheck.engine import cases

MENDING = [case for case in cases.all_shipped() if (case.file.source or "").startswith(RECENT)]


@pytest.mark.slow
def test_together_they_fix_what_each_must_fix():
    must_fix = {(name, check) for case in MENDING for name, checks in case.file.must_fix.items() for check in checks}
    (judged,) = turncheck.verify(
        source=MENDING[0].file.source,
        patches=[patch for case in MENDING for patch in case.patches],
        scenarios=sorted({case.located(name) for case in MENDING for name in case.file.must_fix}),
    ).cases
    assert judged.verdict == "fixed"
    assert {(each.scenario, each.check) for each in judged.comparison.fixed} >= must_fix
    assert judged.coverage.ran > 0.8 * judged.coverage.changed
