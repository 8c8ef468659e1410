version: 1
description: The client cuts two parts out of a message, and later its start. The server moves the rest of its cache.
runtime: llama.cpp
model: attention
server: {cache_reuse: 32}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}, {filler: 200, seed: 4}, {filler: 200, seed: 5}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}, {filler: 200, seed: 5}], rewind: 1}
  - {user: {filler: 30}}
  - {user: [{filler: 200, seed: 3}, {filler: 200, seed: 5}, {filler: 200, seed: 6}], rewind: 2}
  - {user: {filler: 30}}
