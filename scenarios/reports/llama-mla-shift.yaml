version: 1
description: A model with latent attention has a quantised cache. The client cuts a part out, and the server moves the rest.
runtime: llama.cpp
model: mla
server: {cache_reuse: 32, cache_type: q8_0}
steps:
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 2}, {filler: 200, seed: 3}]}
  - {user: [{filler: 200, seed: 1}, {filler: 200, seed: 3}], rewind: 1}
  - {user: {filler: 30}}
