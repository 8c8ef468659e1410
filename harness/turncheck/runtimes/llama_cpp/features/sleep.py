"""An idle server unloads its model, and with it every cache, until the next request."""

from pydantic import Field

from turncheck.history import History, Request
from turncheck.runtimes.feature import Feature, Json, Keys, Pick, ServerBuild, Written, answered
from turncheck.system.strict import Strict

LONGEST_WAIT = 600


class Server(Keys):
    sleep: int | None = Field(None, ge=1, description="Idle seconds after which the server sleeps.")


class Step(Keys):
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Seconds to wait first. It may be a step by itself.")


class Sleep(Feature):
    name = "sleep and wake"
    proof = "an answer after a sleep"
    server_keys, step_keys = Server, Step
    quick = ("sleep-and-wake",)
    deep = ("sleep-gives-back",)
    words = r"sleep|destroy"
    files = ("*/server/server-queue*",)

    def server_flags(self, scenario: Written, build: ServerBuild) -> list[str]:
        seconds = Server.of(scenario.server).sleep
        return [build.flag("--sleep-idle-seconds"), str(seconds)] if seconds else []

    def shape(self, request: Request, step: Strict, scenario: Written) -> None:
        request.wait = Step.of(step).wait

    def vary(self, scenario: Json, pick: Pick) -> None:
        # Seldom, because nothing else happens meanwhile.
        if pick(False, False, False, True):
            scenario["server"]["sleep"] = 1
            pick(*scenario["steps"][1:])["wait"] = 2.5

    def ran(self, history: History) -> bool:
        return any(turn.logged("slept") for turn in answered(history))
