"""Sends a request to one of the server's other routes, and reads what comes back as plain data."""

import contextlib
import json
from typing import Any

import httpx
from httpx_sse import EventSource

from turncheck.history import FollowUp, RouteAnswer
from turncheck.http.client import Client


def send(client: Client, follow_up: FollowUp) -> RouteAnswer:
    try:
        response = client.http.request(
            "GET" if follow_up.body is None else "POST", follow_up.route, json=follow_up.body
        )
    except httpx.HTTPError:
        return RouteAnswer()
    return RouteAnswer(status=response.status_code, content=_content(response, follow_up.route))


def _content(response: httpx.Response, route: str) -> Any:
    if "text/event-stream" in response.headers.get("content-type", ""):
        return [_data(each.data) for each in EventSource(response).iter_sse() if each.data != "[DONE]"]
    if route == "/metrics" and response.is_success:
        samples = (line.rpartition(" ") for line in response.text.splitlines() if not line.startswith("#"))
        return {name: _data(value) for name, _, value in samples}
    return _data(response.text)


def _data(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
