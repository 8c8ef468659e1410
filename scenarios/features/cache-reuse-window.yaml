version: 1
description: The same cuts in a sliding-window model that keeps all its tokens, in the second of two slots.
runtime: llama.cpp
model: sliding
body: {id_slot: 1}
server: {cache_reuse: 32, full_window: true, slots: 2, context: 2048}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}, {filler: 200, seed: 4}, {filler: 200, seed: 5}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}, {filler: 200, seed: 5}], rewind: 1}
  - {user: {filler: 30}}
  - {user: [{filler: 200, seed: 3}, {filler: 200, seed: 5}, {filler: 200, seed: 6}], rewind: 2}
  - {user: {filler: 30}}
