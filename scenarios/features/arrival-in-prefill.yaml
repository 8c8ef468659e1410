version: 1
description: >-
  During a long prefill, a chat takes the slot that is served first, and shares the batches and the KV cache.
runtime: llama.cpp
model: attention
long_replies: true
preserve_thinking: true
max_tokens: 6
server: {slots: 2, unified: true, context: 4096, batch: 64}
steps:
  - {chat: short, user: {filler: 150}, id_slot: 0}
  - {chat: long, user: {filler: 2400}, id_slot: 1, max_tokens: 20}
  - {chat: short, user: {filler: 100}, arrives: prefill}
  - {chat: long, user: {filler: 20}}
  - {chat: short, user: {filler: 20}}
