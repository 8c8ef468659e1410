"""Finds the lines of a template that wrote a place in a prompt. It only parses, since a template is anyone's code."""

import re
from collections.abc import Iterator

import jinja2
from jinja2 import nodes

from turncheck.runtimes.templates import Line
from turncheck.system.printable import shortened

_TRAINING_TAG = re.compile(r"\{%[-+]?\s*(end)?generation\s*[-+]?%\}")  # Transformers' own addition to Jinja
_OF_A_POSITION = re.compile(r"loop|index|idx|last|add_generation_prompt")
_WIDEST = 200


def parsed(source: str) -> nodes.Template | None:
    """None where the server's Jinja accepts more than Python's."""
    environment = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"], trim_blocks=True, lstrip_blocks=True)
    try:
        return environment.parse(_TRAINING_TAG.sub("", source))
    except (jinja2.TemplateSyntaxError, RecursionError):
        return None


def writing(source: str, prompt: str, at: int, *, opens_a_reply: bool) -> list[Line]:
    """The line whose text stands at that character, after the conditions on a message's position that guard it."""
    tree, best, most = parsed(source), list[int](), (False, 0)
    for text, line, guards in _literals(tree, ()) if tree else ():
        if text in prompt[max(0, at - len(text) + 1) : at + len(text)] and text.strip():
            names = [" ".join(_names(each.test)) for each in guards]
            rank = any("add_generation_prompt" in each for each in names) == opens_a_reply, len(text)
            if rank > most:
                guarding = [each.lineno for each, own in zip(guards, names, strict=True) if _OF_A_POSITION.search(own)]
                best, most = [*guarding[-2:], line], rank
    lines = source.splitlines()
    return [
        Line(each, shortened(lines[each - 1].strip(), _WIDEST)) for each in dict.fromkeys(best) if each <= len(lines)
    ]


def _literals(node: nodes.Node, guards: tuple[nodes.If, ...]) -> Iterator[tuple[str, int, tuple[nodes.If, ...]]]:
    if isinstance(node, nodes.TemplateData):
        yield node.data, node.lineno, guards
    elif isinstance(node, nodes.Const) and isinstance(node.value, str):
        yield node.value, node.lineno, guards
    for child in node.iter_child_nodes(exclude=("test", "args")):  # those are compared, and not written
        yield from _literals(child, (*guards, node) if isinstance(node, nodes.If) else guards)


def _names(test: nodes.Node) -> Iterator[str]:
    for each in (test, *test.find_all((nodes.Name, nodes.Getattr))):
        yield getattr(each, "name", None) or getattr(each, "attr", "")
