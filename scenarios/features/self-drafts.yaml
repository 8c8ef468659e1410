version: 1
description: A model drafts for itself, and must accept every draft, wherever its cache has been.
runtime: llama.cpp
model: hybrid
long_replies: true
preserve_thinking: true
max_tokens: 14
server: {speculation: self, slots: 2, ram_cache: true, context: 1024}
steps:
  - {user: {filler: 100}, id_slot: 0, n: 2}
  - {user: {filler: 100}, id_slot: 0, chat: b}
  - {user: {filler: 30}, id_slot: 0}
  - {edit: {at: end, message: 3, offset: -5}, id_slot: 0, slot: save}
  - {user: {filler: 30}, id_slot: 1, slot: restore, rewind: 1}
