import pytest
from hypothesis import given
from hypothesis import strategies as st

from turncheck.history import Event
from turncheck.runtimes import logs
from turncheck.runtimes.flm import log_patterns as flm
from turncheck.runtimes.llama_cpp import log_patterns as llama
from turncheck.runtimes.llama_cpp.log_parser import LlamaCppLogParser
from turncheck.runtimes.log_parser import Block

pytestmark = pytest.mark.quick

RESTORED = "restored context checkpoint (pos_min = 54, pos_max = 54, n_tokens = 55, n_past = 54, size = 0.005 MiB)"


def slot_line(message, task=1):
    return f"slot update_slots: id  0 | task {task} | {message}\n"


@pytest.mark.parametrize(
    "line",
    [
        f"slot update_slots: id  2 | task 9 | {RESTORED}",
        f"0.01.829.273 W slot   operator(): id  2 | task 9 | {RESTORED}\r",
        f"\x1b[34m0.01.829.273\x1b[0m \x1b[35mW slot update_slots: id  2 | task 9 | {RESTORED}\x1b[0m",
    ],
)
def test_a_llama_line_in_each_dress(line):
    expected = Event(kind="restored", line=RESTORED, tokens=55, slot=2, task=9, resumed_at=54, mebibytes=0.005)
    assert llama.Reader().read(line) == expected


def test_an_echoed_request_is_no_llama_event():
    assert llama.Reader().read(f'srv  log_server_r: request: {{"content": "{slot_line(RESTORED)}"}}') is None


def test_the_models_words_are_no_flm_events():
    lines = [
        "[🟢 ]  NPU Locked!",
        '    "content": "[FLM]  No valid checkpoint to restore"',
        "[FLM]  Start prefill...",
        "[FLM]  Prefill chunk 1/1 with 30 tokens",
        "[FLM]  Start generating...",
        "[FLM]  Prefill chunk 1/1 with 999 tokens",
        "[FLM]  Model RAW Output: ",
        "[FLM]  Restoring checkpoint at context length 999",
        "[🔵 ]  NPU Lock Released!",
    ]
    events = [each for each in map(flm.Reader().read, lines) if isinstance(each, Event)]
    assert [(each.kind, each.tokens) for each in events] == [("started", None), ("prefilled", 30), ("finished", None)]


@given(st.sampled_from([flm.Reader, llama.Reader]), st.text(), st.text("0123456789²-"))
def test_any_line_gives_an_event_with_a_count_or_none(reader, text, number):
    for start in ("", "[FLM]  Creating checkpoint at context length ", slot_line("new prompt, task.n_tokens = ")[:-1]):
        read = reader().read(start + number + text)
        assert not (isinstance(read, Event) and read.kind in ("created", "prompt")) or read.tokens >= 0


@pytest.fixture
def following(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as writer, (tmp_path / "log").open("rb") as file:
        yield (
            logs.LogFollower(file, llama.Reader()),
            lambda *lines: writer.write("".join(map(slot_line, lines)).encode()),
        )


def kinds_of_turn(follower):
    events = follower.end_turn(0, lambda: True)
    return events and [each.kind for each in events]


def test_lines_that_come_late_are_never_given_to_the_next_turn(following):
    follower, log = following
    log("processing task")
    assert kinds_of_turn(follower) is None
    follower.begin_turn()
    log(RESTORED, "stop processing", "processing task")
    assert kinds_of_turn(follower) is None


def test_a_strangers_request_is_not_taken_for_ours(following):
    follower, log = following
    log("processing task", RESTORED, "stop processing")
    follower.begin_turn()
    log("processing task", "stop processing")
    assert kinds_of_turn(follower) == ["swapped", "started", "finished"]
    follower.begin_turn()
    log("processing task", "processing task", "stop processing")
    assert kinds_of_turn(follower) is None


def test_the_ram_caches_size_is_not_that_of_one_checkpoint_among_several():
    event = llama.Reader().read("srv update: - cache state: 3 prompts, 9.000 MiB (limits: 64.000 MiB, 8192 tokens)")
    assert (event.kind, event.mebibytes, event.prompts, event.held) == ("saved", 9, 3, None)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("superseding context checkpoint at n_tokens = 119", "erased"),
        ("erasing old context checkpoint (pos_min = 9, pos_max = 9, size = 0.005 MiB)", "erased"),
        ("failed to restore context checkpoint (pos_min = 9, pos_max = 9, size = 0.005 MiB)", "restore-failed"),
        ("failed to load prompt from cache", "restore-failed"),
        ("forcing full prompt re-processing due to lack of cache data", "reprocess"),
        ("created context checkpoint 1 of 8 (pos_min = 9, pos_max = 9, n_tokens = 10, size = 0.005 MiB)", "created"),
        (RESTORED, "restored"),
    ],
)
def test_a_live_run_and_a_file_read_a_line_alike(message, kind):
    parser, line = LlamaCppLogParser(), slot_line(message).rstrip()
    parser.read(Block([1], [line]))
    (turn,) = parser.ready(at_end=True)
    (of_file,), live = turn.events, llama.Reader().read(line)
    own = {"line", "task"}  # a file's request has the task
    assert (live.kind, live.model_dump(exclude=own)) == (kind, of_file.model_dump(exclude=own))


