version: 1
description: A prompt goes back by every count, past what a sliding window still holds and past its checkpoints.
runtime: llama.cpp
model: sliding
server: {context: 512, logical_batch: 8, micro_batch: 8, window: 248}
steps:
  # A window and a micro-batch just fill the smallest cache, of 256 cells, so that none is to spare.
  - sweep: [{add: 270}, {add: 16}, {drop: 1..22, add: 0..1}]
