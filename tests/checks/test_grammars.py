"""Two grammars are compared by the texts that they allow."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turncheck.checks import gbnf, grammars

pytestmark = pytest.mark.quick

# Each is an expression in GBNF, and the same as a regular one.
EXPRESSIONS = st.recursive(
    st.sampled_from([('"a"', "a"), ('"ab"', "(?:ab)"), ("[a-b]", "[ab]"), (r"[^\x61]", "[^a]"), (".", ".")]),
    lambda inner: st.one_of(
        st.tuples(inner, inner, st.sampled_from(["|", ""])).map(
            lambda it: (f"({it[0][0]} {it[2]} {it[1][0]})", f"(?:{it[0][1]}{it[2]}{it[1][1]})")
        ),
        st.tuples(inner, st.sampled_from(["?", "*", "+", "{2}", "{1,2}", "{2,}"])).map(
            lambda it: (f"({it[0][0]}{it[1]})", f"(?:{it[0][1]}{it[1]})")
        ),
    ),
    max_leaves=3,
)
TEXTS = ["".join(each) for length in range(5) for each in itertools.product("abc", repeat=length)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(EXPRESSIONS, EXPRESSIONS)
def test_the_search_agrees_with_regular_expressions(old, new):
    witnesses, is_complete = gbnf.contrast(f"root ::= {old[0]}", f"root ::= {new[0]}", 5)

    def allowed(text):
        return tuple(bool(re.fullmatch(each[1], text, re.S)) for each in (old, new))

    assert [allowed(each.text) for each in witnesses] == [(each.is_lost, not each.is_lost) for each in witnesses]
    assert witnesses or not is_complete or all(len(set(allowed(each))) == 1 for each in TEXTS)


NESTED = 'root ::= value " " value " " value {}\nvalue ::= [0-9]{{1,9}} | "[" value ("," value)* "]"'
SHORT = {"type": "string", "maxLength": 2}


def strings(times, space=""):
    return rf'root ::= "\"" [a-z]{{{times}}} "\"" {space}'


@pytest.mark.parametrize(
    ("old", "new", "schema", "found"),
    [
        (NESTED.format(""), NESTED.format("").replace("value", "item"), None, None),
        ('root ::= "a"+', 'root ::= "a" | "a" root', None, None),
        (NESTED.format('"end"'), NESTED.format('"End"'), None, "other-grammar"),
        ("root ::= <[1-3]> !<[2]>", "root ::= <[1,3]> !<[2]>", None, "other-grammar"),
        (NESTED.format(""), NESTED.format("").replace('"," value', '"," (value)'), None, "unknown"),
        ('root ::= "a"', "root ::= root missing <name>", None, "unknown"),
        ('root ::= "a"', "", None, "constraint-broken"),
        (strings("0,2"), strings("0,3"), SHORT, "constraint-broken"),
        (strings("0,2"), strings("0,1"), SHORT, "constraint-broken"),
        (strings("0,3"), strings("0,2"), SHORT, "other-grammar"),
        (strings("0,1"), strings("0,2"), SHORT, "other-grammar"),
        (strings("0,2", '" "?'), strings("0,2"), SHORT, "other-grammar"),
    ],
)
def test_only_a_schema_tells_which_grammar_is_wrong(old, new, schema, found):
    judged = grammars.what_changed(old, new, schema, "a request")
    assert (judged and (judged.code or judged.status)) == found
