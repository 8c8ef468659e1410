version: 1
description: Two chats name their slots. One then moves to the other slot, and a slot is erased.
runtime: llama.cpp
model: hybrid
server: {slots: 3, context: 2048}
steps:
  - {user: {filler: 300}, chat: a, id_slot: 2}
  - {user: {filler: 350}, chat: b, id_slot: 1}
  - {user: {filler: 40}, chat: a, id_slot: 2}
  - {edit: {at: checkpoint, offset: 1}, chat: b, id_slot: 1}
  - {user: {filler: 40}, chat: a, id_slot: 1}
  - {user: {filler: 40}, chat: a, id_slot: 1, slot: erase}
  - {user: {filler: 40}, chat: a, id_slot: 1}
