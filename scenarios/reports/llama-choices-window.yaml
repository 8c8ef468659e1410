version: 1
description: Two answers to one long prompt, on a sliding-window model whose slots share one KV cache.
runtime: llama.cpp
model: sliding
server: {slots: 2, unified: true, batch: 128}
steps:
  - {user: {filler: 1100}, n: 2}
