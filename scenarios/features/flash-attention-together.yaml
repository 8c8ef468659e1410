version: 1
description: >-
  Flash attention and unified KV, as upstream has them by default, while chats of unequal lengths share batches.
  Each chat must attend to its own cells alone.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {flash_attention: true, cache_type: f16, slots: 2, unified: true, context: 2048, batch: 128}
steps:
  - {user: {filler: 400, seed: 1}, chat: a}
  - {user: {filler: 250, seed: 2}, chat: b, concurrent: true}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 300}, chat: b, concurrent: true}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: b}
