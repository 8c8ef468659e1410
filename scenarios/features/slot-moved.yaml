version: 1
description: A slot is saved, and restored over another chat in another slot. The chat goes on there, and is edited.
runtime: llama.cpp
model: hybrid
preserve_thinking: true
server: {slots: 2, context: 2048}
steps:
  - {user: {filler: 600}, id_slot: 0}
  - {user: {filler: 350}, chat: other, id_slot: 1}
  - {aside: {filler: 100}, slot: save, id_slot: 0}
  - {user: {filler: 40}, slot: restore, id_slot: 1}
  - {edit: {at: end, offset: -30}, id_slot: 1}
