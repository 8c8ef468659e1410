version: 1
description: Two chats name the same slot, and the first comes back from the RAM cache.
runtime: llama.cpp
model: attention
server: {ram_cache: true}
steps:
  - {user: {filler: 400}, chat: a, id_slot: 0}
  - {user: {filler: 400}, chat: b, id_slot: 0}
  - {user: {filler: 30}, chat: a, id_slot: 0, expect: {least_cached: 400}}
