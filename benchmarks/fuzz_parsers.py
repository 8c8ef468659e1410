"""Coverage-guided fuzzing of turncheck's parsers, with atheris from PyPI.

    python benchmarks/fuzz_parsers.py log|patch|scenario|requests|response CORPUS_FOLDER -max_total_time=60

Any exception but a TurncheckError is a bug. What it finds belongs in that parser's tests.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["turncheck"]):
    import turncheck
    from turncheck import apis
    from turncheck.builds import diffs, patches
    from turncheck.engine import replay
    from turncheck.history import Request
    from turncheck.http import responses
    from turncheck.http.client import Raw
    from turncheck.runtimes.flm.server import DIALECT
    from turncheck.scenario import files

ROOT = Path(__file__).resolve().parent.parent
SESSION = [each.body for each in replay.requests_of(files.find(["tool-call"])[0].scenario)]


def log(path):
    turncheck.diagnose(path, out=path.parent)


def patch(path):
    read = diffs.read(path)
    for hunk in read.hunks:
        patches.with_only(read, [hunk])


def scenario(path):
    loaded = files.load(path).scenario
    path.write_text(files.dump(loaded), encoding="utf-8")
    assert files.dump(files.load(path).scenario) == files.dump(loaded)
    for request in replay.requests_of(loaded):
        json.dumps(apis.body_of(request.api, request.body), ensure_ascii=False, allow_nan=False).encode()


def requests(path):
    for saved in turncheck.import_requests(path, out=path.parent, redact=path.stat().st_size % 2).saved:
        try:
            list(replay.requests_of(files.load(saved).scenario))
        except turncheck.TurncheckError as error:
            raise AssertionError("what was written does not load") from error


def response(path):
    data = path.read_bytes()
    for api in ("chat", "messages", "responses"):
        responses.read(
            Request(api=api, body={}), Raw(200, "text/event-stream" * (b"data:" in data), data), DIALECT
        ).model_dump_json()


def contents(pattern):
    return [each.read_bytes() for each in ROOT.glob(pattern)]


SEEDS = {
    log: [
        each[start : start + 3000]
        for each in contents("tests/fixtures/**/*.log")
        for start in range(0, min(len(each), 9000), 1500)
    ],
    patch: contents("patches/*/*.patch"),
    scenario: contents("scenarios/**/*.yaml"),
    requests: [
        json.dumps([apis.body_of(api, each) for each in SESSION]).encode() for api in ("chat", "messages", "responses")
    ],
    response: [each.partition(b"\r\n\r\n")[2] for each in contents("tests/fixtures/flm/*/*.response.http")],
}

if __name__ == "__main__":
    parser = {each.__name__: each for each in SEEDS}[sys.argv.pop(1)]
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[parser]):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)

    def one_input(data):
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(turncheck.TurncheckError):
            Path(scratch, "input").write_bytes(data)
            parser(Path(scratch, "input"))

    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
