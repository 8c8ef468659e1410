"""Generated projectors, which turn an image into tokens for a generated model."""

from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models import gguf_writer
from turncheck.runtimes.llama_cpp.models.families import SIGNALS, WIDTH, Weights
from turncheck.runtimes.llama_cpp.models.image_sizes import GRID_PROJECTOR, IMAGE_SIDE, PATCH, POOL
from turncheck.system import digests

_INNER = 32
_LINEAR = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
_BLIND_TO_THE_SCRIPT = np.arange(WIDTH) >= SIGNALS

_Shapes = dict[str, tuple[int, ...]]


def plain() -> Path:
    """Of Gemma 3's kind, which scales every image to one size, and gives each token a position of its own."""

    def write(target: Path) -> None:
        writer = _writer(target, "gemma3")
        writer.add_vision_projector_scale_factor(POOL)
        tensors = _weights(
            {"v.position_embd": ((IMAGE_SIDE // PATCH) ** 2, _INNER), "mm.input_projection": (_INNER, WIDTH)}
        )
        tensors["mm.input_projection.weight"] *= _BLIND_TO_THE_SCRIPT
        gguf_writer.finish(writer, tensors | {"mm.soft_emb_norm.weight": np.ones(_INNER)})

    return _cached("projector", write)


def grid() -> Path:
    """Of Qwen2-VL's kind. Its tokens have a row and a column, and so take fewer positions than there are of them."""

    def write(target: Path) -> None:
        merged = _INNER * POOL**2
        tensors = _weights({"mm.0": (merged, merged), "mm.2": (WIDTH, merged)})
        tensors["mm.2.weight"] *= _BLIND_TO_THE_SCRIPT[:, None]
        tensors["v.patch_embd.weight.1"] = tensors["v.patch_embd.weight"]
        tensors |= {f"v.blk.0.{name}.bias": np.zeros(_INNER) for name in _LINEAR}
        tensors |= {"mm.0.bias": np.zeros(merged), "mm.2.bias": np.zeros(WIDTH)}
        gguf_writer.finish(_writer(target, "qwen2vl_merger"), tensors)

    return _cached(GRID_PROJECTOR, write)


def _writer(target: Path, kind: str) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(target, "clip")
    writer.add_clip_projector_type(kind)
    writer.add_clip_has_vision_encoder(True)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_size(IMAGE_SIDE)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_projection_dim(WIDTH)
    writer.add_vision_embedding_length(_INNER)
    writer.add_vision_feed_forward_length(_INNER)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5, 0.5, 0.5])
    writer.add_vision_image_std([0.5, 0.5, 0.5])
    return writer


def _weights(own: _Shapes) -> dict[str, Weights]:
    shapes: _Shapes = {"v.patch_embd": (_INNER, 3, PATCH, PATCH), **own}
    shapes |= {f"v.blk.0.{name}": (_INNER, _INNER) for name in _LINEAR}
    random = np.random.RandomState(0)
    tensors = {f"{name}.weight": random.standard_normal(shape) / _INNER**0.5 for name, shape in shapes.items()}
    return tensors | {f"v.blk.0.{name}.weight": np.ones(_INNER) for name in ("ln1", "ln2")}


def _cached(name: str, write: Callable[[Path], None]) -> Path:
    return gguf_writer.cached(
        name, digests.of_data(*map(digests.of_file, [Path(__file__), Path(gguf_writer.__file__)])), write
    )
