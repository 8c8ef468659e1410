"""Whether the server's other routes answer as they did before a change."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turncheck.checks import documents, grammars, noise, prompt, response
from turncheck.checks.assertions import Assertion, part
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.pairs import PairEvidence
from turncheck.checks.routes import VARYING, Routes, assertions_of, differences, each_follow_up, has_status, title
from turncheck.history import FollowUp, RouteAnswer
from turncheck.scenario.bodies import mistake_in

_OK, _SERVER_ERROR = 200, 500
_RENDERS = "/apply-template"
# These describe the build and its settings, so that their values may change.
_OF_THE_BUILD = ("/props", "/v1/models", "/metrics", "/slots", "/lora-adapters")


class ComparedRoutes(Routes):
    unexplained = frozenset({Code.OTHER_REPLY, Code.OTHER_PROMPT, Code.OTHER_GRAMMAR})
    also_waived_by = ("prompt", "answer", "response")

    def compare(self, pair: PairEvidence) -> Judgement | None:
        """Each request that was answered as expected is still answered in the same way."""
        was, now = pair.before.turn, pair.after.turn
        if not was.route_answers:
            return None
        judged = list(zip(each_follow_up(was), each_follow_up(now), strict=True))
        # One that fails on both sides would hide the others from the check of one side.
        if broken := next((new for old, new in judged if old.status == "pass" and new.status != "pass"), None):
            is_told_already = (pair.before.status("routes"), pair.after.status("routes")) == ("pass", "fail")
            return None if is_told_already else replace(broken, status="fail", code=Code.ROUTE_NOT_AS_EXPECTED)
        sides = (pair.before.history.conditions, pair.after.history.conditions)
        repeats = all(each.generated for each in sides) and noise.rounds_alike(pair)
        found = PASS
        for index in (index for index, (old, _) in enumerate(judged) if old.status == "pass"):
            if not (change := _change(pair, index)):
                continue
            is_answered = was.route_answers[index].status == now.route_answers[index].status == _OK
            if not repeats and is_answered and now.request.follow_ups[index].route != _RENDERS:
                change = unknown(f"{change.summary}, which chance may have decided", excerpt=change.excerpt)
            if change.status == "fail" and change.code not in self.unexplained:
                return change
            found = found if found.status == "fail" else change
        return found


def _change(pair: PairEvidence, index: int) -> Judgement | None:
    asked, which = pair.after.turn.request.follow_ups[index], title(pair.after.turn, index)
    old, new = pair.before.turn.route_answers[index], pair.after.turn.route_answers[index]
    if old == new:
        return None
    body = asked.body if isinstance(asked.body, dict) else {}
    if old.status != new.status:
        return _other_status(asked, old, new, which, index)
    if old.status != _OK:
        return None
    of_grammar = _other_grammar(asked, old, new, which)
    found = _differences(old.content, new.content, is_stream=bool(body.get("stream")))
    first = documents.gravest([each for each in found if each.is_loss or asked.route not in _OF_THE_BUILD])
    if not first or (of_grammar and of_grammar.code is Code.CONSTRAINT_BROKEN):
        return of_grammar
    assertions = assertions_of(index, _OK, differences(old.content, new.content, VARYING))
    quoted = f"{documents.path(('answer', *first.keys))} {first.what}: {first.values}"
    if first.is_loss:
        return fail(Code.PART_GONE, f"{which}, is answered otherwise", excerpt=quoted, assertions=assertions)
    if keys := _ignored_keys(pair, index):
        summary = f"{which}, is now answered as if it lacked a part of its body"
        return fail(Code.FIELD_IGNORED, summary, excerpt=f"{keys}; {quoted}", assertions=assertions)
    if asked.route == _RENDERS and not mistake_in(body, "chat"):
        was, now = (str(each.content.get("prompt")) for each in (old, new))
        as_before = Assertion(part("then", index, "body", "prompt"), "==", was)
        return replace(
            prompt.what_changed(pair, body, was, now, f"{which}, gives another prompt"), assertions=[as_before]
        )
    return fail(Code.OTHER_REPLY, f"{which}, is answered otherwise", excerpt=quoted, assertions=assertions)


def _other_grammar(asked: FollowUp, old: RouteAnswer, new: RouteAnswer, which: str) -> Judgement | None:
    was, now = grammars.in_answer(old.content), grammars.in_answer(new.content)
    if was is None or now is None or not isinstance(asked.body, dict):
        return None
    # In a chat, the template's syntax stands around what the schema describes.
    return grammars.what_changed(was, now, None if "messages" in asked.body else asked.body.get("json_schema"), which)


def _other_status(asked: FollowUp, old: RouteAnswer, new: RouteAnswer, which: str, index: int) -> Judgement | None:
    assert old.status
    assert new.status
    rendered = asked.body if asked.route == _RENDERS and new.status == _OK else None
    is_chat = isinstance(rendered, dict) and not mistake_in(rendered, "chat")
    # To answer is worse than to refuse only where a scenario likes that least.
    may_be_worse = new.status != _OK or asked.status[-1] == _OK
    if may_be_worse and asked.status.index(new.status) > asked.status.index(old.status):
        code = Code.NO_LONGER_ANSWERED if old.status == _OK else Code.REFUSED_OTHERWISE
    elif is_chat and isinstance(rendered, dict) and prompt.is_dropped(rendered, str(new.content.get("prompt"))):
        code, which = Code.TEXT_LOST, f"{which}, whose last message is not in the prompt"
    elif old.status < _SERVER_ERROR or _OK == new.status != asked.status[0]:
        code = Code.OTHER_REPLY
    else:
        return None
    summary = f"{which}, got HTTP {new.status}, and got {old.status}"
    return fail(code, summary, excerpt=documents.shown(new.content), assertions=[has_status(index, [old.status])])


def _differences(was: Any, now: Any, *, is_stream: bool) -> Iterator[documents.Difference]:
    comparer = documents.Comparer(documents.WORK | documents.OF_THE_PARSER)
    if is_stream and isinstance(was, list) and isinstance(now, list):
        return response.of_parsed_streams(was, now, comparer)
    return comparer.differences(was, now)


def _ignored_keys(pair: PairEvidence, index: int) -> str | None:
    """Those that it has beyond another request, whose answer it now gets."""
    asked, was, now = pair.after.turn.request.follow_ups, pair.before.turn.route_answers, pair.after.turn.route_answers
    body = asked[index].body
    for plain, old, new in zip(asked, was, now, strict=False):
        if not (plain.route == asked[index].route and isinstance(body, dict) and isinstance(plain.body, dict)):
            continue
        is_a_part = not any(differences(plain.body, body))
        has_its_answer = is_a_part and _alike(old.content, new.content) and _alike(new.content, now[index].content)
        if has_its_answer and not _alike(old.content, was[index].content):
            return ", ".join(key for key in body if body[key] != plain.body.get(key))
    return None


def _alike(one: Any, other: Any) -> bool:
    ignored = VARYING | documents.WORK
    return not any(itertools.chain(differences(one, other, ignored), differences(other, one, ignored)))
