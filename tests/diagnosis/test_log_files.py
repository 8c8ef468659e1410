"""`diagnose` on logs as people paste them. None of this needs a server."""

import gzip
import json
import re
import textwrap
from dataclasses import replace

import pytest
from support import FIXTURES, write

import turncheck
from turncheck.diagnosis import log_file
from turncheck.history.causes import Cause
from turncheck.reports import diagnosis

pytestmark = pytest.mark.quick
LOGS = FIXTURES / "logs"


@pytest.fixture
def diagnose(tmp_path):
    return lambda text: turncheck.diagnose(write(tmp_path, {"server.log": text}) / "server.log", out=tmp_path)


def text_of(name):
    return (LOGS / name).read_text()


def causes(found):
    return [each.cause for each in found.requests]


def failures(found):
    return [(each.check, each.turn) for each in found.findings]


def shown(found):
    return [text for text, _ in diagnosis.lines(found)]


def without(text, *words):
    return "".join(line for line in text.splitlines(keepends=True) if not any(each in line for each in words))


FAILED_RESTORE = (1, [None, "failed-restore"], [("prefill", 2)], 1200)
REPROCESSED = (1, [None, "no-early-checkpoint"], [("prefill", 2)], 7998)
# The exit code, each request's cause, the findings, and the tokens lost.
EXPECTED = {
    "four-slots-changing-prefix.log": (0, [None, *["prefix-changed"] * 3], [], 36900),
    "ram-cache-eviction.log": (0, [None, None, "ram-cache-evicted"], [], 40000),
    "server-sleep.log": (0, [None, "server-slept"], [], 18000),
    "pinned-slot.log": (0, [None, None, "pinned-slot"], [], 6000),
    "slot-restore-reprocessed.log": (1, ["slot-restore"], [("prefill", 1)], 9396),
    "memory-growth.log": (0, [None], [], 0),
    "ik-llama-lines.log": (0, [None, "prefix-changed"], [], 14300),
    "timings-after-release.log": (0, [None, None], [], 0),
    "progress-lines-only.log": (3, [None], [], 0),
    "lone-abort.log": (1, ["crash"], [("alive", 1)], 0),
    "other-process-segfault.log": (0, [None, None], [], 0),
    "flm-one-shot-requests.log": (0, [None, *["whole-messages-only"] * 2], [], 0),
    "flm-driver-error.log": (1, ["driver-error"], [("errors", 1)], 0),
    "flm-colours-without-esc.log": FAILED_RESTORE,
    "flm-journald-json-bytes.log": FAILED_RESTORE,
    "flm-journald-monotonic.log": FAILED_RESTORE,
    "hard-wrapped.log": REPROCESSED,
    "newest-first.log": REPROCESSED,
    "utf-16.log": REPROCESSED,
    "compressed.log.gz": REPROCESSED,
}


@pytest.mark.parametrize("name", sorted(each.name for each in LOGS.iterdir()))
def test_the_right_answer_comes_first(name, tmp_path):
    found = turncheck.diagnose(LOGS / name, out=tmp_path)
    assert (found.exit_code, causes(found), failures(found), found.tokens_lost) == EXPECTED[name]
    answer = shown(found)[: shown(found).index("")]
    assert [line.partition(":")[0] for line in answer] in (
        ["What", "Whose", "Cost", "Try"],
        ["What", "Whose", "Cost", "Try", "Also"],
    )
    document = json.loads("".join(diagnosis.as_json(found)))
    assert [each["cause"] for each in document["requests"]] == causes(found)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ram-cache-eviction.log", ["--cache-ram"]),
        ("server-sleep.log", ["--sleep-idle-seconds"]),
        ("pinned-slot.log", ["id_slot"]),
        (
            "memory-growth.log",
            ["14,460 MiB", "has no limit", "up to 32 checkpoints takes 960 MiB", "--ctx-checkpoints"],
        ),
        ("progress-lines-only.log", ["at least 24,576 tokens"]),
        ("lone-abort.log", ["pos_min == -1, but n_past > 0"]),
        ("flm-driver-error.log", ["[XRT] ERROR", "NPU"]),
        ("four-slots-changing-prefix.log", ["likely because the prompt's prefix changed", "turncheck record"]),
        ("ik-llama-lines.log", ["not the server's", "at token 700"]),
    ],
)
def test_the_answer_names_its_evidence_and_its_flag(name, words, tmp_path):
    answer = " ".join(shown(turncheck.diagnose(LOGS / name, out=tmp_path))[:5])
    assert [each for each in words if each not in answer] == []


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("ik-llama-lines.log", [(15000, 0, 15000), (15200, 700, 14500)]),
        ("timings-after-release.log", [(3000, None, 3000), (3150, None, 111)]),
    ],
)
def test_lengths_of_other_eras(diagnose, name, lengths):
    assert [(each.prompt, each.shared, each.prefilled) for each in diagnose(text_of(name)).requests] == lengths


