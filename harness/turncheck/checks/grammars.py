"""Whether the grammar that holds the model to a format, or to a template's syntax, allows what it did."""

import json
from typing import Any

from turncheck.checks import gbnf
from turncheck.checks.codes import Code
from turncheck.checks.constraints import violates
from turncheck.checks.findings import Judgement, fail, unknown
from turncheck.checks.reply import parsed_arguments
from turncheck.system.printable import shortened

_WITNESSES_FOR_A_SCHEMA = 40


def in_answer(content: Any) -> str | None:
    """A server shows it among a request's settings. An empty one allows anything."""
    last = content[-1] if isinstance(content, list) and content else content
    shown = last.get("__verbose", last) if isinstance(last, dict) else None
    settings = shown.get("generation_settings") if isinstance(shown, dict) else None
    grammar = settings.get("grammar") if isinstance(settings, dict) else None
    return grammar if isinstance(grammar, str) else None


def what_changed(old: str, new: str, schema: Any, which: str) -> Judgement | None:
    """`schema` is that of the whole reply, if it has one. Only that can tell which grammar is right."""
    if old == new:
        return None
    if not (old and new):
        summary = f"{which}, is {'now' if new else 'no longer'} held to a grammar"
        return fail(Code.OTHER_GRAMMAR if new else Code.CONSTRAINT_BROKEN, summary)
    witnesses, is_complete = gbnf.contrast(old, new, 1 if schema is None else _WITNESSES_FOR_A_SCHEMA)
    if not witnesses:
        return None if is_complete else unknown(f"{which}, has another grammar, and no text was found that differs")
    if schema is not None and (wrong := _only_mistakes(witnesses, schema, new)):
        what = "forbids a reply that keeps" if wrong.is_lost else "allows a reply that breaks"
        return fail(Code.CONSTRAINT_BROKEN, f"{which}, now {what} its schema", excerpt=_quoted(wrong))
    return fail(Code.OTHER_GRAMMAR, f"{which}, has a grammar that allows other replies", excerpt=_quoted(witnesses[0]))


def _only_mistakes(witnesses: list[gbnf.Witness], schema: Any, new: str) -> gbnf.Witness | None:
    """The first, unless the new grammar is also seen to be right where the old was wrong."""
    if any(each.is_lost and violates(each.text, schema) for each in witnesses):
        return None
    grammar = gbnf.Grammar(new)

    def has_no_spelling(text: str) -> bool:
        value = parsed_arguments(text)
        spellings = (json.dumps(value, ensure_ascii=False, separators=each) for each in ((",", ":"), (", ", ": ")))
        return not any(map(grammar.allows, spellings))

    gained = [each for each in witnesses if not each.is_lost]
    if not all(violates(each.text, schema) for each in gained):
        return None
    return next(iter(gained), None) or next((each for each in witnesses if has_no_spelling(each.text)), None)


def _quoted(witness: gbnf.Witness) -> str:
    return f"{shortened(witness.text, 400)!r} is {'no longer' if witness.is_lost else 'now'} allowed"
