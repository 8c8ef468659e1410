version: 1
description: The client cuts a part out of a message, and then puts it back. The moved cache must not pass for the old one.
runtime: llama.cpp
model: attention
server: {cache_reuse: 32}
steps:
  - {user: [{filler: 150, seed: 1}, {filler: 150, seed: 2}, {filler: 300, seed: 3}]}
  - {user: [{filler: 150, seed: 1}, {filler: 300, seed: 3}], rewind: 1}
  - {user: [{filler: 150, seed: 1}, {filler: 150, seed: 2}, {filler: 300, seed: 3}], rewind: 1}
