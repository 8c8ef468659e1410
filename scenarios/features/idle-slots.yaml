version: 1
description: With one KV cache for all slots, an idle slot moves to the RAM cache, and must come back whole.
runtime: llama.cpp
model: hybrid
server: {slots: 2, unified: true, ram_cache: true, context: 2048}
steps:
  - {user: {filler: 400, seed: 1}, chat: a}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 350, seed: 3}, chat: c}
  - {user: {filler: 30}, chat: a}
  - {user: {filler: 30}, chat: b}
  - {edit: {at: end, offset: -5}, chat: c}
  - {user: {filler: 30}, chat: a}
