"""Recurrent layers alone: llama_memory_recurrent."""

import gguf
import numpy as np

from turncheck.runtimes.llama_cpp.models.families.parts import CONVOLUTION, STATE, WIDTH, Dice, Family, Layer


def _layers(writer: gguf.GGUFWriter, dice: Dice) -> list[Layer]:
    inner, rank = 2 * WIDTH, 4
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_state_size(STATE)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_time_step_rank(rank)
    # Memories of 10 to 3,000 tokens. Slower channels take smaller steps, which keeps the state bounded.
    steps = np.geomspace(1e-1, 3e-4, inner)
    return [
        {
            "attn_norm.weight": np.ones(WIDTH),
            "ssm_in.weight": dice.reading(2 * inner) * 2,
            "ssm_conv1d.weight": dice.mixing(inner, CONVOLUTION),
            "ssm_conv1d.bias": np.zeros(inner),
            "ssm_x.weight": dice.mixing(rank + 2 * STATE, inner) * 2,
            "ssm_dt.weight": np.zeros((inner, rank)),
            "ssm_dt.bias": np.log(np.expm1(steps)),
            "ssm_a": -np.ones((inner, STATE)),
            "ssm_d": np.zeros(inner),
            "ssm_out.weight": dice.writing(inner),
        }
        for _ in range(2)
    ]


FAMILY = Family("mamba", 2, _layers, needs_checkpoints=True, files=("src/llama-memory-recurrent.*",))
