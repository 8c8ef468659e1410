version: 1
description: >-
  The RAM cache shares more of a prompt than the restored slot does, but has no checkpoint in that part. The server
  must go on from the slot.
runtime: llama.cpp
model: hybrid
server: {ram_cache: true}
steps:
  - {user: {filler: 1200, seed: 1}}
  # Processed in one go, so its only checkpoints lie in the last part.
  - user: [{filler: 1200, seed: 1}, {filler: 900, seed: 2}, {filler: 600, seed: 3}]
    rewind: 1
    slot: save
    body: {cache_prompt: false}
  - {aside: {filler: 100}}
  - {user: [{filler: 1200, seed: 1}, {filler: 900, seed: 2}, {filler: 50, seed: 4}], rewind: 1, slot: restore}
