version: 1
description: A state that a draft head has just rolled back goes through the RAM cache and a slot file.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 30
server: {speculation: head, ram_cache: true}
steps:
  - {user: {filler: 200}}
  - {user: {filler: 150}, chat: other, max_tokens: 23}
  - {user: {filler: 30}, body: {stop: [a, e, i, o, u]}}
  - {user: {filler: 30}, chat: other, slot: save, max_tokens: 12}
  - {user: {filler: 30}, slot: restore}
