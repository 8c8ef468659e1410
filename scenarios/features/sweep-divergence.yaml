version: 1
description: A prompt parts from the last at every token around its checkpoints, and ends there, just after it or far beyond.
runtime: llama.cpp
server: {context: 512, logical_batch: 16, micro_batch: 8}
steps:
  - sweep: [{add: 30}, {drop: 0..14, add: 0..1}]
  # The third prompt parts just past the second's first new token, where only a stale checkpoint could lie.
  - sweep: [{add: 30}, {drop: 1..14, add: 20}, {drop: 17, add: 1}]
