version: 1
description: A slot whose cells are scattered among another chat's is saved, and restored after that chat has grown.
runtime: llama.cpp
model: sliding
preserve_thinking: true
server: {slots: 2, unified: true, context: 2048}
steps:
  - {user: {filler: 200}, id_slot: 0}
  - {user: {filler: 200}, chat: other, id_slot: 1}
  - {user: {filler: 150}, id_slot: 0}
  - {user: {filler: 100}, chat: other, id_slot: 1}
  - {aside: {filler: 60}, slot: save, id_slot: 0}
  - {user: {filler: 200}, chat: other, id_slot: 1}
  - {user: {filler: 40}, slot: restore, id_slot: 0}
  - {user: {filler: 30}, chat: other, id_slot: 1}