def test_the_client_is_not_blamed_while_the_server_may_have_lost_the_prompt(diagnose):
    quiet = without(text_of("ram-cache-eviction.log"), "srv ")
    last = list(diagnose(quiet).requests)[-1]
    assert (last.cause, last.whose, "slot-taken" in last.candidates) == ("unknown", "unknown", True)
    eviction = "srv alloc: - cache size limit reached, removing oldest entry (size = 3100.000 MiB)\n"
    launch = "slot launch_slot_: id  0 | task 560"
    assert causes(diagnose(quiet.replace(launch, eviction + launch)))[-1] == "ram-cache-evicted"


def test_a_restart_is_told_from_sleep(diagnose):
    assert causes(diagnose(without(text_of("server-sleep.log"), "sleeping"))) == [None, "server-restarted"]


def test_a_conversation_that_goes_on_later_was_not_changed(diagnose):
    text = (FIXTURES / "default-logs/0.3.38-two-chats-in-turn.log").read_text()
    assert causes(diagnose(text[: text.index("task 14 |")]))[1] == "unknown"
    assert causes(diagnose(text)) == [None] * 6


def test_progress_inside_what_the_slot_held_is_a_finding(diagnose):
    chosen = (
        "slot x: id 0 | task -1 | selected slot by LCP similarity, f_sim_best = 0.990 (> 0.100 thold), f_keep = 1.000\n"
    )
    assert failures(diagnose(chosen + text_of("progress-lines-only.log"))) == [("prefill", 1)]


def each_line(form):
    return lambda text: "".join(
        form.format(line=line, number=number) + "\n" for number, line in enumerate(text.split("\n"))
    )


def cut_at(width):
    return lambda text: re.sub(rf"(.{{{width}}})(?=.)", r"\1\n", text)


def between_words(width):
    return lambda text: "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.split("\n"))


def newest_first(text):
    return "\n".join(reversed(text.split("\n")))


def records(key, **options):
    return lambda text: "".join(json.dumps({key: line, "_PID": "4"}, **options) + "\n" for line in text.split("\n"))


