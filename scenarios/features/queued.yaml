version: 1
description: Three requests come at once to two slots with separate KV caches, so that one must wait.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {slots: 2, context: 2048}
steps:
  - {user: {filler: 600}, chat: a}
  - {user: {filler: 500}, chat: b, concurrent: true}
  - {user: {filler: 400}, chat: c, concurrent: true}
  - {user: {filler: 30}, chat: c, id_slot: 1}
  - {user: {filler: 30}, chat: a, id_slot: 1, concurrent: true}
