version: 1
description: The context is extended with YaRN. The client cuts a part out, and the server moves the rest.
runtime: llama.cpp
model: attention
server: {cache_reuse: 32, flags: --rope-scaling yarn --rope-scale 4}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}], rewind: 1}
