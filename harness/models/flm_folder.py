"""Writes an FLM home with one Qwen3.6-MoE model whose weights are all zero, for the null NPU."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, pre_tokenizers
from tokenizers.models import BPE

from harness.models.vocabulary import byte_tokens
from harness.storage import digests, paths

FAMILY = "qwen3.6-moe"
FULL_TAG, OTHER_TAG = f"{FAMILY}:35b-a3b", f"{FAMILY}:other"  # a short tag means the first in alphabetical order
NAME = "Qwen3.6-35B-A3B-NPU2"
VERSION = "0.9.45"  # the first FLM with this model

# The least that the engine accepts. The vocabulary keeps its size, because FLM knows some tokens by id.
LAYERS, EXPERTS, HIDDEN, EXPERT_WIDTH, VOCABULARY = 4, 32, 512, 512, 248_320
SPECIAL_IDS = {"<|im_start|>": 248_045, "<|im_end|>": 248_046, "<think>": 248_068, "</think>": 248_069}
FIRST_BYTE_ID = 100_000  # away from the ids that a model of zeros picks, which must decode to whole characters
_TEMPLATE = Path(__file__).with_name("flm_template.jinja")
_BYTES_PER_ITEM = {"BF16": 2, "F32": 4, "I8": 1}
_BLOCK_BYTES = {4: 5120, 8: 8704}  # a quantised block of 32 by 256 weights, by bits

Tensor = tuple[str, str, tuple[int, ...]]


def path() -> Path:
    entry = (
        paths.cache_folder("models") / f"flm-{digests.of_data(*map(digests.of_file, [Path(__file__), _TEMPLATE]))[:12]}"
    )
    with paths.locked(entry):
        if not (entry / "model_list.json").is_file():
            with paths.replacing_folder(entry) as draft:
                write(draft)
                for each in (draft, *draft.rglob("*")):
                    each.chmod(0o755 if each.is_dir() else 0o644)
    return entry


def write(home: Path) -> None:
    folder = home / "models" / NAME
    folder.mkdir(parents=True)
    (home / "xclbins").mkdir()
    _write_json(folder / "config.json", _config())
    end = {"bos_token": None, "eos_token": "<|im_end|>", "eos_token_id": [SPECIAL_IDS["<|im_end|>"]]}
    _write_json(folder / "tokenizer_config.json", end)
    _tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "chat_template.jinja").write_bytes(_TEMPLATE.read_bytes())
    (folder / "vision_weight.q4nx").touch()
    _write_weights(folder / "model.q4nx")
    entry = {
        "name": NAME,
        "url": "",
        "file_url": "",
        "size": 35_000_000_000,
        "flm_min_version": VERSION,
        "files": sorted(each.name for each in folder.iterdir()),
        "vlm": True,
        "default_context_length": 32_768,
        "max_prefill_len": 4096,
        "details": {
            "family": FAMILY,
            "format": "NPU2",
            "think": True,
            "parameter_size": "35B",
            "quantization_level": "none",
        },
    }
    sizes = {tag.partition(":")[2]: entry for tag in (FULL_TAG, OTHER_TAG)}
    _write_json(home / "model_list.json", {"model_path": "models", "models": {FAMILY: sizes}})


def _write_json(target: Path, data: object) -> None:
    target.write_text(json.dumps(data, indent=2), encoding="utf-8")


def _tokenizer() -> Tokenizer:
    spelling = {index: f"w{index}" for index in range(VOCABULARY)}
    spelling |= dict(enumerate(byte_tokens(), FIRST_BYTE_ID))
    spelling |= {index: token for token, index in SPECIAL_IDS.items()}
    tokenizer = Tokenizer(BPE({token: index for index, token in spelling.items()}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in SPECIAL_IDS])
    return tokenizer


def _config() -> dict[str, object]:
    return {
        "flm_version": VERSION,
        "model_type": "qwen3_5_moe",
        "vocab_size": VOCABULARY,
        "num_hidden_layers": LAYERS,
        "full_attention_interval": LAYERS,
        "hidden_size": HIDDEN,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e7,
        "head_dim": 256,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_value_head_dim": 128,
        "linear_num_value_heads": 32,
        "num_experts": EXPERTS,
        "num_experts_per_tok": 8,
        "intermediate_size": EXPERT_WIDTH,
        "moe_intermediate_size": EXPERT_WIDTH,
        "shared_expert_intermediate_size": EXPERT_WIDTH,
    }


def _plain(name: str, *shape: int, kind: str = "BF16") -> Tensor:
    return name, kind, shape


def _quantised(name: str, rows: int, columns: int, bits: int = 8) -> Tensor:
    return f"{name}.weight", "I8", (rows // 32, columns // 256, _BLOCK_BYTES[bits])


def _layer(has_attention: bool) -> Iterator[Tensor]:
    yield _plain("input_layernorm.weight", HIDDEN)
    yield _plain("post_attention_layernorm.weight", HIDDEN)
    yield _plain("shared_expert_gate.weight", HIDDEN)
    yield _plain("moe_router.weight", HIDDEN, EXPERTS)
    for role, rows, columns in [
        ("up", EXPERT_WIDTH, HIDDEN),
        ("gate", EXPERT_WIDTH, HIDDEN),
        ("down", HIDDEN, EXPERT_WIDTH),
    ]:
        yield _quantised(f"mlp.{role}_exps_proj", EXPERTS * rows, columns, bits=4)
        yield _quantised(f"mlp.share_{role}_exps_proj", rows, columns)
    if has_attention:
        for role, rows, columns in [("q", 8192, HIDDEN), ("k", 512, HIDDEN), ("v", 512, HIDDEN), ("o", HIDDEN, 4096)]:
            yield _quantised(f"self_attn.{role}_proj", rows, columns)
        yield _plain("self_attn.q_norm.weight", 256)
        yield _plain("self_attn.k_norm.weight", 256)
        return
    yield _quantised("self_attn.gate_proj", 4096, HIDDEN)
    yield _quantised("linear_attn.qkv_proj", 8192, HIDDEN)
    yield _quantised("linear_attn.ssm_out_proj", HIDDEN, 4096)
    yield _plain("linear_attn.ssm_a", 32, kind="F32")
    yield _plain("linear_attn.ssm_dt.bias", 32, kind="F32")
    yield _plain("linear_attn.ssm_norm.weight", 128)
    yield _plain("linear_attn.ssm_conv1d.weight", 4, 8192)
    yield _plain("linear_attn.ssm_alpha_proj.weight", HIDDEN, 32)
    yield _plain("linear_attn.ssm_beta_proj.weight", HIDDEN, 32)


def _write_weights(target: Path) -> None:
    """A safetensors file: a header, and then a hole that takes no disk."""
    tensors = [
        _plain("model.embed_tokens.weight", VOCABULARY, HIDDEN),
        _plain("model.norm.weight", HIDDEN),
        _quantised("lm_head", VOCABULARY, HIDDEN),
    ]
    for number in range(LAYERS):
        tensors += [(f"model.layer.{number}.{name}", kind, shape) for name, kind, shape in _layer(number == LAYERS - 1)]
    index, end = {}, 0
    for name, kind, shape in tensors:
        start, end = end, end + math.prod(shape) * _BYTES_PER_ITEM[kind]
        index[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(index).encode()
    header = header.ljust(math.ceil(len(header) / 8) * 8)
    with target.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + end)
