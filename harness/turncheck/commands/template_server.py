"""Reaches the running server that `record`, `import` and `diagnose` ask about its template."""

import os

from turncheck.errors import BadInput, BrokenEnvironment
from turncheck.http.client import KEY_VARIABLE, Client
from turncheck.runtimes.target import Target, is_url
from turncheck.system.printable import without_credentials

_PATIENCE = 30  # seconds


def client(url: str, key: str = "") -> Client:
    return Client(url, _PATIENCE, key=key or os.environ.get(KEY_VARIABLE))


def llama_server(url: str) -> Client:
    """For `--server`."""
    if not is_url(url):
        raise BadInput(f"--server {url}: expected the server's address, such as http://127.0.0.1:8080")
    found = client(Target.parse(url).value)
    if not found.ask("/props"):
        hint = f"; put its key in {KEY_VARIABLE}" if found.was_denied else ""
        raise BrokenEnvironment(f"--server: no llama-server answers at {without_credentials(found.url)}/props{hint}")
    return found
