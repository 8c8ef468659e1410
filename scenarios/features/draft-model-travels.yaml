version: 1
description: The draft model's cache goes along to the RAM cache, to a slot file, and to a second answer.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 40
server: {speculation: draft, slots: 2, unified: true, ram_cache: true, context: 4096}
steps:
  - {user: {filler: 300, seed: 1}}
  - {user: {filler: 300, seed: 2}, chat: b}
  - {user: {filler: 30}}
  - {user: {filler: 30}, n: 2}
  - {user: {filler: 30, seed: 3}, chat: c, id_slot: 0}
  - {user: {filler: 30}, chat: b, slot: save}
  - {user: {filler: 30}, chat: c, id_slot: 0, slot: restore}
