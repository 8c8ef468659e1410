"""A feature's check that has the name of a general one becomes a part of it."""

import pytest
from support import made_up_history

from turncheck.checks import registry
from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.findings import fail
from turncheck.checks.verdict import compare

pytestmark = pytest.mark.quick


class FailsOneSide(Check):
    def judge(self, evidence):
        return fail(Code.HOLDS_MORE, "it holds more") if evidence.turn.prefilled == 501 else None


class FailsThePair(Check):
    def compare(self, pair):
        return fail(Code.HOLDS_MORE, "it holds more") if pair.after.turn.prefilled == 501 else None


@pytest.mark.parametrize("part", [FailsOneSide(), FailsThePair()], ids=["judge", "compare"])
def test_a_part_can_fail_its_check(monkeypatch, part):
    monkeypatch.setitem(registry._PARTS_OF, "memory", [part])
    comparison = compare([(made_up_history(500, 500), made_up_history(500, 501))], 128, {})
    found = [*comparison.regressed, *comparison.newly_reached]
    assert [(each.check, each.code, each.turn) for each in found] == [("memory", "holds-more", 2)]
