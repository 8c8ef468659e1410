"""Side questions take another HTTP library than turns do, and must reach a server in the same way."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from turncheck.http.client import Client

pytestmark = pytest.mark.quick


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"seen": [self.path, self.headers["Authorization"], body]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize(
    ("user", "path", "key"),
    [("", "", None), ("", "/a b/v1/", "key"), ("m%C3%A9:p%40ss@", "/x", None), ("me@", "", "key")],
)
def test_the_path_the_credentials_and_the_body_are_those_of_a_turn(port, user, path, key):
    client, body = Client(f"http://{user}127.0.0.1:{port}{path}", 30, key=key), {"content": 'é "😀" \\'}
    assert client.ask("/tokenize", body) == client.http.post("/tokenize", json=body).json()
