version: 1
description: Prompts of every length at which a sliding window fills and its cells are first used again.
runtime: llama.cpp
model: sliding
server: {context: 512, logical_batch: 8, micro_batch: 8, window: 248}
steps:
  - sweep: [{add: 246}, {add: 1, times: 24}, {drop: 1, times: 20}]
  - sweep: [{add: 250..265}, {add: 16}, {drop: 19, add: 1}, {add: 16}]
  - sweep: [{add: 270}, {add: 16}, {drop: 18, add: 1}, {add: 1, times: 16}]
  # The last prompt parts just past the third's first new token, where only a stale checkpoint could lie.
  - sweep: [{add: 270}, {drop: 1..7, add: 20}, {drop: 17, add: 1}]
