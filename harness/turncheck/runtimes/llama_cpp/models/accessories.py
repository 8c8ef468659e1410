"""What the server's features need beside a generated model: other versions of it, adapters and image projectors."""

import shutil
import string
from collections.abc import Callable, Iterable
from pathlib import Path

import gguf
import numpy as np
from gguf import GGUFValueType
from numpy.typing import NDArray

from turncheck.runtimes.llama_cpp.models import gguf_files, script
from turncheck.runtimes.llama_cpp.models.families import SIGNALS, WIDTH, Weights
from turncheck.system import digests

IMAGE_SIDE, PATCH, POOL = 32, 4, 2  # pixels, pixels and patches
IMAGE_TOKENS = (IMAGE_SIDE // PATCH // POOL) ** 2
GRID_PROJECTOR = "grid-projector"  # the name of the one whose tokens have rows and columns


Tensors = dict[str, NDArray[np.float32]]

_RANK = 2
_FEED_THE_CACHE = ("attn_v.weight", "attn_qkv.weight", "ssm_in.weight", "attn_kv_a_mqa.weight", "in_proj.weight")
INVOCATION = "@@"  # from here on, an activated adapter applies


def talkative(tensors: Tensors) -> None:
    """A letter is followed by another, and not by a full stop."""
    output, stop = tensors["output.weight"], script.TOKENS.index(".")
    signal = int(output[stop, :SIGNALS].argmax())
    output[[script.TOKENS.index(letter) for letter in string.ascii_lowercase], signal] = output[stop, signal]
    output[stop, signal] = 0


def shiftable(tensors: Tensors) -> None:
    """No key or value depends on earlier tokens, so that a cache with a part removed equals one that never had it."""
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


def adapter(model: Path, number: int, *, is_activated: bool = False) -> Path:
    def write(target: Path) -> None:
        base, random = gguf.GGUFReader(model), np.random.RandomState(number)
        writer = gguf.GGUFWriter(target, base.fields["general.architecture"].contents())
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", _RANK)
        if is_activated:
            tokens = [script.TOKENS.index(each) for each in INVOCATION]
            writer.add_key_value("adapter.alora.invocation_tokens", tokens, GGUFValueType.ARRAY, GGUFValueType.UINT32)
        tensors = {}
        # A server that does not speculate leaves a draft head out, and would refuse an adapter for it.
        head = tuple(each.name.partition("nextn.")[0] for each in base.tensors if ".nextn." in each.name)
        for each in base.tensors:
            if each.name.endswith(_FEED_THE_CACHE) and not each.name.startswith(head):
                # Like the model's own weights, it is blind to the dimensions that carry the script.
                reading = random.standard_normal((_RANK, WIDTH)) / WIDTH**0.5 * (np.arange(WIDTH) >= SIGNALS)
                tensors[f"{each.name}.lora_a"] = reading
                tensors[f"{each.name}.lora_b"] = random.standard_normal((len(each.data), _RANK)) / 2
        gguf_files.finish(writer, tensors)

    return _cached(f"{model.stem}-{'activated-' if is_activated else ''}adapter-{number}", model, write)


def with_draft_head(model: Path) -> Path:
    """Adds a layer that predicts the next token but one, as Qwen3.5 has. It copies the last layer, and often errs."""

    def write(target: Path) -> None:
        base = gguf.GGUFReader(model)
        architecture = base.fields["general.architecture"].contents()
        writer, count = gguf.GGUFWriter(target, architecture), base.fields[f"{architecture}.block_count"].contents()
        for key, field in base.fields.items():
            if not key.startswith("GGUF.") and key not in ("general.architecture", f"{architecture}.block_count"):
                writer.add_key_value(key, field.contents(), *field.types[:2])
        writer.add_block_count(count + 1)
        writer.add_nextn_predict_layers(1)
        tensors, last = {each.name: each.data for each in base.tensors}, f"blk.{count - 1}."
        head = {name.removeprefix(last): weights for name, weights in tensors.items() if name.startswith(last)}
        head |= {"nextn.enorm.weight": np.ones(WIDTH), "nextn.hnorm.weight": np.ones(WIDTH)}
        head["nextn.eh_proj.weight"] = np.eye(WIDTH, 2 * WIDTH) * 2  # the token, and nothing of the hidden state
        gguf_files.finish(writer, tensors | {f"blk.{count}.{name}": weights for name, weights in head.items()})

    return _cached(f"{model.stem}-draft-head", model, write)


def _cached(name: str, made_from: Path, write: Callable[[Path], None]) -> Path:
    inputs = [Path(__file__), Path(gguf_files.__file__), made_from]
    return gguf_files.cached(name, digests.of_data(*map(digests.of_file, inputs)), write)


_INNER = 32
_LINEAR = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
_BLIND_TO_THE_SCRIPT = np.arange(WIDTH) >= SIGNALS

_Shapes = dict[str, tuple[int, ...]]


def plain_projector() -> Path:
    """Of Gemma 3's kind, which scales every image to one size, and gives each token a position of its own."""

    def write(target: Path) -> None:
        writer = _projector_writer(target, "gemma3")
        writer.add_vision_projector_scale_factor(POOL)
        tensors = _projector_weights(
            {"v.position_embd": ((IMAGE_SIDE // PATCH) ** 2, _INNER), "mm.input_projection": (_INNER, WIDTH)}
        )
        tensors["mm.input_projection.weight"] *= _BLIND_TO_THE_SCRIPT
        gguf_files.finish(writer, tensors | {"mm.soft_emb_norm.weight": np.ones(_INNER)})

    return _cached_projector("projector", write)


def grid_projector() -> Path:
    """Of Qwen2-VL's kind. Its tokens have a row and a column, and so take fewer positions than there are of them."""

    def write(target: Path) -> None:
        merged = _INNER * POOL**2
        tensors = _projector_weights({"mm.0": (merged, merged), "mm.2": (WIDTH, merged)})
        tensors["mm.2.weight"] *= _BLIND_TO_THE_SCRIPT[:, None]
        tensors["v.patch_embd.weight.1"] = tensors["v.patch_embd.weight"]
        tensors |= {f"v.blk.0.{name}.bias": np.zeros(_INNER) for name in _LINEAR}
        tensors |= {"mm.0.bias": np.zeros(merged), "mm.2.bias": np.zeros(WIDTH)}
        gguf_files.finish(_projector_writer(target, "qwen2vl_merger"), tensors)

    return _cached_projector(GRID_PROJECTOR, write)


def _projector_writer(target: Path, kind: str) -> gguf.GGUFWriter:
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


def _projector_weights(own: _Shapes) -> dict[str, Weights]:
    shapes: _Shapes = {"v.patch_embd": (_INNER, 3, PATCH, PATCH), **own}
    shapes |= {f"v.blk.0.{name}": (_INNER, _INNER) for name in _LINEAR}
    random = np.random.RandomState(0)
    tensors = {f"{name}.weight": random.standard_normal(shape) / _INNER**0.5 for name, shape in shapes.items()}
    return tensors | {f"v.blk.0.{name}.weight": np.ones(_INNER) for name in ("ln1", "ln2")}


def _cached_projector(name: str, write: Callable[[Path], None]) -> Path:
    return gguf_files.cached(
        name, digests.of_data(*map(digests.of_file, [Path(__file__), Path(gguf_files.__file__)])), write
    )
