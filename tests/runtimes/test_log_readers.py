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
