version: 1
description: Prompts of every length up to more than a batch, and every point of divergence in the shortest.
runtime: llama.cpp
server: {context: 512, logical_batch: 16, micro_batch: 8}
steps:
  - sweep: [{add: 1..21}, {add: 1}, {drop: 0}, {drop: 1, add: 1}]
  - sweep: [{add: 1..6}, {drop: 1..6, add: 1}]
