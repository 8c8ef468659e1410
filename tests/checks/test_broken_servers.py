"""A double, for the failures that the real server cannot be made to show."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import turncheck

JSON, STREAM = "application/json", "text/event-stream"
CHUNK = b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'


@pytest.fixture
def answering(tmp_path):
    """Runs one turn against a server that gives those bytes, and returns its findings by check."""
    released = threading.Event()

    def run(kind, body, *, promised=None, hang=False, log=b""):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(JSON, json.dumps({"default_generation_settings": {"n_ctx": 4096}}).encode())

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                if self.path != "/v1/chat/completions":
                    self.reply(JSON, b"{}")
                    return
                with (tmp_path / "log").open("ab") as file:
                    file.write(log)
                self.reply(kind, body, promised)
                if hang:
                    released.wait()

            def reply(self, content_type, content, length=None):
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(length or len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        (tmp_path / "log").touch()
        (tmp_path / "one.yaml").write_text(f"version: 1\nstream: {kind == STREAM}\nsteps: [{{user: hi}}]")
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}"
                outcome = turncheck.run(
                    url, tmp_path / "one.yaml", timeout=2 if hang else 60, log=tmp_path / "log" if log else None
                )
            finally:
                released.set()
                server.shutdown()
        assert outcome.exit_code == 1
        return {each.check: each.message for each in outcome.findings}

    return run


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        (JSON, b'{"choices": [', "malformed"),
        (JSON, b'{"choices": "none"}', "choices is malformed"),
        (JSON, b"[" * 100_000, "malformed"),
        (JSON, b"\xff\xfe", "malformed"),
        (STREAM, CHUNK, "does not end with [DONE]"),
        (STREAM, CHUNK + b"data: {oops\n\ndata: [DONE]\n\n", "malformed"),
        (STREAM, CHUNK + b"data: [DONE]\n\n", "the finish reason is unknown: None"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_response(answering, kind, body, message):
    findings = answering(kind, body)
    assert findings.keys() - {"contract"} == {"protocol"}
    assert message in findings["protocol"]


def test_half_a_stream(answering):
    assert "broke off" in answering(STREAM, CHUNK, promised=9999)["protocol"]


def test_a_hang(answering):
    assert "hung" in answering(STREAM, CHUNK, promised=9999, hang=True)["alive"]


@pytest.mark.parametrize(
    ("kind", "body"), [(JSON, b'{"error": "boom"}'), (STREAM, CHUNK + b'data: {"error": {"message": "boom"}}\n\n')]
)
def test_an_error_with_http_200(answering, kind, body):
    assert answering(kind, body) == {"errors": 'HTTP 200: "boom"'}


def test_a_flooded_log_hides_no_finding(answering):
    slot = b"slot update_slots: id  0 | task 1 | "
    flood = (
        slot
        + b"processing task\n"
        + b"x" * 30_000_000
        + b"\n"
        + (slot + b"chatter\n") * 50_000
        + slot
        + b"stop processing\n"
    )
    assert "errors" in answering(JSON, b'{"error": "boom"}', log=flood)