journald = each_line("May 22 01:30:52 host unit[41]: {line}")
FORMATS = {
    "CRLF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "PowerShell": lambda text: between_words(119)(text).encode().decode("cp437").replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "journald": journald,
    "journald, in full": each_line("Tue 2026-03-03 10:00:00 UTC host unit[41]: {line}"),
    "journald, newest first": lambda text: newest_first(journald(text)),
    "journald, wrapped": lambda text: cut_at(80)(journald(text)),
    "compose": each_line("llama-1  | {line}"),
    "Kubernetes": each_line("[pod/llm-0/server] 2026-03-03T10:00:00.{number:09}Z stderr F {line}"),
    "router": each_line("[57259] {line}"),
    "Lemonade": each_line("2026-06-12 18:29:33.304 [Info] (Process) {line}"),
    "a glued time": each_line("2026-06-12T18:29:33.304Z{line}"),
    "Ollama": each_line('host ollama[7]: {line}\nhost ollama[7]: [GIN] | 200 | POST "/api/chat"'),
    "LM Studio": each_line("2026-06-05 10:16:29 [DEBUG]\n {line}"),
    "grep -n": each_line("server.log:{number}:{line}"),
    "an unknown logger": each_line("[{number}] [worker-{number}] INFO runner -- {line}"),
    "colours": each_line("\x1b[35m{line}\x1b[0m"),
    "colours without ESC": each_line("[35m{line}[0m"),
    "a quote": each_line("> {line}"),
    "a fence": lambda text: f"My log:\n```shell\n{text}\n```\nThanks!",
    "collapsed spaces": lambda text: re.sub(" +", " ", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "a decimal comma": lambda text: re.sub(r"\.(\d\d ms)", r",\1", text),
    "72 columns": cut_at(72),
    "120 columns": cut_at(120),
    "wrapped between words": between_words(80),
    "newest first": newest_first,
    "JSON Lines": records("msg"),
    "journald's pretty JSON": records("MESSAGE", indent="\t"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_reads_as_the_clean_log(diagnose, name):
    def summary(text):
        found = diagnose(text)
        return [replace(each, line=0, detail="") for each in found.requests], failures(found)

    for log in ("default-logs/0.3.38-edited-message.log", "logs/ram-cache-eviction.log", "logs/ik-llama-lines.log"):
        assert summary(FORMATS[name]((FIXTURES / log).read_text())) == summary((FIXTURES / log).read_text()), log
    flm = re.sub(r"\[\d+m", "", text_of("flm-colours-without-esc.log"))
    assert summary(FORMATS[name](flm)) == summary(flm)


def test_a_long_log_is_put_in_order_across_its_blocks(diagnose):
    text = (FIXTURES / "default-logs/0.3.38-edited-message.log").read_text() * 80
    assert causes(diagnose(cut_at(80)(newest_first(text)))) == causes(diagnose(text))


HEALTHY = without(text_of("other-process-segfault.log"), "backup.sh")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("kernel: Out of memory: Killed process 4100 (llama-server) total-vm:9kB", "out-of-memory"),
        ("systemd[1]: llama-server.service: Failed with result 'oom-kill'.", "out-of-memory"),
        ("systemd[1]: llama-server.service: Main process exited, code=dumped, status=11/SEGV", "crash"),
        ("kernel: worker[4100]: segfault at 0 ip 0 sp 0 error 4", "crash"),
        ("llama-server[4100]: terminate called after throwing an instance of 'vk::DeviceLostError'", "driver-error"),
        ("llama-server[4100]: CUDA error: out of memory", "out-of-memory"),
        ("kernel: Out of memory: Killed process 77 (chrome) total-vm:9kB", None),
        ("kernel: tar[5210]: segfault at 0 ip 0 sp 0 error 4", None),
        ("systemd[1]: backup.service: Main process exited, code=dumped, status=11/SEGV", None),
        ("systemd[1]: llama-server.service: Main process exited, code=killed, status=15/TERM", None),
        ("systemd-coredump[9]: Process 88 (firefox) of user 1000 dumped core.", None),
        ("whisper[52]: ggml.c:12: GGML_ASSERT(false) failed", None),
        ("python[53]: RuntimeError: CUDA error: out of memory", None),
    ],
)
def test_whose_fault_a_line_of_the_journal_tells_of(diagnose, line, cause):
    for log in (HEALTHY, without(HEALTHY, "n_tokens = 5239")):
        found = diagnose(f"{log}Mar 03 10:00:40 host {line}\n")
        assert (causes(found), found.exit_code) == ([None, cause], 1 if cause else 0)


@pytest.mark.parametrize(
    ("line", "cause", "is_certain"),
    [
        ("Segmentation fault (core dumped)", "crash", True),
        ('./start: line 4: 77 Aborted                 (core dumped) "$BIN" -m x', "crash", True),
        ("Killed", "out-of-memory", False),
        ("llama-1 exited with code 137", "out-of-memory", False),
        ("llama-1 exited with code 0", None, True),
        ("db-1 exited with code 139", None, True),
        ("./job: line 9: 52 Segmentation fault      (core dumped) tar -cf data.tar data", None, True),
    ],
)
def test_whose_end_a_shell_tells_of(diagnose, line, cause, is_certain):
    last = list(diagnose(text_of("timings-after-release.log") + line).requests)[-1]
    assert (last.cause, not last.candidates) == (cause, is_certain)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line of a request"),
        ('I keep seeing "forcing full prompt re-processing".\n', "no line of a request"),
        ('{"messages": [{"content": "[FLM]  No valid checkpoint to restore"}]}', "no line of a request"),
        ("slot".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (gzip.compress(b"slot" * 99, mtime=0)[:-9], "cannot be read"),
        ("Processing Prompt [BLAS] (2048 / 14093 tokens)\nggml.c:12: GGML_ASSERT(false) failed", "log of koboldcpp"),
        ('time=2026-01-01T10:00:00Z level=DEBUG source=cache.go:142 msg="loading cache slot"', "Ollama's own engine"),
        ("Cache reuse summary: 90/100 of prompt (90%), 90 prefix, 0 non-prefix", "LM Studio's own engine"),
        ("1.02.003.004 E srv  send_error: task 4 | error = no room", "log of llama-box"),
    ],
)
def test_a_file_that_cannot_be_diagnosed_says_why(diagnose, text, message):
    with pytest.raises(turncheck.TurncheckError, match=message):
        diagnose(text)


