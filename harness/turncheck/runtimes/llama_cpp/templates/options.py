"""The options that a template reads from `chat_template_kwargs`, and the values worth trying."""

import json
import re
from collections.abc import Iterator

import jinja2
from jinja2 import nodes

from turncheck.runtimes.templates import Option

MAX_OPTIONS = 120
# The server or Jinja supplies these.
_SUPPLIED = frozenset(
    "messages tools documents bos_token eos_token add_generation_prompt raise_exception strftime_now namespace "
    "range dict loop caller varargs kwargs".split()
)
# Newer servers translate this one into whatever the template calls it.
_SERVERS_OWN = "preserve_reasoning"
_LIKELY = re.compile("preserv|keep|clear|drop|trunc|strip|histor|past", re.IGNORECASE)
_TRAINING_TAG = re.compile(r"\{%[-+]?\s*(end)?generation\s*[-+]?%\}")  # Transformers' own addition to Jinja


def worth_trying(source: str) -> list[Option]:
    """The likeliest first."""
    try:
        tree = jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(_TRAINING_TAG.sub("", source))
        names = sorted(_inputs(tree), key=lambda name: (not _LIKELY.search(name), name))
        found: list[Option] = [{name: value} for name in names for value in _values(tree, name)]
    except (jinja2.TemplateSyntaxError, RecursionError):  # the server's Jinja accepts more than Python's
        found = [{name: value} for name in _likely_words(source) for value in (True, False)]
    return [*found[:MAX_OPTIONS], {_SERVERS_OWN: True}]


def as_flag(option: Option) -> str:
    """How llama-server takes it for every request."""
    return f"--chat-template-kwargs '{json.dumps(option)}'"


def _inputs(tree: nodes.Template) -> set[str]:
    """Names that are read and never set, or whose absence the template provides for."""
    names = list(tree.find_all(nodes.Name))
    read = {each.name for each in names if each.ctx == "load"}
    own = {each.name for each in names if each.ctx != "load"} | {each.name for each in tree.find_all(nodes.Macro)}
    guards = [each for each in tree.find_all(nodes.Test) if each.name in ("defined", "undefined", "none")]
    defaults = [each for each in tree.find_all(nodes.Filter) if each.name in ("default", "d")]
    optional = {each.node.name for each in (*guards, *defaults) if isinstance(each.node, nodes.Name)}
    return ((read - own) | optional) - _SUPPLIED


def _values(tree: nodes.Template, name: str) -> Iterator[bool | str]:
    yield from (True, False)
    compared = [each for each in tree.find_all(nodes.Compare) if getattr(each.expr, "name", None) == name]
    constants = [constant.value for each in compared for constant in each.find_all(nodes.Const)]
    yield from dict.fromkeys(each for each in constants if isinstance(each, str))


def _likely_words(source: str) -> list[str]:
    return sorted({word for word in re.findall(r"[A-Za-z_]\w*", source) if _LIKELY.search(word)})
