"""A chat template that tries each of Jinja's filters, tests, methods, operators and statements on each kind of value.

The templates in a source tree use only a part of the language, and the templates in people's models use the rest.
"""

import json
import random
import re
from collections.abc import Sequence
from typing import Any

TEMPLATE = "expressions"
VALUES: dict[str, list[Any]] = {
    "texts": ["", " Ab,c d\n\n  e ", "aXa", "é検🙂 \"'\\<"],
    "numerals": ["12", "-1.5", "x1"],
    "integers": [0, 3, -7],
    "fractions": [2.5, -0.125, 3.0],
    "lists": [[3, 1, 2, 1], [5]],
    "words": [["b", "A", "c", "a"], []],
    "records": [[{"k": "b", "n": 2, "o": {"p": 1}}, {"k": "a", "n": 0, "o": {"p": 2}}]],
    "mappings": [{"k": "é", "items": [1, None], "A": {"n": True}}, {}],
    "truths": [True, False],
    "nothing": [None],
}
_FILTERS = """
    abs capitalize default('d') default('d',true) d(1) dictsort dictsort(true) dictsort(by='value') first float
    float(2.0) format(1) indent indent(2,true) indent('>',blank=true) int int(9) int(base=16) items|list join
    join(',') join(',',attribute='k') last length count list lower map('upper')|list map('string')|list
    map(attribute='k')|list map(attribute='z',default=0)|list map(attribute='o.p')|list max min max(attribute='n')
    reject('odd')|list reject('eq','a')|list rejectattr('n')|list rejectattr('k','equalto','a')|list
    replace('a','bb') replace('','-') replace('a','',1) reverse|list round round(1) safe select|list
    select('in',[1,'a'])|list selectattr('n')|list selectattr('z','undefined')|list selectattr('n','gt',1)|list
    slice(2)|list batch(2)|list sort sort(reverse=true) sort(attribute='k') string sum sum(attribute='n') title
    tojson tojson(indent=2) tojson(sort_keys=true) tojson(separators=(',',':')) tojson(ensure_ascii=true) trim
    trim('a') truncate(9) unique|list upper wordcount escape
""".split()
_TESTS = """
    boolean callable defined divisibleby(3) eq(3) even false float ge(3) gt(0) in([3,'aXa']) integer iterable le(0)
    lower lt(3) mapping ne(3) none number odd sameas(true) sequence string true undefined upper
""".split()
_METHODS = """
    capitalize() count('a') endswith('a') endswith(('x','a')) find('X') format(1) get('k') get('z') get('z',1)
    items()|list join(['x','y']) keys()|list lower() lstrip() lstrip('aA') replace('a','b',1) rsplit(',',1) rsplit()
    rstrip() rstrip('a') split() split(',') split('a',1) split(none,1) splitlines() startswith('') startswith('a')
    strip() strip('aé') title() upper() values()|list k items o
""".split()
_EXPRESSIONS = (
    *(
        "a",
        "-a",
        "+a",
        "not a",
        "[a, (a, 1), {'k': a}]",
        "a ~ 1",
        "a + a",
        "a + 1",
        "'x' + a",
        "a - 1.5",
        "a * 2",
        "2 * a",
    ),
    *("a / 2", "a // 2", "a % 2", "1 + a * 2 - 3", "a == 3.0", "a != none", "a == a[:]", "a < 3", "a >= 'a'"),
    *(
        "'a' in a",
        "1 not in a",
        "a in [none, 3, '']",
        "a or 'o'",
        "a and 'n'",
        "1 if a else 2",
        "1 if a",
        "a is not none",
    ),
    *("a[0]", "a[-1]", "a[9]", "a.0", "a['k']", "a[1:]", "a[:-1]", "a[::-1]", "a[-2::-1]", "a[3:0:-2]", "a[-9:9:2]"),
    *("a[2:1]", "range(a)|list", "range(5, a, -2)|list", "'%s-%s' % (a, 1)", "'{}/{}'.format(a, 1)", "dict(k=a)"),
    *("'x\\n\\t\\'\\\\' \"y\" ~ a", "{1: a}[1]", "a.z is defined", "a.z|default(1)", "z ~ a", "z|length", "z|list"),
    *("z == a", "a in z", "a[z]", "z|items|list", "1.50 + a"),
)
_STATEMENTS = (
    "{% for x in a %}{{ [loop.index, loop.revindex0, loop.first, loop.last, loop.length] }}{{ x }}{% endfor %}",
    "{% for x in a if x != 1 %}{{ loop.index0 }}{{ loop.previtem }}{{ loop.nextitem }}{{ loop.last }}{% endfor %}",
    "{% for x in a %}{% if loop.first %}{% continue %}{% endif %}{{ x }}{% break %}{% endfor %}",
    "{% for x in a %}{% for y in [1, 2] %}{{ loop.index }}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for k, v in a.items() %}{{ k }}={{ v }}{% endfor %}",
    "{% for x in z %}x{% else %}none{% endfor %}",
    "{% set n = namespace(v=a) %}{% for x in [1, 2] %}{% set n.v = n.v ~ x %}{% endfor %}{{ n.v }}",
    "{% set v = a %}{% for x in [1, 2] %}{{ v }}{% set v = x %}{% endfor %}{{ v }}",
    "{% set v, w = a, 1 %}{{ w }}{{ v }}",
    "{% set v %} {{ a }} {% endset %}{{ v|length }}",
    "{% macro m(x, y=2, w=0) %}{{ x ~ y ~ w }}{% endmacro %}{{ m(a) }}{{ m(1, w=a) }}{{ m(y=a, x=0)|trim }}",
    "{% macro r(x, d) %}{{ r([x], d - 1) if d else x }}{% endmacro %}{{ r(a, 2) }}",
    "{% filter upper %}x{{ a }}{% endfilter %}",
    "{% if a %}1{% elif a is none %}2{% else %}3{% endif %}",
    " \n  {% if true %}\n x \n  {%- endif %}\n {# c #}\n{{- a -}} \n{#- c -#} {{ a }}\n\t{% if a %}\r\n{% endif -%} y",
)
_CASES = (
    *(f"{{{{ a|{each} }}}}" for each in _FILTERS),
    *(f"{{{{ a is {each} }}}}" for each in _TESTS),
    *(f"{{{{ a.{each} }}}}" for each in _METHODS),
    *(f"{{{{ {each} }}}}" for each in _EXPRESSIONS),
    *_STATEMENTS,
)


