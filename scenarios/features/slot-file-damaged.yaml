version: 1
description: A slot file is cut short. Its failed restore must leave nothing behind, in its slot or in another.
runtime: llama.cpp
model: hybrid
preserve_thinking: true
server: {slots: 2, unified: true, context: 2048}
steps:
  - {user: {filler: 300}, id_slot: 0}
  - {user: {filler: 200}, chat: other, id_slot: 1}
  - {user: {filler: 30}, id_slot: 0, slot: save}
  - {user: {filler: 30}, id_slot: 0, slot: restore-damaged}
  - {user: {filler: 30}, chat: other, id_slot: 1}
  - {user: {filler: 30}, id_slot: 0, slot: restore}
