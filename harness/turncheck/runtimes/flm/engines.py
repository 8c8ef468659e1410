"""For each of FLM's engines, a small configuration that it accepts and the tensors that it then loads.

The engines are closed, and most take only the widths of a released model, so these are no smaller.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

_BLOCK_BYTES = {4: 5120, 8: 8704}  # a quantised block of 32 by 256 weights, by bits

Tensor = tuple[str, str, tuple[int, ...]]


@dataclass(frozen=True)
class Engine:
    config: dict[str, object]
    tensors: list[Tensor]
    vocabulary: int
    think: int  # the id of `<think>`, with `</think>` next


@dataclass(frozen=True)
class _Widths:
    hidden: int
    feed_forward: int
    heads: int
    key_heads: int
    head: int
    # FLM knows some models' think tokens by their ids, so those vocabularies keep their size.
    vocabulary: int = 65_536
    think: int = 64_400

    def engine(self, config: dict[str, object], tensors: list[Tensor]) -> Engine:
        return Engine(config, tensors, self.vocabulary, self.think)

    def config(self, model_type: str, layers: int, **more: object) -> dict[str, object]:
        return {
            "model_type": model_type,
            "vocab_size": self.vocabulary,
            "num_hidden_layers": layers,
            "hidden_size": self.hidden,
            "hidden_act": "silu",
            "intermediate_size": self.feed_forward,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "head_dim": self.head,
            "rms_norm_eps": 1e-6,
            "rope_theta": 1e7,
            **more,
        }

    def ends(self, bits: int = 4, embedding: str = "embed_tokens") -> Iterator[Tensor]:
        yield _plain(f"model.{embedding}.weight", self.vocabulary, self.hidden)
        yield _plain("model.norm.weight", self.hidden)
        yield _quantised("lm_head", self.vocabulary, self.hidden, bits)

    def norms(self) -> Iterator[Tensor]:
        yield _plain("input_layernorm.weight", self.hidden)
        yield _plain("post_attention_layernorm.weight", self.hidden)

    def attention(self, bits: int = 4, gated: bool = False) -> Iterator[Tensor]:
        queries, keys = self.heads * self.head, self.key_heads * self.head
        yield _quantised("self_attn.q_proj", 2 * queries if gated else queries, self.hidden, bits)
        yield _quantised("self_attn.k_proj", keys, self.hidden, bits)
        yield _quantised("self_attn.v_proj", keys, self.hidden, bits)
        yield _quantised("self_attn.o_proj", self.hidden, queries, bits)
        yield _plain("self_attn.q_norm.weight", self.head)
        yield _plain("self_attn.k_norm.weight", self.head)

    def mlp(self, name: str = "mlp.{}_proj", copies: int = 1, bits: int = 4) -> Iterator[Tensor]:
        yield _quantised(name.format("up"), copies * self.feed_forward, self.hidden, bits)
        yield _quantised(name.format("gate"), copies * self.feed_forward, self.hidden, bits)
        yield _quantised(name.format("down"), copies * self.hidden, self.feed_forward, bits)


def _plain(name: str, *shape: int, kind: str = "BF16") -> Tensor:
    return name, kind, shape


def _quantised(name: str, rows: int, columns: int, bits: int = 4) -> Tensor:
    return f"{name}.weight", "I8", (rows // 32, math.ceil(columns / 256), _BLOCK_BYTES[bits])


def _stacked(*layers: list[Tensor], prefix: str = "model.layers") -> Iterator[Tensor]:
    for number, layer in enumerate(layers):
        yield from ((f"{prefix}.{number}.{name}", kind, shape) for name, kind, shape in layer)


def _linear_attention_config(value_heads: int) -> dict[str, object]:
    return {
        "full_attention_interval": 4,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_value_head_dim": 128,
        "linear_num_value_heads": value_heads,
    }


def _linear_attention(hidden: int, value_heads: int, bits: int) -> Iterator[Tensor]:
    values = 128 * value_heads
    yield _quantised("self_attn.gate_proj", values, hidden, bits)
    yield _quantised("linear_attn.qkv_proj", 4096 + values, hidden, bits)
    yield _quantised("linear_attn.ssm_out_proj", hidden, values, 8)
    yield _plain("linear_attn.ssm_a", value_heads, kind="F32")
    yield _plain("linear_attn.ssm_dt.bias", value_heads, kind="F32")
    yield _plain("linear_attn.ssm_norm.weight", 128)
    yield _plain("linear_attn.ssm_conv1d.weight", 4, 4096 + values)


def qwen3_6_moe() -> Engine:
    widths, experts = _Widths(512, 512, 16, 2, 256, vocabulary=248_320, think=248_068), 32
    common = [
        *widths.norms(),
        _plain("shared_expert_gate.weight", widths.hidden),
        _plain("moe_router.weight", widths.hidden, experts),
        *widths.mlp("mlp.{}_exps_proj", copies=experts),
        *widths.mlp("mlp.share_{}_exps_proj", bits=8),
    ]
    linear = [*common, *_linear_attention(widths.hidden, 32, bits=8)]
    linear += [_plain(f"linear_attn.ssm_{role}_proj.weight", widths.hidden, 32) for role in ("alpha", "beta")]
    full = [*common, *widths.attention(bits=8, gated=True)]
    config = widths.config(
        "qwen3_5_moe",
        4,
        num_experts=experts,
        num_experts_per_tok=8,
        moe_intermediate_size=widths.feed_forward,
        shared_expert_intermediate_size=widths.feed_forward,
        **_linear_attention_config(32),
    )
    return widths.engine(config, [*widths.ends(bits=8), *_stacked(linear, linear, linear, full, prefix="model.layer")])


def qwen3_5() -> Engine:
    widths = _Widths(1024, 3584, 8, 2, 256, vocabulary=248_320, think=248_068)
    common = [*widths.norms(), *widths.mlp()]
    linear = [*common, *_linear_attention(widths.hidden, 16, bits=4)]
    for role in ("alpha", "beta"):
        linear.append(_quantised(f"linear_attn.ssm_{role}_proj", 32, widths.hidden, 8))
        linear.append(_plain(f"linear_attn.ssm_{role}_proj.bf16.weight", widths.hidden, 16))
    full = [*common, *widths.attention(gated=True)]
    config = widths.config("qwen3_5", 4, **_linear_attention_config(16))
    return widths.engine(config, [*widths.ends(bits=8), *_stacked(linear, linear, linear, full)])


def _dense(model_type: str, widths: _Widths) -> Engine:
    layer = [*widths.norms(), *widths.attention(), *widths.mlp()]
    return widths.engine(widths.config(model_type, 2), [*widths.ends(), *_stacked(layer, layer)])


def qwen3() -> Engine:
    return _dense("qwen3", _Widths(1024, 3072, 16, 8, 128, vocabulary=151_936, think=151_667))


def llama() -> Engine:
    return _dense("llama", _Widths(2048, 8192, 32, 8, 64, vocabulary=128_256, think=128_013))


def nanbeige() -> Engine:
    return _dense("llama", _Widths(2560, 10752, 20, 4, 128))


def lfm2() -> Engine:
    widths = _Widths(2048, 8192, 32, 8, 64)
    common = [*widths.norms(), *widths.mlp()]
    convolution = [
        *common,
        _quantised("shortconv.in_proj", 3 * widths.hidden, widths.hidden),
        _quantised("shortconv.out_proj", widths.hidden, widths.hidden),
        _plain("shortconv.conv.weight", 3, widths.hidden),
    ]
    full = [*common, *widths.attention()]
    layers = [full if number in (2, 5, 8, 10, 12, 14) else convolution for number in range(16)]
    return widths.engine(widths.config("lfm2", 16), [*widths.ends(embedding="token_embd"), *_stacked(*layers)])


def gpt_oss() -> Engine:
    widths, experts = _Widths(2880, 2880, 64, 8, 64), 32
    layer = [
        *widths.norms(),
        *widths.attention(),
        ("ffn_gate_up_down_exps.weight", "I8", (experts, 3 * 96, 12, 4608)),
        *(
            _plain(f"self_attn.{role}_proj.bias", rows)
            for role, rows in {"q": 4096, "k": 512, "v": 512, "o": 2880}.items()
        ),
        _plain("self_attn.sinks.weight", widths.heads),
        _plain("mlp.router.bias", experts),
        _plain("mlp.router.weight", experts, widths.hidden),
        _plain("mlp.router.weight_prefill", experts, widths.hidden),
        *(_plain(f"mlp.experts.{role}_proj_bias", experts, widths.hidden) for role in ("up", "gate", "down")),
    ]
    config = widths.config("gpt_oss", 2, sliding_window=128, num_local_experts=experts, num_experts_per_tok=4)
    return widths.engine(config, [*widths.ends(), *_stacked(layer, layer)])


def gemma4e() -> Engine:
    widths, count, shared, per_layer = _Widths(1536, 6144, 8, 1, 256, think=100), 35, 20, 256
    hidden, vocabulary = widths.hidden, widths.vocabulary
    tensors = [
        _plain("model.norm.weight", hidden),
        _quantised("lm_head", vocabulary, hidden),
        _plain("model.per_layer_proj_norm.weight", per_layer),
        _plain("model.per_layer_model_proj.weight_prefill", count * per_layer, hidden),
        *(_plain(f"model.per_layer_model_proj.weight_layer{number}", per_layer, hidden) for number in range(count)),
        _plain("model.vision.patch_embedder.position_embedding_table", 2, 10_240, 768),
        _plain("model.vision.patch_embd.weight", 768, 768),
        _plain("model.vision.embedding_projection.weight", hidden, 768),
    ]
    for name, width in {"embed_tokens": hidden, "per_layer_token_embd": count * per_layer}.items():
        tensors.append(_plain(f"model.{name}.weight", vocabulary, width, kind="I8"))
        tensors.append(_plain(f"model.{name}.weight.scale", vocabulary, width // 32, kind="F32"))
    common = [*widths.norms(), _plain("layer_output_scale.weight", 1)]
    common += [_plain(f"{role}_layernorm.weight", hidden) for role in ("pre_feedforward", "post_feedforward", "post")]
    for name in ("inp_gate", "per_layer_projection"):
        common += [_plain(f"{name}.{copy}", per_layer, hidden) for copy in ("weight", "weight_prefill")]
    layers = []
    for number in range(count):
        attention = replace(widths, head=512) if number % 5 == 4 else widths
        mlp = replace(widths, feed_forward=2 * widths.feed_forward) if number >= count - shared else widths
        layers.append([*common, *attention.attention(), *mlp.mlp()])
    config = widths.config(
        "gemma4",
        count,
        sliding_window=512,
        global_head_dim=512,
        hidden_size_per_layer_input=per_layer,
        num_kv_shared_layers=shared,
        final_logit_softcapping=30.0,
        use_double_wide_mlp=True,
        # It crashes without an image encoder, so it gets one of no layers, in the same file.
        vision_model_weight="model.q4nx",
        vision_config={
            "GEMMA4E_VISION_MAX_POSITION_EMBEDDINGS": 131_072,
            "GEMMA4E_VISION_NUM_HIDDEN_LAYERS": 0,
            "GEMMA4E_VISION_NUM_ATTENTION_HEADS": 12,
            "GEMMA4E_VISION_HIDDEN_SIZE": 768,
            "GEMMA4E_VISION_INTERMEDIATE_SIZE": 3072,
            "GEMMA4E_VISION_HEAD_DIM": 64,
            "GEMMA4E_VISION_PATCH_SIZE": 16,
            "GEMMA4E_ROPE_THETA": 100.0,
            "GEMMA4E_POOLING_KERNEL_SIZE": 3,
            "GEMMA4E_POSITION_EMBEDDING_SIZE": 10_240,
            "GEMMA4E_VISION_IMAGE_OUTPUT_SIZE": hidden,
            "VISION_MM_TILE_M": 128,
            "VISION_MM_TILE_K": 256,
            "VISION_MM_TILE_N": 64,
        },
    )
    return widths.engine(config, [*tensors, *_stacked(*layers)])
