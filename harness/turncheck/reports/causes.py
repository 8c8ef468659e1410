"""A cause of cache misses, as every command says it."""

from collections.abc import Sequence
from typing import Any

from turncheck.history import causes
from turncheck.history.causes import MEANINGS, WHOSE, Cause

_PARTIES = {"client": "the client's", "template": "the chat template's", "server": "the server's", "nobody": "nobody's"}
_NOT_THE_SERVERS = {Cause.PREFIX_CHANGED, Cause.TEMPLATE_REWRITE, Cause.NEW_CONVERSATION, Cause.ADAPTER_CHANGED}


def whose(cause: Cause, candidates: Sequence[Cause] = ()) -> str:
    party = causes.whose(cause, candidates)
    if not candidates:
        return _PARTIES.get(party, "not known")
    if Cause.UNKNOWN in candidates:
        return f"{_PARTIES[WHOSE[cause]]}, if it is a miss at all"
    if party != "unknown":
        return f"{_PARTIES[party]}: either {', or '.join(MEANINGS[each].text for each in candidates)}"
    listed = ", or ".join(f"{MEANINGS[each].text} ({_PARTIES.get(WHOSE[each], 'not known')})" for each in candidates)
    return (
        f"not the server's: either {listed}" if set(candidates) <= _NOT_THE_SERVERS else f"not certain: either {listed}"
    )


def entry(cause: Cause, requests: int, candidates: Sequence[Cause], step: str) -> dict[str, Any]:
    """One item of `causes` in a JSON document."""
    return {
        "cause": cause,
        "requests": requests,
        "text": MEANINGS[cause].text,
        "whose": causes.whose(cause, candidates),
        "candidates": list(candidates),
        "next_step": step,
    }
