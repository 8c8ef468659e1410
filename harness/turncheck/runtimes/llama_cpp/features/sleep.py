"""An idle server unloads its model, and with it every cache, until the next request."""

from pydantic import Field

from turncheck.checks.base import Check
from turncheck.checks.codes import Code
from turncheck.checks.evidence import Evidence
from turncheck.checks.findings import PASS, Judgement, fail, unknown
from turncheck.checks.memory import MEBIBYTE
from turncheck.history import History
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written, answered
from turncheck.runtimes.log_patterns import LogPattern

LARGE_CONTEXT, GIVEN_BACK = 1 << 17, 20  # tokens and MiB; the attention model's cache of that size takes 64


class ServerKeys(Keys):
    sleep: int | None = Field(None, ge=1, description="Idle seconds after which the server sleeps.")


class GivesMemoryBack(Check):
    name = "memory"

    def judge(self, evidence: Evidence) -> Judgement | None:
        """Waking up takes memory again, unless it was never given back. Only a large cache shows that."""
        turn, conditions = evidence.turn, evidence.conditions
        if not (turn.logged("slept") and turn.request.wait and turn.answered):
            return None
        if not conditions.exact or conditions.lossy:
            return None
        if (conditions.context or 0) < LARGE_CONTEXT or conditions.needs_checkpoints is not False:
            return None
        if not (turn.resident and turn.resident_before):
            return unknown("the server's resident memory during its sleep is not known")
        if turn.resident - turn.resident_before >= GIVEN_BACK * MEBIBYTE:
            return PASS
        asleep, awake = turn.resident_before / MEBIBYTE, turn.resident / MEBIBYTE
        return fail(Code.KEPT_WHILE_ASLEEP, f"holds {asleep:.0f} MiB while it sleeps, and {awake:.0f} MiB when awake")


class Sleep(Feature):
    name = "sleep and wake"
    proof = "an answer after a sleep"
    server_keys = ServerKeys
    depends_on_timing = measures_memory = True
    checks = (GivesMemoryBack(),)
    log_patterns = (
        LogPattern(r"(?:server is )?(?:entering|exiting) sleeping state", "slept", name="slept", is_distinctive=True),
    )
    quick = ("sleep-and-wake",)
    deep = ("sleep-gives-back",)
    files = ("*/server/server-queue*",)

    def is_asked(self, scenario: Written) -> bool:
        return super().is_asked(scenario) or any(vars(step)["wait"] for step in scenario.steps)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        seconds = ServerKeys.of(scenario.server).sleep
        return [build.flag("--sleep-idle-seconds"), str(seconds)] if seconds else []

    def vary(self, scenario: Json, pick: Pick) -> None:
        # Seldom, because nothing else happens meanwhile.
        if pick(False, False, False, True):
            scenario["server"]["sleep"] = 1
            pick(*scenario["steps"][1:])["wait"] = 2.5

    def ran(self, history: History) -> bool:
        return any(turn.logged("slept") for turn in answered(history))
