version: 1
description: Requests with different adapters come at once, and must not share a batch.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 40
server: {adapters: 2, slots: 2, context: 2048, batch: 64}
steps:
  - {user: {filler: 500, seed: 1}, chat: a, scales: [1, 0]}
  - {user: {filler: 500, seed: 1}, chat: b, scales: [0, 1], concurrent: true}
  - {user: {filler: 30}, chat: b, scales: [0, 1]}
  - {user: {filler: 30}, chat: a, scales: [1, 0]}
