from turncheck.checks import routes
from turncheck.checks.codes import Code
from turncheck.checks.findings import PASS, Judgement, fail
from turncheck.checks.pair.evidence import PairEvidence

# These describe the build and its settings, so that only what a scenario expects of them is judged.
_OF_THE_BUILD = ("/props", "/v1/models", "/metrics", "/slots", "/lora-adapters")


def check(pair: PairEvidence) -> Judgement | None:
    """Each request that follows the conversation, and was answered as expected, is still answered in the same way."""
    was, now = pair.before.turn, pair.after.turn
    if not was.route_answers:
        return None
    judged = list(zip(routes.each_follow_up(was), routes.each_follow_up(now), strict=True))
    # One that fails on both sides would hide the others from the check of one side.
    if broken := next((new for old, new in judged if old.status == "pass" and new.status != "pass"), None):
        is_told_already = (pair.before.status("routes"), pair.after.status("routes")) == ("pass", "fail")
        return None if is_told_already else fail(Code.ROUTE_NOT_AS_EXPECTED, broken.message)
    if not (pair.before.history.conditions.exact and pair.after.history.conditions.exact and pair.same_prompt):
        return PASS
    for index, (old, new) in enumerate(zip(was.route_answers, now.route_answers, strict=False)):
        asked = was.request.follow_ups[index]
        if judged[index][0].status != "pass" or asked.route in _OF_THE_BUILD or old.status != 200:
            continue
        if difference := next(routes.differences(old.content, new.content, routes.VARYING), None):
            return fail(Code.OTHER_REPLY, f"{routes.title(now, index)}, is answered otherwise: {difference}")
    return PASS
