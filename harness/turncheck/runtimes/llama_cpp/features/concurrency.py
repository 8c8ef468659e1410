"""Requests that the server works on at the same time. `concurrent` and `arrives` are part of a conversation's shape."""

from turncheck.checks.base import Check
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, unknown
from turncheck.history import History
from turncheck.history.arrivals import PREFILL_ENDED
from turncheck.runtimes.feature import Feature, Json, Pick, ServerBuild, Written, answered
from turncheck.runtimes.log_patterns import LogPattern

# Long enough for a request to arrive in, on a busy machine.
_LONG_PROMPT, _LONG_REPLY = 2400, 200


class Concurrency(Feature):
    name = "concurrent requests"
    needs_own_server = False
    log_patterns = (LogPattern(r"init sampler, took", PREFILL_ENDED),)
    quick = ("together",)
    deep = ("together@sliding", "together@recurrent", "together@attention", "queued")
    files = ("*/server/server-queue*", "src/llama-batch*", "src/llama-kv-*", "src/llama-memory*")

    def is_asked(self, scenario: Written) -> bool:
        return any(vars(step)["concurrent"] for step in scenario.steps)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        return ["--metrics"]  # only they show a request that waits for a slot

    def ran(self, history: History) -> bool:
        return any(turn.overlapped for turn in answered(history))


class OnTime(Check):
    name = "expected"

    def judge(self, evidence: Evidence) -> Judgement | None:
        turn = evidence.turn
        if (moment := turn.request.arrives) is None:
            return None
        if not turn.missed_its_moment:
            return PASS
        when = "during the prefill" if moment == "prefill" else f"between token {moment:,} and the end"
        return unknown(f"nothing shows that it arrived {when} of turn {turn.number - 1}")


class Arrivals(Feature):
    name = "requests that arrive during another"
    depends_on_timing = True
    checks = (OnTime(),)
    quick = (
        *("arrival-slot-choice", "arrival-from-ram", "arrival-queued"),
        *("arrival-in-prefill", "arrival-slot-actions", "arrival-hang-up"),
    )
    deep = (
        *("arrival-slot-choice@attention", "arrival-from-ram@sliding", "arrival-queued@sliding"),
        *("arrival-in-prefill@hybrid", "arrival-slot-actions@attention", "arrival-hang-up@hybrid"),
    )
    files = ("*/server/server-queue*", "*/server/server-slot*", "src/llama-batch*")

    def is_asked(self, scenario: Written) -> bool:
        return any(vars(step)["arrives"] is not None for step in scenario.steps)

    server_flags = Concurrency.server_flags

    def vary(self, scenario: Json, pick: Pick) -> None:
        """Chats come back while another is at work, and then each goes on alone, which shows what it lost."""
        scenario |= {"long_replies": True, "preserve_thinking": True}
        slots = scenario["server"].setdefault("slots", pick(2, 1, 2, 3))
        chats = [f"arrival-{number}" for number in range(pick(2, 2, 3))]
        shared = {"filler": pick(0, 0, 400), "seed": 200}
        steps: list[Json] = [{"chat": chat, "user": [shared, {"filler": 250}]} for chat in chats]
        scenario["steps"] += [*steps, *_overlapping(chats, slots, pick)]
        scenario["steps"] += [{"chat": chat, "user": {"filler": 20}} for chat in chats]

    def ran(self, history: History) -> bool:
        return any(turn.request.arrives is not None and not turn.missed_its_moment for turn in history.turns)


def _overlapping(chats: list[str], slots: int, pick: Pick) -> list[Json]:
    steps: list[Json] = []
    actions = [None, None, None, "save", "erase"]
    for chat in chats:
        step: Json = {"chat": chat, "user": {"filler": 40}, "id_slot": pick(None, None, *range(slots))}
        if steps:
            before = steps[-1]
            step |= {"arrives": pick(1, 5, 40, "prefill"), "slot": pick(*actions)}
            actions += ["restore"] * 3 if step["slot"] == "save" else []
            if step["arrives"] == "prefill":
                before["user"] = {"filler": _LONG_PROMPT}
            else:
                before["max_tokens"] = _LONG_REPLY
        steps.append(step)
    if pick(False, False, True):
        pick(*steps).update(disconnect="generation", max_tokens=_LONG_REPLY)
    return steps
