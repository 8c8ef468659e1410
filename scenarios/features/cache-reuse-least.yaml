version: 1
description: A part that is exactly as long as --cache-reuse demands is moved, and one that is a token shorter is not.
runtime: llama.cpp
model: attention
server: {cache_reuse: 200}
steps:
  - {user: [A, {filler: 100, seed: 1}, B, {filler: 199, seed: 2}, C, {filler: 50, seed: 3}]}
  - {user: [B, {filler: 199, seed: 2}, D, {filler: 50, seed: 4}], rewind: 1, expect: {least_cached: 200}}
  - {user: [{filler: 199, seed: 2}, E], rewind: 1}