def test_the_server_is_not_cleared_where_the_slot_held_a_prompt_of_another_length(diagnose):
    (request,) = diagnose(
        "slot get_availabl: id  2 | task -1 | selected slot by LRU, t_last = 1000\n"
        "srv  load:  - looking for better prompt, base f_keep = 0.060, sim = 0.020\n"
        "srv  update:  - cache state: 9 prompts, 8100.000 MiB (limits: 8192.000 MiB, 65536 tokens, 65536 est)\n"
    ).requests
    assert (request.cause, "ram-cache-evicted" in request.candidates) == ("unknown", True)


ERASED = "slot update_slots: id  0 | task 7 | erased invalidated context checkpoint (pos_min = 9000, pos_max = 9000, "
FIRST_BATCH = "slot update_slots: id  0 | task 7 | n_tokens = 0, memory_seq_rm [0, end)"


@pytest.mark.parametrize(
    ("rest", "given_up"),
    [
        ("n_tokens = 9001, n_swa = 0, pos_next = 4000, size = 60.000 MiB)", ["5,000"]),
        ("n_tokens = 9001, n_swa = 0, pos_next = 8500, size = 60.000 MiB)", []),
        (f"n_swa = 1, size = 60.000 MiB)\n{FIRST_BATCH}", ["9,000"]),
        ("n_swa = 1, size = 60.000 MiB)", []),
    ],
)
def test_erased_checkpoints_alone_show_what_a_slot_gave_up(diagnose, rest, given_up):
    assert re.findall(r"gave up at least ([\d,]+)", shown(diagnose(ERASED + rest))[0]) == given_up


def test_an_overflow_that_a_client_quotes_counts_only_without_the_servers_own_lines(diagnose):
    quoted = "Error code: 400 - {'message': 'request (5000 tokens) exceeds the available context size (4096 tokens)'}"
    (request,) = diagnose(quoted).requests
    assert (request.cause, request.prompt) == (Cause.OVERFLOW, 5000)
    assert causes(diagnose(text_of("timings-after-release.log") + quoted)) == [None, None]


def test_a_secret_or_a_command_in_a_quoted_line_stays_out(diagnose):
    key = "hf_" + "a1" * 20
    found = diagnose(f"slot x: id 0 | task 1 | forcing full prompt re-processing\nggml.c:1: ##[error] {key}")
    document = "".join(diagnosis.as_json(found))
    assert (key in document, "##[" in document, "ggml.c:1" in document) == (False, False, True)


def test_an_endless_line_is_read_in_part():
    (first, second) = log_file.plain_blocks(["x" * 100_000, "x" * 100_000, "\nnext"])
    assert (len(first.lines[0]), list(second.numbers), second.lines) == (65536, [2], ["next"])


def test_a_restore_past_what_the_prompts_share_is_stale(diagnose):
    text = (FIXTURES / "default-logs/0.3.21-template-drops-reasoning.log").read_text()
    shared = re.findall(r"n_past = (\d+), slot.prompt", text)[-1]
    found = diagnose(text.replace(f"n_past = {shared}, slot.prompt", "n_past = 100, slot.prompt"))
    assert (failures(diagnose(text)), causes(found)[-1], failures(found)[-1]) == (
        [],
        "stale-restore",
        ("checkpoint-log", 5),
    )


