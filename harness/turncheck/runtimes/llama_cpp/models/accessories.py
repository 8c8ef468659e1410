"""What the server's features need beside a generated model: other versions of it, and adapters."""

import shutil
import string
from collections.abc import Callable, Iterable
from pathlib import Path

import gguf
import numpy as np
from gguf import GGUFValueType
from numpy.typing import NDArray

from turncheck.runtimes.llama_cpp.models import gguf_writer, script
from turncheck.runtimes.llama_cpp.models.families import SIGNALS, WIDTH
from turncheck.system import digests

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
        for each in base.tensors:
            if each.name.endswith(_FEED_THE_CACHE):
                # Like the model's own weights, it is blind to the dimensions that carry the script.
                reading = random.standard_normal((_RANK, WIDTH)) / WIDTH**0.5 * (np.arange(WIDTH) >= SIGNALS)
                tensors[f"{each.name}.lora_a"] = reading
                tensors[f"{each.name}.lora_b"] = random.standard_normal((len(each.data), _RANK)) / 2
        gguf_writer.finish(writer, tensors)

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
        gguf_writer.finish(writer, tensors | {f"blk.{count}.{name}": weights for name, weights in head.items()})

    return _cached(f"{model.stem}-draft-head", model, write)


def _cached(name: str, made_from: Path, write: Callable[[Path], None]) -> Path:
    inputs = [Path(__file__), Path(gguf_writer.__file__), made_from]
    return gguf_writer.cached(name, digests.of_data(*map(digests.of_file, inputs)), write)
