version: 1
description: The same cuts in a quantised cache, whose keys must be unpacked to be moved.
runtime: llama.cpp
model: attention
server: {cache_reuse: 32, cache_type: q8_0}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}, {filler: 200, seed: 4}, {filler: 200, seed: 5}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}, {filler: 200, seed: 5}], rewind: 1}
  - {user: {filler: 30}}
  - {user: [{filler: 200, seed: 3}, {filler: 200, seed: 5}, {filler: 200, seed: 6}], rewind: 2}
  - {user: {filler: 30}}
