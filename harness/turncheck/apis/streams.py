"""Server-sent events."""

from typing import NamedTuple

import httpx
from httpx_sse import EventSource

CONTENT_TYPE = "text/event-stream"
DONE = "[DONE]"


class StreamEvent(NamedTuple):
    name: str
    data: str


def events(body: str) -> list[StreamEvent]:
    whole = httpx.Response(200, headers={"content-type": CONTENT_TYPE}, text=body)
    return [StreamEvent(each.event, each.data) for each in EventSource(whole).iter_sse() if each.data]
