version: 1
description: A context shift in the second slot must leave the first alone.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 60
server: {context_shift: true, context: 256, slots: 2}
steps:
  - {user: {filler: 100}, chat: other, id_slot: 0, max_tokens: 8}
  - {user: "", pad_to_context: -20, id_slot: 1, body: {n_keep: 40}}
  - {user: {filler: 10}, chat: other, id_slot: 0, max_tokens: 8}
