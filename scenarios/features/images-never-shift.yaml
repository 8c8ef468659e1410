version: 1
description: Cells that hold an image cannot be moved, so the server ignores the settings that would move them.
runtime: llama.cpp
model: attention
server: {flags: --cache-reuse 16 --context-shift --swa-full, context: 1024}
steps:
  - {user: [{filler: 100, seed: 1}, {filler: 100, seed: 2}, {filler: 100, seed: 3}]}
  - {user: {filler: 50}, image: 1}
  - {user: [{filler: 100, seed: 1}, {filler: 100, seed: 3}], rewind: 2, body: {n_cache_reuse: 16}, expect: {least_cached: 100}}
  - {user: {filler: 50}, image: 1}
  - {user: "", chat: full, pad_to_context: -2}
