"""A run that a change can alter must never pass for one that does not reach it."""

import pytest

from turncheck.builds.coverage import places
from turncheck.builds.coverage.changes import ChangedFile

pytestmark = pytest.mark.quick

OLD = """\
const int LIMIT = 4;
// About f.
int f(int n) {
    start();
    if (n > LIMIT) {
        rare();
    } else {
        usual();
    }
    switch (n) {
        case 1: {
            one();
        } break;
        case 2:
            two();
    }
    for (;;) {
        break;
    }
    return n;
}
constexpr int g() {
    return 1;
}
"""
# The lines that have counters, after f(1).
COUNTS = {3: 1, 4: 1, 5: 1, 6: 0, 8: 1, 10: 1, 12: 1, 15: 0, 20: 1}


def changed(old, new, name="a.cpp"):
    assert old in OLD
    return places.of(ChangedFile(name, OLD, OLD.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "is_reached"),
    [
        ("rare();", "rarer();", False),
        ("rare();\n", "rare();\nmore();\n", False),
        ("// About f.", "// More\n// about f.", False),
        ("usual();", "other();", True),
        ("n > LIMIT", "n >= LIMIT", True),
        ("    } else {\n", "", True),
        ("    } else {\n        usual();\n", "", True),
        ("        case 2:\n", "        case 2:\n        case 3:\n", True),
        ("        break;\n    }\n    return", "        continue;\n    }\n    return", True),
    ],
)
def test_a_change_is_reached_by_entering_its_block(old, new, is_reached):
    assert any(place.is_entered(COUNTS) for place in changed(old, new).old) == is_reached


@pytest.mark.parametrize(
    ("added", "is_reached"), [("more();", False), ("catch (...) {}", True), ("else return;", True)]
)
def test_a_run_that_has_left_the_block_does_not_reach_its_later_statements(added, is_reached):
    old = "void f() {\nif (a()) {\nreturn;\n}\nrest();\n}\n"
    found = places.of(ChangedFile("a.cpp", old, old.replace("rest();", f"{added}\nrest();")))
    assert found.old[0].is_entered({1: 1, 2: 1, 3: 1, 5: 0, 6: 1}) == is_reached


def test_what_is_left_after_a_removal_need_not_run():
    """With the `else` gone, f(1) runs no line near the change, and yet does something else."""
    (place,) = changed("    } else {\n        usual();\n", "").new
    assert place.is_entered({3: 1, 4: 1, 5: 1, 6: 0})


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("LIMIT = 4", "LIMIT = 5", "a.cpp"),
        ("int f(int n)", "int f(char n)", "a.cpp"),
        ("return 1;", "return 2;", "a.cpp"),
        ("rare();\n", "rare();\n#define usual rare\n", "a.cpp"),
        ("// About f.", "/* About f.\n*/ int h();", "a.cpp"),
        ("rare();", "rarer();", "a.h"),
    ],
)
def test_a_change_that_can_take_effect_anywhere_has_no_place(old, new, name):
    assert changed(old, new, name) is None


def test_counts_follow_their_lines_back_to_the_unchanged_file():
    found = changed("        rare();\n", "        a();\n        b();\n        c();\n")
    assert found.by_old_lines({5: 1, 6: 0, 7: 0, 8: 0, 10: 7, 22: 2}) == {5: 1, 8: 7, 20: 2}


def test_the_scenario_that_runs_rare_lines_nearby_is_the_likeliest():
    scores = places.rarity(changed("start();", "begin();").old, [COUNTS, COUNTS | {6: 1}, COUNTS, {}])
    assert scores[1] > scores[0] == scores[2] > scores[3]
