"""Writes an FLM home with one model whose weights are all zero, for the null NPU."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, pre_tokenizers
from tokenizers.models import BPE

from turncheck.runtimes.flm import engines
from turncheck.runtimes.flm.engines import Engine, Tensor
from turncheck.runtimes.llama_cpp.models.script import byte_tokens
from turncheck.system import digests, paths

NAME = "Qwen3.6-35B-A3B-NPU2"
VERSION = "0.9.45"  # the first FLM with that model
START_ID, END_ID = 61_000, 61_001  # of a message
FIRST_BYTE_ID = 60_000  # away from the ids that a model of zeros picks, which must decode to whole characters
_TEMPLATE = Path(__file__).with_name("chat_template.jinja")
_BYTES_PER_ITEM = {"BF16": 2, "F32": 4, "I8": 1}


@dataclass(frozen=True)
class Model:
    tag: str
    family: str  # FLM chooses its model class by this
    name: str
    engine: Callable[[], Engine]
    # How many tokens that class trims from the end of a prompt, without and with thinking.
    trimmed: tuple[int, int] = (0, 0)

    @property
    def short_tag(self) -> str:
        return self.tag.partition(":")[0]

    @property
    def other_tag(self) -> str:
        """The same model again. It sorts last, because a short tag means the first in alphabetical order."""
        return f"{self.short_tag}:other"


# One for each of FLM's model classes that restores a checkpoint.
MODELS = (
    Model("qwen3.6-moe:35b-a3b", "qwen3.6-moe", NAME, engines.qwen3_6_moe, trimmed=(4, 2)),
    Model("qwen3.5:0.8b", "qwen3.5", "Qwen3.5-0.8B-NPU2", engines.qwen3_5, trimmed=(4, 2)),
    Model("qwen3:0.6b", "qwen3", "Qwen3-0.6B-NPU2", engines.qwen3, trimmed=(4, 0)),
    Model("qwen3-tk:4b", "qwen3-tk", "Qwen3-4B-Thinking-2507-NPU2", engines.qwen3, trimmed=(2, 2)),
    Model("deepseek-r1-0528:8b", "deepseek-r1-0528", "DeepSeek-R1-0528-Qwen3-8B-NPU2", engines.qwen3),
    Model("deepseek-r1:8b", "deepseek-r1", "Deepseek-R1-Distill-Llama-8B-NPU2", engines.llama),
    Model("nanbeige4.1:3b", "nanbeige", "Nanbeige4.1-3B-NPU2", engines.nanbeige),
    Model("lfm2.5-tk:1.2b", "lfm2.5-tk", "LFM2.5-1.2B-Thinking-NPU2", engines.lfm2, trimmed=(2, 2)),
    Model("gpt-oss:20b", "gpt-oss", "GPT-OSS-20B-NPU2", engines.gpt_oss),
    Model("gemma4-it:e2b", "gemma4e", "Gemma4-E2B-IT-NPU2", engines.gemma4e),
)
DEFAULT = MODELS[0]


def find(tag: str | None) -> Model | None:
    return next((each for each in MODELS if tag in (None, each.tag, each.short_tag)), None)


def path(model: Model = DEFAULT) -> Path:
    recipe = map(digests.of_file, [Path(__file__), Path(engines.__file__), _TEMPLATE])
    entry = paths.cache_folder("models") / f"flm-{digests.of_data(model.tag, *recipe)[:12]}"
    with paths.locked(entry):
        if not (entry / "model_list.json").is_file():
            with paths.replacing_folder(entry) as draft:
                write(draft, model)
                for each in (draft, *draft.rglob("*")):
                    each.chmod(0o755 if each.is_dir() else 0o644)
    return entry


def write(home: Path, model: Model) -> None:
    folder, engine = home / "models" / model.name, model.engine()
    folder.mkdir(parents=True)
    (home / "xclbins").mkdir()
    _write_json(folder / "config.json", {"flm_version": VERSION, **engine.config})
    end = {"bos_token": None, "eos_token": "<|im_end|>", "eos_token_id": [END_ID]}
    _write_json(folder / "tokenizer_config.json", end)
    _tokenizer(engine).save(str(folder / "tokenizer.json"), pretty=False)
    setting = f"{{%- set cut = {model.trimmed[1]} if enable_thinking else {model.trimmed[0]} -%}}\n"
    (folder / "chat_template.jinja").write_bytes(setting.encode() + _TEMPLATE.read_bytes())
    (folder / "vision_weight.q4nx").touch()
    _write_weights(folder / "model.q4nx", engine.tensors)
    entry = {
        "name": model.name,
        "url": "",
        "file_url": "",
        "size": 35_000_000_000,
        "flm_min_version": VERSION,
        "files": sorted(each.name for each in folder.iterdir()),
        "vlm": True,
        "default_context_length": 32_768,
        "max_prefill_len": 4096,
        "details": {
            "family": model.family,
            "format": "NPU2",
            "think": True,
            "parameter_size": "35B",
            "quantization_level": "none",
        },
    }
    sizes = {tag.partition(":")[2]: entry for tag in (model.tag, model.other_tag)}
    _write_json(home / "model_list.json", {"model_path": "models", "models": {model.short_tag: sizes}})


def _write_json(target: Path, data: object) -> None:
    target.write_text(json.dumps(data, indent=2), encoding="utf-8")


def _tokenizer(engine: Engine) -> Tokenizer:
    special = {"<|im_start|>": START_ID, "<|im_end|>": END_ID, "<think>": engine.think, "</think>": engine.think + 1}
    spelling = {index: f"w{index}" for index in range(engine.vocabulary)}
    spelling |= dict(enumerate(byte_tokens(), FIRST_BYTE_ID))
    spelling |= {index: token for token, index in special.items()}
    tokenizer = Tokenizer(BPE({token: index for index, token in spelling.items()}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in special])
    return tokenizer


def _write_weights(target: Path, tensors: Sequence[Tensor]) -> None:
    """A safetensors file: a header, and then a hole that takes no disk."""
    index, end = {}, 0
    for name, kind, shape in tensors:
        start, end = end, end + math.prod(shape) * _BYTES_PER_ITEM[kind]
        index[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(index).encode()
    header = header.ljust(math.ceil(len(header) / 8) * 8)
    with target.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + end)
