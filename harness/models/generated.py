"""Writes a GGUF model of one family: its tokenizer, its script, and that family's layers."""

from pathlib import Path

import gguf
import numpy as np

from harness import digests, paths
from harness.models import families, script
from harness.models.families import SIGNAL, WIDTH, Dice, Weights
from harness.models.vocabulary import CHAT_TEMPLATE, NEWLINE

PULL = 16.0


def path(family: str) -> Path:
    inputs = [Path(__file__), *families.SOURCES, Path(script.__file__), CHAT_TEMPLATE]
    entry = paths.cache_folder("models") / f"{family}-{digests.of_data(*map(digests.of_file, inputs))[:12]}"
    model, recorded = entry / f"{family}.gguf", entry / "digest"
    with paths.locked(entry):
        if not (model.is_file() and recorded.is_file() and recorded.read_bytes() == digests.of_file(model).encode()):
            with paths.replacing_folder(entry) as draft:
                write(family, draft / model.name)
                (draft / model.name).chmod(0o644)
                (draft / "digest").write_text(digests.of_file(draft / model.name))
    return model


def write(family: str, target: Path) -> None:
    kind = families.FAMILIES[family]
    writer, dice = gguf.GGUFWriter(target, kind.architecture), Dice()
    writer.add_block_count(kind.blocks)
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-6)
    _describe_tokenizer(writer)
    embedding, output = dice.reading(len(script.TOKENS)) * WIDTH**0.5, dice.reading(len(script.TOKENS)) * 3
    _wire_script(embedding, output)
    embedding /= kind.embedding_scale
    tensors = {"token_embd.weight": embedding, **kind.outside_layers, "output.weight": output}
    for number, layer in enumerate(kind.layers(writer, dice)):
        tensors |= {f"blk.{number}.{name}": weights for name, weights in layer.items()}
    for name, weights in tensors.items():
        writer.add_tensor(name, weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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
