"""Writes a `qwen35` model of one Gated DeltaNet layer and one attention layer."""

from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from harness import digests, paths
from harness.models import script
from harness.models.vocabulary import CHAT_TEMPLATE, NEWLINE

Weights = NDArray[np.float64]

WIDTH, FEED_FORWARD, HEAD, STATE, STATE_HEADS, CONVOLUTION = 48, 32, 32, 16, 4, 4
# The first dimensions say which link of the script's chain the last token is. No layer writes to them.
SIGNALS = len(script.CHAIN) + 1
SIGNAL, PULL = 12.0, 16.0


def path() -> Path:
    inputs = [Path(__file__), Path(script.__file__), CHAT_TEMPLATE]
    entry = paths.cache_folder("models") / f"hybrid-{digests.of_data(*map(digests.of_file, inputs))[:12]}"
    model = entry / "hybrid.gguf"
    with paths.locked(entry):
        recorded = entry / "digest"
        if not (
            model.is_file() and recorded.is_file() and recorded.read_bytes().decode("latin-1") == digests.of_file(model)
        ):
            with paths.replacing_folder(entry) as draft:
                write(draft / model.name)
                (draft / model.name).chmod(0o644)
                (draft / "digest").write_text(digests.of_file(draft / model.name))
    return model


def write(target: Path) -> None:
    writer = gguf.GGUFWriter(target, "qwen35")
    _describe_shape(writer)
    _describe_tokenizer(writer)
    for name, weights in _tensors().items():
        writer.add_tensor(name, weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_shape(writer: gguf.GGUFWriter) -> None:
    writer.add_block_count(2)
    writer.add_full_attention_interval(2)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_freq_base(1e7)
    writer.add_rope_dimension_count(16)
    writer.add_rope_dimension_sections([3, 3, 2, 0])
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_state_size(STATE)
    writer.add_ssm_inner_size(STATE * STATE_HEADS)
    writer.add_ssm_time_step_rank(STATE_HEADS)
    writer.add_ssm_group_count(1)


def _describe_tokenizer(writer: gguf.GGUFWriter) -> None:
    kinds = dict.fromkeys(script.CONTROL_TOKENS, gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(script.TEXT_TOKENS, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(script.TOKENS)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in script.TOKENS])
    writer.add_token_merges([f"{NEWLINE} {NEWLINE}"])
    writer.add_bos_token_id(script.TOKENS.index("<|endoftext|>"))
    writer.add_eos_token_id(script.TOKENS.index(script.END))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE.read_text(encoding="utf-8"))


def _tensors() -> dict[str, Weights]:
    random = np.random.RandomState(0)  # the generator whose sequence NumPy promises to keep

    def mixing(rows: int, columns: int) -> Weights:
        return np.asarray(random.standard_normal((rows, columns)) / columns**0.5)

    def reading(rows: int) -> Weights:
        return mixing(rows, WIDTH) * (np.arange(WIDTH) >= SIGNALS)

    def writing(columns: int) -> Weights:
        return mixing(WIDTH, columns) * (np.arange(WIDTH) >= SIGNALS)[:, None]

    embedding, output = reading(len(script.TOKENS)) * WIDTH**0.5, reading(len(script.TOKENS)) * 3
    _wire_script(embedding, output)
    convolved = STATE * (2 + STATE_HEADS)
    tensors = {
        "token_embd.weight": embedding,
        "output_norm.weight": np.ones(WIDTH),
        "output.weight": output,
        "blk.0.attn_qkv.weight": reading(convolved) * 2,
        "blk.0.attn_gate.weight": reading(STATE * STATE_HEADS) * 2,
        "blk.0.ssm_conv1d.weight": mixing(convolved, CONVOLUTION),
        "blk.0.ssm_alpha.weight": np.zeros((STATE_HEADS, WIDTH)),
        "blk.0.ssm_dt.bias": np.zeros(STATE_HEADS),
        "blk.0.ssm_a": np.full(STATE_HEADS, -1e-5),  # hardly any decay, or a corrupted state would fade
        "blk.0.ssm_beta.weight": _write_rates(),
        "blk.0.ssm_norm.weight": np.ones(STATE),
        "blk.0.ssm_out.weight": writing(STATE * STATE_HEADS) * 2,
        "blk.1.attn_q.weight": reading(2 * HEAD),  # queries and their gates
        "blk.1.attn_k.weight": reading(HEAD),
        "blk.1.attn_v.weight": reading(HEAD),
        "blk.1.attn_q_norm.weight": np.ones(HEAD),
        "blk.1.attn_k_norm.weight": np.ones(HEAD),
        "blk.1.attn_output.weight": writing(HEAD) * 4,
    }
    for layer in range(2):
        tensors |= {
            f"blk.{layer}.attn_norm.weight": np.ones(WIDTH),
            f"blk.{layer}.post_attention_norm.weight": np.ones(WIDTH),
            f"blk.{layer}.ffn_gate.weight": reading(FEED_FORWARD),
            f"blk.{layer}.ffn_up.weight": reading(FEED_FORWARD),
            f"blk.{layer}.ffn_down.weight": writing(FEED_FORWARD),
        }
    return tensors


def _wire_script(embedding: Weights, output: Weights) -> None:
    def ids(tokens: list[str]) -> list[int]:
        return [script.TOKENS.index(token) for token in tokens]

    linked = {token for after, _ in script.CHAIN for token in after}
    chain = [*script.CHAIN, ([token for token in script.TOKENS if token not in linked], [script.END])]
    for signal, (after, following) in enumerate(chain):
        embedding[ids(after), signal] = SIGNAL
        output[ids(following), signal] = PULL
        if script.RELUCTANT[0] in after:
            output[script.TOKENS.index(script.RELUCTANT[1]), signal] = PULL * 0.75


def _write_rates() -> Weights:
    """Each head overwrites its state more slowly than the last, so that old and new faults both show."""
    rates = np.zeros((STATE_HEADS, WIDTH))
    rates[:, :SIGNALS] = -0.3 * np.arange(STATE_HEADS)[:, None]
    return rates
