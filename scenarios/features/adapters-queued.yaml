version: 1
description: A prompt begins while another slot generates under other adapters. The two must not share a batch.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
server: {adapters: 2, slots: 2, context: 2048, batch: 64}
steps:
  - {user: {filler: 300, seed: 1}, chat: a, scales: [1, 0], id_slot: 0, max_tokens: 40}
  - {user: {filler: 30, seed: 2}, chat: b, scales: [1, 0], id_slot: 1, max_tokens: 200, concurrent: true}
  - {user: {filler: 300, seed: 3}, chat: c, scales: [0, 1], id_slot: 0, max_tokens: 40, concurrent: true}
  - {user: {filler: 30}, chat: b, scales: [1, 0], id_slot: 1}
