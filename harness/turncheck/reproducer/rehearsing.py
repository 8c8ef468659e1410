"""Tries the script's own checks on a run's recorded evidence, so that no reproducer is blind to its finding."""

from turncheck.checks.codes import Code
from turncheck.checks.findings import Result
from turncheck.history import History, Turn
from turncheck.reproducer.planning import Planned
from turncheck.reproducer.standalone import checks, log, playing, replies
from turncheck.reproducer.standalone.plan import Step
from turncheck.reproducer.standalone.results import BUG

# These need a second server, or evidence that the script does not gather.
_NEVER = (Code.KEEPS_GROWING, Code.HOLDS_MORE, Code.DRIFTED, Code.NO_LONGER_REACHED, Code.REFUSED_OTHERWISE)


def can_show(planned: Planned, history: History, finding: Result) -> bool:
    if finding.check == "state":  # its evidence is the cold run, which the script makes anew
        return True
    if finding.check not in checks.CHECKS or finding.code in _NEVER:
        return False
    if finding.check == "alive":
        return finding.code in (Code.CRASH, Code.HANG)
    steps = planned.plan.steps[: finding.turn]
    if steps[-1].before and None in steps[-1].before.values():
        return False
    turns = [_as_played(planned, history, step, history.turns[step.number - 1]) for step in steps]
    check = "errors" if finding.code == Code.BROKEN_OFF else finding.check
    return checks.CHECKS[check](planned.plan, turns).status == BUG


def _as_played(planned: Planned, history: History, step: Step, turn: Turn) -> playing.Turn:
    played = playing.Turn(step, step.route, planned.bodies[step.file], context=history.conditions.context)
    if said := turn.response:
        is_whole = said.ended == "whole"
        played.reply = replies.read(step.route, said.status or 0, said.body) if is_whole else replies.Reply()
        played.reply.ended, played.reply.error = said.ended, said.error
    played.overlapped, played.length = turn.overlapped, turn.length
    played.slot_action_refused, played.slot_tokens = turn.slot_action_refused, turn.slot_tokens
    played.route_answers = [(each.status, each.content) for each in turn.route_answers]
    if turn.events is not None:
        played.events = [event for each in turn.events if (event := log.event_of(each.line, each.slot))]
    has_tokens = not (step.chat_file or turn.request.images)  # the script asks for them only of plain chat
    played.tokens = (history.tokens_of(turn) or None) if has_tokens else None
    played.common = list(turn.prompt.common) if has_tokens and turn.prompt.common else [None] * (turn.number - 1)
    return played
