version: 1
description: Flash attention with two slots that each have a cache of their own. Their chats take turns, and share batches.
runtime: llama.cpp
model: attention
server: {flash_attention: true, cache_type: f16, slots: 2, context: 2048}
steps:
  - {user: {filler: 200, seed: 1}, id_slot: 0}
  - {user: {filler: 150, seed: 2}, chat: b, id_slot: 1}
  - {user: {filler: 30}, id_slot: 0}
  - {user: {filler: 30}, chat: b, id_slot: 1, concurrent: true}
