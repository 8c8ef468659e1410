"""Finding templates in files, and the parts of the generated model that need no server."""

import json
import struct

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_templates import APPENDS, DROPS_THOUGHTS
from support import write

import turncheck
from turncheck.runtimes.llama_cpp.models import gguf_files
from turncheck.runtimes.llama_cpp.models.canned_replies import MARKER, MAX_PIECES, CannedReplies
from turncheck.runtimes.llama_cpp.models.script import byte_tokens
from turncheck.runtimes.llama_cpp.templates import files, rewrites
from turncheck.runtimes.llama_cpp.templates.files import Template

pytestmark = pytest.mark.quick


def gguf_bytes(folder, templates):
    writer = gguf.GGUFWriter(folder / "draft", "llama")
    writer.add_token_list(["a", "b"])
    writer.add_token_scores([0.5, 1.5])
    if templates:
        writer.add_chat_template(templates)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return (folder / "draft").read_bytes()


def test_each_kind_of_file_gives_the_same_template(tmp_path):
    contents = {
        "plain.jinja": APPENDS,
        "notepad.txt": b"\xef\xbb\xbf" + APPENDS.encode(),
        "old/tokenizer_config.json": json.dumps({"chat_template": APPENDS}),
        "new/tokenizer_config.json": "{}",
        "new/chat_template.jinja": APPENDS,
        "model.gguf": gguf_bytes(tmp_path, APPENDS),
        "sha256-0123": gguf_bytes(tmp_path, APPENDS),
    }
    found = files.read_all([write(tmp_path, contents) / name for name in contents])
    assert [each.text for each in found] == [APPENDS] * len(contents)
    assert len({each.name for each in found}) == len(contents)


def test_named_variants_each_get_a_row(tmp_path):
    variants = [{"name": "default", "template": APPENDS}, {"name": "tool_use", "template": DROPS_THOUGHTS}]
    write(tmp_path, {"a.json": json.dumps({"chat_template": variants}), "a.gguf": gguf_bytes(tmp_path, variants)})
    for name in ("a.json", "a.gguf"):
        assert set(files.read(tmp_path / name, "a")) == {Template("a", APPENDS), Template("a:tool_use", DROPS_THOUGHTS)}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.jinja", "", "no Jinja template"),
        ("word.jinja", "chatml", "no Jinja template"),
        ("latin.jinja", (APPENDS + "é").encode("latin-1"), "not UTF-8"),
        ("huge.jinja", "{{ x }}" * 200_000, "limit of 1 MiB"),
        ("config.json", '{"model_type": "llama"}', "no `chat_template`"),
        ("config.json", '{"chat_template": [7]}', "no Jinja template"),
        ("config.json", "{", "not valid JSON"),
        ("pointer.gguf", "version https://git-lfs.example/spec/v1", "Git LFS pointer"),
        ("vast.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 1 << 60), "more than 65,536 keys"),
    ],
    ids=range(9),
)
def test_a_file_that_holds_no_template_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(turncheck.BadInput, match=message) as raised:
        files.read_all([write(tmp_path, {name: content}) / name])
    assert name in str(raised.value)


def test_metadata_is_read_as_the_gguf_package_reads_it_and_a_short_file_is_refused(tmp_path):
    whole = gguf_bytes(tmp_path, "{{ x }}")
    theirs = gguf.GGUFReader(tmp_path / "draft").fields
    ours = gguf_files.read_metadata(tmp_path / "draft", lambda key: True)
    assert {key: field.value for key, field in ours.items()} == {
        key: field.contents() for key, field in theirs.items() if not key.startswith("GGUF.")
    }
    for length in range(1, len(whole), 7):
        with pytest.raises(turncheck.BadInput, match="incomplete"):
            files.read_all([write(tmp_path, {"short.gguf": whole[:length]}) / "short.gguf"])


def test_options_are_the_names_that_a_template_reads_and_never_sets():
    source = "{% set own = 1 %}{% set keep = keep | default(false) %}{{ own }}{{ messages }}{{ mode == 'all' }}"
    tried = [{"keep": True}, {"keep": False}, {"mode": True}, {"mode": False}, {"mode": "all"}]
    assert rewrites._options_to_try(source) == [*tried, {"preserve_reasoning": True}]


@given(st.lists(st.lists(st.sampled_from(["<a>", "</a>", "x", "y", "\n", "é"]), min_size=4).map("".join), max_size=6))
def test_a_replys_pieces_spell_it_and_split_no_marker(replies):
    canned = CannedReplies(replies)
    words = canned.lexicon()
    tokens, alphabet = words.tokenizer["tokenizer.ggml.tokens"].value, byte_tokens()
    assert len(set(tokens)) == len(tokens)
    for reply in canned.replies:
        banned, written = set(map(int, canned.bias(reply, in_pieces=True))), [0]
        while len(written) <= MAX_PIECES + 1 and tokens[written[-1]] != "<|im_end|>":
            pulls = {
                token: pull for link in words.links if written[-1] in link.after for token, pull in link.pulls.items()
            }
            written.append(max(pulls.keys() - banned, key=pulls.get))
        pieces = [tokens[each] for each in written[1:-1]]
        if pieces != [reply]:
            pieces = [bytes(map(alphabet.index, each)).decode() for each in pieces]
        assert "".join(pieces) == reply
        assert [marker for each in pieces for marker in MARKER.findall(each)] == MARKER.findall(reply)
