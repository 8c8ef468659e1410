version: 1
description: >-
  A long chat leaves its slot to a short one with the same system message. When it comes back, the slot keeps over half
  of its tokens, and so the server does not look in the RAM cache, which holds the whole chat.
runtime: llama.cpp
model: attention
server: {ram_cache: true}
system: {filler: 300}
steps:
  - {user: {filler: 900, seed: 1}, chat: a}
  - {user: {filler: 40, seed: 2}, chat: b}
  - {user: {filler: 30}, chat: a}
