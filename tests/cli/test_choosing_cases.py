import shutil

import pytest
from support import ROOT

from turncheck.commands import verify
from turncheck.engine import cases
from turncheck.errors import BadInput
from turncheck.settings import Settings

pytestmark = pytest.mark.quick


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """The FLM cases that a `verify` takes up, with one more case shipped. Without a source, none of them builds."""
    patches = shutil.copytree(ROOT / "patches", tmp_path / "patches")
    shutil.copytree(patches / "restore-failure", patches / "added-later")
    monkeypatch.setattr(cases, "shipped", lambda name: patches)

    def names(**change):
        outcome = verify.verify(verify.Change(**change), Settings(runtime="flm", out=tmp_path / "run"))
        return [case.name for case in outcome.cases]

    return names


def test_a_case_added_later_does_not_join_the_default(chosen):
    assert chosen() == ["restore-failure", "restore-failure-as-reported"]


def test_all_takes_every_case_and_a_name_takes_one(chosen):
    assert {"added-later", "restore-failure"} <= set(chosen(all_cases=True))
    assert chosen(cases=["added-later"]) == ["added-later"]


@pytest.mark.parametrize("change", [{"cases": ["added-later"]}, {"pr": 1}, {"before": "sh", "after": "sh"}], ids=str)
def test_all_goes_with_no_other_choice(chosen, change):
    with pytest.raises(BadInput, match="--all judges every shipped case"):
        chosen(all_cases=True, **change)
