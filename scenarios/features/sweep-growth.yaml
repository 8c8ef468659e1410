version: 1
description: Prompts grow and shrink by one token, past the limit of checkpoints and the padding of 256 cells.
runtime: llama.cpp
server: {context: 512, logical_batch: 16, micro_batch: 8, checkpoints: 8, spacing: 3}
steps:
  - sweep: [{add: 1, times: 32}, {drop: 1, times: 16}, {drop: 2, add: 1, times: 12}]
  - sweep: [{add: 252}, {add: 1, times: 10}, {drop: 1, times: 8}, {add: 1, times: 6}]
