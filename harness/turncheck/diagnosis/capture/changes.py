"""The kinds of change that a client makes between two requests."""

from dataclasses import dataclass
from enum import StrEnum

from turncheck.history.causes import Cause


class Change(StrEnum):
    """The values stand in JSON, and never change."""

    NOTHING = "nothing on the client's side"
    ANOTHER = "another conversation"
    SYSTEM = "system text"
    TOOL_ORDER = "tool order"
    TOOLS = "changed tools"
    DROPPED_REASONING = "dropped reasoning"
    REASONING = "changed reasoning"
    EDITED = "edited message"
    SHORTENED = "shortened history"
    SETTINGS = "model or template settings"
    MEDIA = "changed image"
    CALL_ID = "changed call id"
    KEY_ORDER = "order of argument keys"
    ADAPTERS = "changed adapters"
    CACHE_OFF = "cache turned off"
    SLOT = "changed slot"
    OTHER_FIELD = "another field"
    STORED_HISTORY = "history kept by the server"


# Any other change is one of the prompt.
OUTSIDE_THE_PROMPT = {
    Change.CACHE_OFF: Cause.CACHE_OFF,
    Change.ADAPTERS: Cause.ADAPTER_CHANGED,
    Change.SLOT: Cause.PINNED_SLOT,
}


@dataclass(frozen=True)
class Difference:
    cause: Change
    where: str = ""
    was: str | None = None  # the text from just before that place
    now: str | None = None
    is_certain: bool = True  # to cost the cache, with any template and server
