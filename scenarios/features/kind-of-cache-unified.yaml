version: 1
description: The same kind of model, with two chats whose cells lie among each other in one KV cache.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 26
server: {slots: 2, unified: true, context: 4096, batch: 256}
steps:
  - {user: {filler: 400, seed: 1}}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 150}}
  - {edit: {at: end, offset: -20}, chat: b}
  - {user: {filler: 30}, n: 2}
  - {user: {filler: 30}, chat: b}
  - {user: {filler: 30}}
