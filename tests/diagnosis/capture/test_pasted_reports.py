"""`import` on what an issue holds, and what a scenario keeps of it."""

import json

import httpx
import pytest
from support import FIXTURES, recording, serving, write

import turncheck
from turncheck.engine import replay
from turncheck.reports import causes
from turncheck.runtimes.llama_cpp.models import generated
from turncheck.scenario import files

REPORTS = FIXTURES / "reports"
BODY = {"messages": [{"role": "user", "content": 'It\'s "5 $", or\nnot.'}], "id_slot": 1}
TEXT = json.dumps(BODY)
IN_SINGLE = TEXT.replace("'", "'\\''")
IN_DOUBLE = TEXT.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$")
IN_ANSI = TEXT.replace("\\", "\\\\").replace("'", "\\'")
URL = "http://localhost:8080/v1/chat/completions"


@pytest.fixture
def imported(tmp_path):
    def run(given, **options):
        file = write(tmp_path, {"issue.md": given}) / "issue.md" if isinstance(given, str) else given
        found = turncheck.import_requests(file, out=tmp_path, **options)
        return found, files.load(found.saved[0]).scenario

    return run


@pytest.mark.quick
@pytest.mark.parametrize(
    "text",
    [
        f"$ time curl -s -X POST \\\r\n  -H 'Referer: http://a/b' \\\r\n  -d '{IN_SINGLE}' \\\r\n  {URL} | jq .timings",
        f'[BUG] It\'s slow. I ran `curl {URL} --json "{IN_DOUBLE}"`, and got:\n{{"choices": [], "prompt": "a"}}',
        f"> ```sh\n> curl '{URL}' --data-raw $'{IN_ANSI}'\n> ```",
        f'URL={URL}\nBODY=\'{IN_SINGLE}\'\nR=$(curl -sd "$BODY" "${{URL}}")',
        f"curl $HOST/v1/chat/completions -d @- <<'EOF'\n{json.dumps(BODY, indent=2)}\nEOF\n",
        f"cat > body.json << 'END'\n{TEXT}\nEND\ncurl {URL} --data-binary @body.json",
        f"Why curl -s isn't fast:\n$ echo '{IN_SINGLE}' |\n  curl {URL} -d @-",
        f'curl.exe {URL} ^\n  -d "{IN_DOUBLE}"',
        f"The body:\n\n```json\n{json.dumps(BODY, indent=2)}\n```",
    ],
)
def test_a_request_as_people_paste_it(imported, text):
    found, scenario = imported(text)
    (request,) = replay.requests_of(scenario)
    assert ({key: request.body[key] for key in BODY}, found.not_saved, found.left_out) == (BODY, [], [])


@pytest.mark.quick
def test_a_whole_report(imported, tmp_path):
    write(tmp_path, {"private.json": TEXT})
    found, scenario = imported(f"""
$ ./llama-server --version
```sh
export LLAMA_ARG_CACHE_RAM=512
./llama-server -m /home/ann/gemma-3-4b.gguf --api-key hunter2 \\
  -np 2 --mmproj /home/ann/mm.gguf --n-cpu-moe 3 > server.log 2>&1 &
sleep 30
curl localhost:8080/completion -d '{{"prompt": "Once", "cache_prompt": false, "n_keep": 4, "grammar_x": "a"}}'
curl -X POST 'localhost:8080/slots/0?action=save' -d '{{"filename": "a.bin"}}'
curl -X POST localhost:8080/slots/1?action=restore -d '{{"filename": "a.bin"}}'
curl localhost:8080/completion -d '{{"prompt": "Once upon", "lora": [{{"id": 1, "scale": 0.5}}]}}'
curl {URL} -d @{tmp_path}/private.json
curl {URL} -d '{{"messages": [...]}}'
curl localhost:8080/health
```""")
    assert (scenario.model, scenario.server.flags) == ("sliding", "--cache-ram 512 -np 2 --mmproj FILE")
    first, second = replay.requests_of(scenario)
    assert (first.api, first.body["cache_prompt"], first.body["n_keep"], first.wait) == ("completions", False, 4, 0)
    assert (second.slot_actions, second.body["lora"][1]["scale"]) == ([("save", 0), ("restore", 1)], 0.5)
    assert found.left_out == ["the server's --n-cpu-moe", "the field `grammar_x`"]
    assert ([each.split(": ")[1][:14] for each in found.not_saved], found.exit_code) == (
        ["its body is in", "not valid JSON"],
        3,
    )


