"""What the server's features need beside a generated model: other versions of it, adapters and a projector."""

import shutil
import string
from collections.abc import Callable, Iterable
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from harness.models import script, storing
from harness.models.families import SIGNALS, WIDTH
from harness.storage import digests

Tensors = dict[str, NDArray[np.float32]]

_RANK = 2
_FEED_THE_CACHE = ("attn_v.weight", "attn_qkv.weight", "ssm_in.weight", "attn_kv_a_mqa.weight", "in_proj.weight")
_IMAGE_SIDE, _PATCH, _POOL, _VISION_WIDTH = 32, 4, 2, 32
IMAGE_TOKENS = (_IMAGE_SIDE // _PATCH // _POOL) ** 2


def talkative(tensors: Tensors) -> None:
    """A letter is followed by another, and not by a full stop."""
    output, stop = tensors["output.weight"], script.TOKENS.index(".")
    signal = int(output[stop, :SIGNALS].argmax())
    output[[script.TOKENS.index(letter) for letter in string.ascii_lowercase], signal] = output[stop, signal]
    output[stop, signal] = 0


def shiftable(tensors: Tensors) -> None:
    """No key or value depends on earlier tokens, so that a cache with a part cut out equals one that never had it."""
    outputs = [weights for name, weights in tensors.items() if name.endswith(".attn_output.weight")]
    for weights in outputs[:-1]:
        weights[:] = 0


def sloppy(tensors: Tensors) -> None:
    """For drafting: it agrees with its original on most tokens, as long as its own cache is right."""
    output = tensors["output.weight"]
    output[:, SIGNALS:] *= 1 + 0.25 * np.random.RandomState(1).standard_normal(output[:, SIGNALS:].shape)


def changed(model: Path, changes: Iterable[Callable[[Tensors], None]]) -> Path:
    """In the cache. The model itself, if there are no changes."""
    wanted = list(changes)

    def write(target: Path) -> None:
        shutil.copyfile(model, target)
        tensors = {each.name: each.data for each in gguf.GGUFReader(target, "r+").tensors}
        for change in wanted:
            change(tensors)

    return _cached("-".join([model.stem, *(each.__name__ for each in wanted)]), model, write) if wanted else model


def adapter(model: Path, number: int) -> Path:
    def write(target: Path) -> None:
        base, random = gguf.GGUFReader(model), np.random.RandomState(number)
        writer = gguf.GGUFWriter(target, base.fields["general.architecture"].contents())
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", _RANK)
        tensors = {}
        for each in base.tensors:
            if each.name.endswith(_FEED_THE_CACHE):
                # Like the model's own weights, it is blind to the dimensions that carry the script.
                reading = random.standard_normal((_RANK, WIDTH)) / WIDTH**0.5 * (np.arange(WIDTH) >= SIGNALS)
                tensors[f"{each.name}.lora_a"] = reading
                tensors[f"{each.name}.lora_b"] = random.standard_normal((len(each.data), _RANK)) / 2
        storing.finish(writer, tensors)

    return _cached(f"{model.stem}-adapter-{number}", model, write)


def projector() -> Path:
    """Of Gemma 3's kind, which scales every image to one size."""

    def write(target: Path) -> None:
        random, inner = np.random.RandomState(0), _VISION_WIDTH
        writer = gguf.GGUFWriter(target, "clip")
        writer.add_clip_projector_type("gemma3")
        writer.add_clip_has_vision_encoder(True)
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_size(_IMAGE_SIDE)
        writer.add_vision_patch_size(_PATCH)
        writer.add_vision_projector_scale_factor(_POOL)
        writer.add_vision_projection_dim(WIDTH)
        writer.add_vision_embedding_length(inner)
        writer.add_vision_feed_forward_length(inner)
        writer.add_vision_block_count(1)
        writer.add_vision_head_count(1)
        writer.add_vision_attention_layernorm_eps(1e-6)
        writer.add_vision_image_mean([0.5, 0.5, 0.5])
        writer.add_vision_image_std([0.5, 0.5, 0.5])
        shapes: dict[str, tuple[int, ...]] = {
            "v.patch_embd": (inner, 3, _PATCH, _PATCH),
            "v.position_embd": ((_IMAGE_SIDE // _PATCH) ** 2, inner),
            "mm.input_projection": (inner, WIDTH),
        }
        for name in ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down"):
            shapes[f"v.blk.0.{name}"] = (inner, inner)
        tensors = {f"{name}.weight": random.standard_normal(shape) / inner**0.5 for name, shape in shapes.items()}
        tensors["mm.input_projection.weight"] *= np.arange(WIDTH) >= SIGNALS
        for name in ("v.blk.0.ln1", "v.blk.0.ln2", "mm.soft_emb_norm"):
            tensors[f"{name}.weight"] = np.ones(inner)
        storing.finish(writer, tensors)

    return _cached("projector", Path(__file__), write)


def _cached(name: str, made_from: Path, write: Callable[[Path], None]) -> Path:
    inputs = [Path(__file__), Path(storing.__file__), made_from]
    return storing.cached(name, digests.of_data(*map(digests.of_file, inputs)), write)
