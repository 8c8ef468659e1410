version: 1
description: The client cuts a part out of a message, and a recurrent model runs with --cache-reuse, which it may ignore.
runtime: llama.cpp
model: recurrent
server: {flags: --cache-reuse 32}
steps:
  - user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}, {filler: 200, seed: 4}, {filler: 200, seed: 5}]
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}, {filler: 200, seed: 5}], rewind: 1}
