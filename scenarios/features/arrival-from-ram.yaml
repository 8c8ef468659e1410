version: 1
description: While one slot writes, a chat comes back from the RAM cache into the KV cache that they share.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {slots: 2, unified: true, ram_cache: true, context: 2048}
steps:
  - {chat: stored, user: {filler: 200}, id_slot: 0}
  - {chat: busy, user: {filler: 100}, id_slot: 0, max_tokens: 250}
  - {chat: stored, user: {filler: 20}, arrives: 3}
  - {chat: busy, user: {filler: 20}}
