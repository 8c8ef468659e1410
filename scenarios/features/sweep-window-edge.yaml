version: 1
description: A prompt goes back by every count, past what a sliding window still holds and past its checkpoints.
runtime: llama.cpp
model: sliding
server: {context: 512, logical_batch: 16, micro_batch: 8, window: 242}
steps:
  # The smallest cache has 256 cells, so the window can go back 15 tokens, which is where no checkpoint lies.
  - sweep: [{add: 270}, {add: 16}, {drop: 1..22, add: 0..1}]