@pytest.mark.quick
def test_variables_that_double_each_other_are_refused(imported):
    with pytest.raises(turncheck.BadInput, match="limit of 8 MiB"):
        imported("A=ab\n" + "A=$A$A$A$A\n" * 30)


@pytest.mark.quick
def test_images_keep_their_places_and_sameness(imported):
    def body(*urls):
        parts = [{"type": "image_url", "image_url": {"url": each}} for each in urls]
        return json.dumps({"messages": [{"role": "user", "content": [{"type": "text", "text": "See."}, *parts]}]})

    one, other = (each.images for each in replay.requests_of(imported(body("a", "b") + body("a", "c"))[1]))
    assert (len(one), one[0] == other[0], one[1] == other[1]) == (2, True, False)


@pytest.mark.quick
def test_a_foreign_entry_is_left_out_and_a_lost_request_is_named(imported):
    found, _ = imported(REPORTS / "mcp-call-between.har")
    assert (len(found.requests), found.exit_code, "entry 2" in found.left_out[0]) == (2, 0, True)
    found, _ = imported(REPORTS / "body-omitted.har")
    assert (len(found.requests), found.exit_code) == (1, 3)
    assert "entry 1: a chat request that has no body" in found.not_saved[0]
    found, _ = imported(f'{TEXT}\n{{"jsonrpc": "2.0"}}\n{{"messages": [{{"role": "wizard"}}]}}\n{TEXT}')
    assert (len(found.requests), len(found.left_out), len(found.not_saved)) == (2, 1, 1)


def test_pinned_requests_keep_their_slot(imported, prebuilt):
    (found, scenario), (_, from_curl) = (
        imported(REPORTS / "pinned-requests.jsonl"),
        imported(REPORTS / "pinned-requests-curl.txt"),
    )
    assert scenario == from_curl
    (case,) = turncheck.run(prebuilt(9222), found.saved[0], server_args="-np 2", state=False).cases
    assert [(each.check, each.turn) for each in case.findings] == [("prefill", 3)]
    assert [(each["cause"], "similarity" in each["next_step"]) for each in causes.entries_of_run(case)] == [
        ("pinned-slot", False)
    ]


def test_a_recording_keeps_the_servers_setup_and_a_replay_says_where_it_differs(unpatched, tmp_path):
    template, settings = (
        REPORTS / "thinking-off.jinja",
        "version: 1\nmodel: attention\nserver: {slots: 2}\nsteps: [{user: x}]",
    )
    with (
        serving(unpatched, tmp_path, settings, chat_template=template) as server,
        recording(server.url, tmp_path) as (address, result),
    ):
        for word in ("first ", "other ", "first "):
            body = {"messages": [{"role": "user", "content": word * 90}], "max_tokens": 1}
            httpx.post(f"{address}/v1/chat/completions", json=body, trust_env=False)
    scenario = files.load(tmp_path / "recording.yaml").scenario
    assert (scenario.model, scenario.server.slots, scenario.chat_template.strip()) == (
        "attention",
        2,
        template.read_text().strip(),
    )

    def replayed(**settings):
        (case,) = turncheck.run(unpatched, tmp_path / "recording.yaml", state=False, **settings).cases
        return [each.prefilled for each in case.scenarios[0].histories["target"].turns], causes.headlines(case)

    assert replayed() == ([each["prefilled"] for each in result["requests"]], [])
    # The template of a GGUF takes the recorded one's place.
    prefilled, lines = replayed(server_args="-np 1 --cache-ram 0", chat_template=generated.path("hybrid"))
    assert prefilled[0] != result["requests"][0]["prefilled"]
    assert lines[-1].startswith("Unlike its recording: recording, turn 3 reused 1% of its prompt, and 100% live")
