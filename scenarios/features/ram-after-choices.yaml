version: 1
description: >-
  Two answers of one token leave a copy between two slots pending. A chat in the RAM cache then names the second slot,
  which holds its start. If the server loads that chat, the copy must not overwrite it.
runtime: llama.cpp
model: attention
server: {slots: 2, ram_cache: true}
steps:
  - {user: [{filler: 300, seed: 1}, {filler: 600, seed: 2}], chat: long, id_slot: 1}
  - {user: {filler: 100, seed: 3}, chat: other, id_slot: 1}
  - {user: {filler: 300, seed: 1}, chat: short, id_slot: 0, n: 2, max_tokens: 1, body: {cache_prompt: false}}
  - {user: {filler: 20}, chat: long, id_slot: 1}
