version: 1
description: A request for two answers takes a second slot, whose old prompt fills half of the unified cache.
runtime: llama.cpp
model: attention
server: {slots: 2, unified: true, context: 2048}
steps:
  - {user: {filler: 1100, seed: 1}, chat: old, id_slot: 1}
  - {user: {filler: 1100, seed: 2}, id_slot: 0, n: 2}
