"""Plays a plan and judges it. The script and the test share this."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from . import checks, state
from .plan import CannotTell, Plan
from .playing import CHAT, SLOT_FOLDER, Player, Turn
from .results import BUG, OK, SKIPPED, UNKNOWN, Result
from .server import Flags, Server, Start

ATTEMPTS = 5  # where timing decides the order of events, one good run shows little
Judged = list[tuple[Turn, dict[str, Result]]]


def carry_out(plan: Plan, folder: Path, work: Path, start: Start, say: Callable[[str], None]) -> Judged:
    """`work` is an empty folder for the servers to run in. It gets their logs, and the bodies as they were sent."""
    shutil.copytree(folder / "models", work / "models")
    for _ in range(ATTEMPTS if plan.depends_on_timing else 1):
        judged = _attempt(plan, folder, work, start)
        if failures(judged, BUG):
            break
    for turn, results in judged:
        (work / f"sent-{turn.step.number:02}.json").write_text(json.dumps(turn.body, indent=1))
        say(_heading(turn))
        for name, result in results.items():
            if result.status != OK or plan.is_of_a_finding or name in ("state", "prefill"):
                say(f"  {result.status:7} {name}: {result.message}")
                for line in result.log:
                    say(f"          log: {line}")
    if len(judged) < len(plan.steps) and not failures(judged, BUG, UNKNOWN):
        raise CannotTell(f"the server was gone before turn {len(judged) + 1}")
    return judged


def failures(judged: Judged, *statuses: str) -> list[str]:
    return [
        f"turn {turn.step.number}, {name}: {result.message}"
        for turn, results in judged
        for name, result in results.items()
        if result.status in statuses
    ]


def _attempt(plan: Plan, folder: Path, work: Path, start: Start) -> Judged:
    def play(name: str, *, over_chat: bool) -> list[Turn]:
        shutil.rmtree(work / SLOT_FOLDER, ignore_errors=True)
        (work / SLOT_FOLDER).mkdir()
        with start(plan.flags, work / f"{name}.log") as server:
            return Player(plan, folder, server, over_chat=over_chat).play()

    turns = rated = play("server", over_chat=False)
    if any(step.chat_file and "state" in step.checks for step in plan.steps):
        rated = play("over-chat", over_chat=True)  # the other APIs give no probabilities
    with contextlib.ExitStack() as stack:
        running: dict[str, Server] = {}

        def cold_server(name: str, flags: Flags) -> Server:
            if name not in running:
                running[name] = stack.enter_context(start(flags, work / f"{name}.log"))
            return running[name]

        def check_state(count: int) -> Result:
            if len(rated) < count:
                return Result(UNKNOWN, "over the chat API, the server was gone before this turn")
            return state.check(plan, rated[:count], cold_server)

        judged = [(turn, judge(plan, turns[:count], check_state)) for count, turn in enumerate(turns, 1)]
        if failures(judged, BUG) and not plan.is_of_a_finding and not any(each.reply.first.tokens for each in turns):
            _require_an_answer(cold_server("cold", plan.flags))
        return judged


def judge(plan: Plan, turns: Sequence[Turn], check_state: Callable[[int], Result]) -> dict[str, Result]:
    """Judges the last of `turns`. A failure of another kind than the plan names hides the evidence."""
    turn, wanted, results = turns[-1], turns[-1].step.checks, dict[str, Result]()
    # A response that breaks off is a fault of the protocol, and a turn that does not answer may do so in any way.
    excused = {"answered", "protocol"} if turn.reply.ended == "cut" and not turn.death else {"answered"}
    for name in ("alive", "errors"):
        result = checks.CHECKS[name](plan, turns)
        if result.status == BUG and name not in wanted and not excused.intersection(wanted):
            return {name: result._replace(status=UNKNOWN)}
        if result.status != OK:
            return {name: result}
        if name in wanted:
            results[name] = result
    if turn.slot_action_refused and "answered" not in wanted:
        results["slot"] = Result(UNKNOWN, f"the server refused to {turn.step.slot_action} its slot")
    others = [name for name in wanted if name not in results]
    if not turn.reply.answered:
        if plan.is_of_a_finding and turn.reply.ended == "whole" and not (turn.step.expectation or {}).get("refused"):
            results.update(dict.fromkeys(others, Result(UNKNOWN, f"the request was refused: {turn.reply.error}")))
        return results
    if doubt := _why_it_is_no_evidence(plan, turn):
        results["evidence"] = Result(UNKNOWN, doubt)
    for name in others:
        result = check_state(len(turns)) if name == "state" else checks.CHECKS[name](plan, turns)
        is_undecided = result.status == SKIPPED and (plan.is_of_a_finding or name == "state")
        results[name] = result._replace(status=UNKNOWN) if is_undecided else result
    return results


def _why_it_is_no_evidence(plan: Plan, turn: Turn) -> str | None:
    if not turn.reply.choices or turn.reply.prompt is None:
        return "the response has no reply, or no count of the prompt's tokens"
    if turn.reply.prompt != turn.length:
        return f"the response counts {turn.reply.prompt} tokens of prompt, and the tokenizer {turn.length or 'none'}"
    # Builds differ a little in what they add to a prompt. One that drops a part of it plays another conversation.
    if (planned := turn.planned_length) and abs(turn.reply.prompt - planned) > 8 + planned // 10:
        return f"the prompt has {turn.reply.prompt} tokens, and should have about {planned}"
    return None


def _require_an_answer(server: Server) -> None:
    """A server that fails every request shows nothing about these."""
    reply = server.send(CHAT, {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1})
    if not (reply.answered and reply.prompt and reply.first.finish_reason):
        raise CannotTell(f"the server does not answer even a plain request: {reply.error or 'its reply is empty'}")


def _heading(turn: Turn) -> str:
    step, reply = turn.step, turn.reply
    action = f"slot {step.slot_action}, then " if step.slot_action else ""
    outcome = f"HTTP {reply.status}" if reply.ended == "whole" else "hung up" if step.hang_up else "no response"
    if reply.answered:
        outcome += f", {reply.prefilled} tokens prefilled, {reply.cached} cached, reply {reply.first.content[:40]!r}"
    return f"turn {step.number}: {action}POST {turn.route} {step.file} -> {outcome}"
