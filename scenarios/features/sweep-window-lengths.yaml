version: 1
description: Prompts of every length at which a sliding window fills and its cells are first used again.
runtime: llama.cpp
model: sliding
server: {context: 1024, logical_batch: 8, micro_batch: 8, window: 248}
# A window and a micro-batch just fill the smallest cache, of 256 cells, so that none is to spare.
steps:
  - sweep: [{add: 246}, {add: 1, times: 24}, {drop: 1, times: 20}]
  # A restore lays the cells out anew, by the length of its checkpoint. The last prompt goes once round them.
  - sweep: [{add: 256..271}, {add: 16}, {drop: 19, add: 1}, {add: 250}]
  - sweep: [{add: 270}, {add: 16}, {drop: 18, add: 1}, {add: 1, times: 16}]
  # The last prompt parts just past the third's first new token, where only a stale checkpoint could lie.
  - sweep: [{add: 270}, {drop: 1..7, add: 20}, {drop: 17, add: 1}]
