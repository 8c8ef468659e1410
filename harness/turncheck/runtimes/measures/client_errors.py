"""What the official packages' stream helpers raise at a turn's answers. None if a package is not installed."""

from importlib import import_module, util
from typing import Any

HELPERS: dict[str, Any] = {
    "/v1/chat/completions": lambda client: client.chat.completions.stream(model="m", messages=[]),
    "/v1/responses": lambda client: client.responses.stream(model="m", input="m"),
    "/v1/messages": lambda client: client.messages.stream(model="m", messages=[], max_tokens=1),
}


def measure(answers: list[tuple[str, str]]) -> Any:
    errors = []
    for route, text in (each for each in answers if each[0] in HELPERS and each[1].startswith(("data:", "event:"))):
        if not util.find_spec(name := "anthropic" if route == "/v1/messages" else "openai"):
            return None
        package = import_module(name)
        http = import_module(package.DefaultHttpxClient.__base__.__module__)  # httpx, or its successor
        replay = http.MockTransport(lambda _, response=http.Response(200, text=text): response)  # noqa: B008
        client = package.Client(api_key="none", http_client=http.Client(transport=replay))
        try:
            with HELPERS[route](client) as stream:
                stream.get_final_message() if name == "anthropic" else stream.until_done()
        except Exception as error:
            errors.append(f"{name}: {error!r}")
    return errors
