version: 1
description: With a limit for each slot of a unified cache, a chat that outgrows it is refused, and the other chat keeps its cache.
runtime: llama.cpp
model: attention
server: {slots: 2, unified: true, context: 2048, flags: --kv-unified-per-slot 512}
steps:
  - {user: {filler: 300}, id_slot: 0}
  - {user: {filler: 300}, id_slot: 1, chat: other}
  - {user: {filler: 300}, id_slot: 1, chat: other, expect: {refused: true}}
  - {user: {filler: 20}, id_slot: 0, expect: {most_prefilled: 60}}