def _names(calls: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(re.split(r"\W", each)[0] for each in calls))


# These take more values from the request: `p`, `q`, and a name `f`. They are too many to exhaust, and are drawn.
_OPEN_CASES = tuple(
    f"{{{{ {each} }}}}"
    for each in (
        *(f"a {sign} p" for sign in "+ - * / // % ~ == != < <= > >= in and or".split()),
        *(f"a|{name}({given})" for name in _names(_FILTERS) for given in ("p", "p, q")),
        *(f"a.{name}({given})" for name in _names(_METHODS) for given in ("p", "p, q")),
        *(f"a is {name}(p)" for name in _names([each for each in _TESTS if "(" in each])),
        *("a[p]", "a[p:q]", "a[::p]", "a[f]", "a[f]()", "a[f](p)", "a[f](p, q)", "[a]|select(f)|list"),
        "[a]|select(f, p)|list",
    )
)
_DRAWN = 900


def template(ordinary: str) -> str:
    """One request tries one case, since an error ends the rendering. Any other request gets the `ordinary` template."""
    numbered = enumerate((*_CASES, *_OPEN_CASES))
    cases = "".join(f"{{% if case == {number} %}}{each}{{% endif %}}" for number, each in numbered)
    return f"{{% if case is defined %}}{{% for a in samples %}}[{cases}]{{% endfor %}}{{% endif %}}{ordinary}"


def scenario(kind: str) -> dict[str, Any]:
    return _asking([{"case": case, "samples": VALUES[kind]} for case in range(len(_CASES))], f"on {kind}")


def drawn(literals: Sequence[str]) -> dict[str, Any]:
    """Mostly the cases that have one of the first literals, with any values and with undefined ones."""
    words, dice = [*literals[:4]] or ["k"], random.Random(json.dumps(literals))
    values = [*(value for kind in VALUES.values() for value in kind), 1, -1, "a", "k", ","]

    def weight(case: str) -> int:
        return 30 if {*words} & {*re.findall(r"\w+|[^\w\s]+", case)} else 5 if re.search(r"\bf\b", case) else 1

    cases = dice.choices(range(len(_OPEN_CASES)), list(map(weight, _OPEN_CASES)), k=_DRAWN)
    options = [
        {"case": len(_CASES) + case, "samples": [dice.choice(values)], "f": dice.choice(words)}
        | {name: dice.choice(values) for name in "pq" if dice.random() < 0.9}
        for case in cases
    ]
    return _asking(options, "with drawn arguments")


def _asking(options: Sequence[dict[str, Any]], how: str) -> dict[str, Any]:
    bodies = [{"messages": [{"role": "user", "content": "Hi"}], "chat_template_kwargs": each} for each in options]
    return {
        "version": 1,
        "description": f"Each part of the template language, {how}.",
        "model": "attention",
        "template": TEMPLATE,
        "steps": [{"user": "Hi"}],
        "then": [{"route": "/apply-template", "status": [200, 400, 500], "body": each} for each in bodies],
    }
