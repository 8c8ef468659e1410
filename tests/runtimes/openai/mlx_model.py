"""Writes two tiny random models for mlx-lm, with a token for each byte. Run by its Python: FOLDER TEMPLATE"""

import json
import sys
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.models import llama
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

root, template = map(Path, sys.argv[1:])
alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
tokenizer = Tokenizer(models.BPE({each: index for index, each in enumerate(alphabet)}, []))
tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>")
wrapped.chat_template = template.read_text()

config = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "rms_norm_eps": 1e-6,
    "vocab_size": tokenizer.get_vocab_size(),
    "tie_word_embeddings": False,
    "eos_token_id": wrapped.eos_token_id,
}
# Only letters are likely, so that a reply is text that gives the same tokens again.
is_letter = mx.array([each.isascii() and each.isalpha() for each in alphabet] + [False, False])

for seed, folder in enumerate([root / "main", root / "draft"]):
    wrapped.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))
    mx.random.seed(seed)
    weights = dict(tree_flatten(llama.Model(llama.ModelArgs.from_dict(config)).parameters()))
    for name, each in weights.items():
        if each.ndim == 2:  # attention is made loud, so that every cached token counts
            weights[name] = mx.random.normal(each.shape) * (4 if "o_proj" in name else 1) / each.shape[1] ** 0.5
    weights["lm_head.weight"] *= 3 * is_letter[:, None]
    mx.save_safetensors(str(folder / "model.safetensors"), weights, {"format": "mlx"})