@pytest.mark.parametrize(
    ("known", "reworded"),
    [
        (RESTORED, "rolled back to ckpt [pos_min=54 pos_max=54 n_tokens=55 n_past=54 size=0.005 MiB]"),
        (RESTORED, "Checkpoint restored: size: 0.005 MiB, n_past: 54, tokens: 55, pos_max: 54, pos_min: 54"),
        (
            "created context checkpoint 2 of 8 (pos_min = 3, pos_max = 9, n_tokens = 10, size = 0.005 MiB)",
            "checkpoint 2/8 taken (pos_min = 3, pos_max = 9, n_tokens = 10, size = 0.005 MiB)",
        ),
        (
            "erased invalidated context checkpoint (pos_min = 9, pos_max = 9, n_tokens = 10, pos_next = 4)",
            "removed checkpoint (pos_min = 9, pos_max = 9, n_tokens = 10, pos_next = 4)",
        ),
        ("superseding context checkpoint at n_tokens = 119", "replacing the checkpoint at 119 tokens"),
        ("new prompt, n_ctx_slot = 64, n_keep = 0, task.n_tokens = 9", "prompt received (task.n_tokens = 9)"),
        ("prompt eval time = 9.00 ms / 273 tokens (30.1 tokens per second)", "prefill: 273 tokens in 9.00 ms"),
        ("stop processing: n_tokens = 9, truncated = 0", "finished the task, n_tokens = 9"),
        ("slot context shift, n_keep = 1, n_left = 9, n_discard = 4", "shift: n_discard = 4, n_left = 9, n_keep = 1"),
        ("forcing full prompt re-processing", "no usable checkpoint, so the prompt is processed from scratch"),
        ("srv stop: cancel task, id_task = 3", "srv stop: request cancelled (id_task = 3)"),
        (
            "srv save: - saving prompt with length 90, total state size = 1.500 MiB",
            "srv save: storing a prompt in RAM, length = 90, size = 1.500 MiB",
        ),
        (
            "srv update: - cache state: 3 prompts, 9.000 MiB (limits: 64.000 MiB, 8192 tokens)",
            "srv update: prompt cache: 3 entries, 9.000 MiB (limit: 64.000 MiB, 8192 tokens)",
        ),
        (
            "srv update: - cache size limit reached, removing oldest entry (size = 1.500 MiB)",
            "srv update: prompt cache is full, evicting an entry (size = 1.500 MiB)",
        ),
    ],
)
def test_a_reworded_line_is_the_same_event_in_a_live_run_and_none_in_a_file(known, reworded):
    lines = [each if each.startswith("srv") else slot_line(each).rstrip() for each in (known, reworded)]
    was, now = (llama.Reader().read(each).model_dump(exclude={"line", "is_reworded"}) for each in lines)
    assert was == now
    assert LlamaCppLogParser().layouts(lines[1:]) == [None]


@pytest.mark.parametrize(
    "message",
    [
        "created speculative checkpoint (pos_min = 9, pos_max = 9, n_tokens = 10, size = 0.005 MiB)",
        "restoring speculative checkpoint (pos_min = 9, pos_max = 9, size = 5)",
        "not creating a checkpoint (pos_min = 9, pos_max = 9, n_tokens = 10)",
        "slot decode token, id=7, n_ctx = 64, n_tokens = 10, truncated = 0",
        "stopped due to running out of context capacity, prompt.n_tokens() = 9, task.n_tokens = 5, n_ctx = 9",
        "stop prompt batch filling at (n_tokens = 9, alora_invocation_start = 10)",
        "prompt cache save took 0.41 ms",
        'launching slot : {"prompt":"restored checkpoint n_tokens = 5"}',
    ],
)
def test_a_line_that_only_resembles_an_event_is_none(message):
    read = llama.Reader().read(slot_line(message))
    assert not isinstance(read, Event) or read.kind == "unread"