TIMINGS = "prompt eval time = 800.00 ms / 400 tokens\n       total time = 900.00 ms / 420 tokens\n"
RELEASE = "slot release: id  3 | task 7 | stop processing: n_tokens = 1419, truncated = 0\n"


@pytest.mark.parametrize("start", ["", "slot launch_slot_: id  3 | task 7 | processing task\n...\n"])
def test_timings_without_their_heading_belong_to_the_release_that_follows(diagnose, start):
    (request,) = diagnose(start + TIMINGS + RELEASE).requests
    assert (request.slot, request.task, request.reused, request.prefilled) == (3, 7, 1000, 400)


@pytest.mark.parametrize("between", ["...\n", "srv  log_server_r: request: GET /health ::1 200\n" * 20])
def test_timings_far_from_a_release_are_another_requests(diagnose, between):
    assert [each.prefilled for each in diagnose(TIMINGS + between + RELEASE).requests] == [400, None]


STARTED_OVER = "slot update_slots: id  0 | task 7 | forcing full prompt re-processing\n" + "".join(
    ERASED.replace("9000", str(at)) + f"n_tokens = {at + 1}, n_swa = 0, pos_next = 0, size = 60.000 MiB)\n"
    for at in (8000, 8500, 9000)
)


def test_a_new_start_is_told_with_the_checkpoints_that_it_cost(diagnose):
    found = diagnose(STARTED_OVER)
    assert causes(found) == [Cause.UNKNOWN]  # it may be another conversation
    assert re.search(r"started over.* earliest checkpoint shown, at 8,001.* gave up at least 9,000", shown(found)[0])


@pytest.mark.parametrize(("share", "cause"), [("0.950", Cause.NO_EARLY_CHECKPOINT), ("0.200", Cause.UNKNOWN)])
def test_a_new_start_is_a_miss_if_the_slot_held_most_of_the_prompt(diagnose, share, cause):
    chosen = f"slot x: id  0 | task -1 | selected slot by LCP similarity, sim_best = {share}, f_keep = 0.800\n"
    (request,) = diagnose(chosen + STARTED_OVER).requests
    assert (request.cause, f"{float(share):.1%} of the prompt" in request.detail) == (cause, True)


def early_start(slot, task, cached, new):
    return (
        f"slot {slot} is processing [task id: {task}]\n"
        f"slot {slot} : in cache: {cached} tokens | to process: {new} tokens\n"
        f"slot {slot} : kv cache rm - [{cached}, end)\n"
    )


def early_end(slot, new, left):
    return (
        f"print_timings: prompt eval time =    {new}.00 ms /    {new} tokens (1.00 ms per token)\n"
        "print_timings:       total time =    9000.00 ms\n"
        f"slot {slot} released ({left} tokens in cache)\n"
    )


def lengths(found):
    return [(each.slot, each.task, each.prompt, each.reused, each.prefilled) for each in found.requests]


@pytest.mark.parametrize("prefix", ["", "[1700000000] ", "model-1  | "])
def test_a_build_of_2023_is_read(diagnose, prefix):
    turns = [(0, 3000, 3050), (3050, 100, 3200), (40, 3260, 3350)]
    text = "".join(early_start(0, n, old, new) + early_end(0, new, left) for n, (old, new, left) in enumerate(turns))
    found = diagnose(textwrap.indent(text, prefix))
    assert lengths(found) == [(0, 0, 3000, 0, 3000), (0, 1, 3150, 3050, 100), (0, 2, 3300, 40, 3260)]
    assert causes(found) == [None, None, Cause.PREFIX_CHANGED]


def test_timings_that_name_no_slot_count_only_while_one_is_at_work(diagnose):
    text = early_start(0, 1, 0, 500) + early_start(1, 2, 0, 700) + early_end(0, 500, 520) + early_end(1, 700, 720)
    found = diagnose(without(text, "in cache: "))
    assert lengths(found) == [(0, 1, None, 0, None), (1, 2, 700, 0, 700)]


def test_a_context_shift_of_2023_is_read(diagnose):
    shift = "slot 0: context shift - n_keep = 0, n_left = 510, n_discard = 255\n"
    assert causes(diagnose(early_start(0, 1, 0, 500) + shift)) == [Cause.CONTEXT_FULL]


def test_records_of_early_2024_name_their_slots_by_other_keys(diagnose):
    records = [
        {"function": "update_slots", "msg": "slot progression", "n_past": old, "n_prompt_tokens_processed": new}
        | {"slot_id": slot, "task_id": task, "tid": "1"}
        for slot, task, old, new in [(1, 5, 0, 600), (2, 6, 30, 70)]
    ]
    assert lengths(diagnose("\n".join(map(json.dumps, records)))) == [(1, 5, 600, 0, 600), (2, 6, 100, 30, 70)]


def test_the_timings_of_llama_cli_are_no_request(diagnose):
    with pytest.raises(turncheck.TurncheckError, match="log of llama-cli"):
        diagnose("llama_print_timings: prompt eval time = 90.00 ms / 14 tokens\n")


AT_WORK = "slot launch_slot_: id  3 | task 7 | processing task\n"
RETRY = "srv  update_slots: failed to find free space in the KV cache, retrying with smaller batch size, n_batch = 2\n"
SENT = "srv    send_error: task id = 7, error: Context size has been exceeded.\n"


@pytest.mark.parametrize("start", ["", AT_WORK, early_start(0, 7, 0, 500)])
@pytest.mark.parametrize(
    "end",
    [
        "update_slots : failed to decode the batch, n_batch = 1, ret = 1\n" * 2,
        "srv  update_slots: failed to decode the batch: KV cache is full, i = 0, n_batch = 1, ret = 1\n",
        'ERR [ update_slots] failed to decode the batch: KV cache is full | tid="1" i=0 n_batch=1 ret=1\n',
        "srv  update_slots: Context size has been exceeded. i = 0, n_batch = 1, ret = 1\n" + SENT,
    ],
)
def test_a_batch_that_finds_no_room_is_one_request_without_an_answer(diagnose, start, end):
    found = diagnose(start + RETRY + end)
    assert [(each.cause, each.candidates) for each in found.requests] == [(Cause.SHARED_CACHE_FULL, ())]
    assert "1 request got no answer" in shown(found)[2]


def test_a_smaller_batch_is_a_cause_only_while_its_outcome_is_unknown(diagnose):
    found = diagnose(AT_WORK + RETRY)
    assert (causes(found), "may have got no answer" in shown(found)[2]) == ([Cause.SHARED_CACHE_FULL], True)
    assert causes(diagnose(AT_WORK + RETRY + RELEASE)) == [None]


@pytest.mark.parametrize("code", [-3, 2])
def test_another_error_of_a_batch_is_no_full_cache(diagnose, code):
    failed = f"srv  update_slots: failed to decode the batch: KV cache is full, i = 0, n_batch = 512, ret = {code}\n"
    assert Cause.SHARED_CACHE_FULL not in causes(diagnose(AT_WORK + failed))


OLLAMA = 'time=2026-01-01T10:00:00Z level=INFO source=server.go:9 msg="starting"\n'


def test_llama_server_under_ollama_is_not_taken_for_its_own_engine(diagnose):
    evicted = "srv alloc:  - making room for prompt cache entry, removing oldest entry (size = 2000.000 MiB)\n"
    assert diagnose(OLLAMA + evicted).memory.evictions == 1
    with pytest.raises(turncheck.TurncheckError, match="log has no request in it"):
        diagnose(OLLAMA + "srv init: initializing slots, n_slots = 1\n")
    with pytest.raises(turncheck.TurncheckError, match="Ollama's own engine"):
        diagnose(OLLAMA + "ggml.c:12: GGML_ASSERT(false) failed\n")


@pytest.mark.parametrize(
    "line",
    [
        "terminate called after throwing an instance of 'vk::DeviceLostError'",
        "ROCm error: unspecified failure",
        "radv/amdgpu: The CS has been cancelled because the context is lost.",
    ],
)
def test_a_gpus_fault_under_lemonade_needs_no_line_of_a_request(diagnose, line):
    assert causes(diagnose(f"2026-01-01 10:00:00.000 [Info] (Process) {line}\n")) == [Cause.DRIVER_ERROR]
